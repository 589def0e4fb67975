"""The README of a package. ``templates/readme.txt.j2`` has its sentences."""

import csv
import io
import re
import shlex
import textwrap
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from prereg.evidence import beacon
from prereg.evidence.chain import Attempt
from prereg.evidence.records import StepOutcome
from prereg.evidence.trust_rules import INPUTS
from prereg.evidence.trust_rules.packages import LICENCE, STUDY
from prereg.folder import environment, privacy
from prereg.tables import BY_CONDITION, simulations
from prereg.terminal import printable
from prereg.verify import carrying
from prereg.verify.verification import Verified
from report.citing.subject import TEMPLATES

_WIDTH = 100
_DISPLAY = re.compile(r"(table|figure)-(\d+)\b")


class Display(NamedTuple):
    label: str  # as in the report, such as "Table 2"
    stem: str
    endings: list[str]
    caption: str


class Replication(NamedTuple):
    """How to compute one replication of a campaign by hand, and where its signed rows are."""

    command: str
    condition: str
    rows: str | None


def text(study: Verified, names: Collection[str], exported: Mapping[str, bytes]) -> str:
    """``names`` are the package's files, and ``exported`` its tables and figures."""
    registration, run = study.chain.newest, study.run
    inside = {name.removeprefix(STUDY) for name in names if name.startswith(STUDY)}
    last, displays = study.chain.attempts[-1], _displays(exported)
    makers = sorted({number for step in run.predicate.steps for number in _makers(step, last.number)})
    earlier = [attempt for attempt in study.chain.attempts[:-1] if attempt.number in makers]
    frame = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    frame.filters |= {
        "line": printable,
        "wrapped": _wrapped,
        "command": lambda words: printable(shlex.join(words)),
    }
    return frame.get_template("readme.txt.j2").render(
        protocol=study.protocol,
        registration=registration,
        seed=study.witnesses.seed,
        round=f"{INPUTS}/{beacon.file_name(number)}"
        if (number := registration.predicate.beacon_round)
        else None,
        licence=next((name for name in names if name.startswith(LICENCE)), None),
        sources=sorted(inside & registration.files.keys()),
        results=sorted(inside & run.files.keys()),
        private=privacy.withheld_inputs(study.protocol, registration.predicate.hash_only),
        absent_sources=sorted(registration.files.keys() - inside),
        absent_results=sorted(run.files.keys() - inside),
        has_rows=any(name.startswith(carrying.RAW) for name in inside),
        displays=displays,
        other_displays=sorted(name for name in exported if not _DISPLAY.match(name)),
        replications=list(_replications(study, inside)),
        is_in_r=environment.uses_r(study.protocol.steps, registration.files),
        times={step.name: list(_times(step, study.chain.attempts)) for step in run.predicate.steps},
        last=last,
        machine=last.start.predicate.environment,
        earlier={
            attempt.number: environment.differences(
                attempt.start.predicate.environment, last.start.predicate.environment
            )
            for attempt in earlier
        },
    )


def _wrapped(words: str, indent: int = 2) -> str:
    """Indented, so that an author's text cannot pass for a heading."""
    margin = " " * indent
    return textwrap.fill(
        printable(words),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _displays(exported: Mapping[str, bytes]) -> list[Display]:
    captions = {}
    for listing in ("tables.csv", "figures.csv"):
        for row in csv.DictReader(io.StringIO(exported.get(listing, b"").decode("utf-8-sig"), newline="")):
            captions[next(iter(row.values()))] = row["caption"]
    numbered: dict[tuple[bool, int], Display] = {}
    for name in sorted(exported):
        if match := _DISPLAY.match(name):
            path, label = PurePosixPath(name), f"{match[1].capitalize()} {match[2]}"
            display = Display(label, path.stem, [], captions.get(path.stem, ""))
            numbered.setdefault((match[1] == "figure", int(match[2])), display).endings.append(path.suffix)
    return [numbered[place] for place in sorted(numbered)]


def _replications(study: Verified, inside: Collection[str]) -> Iterator[Replication]:
    """Only ``simulate`` and ``simulate_study`` can be run by hand. They write the standard tables."""
    if not simulations.names(study.tables):
        return
    steps = study.protocol.steps
    makers = {origin.campaign: step.name for step in study.run.predicate.steps for origin in step.origins}
    for campaign in carrying.campaigns(study):
        step = next((step for step in steps if step.name == makers.get(campaign) or not steps[1:]), None)
        if step:
            condition = study.tables[f"{BY_CONDITION}/{campaign}"].rows[0]["condition"]
            address = shlex.quote(f"{study.witnesses.seed}/{campaign}/{condition}/0")
            rows = carrying.raw_path(campaign)
            command = f"SIM_REPLICATION={address} {shlex.join(step.command)}"
            yield Replication(command, condition, rows if rows in inside else None)


def _makers(step: StepOutcome, run: int) -> list[int]:
    """The runs that computed a step's outputs, or some of their replications."""
    return sorted({step.kept_from or run, *(origin.run for origin in step.origins)})


def _times(step: StepOutcome, attempts: tuple[Attempt, ...]) -> Iterator[str]:
    """A line for each run that computed some of the step, with the time that the step took in that run."""
    makers = _makers(step, attempts[-1].number)
    for attempt in (attempt for attempt in attempts if attempt.number in makers):
        own = (
            next((s for s in attempt.end.predicate.steps if s.name == step.name), None)
            if attempt.end
            else None
        )
        told = f"{_duration(own.seconds) if own else 'no time was recorded'} in run {attempt.number}"
        circumstances = attempt.start.predicate.circumstances
        if circumstances:
            told += f", with --jobs {circumstances.jobs}"
        if makers[1:] and step.origins:
            count = sum(origin.replications for origin in step.origins if origin.run == attempt.number)
            total = sum(origin.replications for origin in step.origins)
            told += f"; that run computed {count:,} of the {total:,} replications, counting each method's"
        if circumstances and circumstances.on_a_cluster:
            told += "; other machines may have taken part, and their time is not counted"
        if own and own.resumed:
            told += "; it resumed earlier work, whose time is not counted"
        yield told


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} seconds"
    return f"{seconds / 60:.1f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
