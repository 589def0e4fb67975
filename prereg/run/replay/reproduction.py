"""The part of an audit that runs the author's code: are the signed results what the signed code gives?"""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from prereg import tables
from prereg.errors import BadInput
from prereg.folder import arithmetic, environment, privacy, selection
from prereg.folder.environment import Change
from prereg.protocol import Step
from prereg.rules import RuleError
from prereg.run import workspace
from prereg.run.execution import Resources
from prereg.run.replay import judgement, machines, sampling
from prereg.run.replay.comparison import Comparison, Difference, Outputs
from prereg.run.replay.judgement import ANYTHING, Explanations, Judgement, Reason
from prereg.run.replay.replayer import Replay, Replayer
from prereg.step import Watcher
from prereg.tables import is_by_condition, simulations
from prereg.verify.verification import Verified

# A study that does not repeat may still give one coarse number twice. So a quick one is replayed further
# before it is contradicted.
_FURTHER_REPLAYS, _QUICK = 4, 0.5  # seconds


@dataclass
class Reproduction:
    judgement: Judgement = field(default_factory=Judgement)
    sampled: dict[str, tuple[int, int]] = field(default_factory=dict)
    equal: list[str] = field(default_factory=list)
    rounded: dict[str, tables.Table] = field(
        default_factory=dict
    )  # rebuilt tables that differ in last digits
    printable: set[str] = field(default_factory=set)  # withheld tables that a report would have printed
    changes: list[Change] = field(default_factory=list)
    imitated: dict[str, str] = field(default_factory=dict)
    log: Sequence[str] = ()  # its end, if a step failed


def reproduce(
    study: Verified, sample: int | None, tolerance: float, resources: Resources, watch: Watcher
) -> Reproduction:
    registration, start, plan = study.chain.newest, study.chain.attempts[-1].start.predicate, study.protocol
    present = {name: digest for name, digest in registration.files.items() if name in study.sources.paths}
    folders = {
        *registration.predicate.folders,
        *(name.rpartition("/")[0] for name in study.sources.not_checked),
    } - {""}
    with workspace.fresh(study.root, study.sources.paths, present, sorted(folders)) as space:
        # The steps meet the folder as it was when the run started.
        space.copy_evidence({k: v for k, v in study.evidence.items() if k != study.run.name}, study.challenge)
        steps, replaced = _with_our_programs(plan.steps, study)
        space.settings["PATH"] = _path_outside(study.root)
        imitated = arithmetic.imitation(
            start.environment.arithmetic or {}, start.circumstances, space.environment()
        )
        space.settings.update(imitated)
        variables = space.environment()
        here = environment.describe(steps, registration.files, variables, for_run=True)
        changes = machines.differences(
            plan, start, here, environment.circumstances(variables, resources.cores)
        )

        given = resources.given(str(study.witnesses.seed), plan.replications, study.chain.fingerprints)
        signed = Outputs(study.results.paths, study.run.files)
        examiner = _Examiner(
            study, space, Replayer(space, plan, steps, given, signed, tolerance, watch), changes, replaced
        )
        found = examiner.examine(sample)
        for folder in space.unsigned_libraries():
            found.judgement.doubt(folder, _UNSIGNED_LIBRARY)
    return replace(found, changes=[*replaced, *changes], imitated=imitated)


_UNSIGNED_LIBRARY = Reason(
    "R could load packages from this folder, which comes with the study and is not signed",
    "anything, if the folder came from the author",
    "restore the packages yourself, and name their folder in RENV_PATHS_LIBRARY or R_LIBS_USER",
)


def _with_our_programs(steps: Sequence[Step], study: Verified) -> tuple[list[Step], list[Change]]:
    """A program that may have come with the study and is not signed gives way to the auditor's own of that name."""
    ours, replaced, root = [], {}, study.root.resolve()
    for step in steps:
        program, *arguments = step.command
        path = Path(os.path.normpath(root / program))
        if os.path.isabs(program):
            is_unsigned = path.is_relative_to(root) or not path.exists()
        else:  # one that is inside the study and in no environment is signed, or built by an earlier step
            is_unsigned = not path.is_relative_to(root) or _is_in_an_environment(program, path, root)
        if "/" in program and is_unsigned and os.path.normpath(program) not in study.chain.newest.files:
            own = "python" if re.fullmatch(r"python[\d.]*", path.name) else path.name
            replaced[program] = Change(f"the program {program}", "unsigned, and not run", f"your own {own}")
            program = own
        ours.append(step.model_copy(update={"command": (program, *arguments)}))
    return ours, list(replaced.values())


def _is_in_an_environment(program: str, path: Path, root: Path) -> bool:
    """Or would be: a report does not carry the environment."""
    is_interpreter = re.fullmatch(r"(.+/)?bin/(python[\d.]*|Rscript|R|julia)", program)
    return bool(is_interpreter) or any(
        selection.is_environment(f) for f in path.parents if f.is_relative_to(root)
    )


def _path_outside(root: Path) -> str:
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(
        f for f in folders if os.path.isabs(f) and not Path(f).resolve().is_relative_to(root.resolve())
    )


class _Examiner:
    def __init__(
        self,
        study: Verified,
        space: workspace.Workspace,
        replayer: Replayer,
        changes: list[Change],
        replaced: list[Change],
    ) -> None:
        self._study, self._space, self._replayer = study, space, replayer
        self._changes, self._replaced = changes, replaced

    def examine(self, sample: int | None) -> Reproduction:
        try:
            done = self._replayer.sample(sample)
        except BadInput as lacking:
            return self._failed(lacking.message, lacking.details)
        if done.failure:
            return self._failed(done.failure.message.partition(". ")[0], done.failure.details)
        compared = self._replayer.compare(done)
        self._pool_signed_rows(done, compared)
        judged = self._judge(done, compared.differences) if compared.differences else Judgement()
        if done.is_partial and judged.contradictions and not any(map(is_by_condition, judged.contradictions)):
            return self.examine(
                None
            )  # an honest step may have read the raw rows, and found only the sample's

        if done.is_partial:
            judged.doubt("the conditions outside the sample, and the raw rows", _unsampled(done))
        if not compared.equal and not compared.differences:
            judged.doubt("the results", Reason("all are logs, or registered as varying", ANYTHING, "none"))
        found = Reproduction(judged, done.sampled, compared.equal)
        made = tables.Tables(*done.outputs)
        for name in tables.names_among(compared.rounded):
            with contextlib.suppress(RuleError):  # then no report can print it
                found.rounded[name] = made[name]
        private = privacy.private_tables(
            self._study.protocol, self._study.chain.newest.predicate.hash_only, made
        )
        withheld = self._study.report.seal.predicate.withheld if self._study.report else ()
        same = tables.names_among(set(compared.equal).intersection(withheld))
        found.printable = {n for n in same if made.is_printable(n) or n in simulations.names(made)} - private
        return found

    def _failed(self, what: str, log: Sequence[str]) -> Reproduction:
        remedy = "install what the study needs"
        if absent := self._study.sources.not_checked:
            remedy += f", and get any that it reads of these hash-only files: {', '.join(absent[:10])}"
        found = Reproduction(log=log)
        found.judgement.doubt(
            "all the results", Reason("a step could not run here", "any change to them", remedy), what
        )
        return found

    def _pool_signed_rows(self, done: Replay, compared: Comparison) -> None:
        """Where replayed rows differ, so does all that is pooled from them. That counts as equal if the signed rows give it."""
        pooled = [name for name in compared.differences if not is_by_condition(name)]
        rows_differ = any(map(is_by_condition, compared.differences))
        if not (done.sampled and pooled and (rows_differ or any(map(is_by_condition, compared.rounded)))):
            return
        rebuilt = self._replayer.rebuild()
        for name in set(pooled).intersection(
            () if rebuilt.failure else self._replayer.compare(rebuilt).equal
        ):
            del compared.differences[name]
            compared.equal.append(name)
            if not rows_differ:  # last digits have grown on the way, and must not have reached a page
                compared.rounded.append(name)

    def _judge(self, done: Replay, differences: dict[str, Difference]) -> Judgement:
        """Replay again, to see what varies by itself and whether the steps look for a file that is not at hand."""
        plan, then = self._replayer.plan, self._study.chain.attempts[-1].start.predicate.circumstances
        their_jobs = then.jobs if then and then.jobs <= machines.MOST_JOBS else None
        known = Explanations(
            machine=[change.name for change in (*self._replaced, *self._changes)],
            software=[change.name for change in self._replaced]
            + machines.named_by_the_study(self._changes, plan, self._study.sources.paths),
        )
        for _ in range(1 + (_FURTHER_REPLAYS if done.seconds < _QUICK else 0)):
            with _StandIns(self._space, self._study) as stand_ins:
                again = self._replayer.run(done.rows, their_jobs)
                known = replace(known, absent=stand_ins.opened())
            if again.failure and not known.absent:
                wobble = [Difference(name, "reshaped") for name in differences]
            else:
                wobble = (
                    []
                    if known.absent
                    else list(self._replayer.compare(again, done.outputs).differences.values())
                )
            known = replace(known, wobble=[*known.wobble, *wobble])
            judged = judgement.judge(plan, differences, known)
            if not judged.contradictions:
                break
        return judged


def _unsampled(done: Replay) -> Reason:
    replayed, total = (sum(counts[side] for counts in done.sampled.values()) for side in (0, 1))
    hidden = {name: sampling.could_hide(*counts) for name, counts in done.sampled.items()}
    worst = max(hidden, key=lambda name: (hidden[name], done.sampled[name][1] - done.sampled[name][0]))
    taken, size = done.sampled[worst]
    count = max(hidden[worst], 1)
    return Reason(
        f"{replayed:,} of {total:,} conditions were replayed, and the signed rows of the others were taken on trust",
        f"any change to {count:,} of the {size:,} conditions of the campaign {worst}, which this sample would miss "
        f"with probability {sampling.chance_of_missing(count, taken, size):.2f}",
        "`--sample all`",
    )


class _StandIns:
    """A file in the place of each hash-only one that is not at hand. Its access time tells if a step read it."""

    def __init__(self, space: workspace.Workspace, study: Verified) -> None:
        self._space, self._names = space, study.sources.not_checked
        self._uses_r = environment.uses_r(study.protocol.steps, study.chain.newest.files)
        self._control = space.scratch / "stand-in"

    def __enter__(self) -> "_StandIns":
        for path in (self._control, *(self._space.folder / name for name in self._names)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"\n")
            os.utime(path, (0, path.stat().st_mtime))
        self._space.put_there.update(self._names)  # they are no outputs
        return self

    def opened(self) -> list[str]:
        """All of them, on a file system that keeps no access times."""
        self._control.read_bytes()
        can_tell = self._control.stat().st_atime > 0
        by_r = (
            (".Rprofile", ".Renviron") if self._uses_r else ()
        )  # which a step is given only if they are signed
        paths = {name: self._space.folder / name for name in self._names}
        return [
            n
            for n, path in paths.items()
            if not can_tell or n in by_r or not path.exists() or path.stat().st_atime > 0
        ]

    def __exit__(self, *_: object) -> None:
        for name in self._names:
            (self._space.folder / name).unlink(missing_ok=True)
        self._space.put_there.difference_update(self._names)
