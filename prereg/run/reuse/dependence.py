"""What a step depends on, and so whether an earlier run's outputs are those that it would make now.

A finished step is kept only if all of these are as they were:

1. its name, command and inputs; the seed, the replications, the challenge, and what is registered as varying;
2. the machine: software, processor, threads, locale and time zone; and all that ``outside`` describes;
3. the environment variables that its code names, and the keys of the protocol that it took from the gate;
4. each file that it read, changed or removed, or that its code names, be it signed or an earlier step's output;
5. the names in each folder that it listed;
6. which other files exist. Only scripts and documents that its code cannot be looking for may come and go.
"""

import hashlib
import importlib.util
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from prereg import protocol
from prereg.evidence.records import Circumstances, Environment, RunStart
from prereg.folder import environment, step_inputs
from prereg.protocol import Protocol, Step
from prereg.run import hiding
from prereg.run.checkpoint_folders import Machine
from prereg.run.reuse import outside
from prereg.run.reuse.clues import Clues
from prereg.run.reuse.observing import Observer, is_evidence, parent
from prereg.run.reuse.receipts import Effects, Finished
from prereg.step import JOBS, PREFIX

_SCRIPTS = (".py", ".r", ".jl", ".sh", ".do", ".sas", ".m", ".pl")
_DOCUMENTS = (
    *(".md", ".markdown", ".rst", ".rmd", ".qmd", ".rnw", ".ipynb", ".tex", ".typ", ".bib", ".csl", ".cff"),
    *(".html", ".css", ".j2", ".jinja", ".docx", ".odt", ".pdf", ".png", ".jpg", ".jpeg", ".svg"),
)
_NOTICES = re.compile(r"(?i)(readme|licen[cs]e|copying|news|changelog|notes|todo|\.git\w+)(\.txt)?")
_VARIABLE, _KEY = "the variable ", "the protocol's "
_OF_THE_SHELL = ("PWD", "OLDPWD", "SHLVL", "_")


@dataclass(frozen=True)
class Situation:
    """All that the steps of a run meet, apart from files."""

    root: Path  # resolved
    plan: Protocol
    seed: str | None  # None while it waits for the beacon
    environment: Environment
    circumstances: Circumstances

    def on_a_cluster(self) -> "Situation":
        return replace(self, circumstances=self.circumstances.model_copy(update={"on_a_cluster": True}))

    def facts(self, step: Step, clues: Clues, consulted: Collection[str]) -> dict[str, str]:
        """Rules 1 to 3, less the machine: the digest of each value, under the words that a message has for it."""
        plan = self.plan
        values: dict[str, object] = {
            "its command": step.command,
            "its list of inputs": step.inputs,
            "the seed": self.seed,
            "the number of replications": plan.replications,
            "the challenge": plan.challenge,
            "what is registered as varying": plan.varying,
            f"what is installed for {step.command[0]}": outside.installation(step.command[0], self.root),
        }
        values |= {_KEY + key: getattr(plan, key, None) for key in consulted}
        variables = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        variables[JOBS] = str(self.circumstances.jobs)
        for name in clues.words.intersection(variables).difference(_OF_THE_SHELL):
            values[_VARIABLE + name] = variables[name]
        return {name: hashlib.sha256(ascii(value).encode()).hexdigest() for name, value in values.items()}


def used(
    plan: Protocol, observer: Observer, told: Collection[tuple[str, str]], step: Step, is_whole: bool
) -> tuple[set[str], Clues]:
    """The files of rule 4 and the folders of rule 5, just after the step has ended.

    ``told`` is what its Python said that it did. A step that took up earlier work is not ``is_whole``: that work
    may have read files which this time stayed shut.
    """
    touched = observer.touched()
    read = observer.paths(touched)
    clues = Clues.of(
        step, {name: path for name, path in read.items() if not outside.is_the_tools(name, path)}
    )
    names = set(touched)
    if not is_whole:
        of_others, whole = _of_other_steps(plan, step), set(map(posixpath.basename, observer.before))
        for name in observer.before:
            if _is_document(plan, name) or name == protocol.FILE:
                is_suspect = clues.could_compose(name, whole)
            else:
                is_suspect = name not in of_others or _stem(name) in clues.imports
            if is_suspect and not hiding.is_folder(name) and not is_evidence(name):
                names.add(name)
    if not clues.lists:  # Python lists a folder in order to import from it
        for name in filter(hiding.is_folder, touched):
            place = os.path.normpath(observer.folder / name)
            if ("searched", place) in told and ("listed", place) not in told:
                names.remove(name)
    for name in observer.before:
        is_measured = clues.measures and parent(name) in names
        if not hiding.is_folder(name) and (clues.spell(name) or is_measured):
            names.add(name)
    return names, clues


def copied(found: Mapping[str, str], effects: Effects) -> set[str]:
    """The files of which an output is a copy. Some disks copy a file without reading it."""
    made = set(effects.made.values())
    return {name for name, digest in found.items() if digest in made and not hiding.is_folder(name)}


def visible(step: Step, present: Mapping[str, str]) -> dict[str, str]:
    is_seen = step_inputs.sees(step)
    return {name: digest for name, digest in present.items() if hiding.is_folder(name) or is_seen(name)}


def changes(step: Step, finished: Finished, now: Situation, present: Mapping[str, str]) -> list[str]:
    """Why the step has to run again. ``present`` has the digest of all that is in its folder."""
    receipt = finished.receipt
    consulted = [name.removeprefix(_KEY) for name in receipt.facts if name.startswith(_KEY)]
    facts = environment.changes(receipt.facts, now.facts(step, receipt.clues, consulted))
    return [
        *(f"{change.name} has changed" for change in facts),
        *_of_files(step, finished, now.plan, visible(step, present)),
        *(f"{path} has changed" for path in outside.changed(receipt.outside)),
        *_of_the_machine(finished.start.predicate, now),
    ]


def _of_files(step: Step, finished: Finished, plan: Protocol, present: Mapping[str, str]) -> Iterator[str]:
    receipt, of_others = finished.receipt, _of_other_steps(plan, step)
    whole = set(map(posixpath.basename, (*receipt.found, *receipt.effects.made)))
    for name in sorted({name for name, _ in receipt.found.items() ^ present.items()}):
        if name in receipt.found and name in present:
            if name in receipt.used:
                yield f"{name} has changed"
        elif (
            name in receipt.used
            or parent(name) in receipt.used
            or name in receipt.effects.made
            or _may_be_sought(name, plan, receipt.clues, name in of_others, whole)
        ):
            yield f"{name} is new" if name in present else f"{name} is gone"


def _may_be_sought(
    name: str, plan: Protocol, clues: Clues, is_another_steps: bool, whole: Collection[str]
) -> bool:
    """Rule 6. To ask whether a file exists leaves no mark on it."""
    if clues.spell(name) or (name.endswith(".py") and _may_be_imported(name, clues)):
        return True
    if is_another_steps or hiding.is_folder(name):
        return False
    if name.lower().endswith(_SCRIPTS) or _is_document(plan, name):
        return clues.asks and clues.could_compose(name, whole)
    return True


def _may_be_imported(name: str, clues: Clues) -> bool:
    """By the step's code or, in place of an installed module, by a library."""
    stem = _stem(name)
    if stem in clues.imports or stem.startswith("_") or stem.endswith(("customize", "conftest")):
        return True
    return stem.isidentifier() and importlib.util.find_spec(stem) is not None


def _of_the_machine(start: RunStart, now: Situation) -> Iterator[str]:
    then = start.circumstances
    assert then is not None  # format v1 has no receipts
    before, after = (
        Machine(start.environment, then.locale),
        Machine(now.environment, now.circumstances.locale),
    )
    differences = before.other_software(after)
    old, new = {"the time zone": then.time_zone}, {"the time zone": now.circumstances.time_zone}
    if not now.circumstances.on_a_cluster:  # where the record allows for other processors
        differences += environment.differences(start.environment, now.environment)
        old["the number of threads"], new["the number of threads"] = (
            str(one.threads) for one in (then, now.circumstances)
        )
        if then.on_a_cluster:
            yield "a cluster computed it"
    for name, was, is_now in dict.fromkeys(differences + environment.changes(old, new)):
        yield "this tool has changed" if name == environment.TOOL else f"{name} was {was}, and is {is_now}"


def _of_other_steps(plan: Protocol, step: Step) -> set[str]:
    named = {name for other in plan.steps for name in step_inputs.named_in_command(other)}
    return named - step_inputs.named_in_command(step)


def _is_document(plan: Protocol, name: str) -> bool:
    return (
        name.lower().endswith(_DOCUMENTS)
        or name in (plan.report.template, plan.report.bibliography)
        or bool(_NOTICES.fullmatch(posixpath.basename(name)))
    )


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
