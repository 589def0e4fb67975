"""Re-executing a run, or a sample of its conditions, and comparing what comes out with what was signed."""

import csv
import io
import math
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from prereg import atomic, execution, rules, tables, trust, workspace
from prereg.checks import Assessment
from prereg.errors import StepFailed
from prereg.execution import Resources
from prereg.protocol import Protocol
from prereg.rules import RuleError
from prereg.selection import RESULTS
from prereg.tables import BY_CONDITION, Table, Tables, TooLarge
from prereg.verification import Verified

_PREFIX = f"{BY_CONDITION}/"
_SMALL = 0.1  # below this size, the tolerance is absolute
TOLERANCE = 1e-6


class Outputs(NamedTuple):
    paths: Mapping[str, str]  # of those that are at hand
    digests: Mapping[str, str]


@dataclass
class Replay:
    # For each campaign: the conditions replayed, and all of them.
    sampled: dict[str, tuple[int, int]] = field(default_factory=dict)
    matched: int = 0  # tables and other outputs, apart from the per-condition tables
    unread: list[str] = field(default_factory=list)  # other bytes, and no way to compare the values
    # What differs, and how. The latter may quote private values.
    mismatches: dict[str, str] = field(default_factory=dict)
    not_covered: list[str] = field(default_factory=list)
    failure: StepFailed | None = None
    printable: set[str] = field(default_factory=set)  # rebuilt tables that a report would print whole


def draw(sizes: Mapping[str, int], count: int) -> dict[str, set[int]]:
    """Rows from the system's randomness, spread evenly over campaigns so that a small one is not overlooked."""
    rng = secrets.SystemRandom()
    orders = {name: rng.sample(range(size), min(size, count)) for name, size in sizes.items()}
    turns = sorted(
        (turn, rng.random(), name, row) for name, rows in orders.items() for turn, row in enumerate(rows)
    )
    chosen: dict[str, set[int]] = {name: set() for name in sizes}
    for _, _, name, row in turns[:count]:
        chosen[name].add(row)
    return chosen


def chance_of_catching(share: float, replayed: int, conditions: int) -> float:
    """That a sample holds at least one forged condition, if this share of them is forged."""
    honest = conditions - math.ceil(share * conditions)
    return 1 - math.prod(max(0, honest - drawn) / (conditions - drawn) for drawn in range(replayed))


def replay(
    study: Verified, sample: int | None, tolerance: float, resources: Resources, watch: workspace.Watcher
) -> Replay:
    chain, plan = study.chain, study.protocol
    present = {name: digest for name, digest in chain.newest.files.items() if name in study.sources.paths}
    with workspace.fresh(study.root, study.sources.paths, present) as space:
        # The steps meet the folder as it was when the run started.
        evidence = {name: content for name, content in study.evidence.items() if name != study.run.name}
        space.lend(evidence, study.challenge)
        given = execution.variables(
            str(study.witnesses.seed), plan.replications, resources, chain.fingerprints
        )
        found = again(
            space, plan, given, Outputs(study.results.paths, study.run.files), sample, tolerance, watch
        )
    if absent := study.sources.not_checked:
        found.not_covered.insert(0, f"the steps ran without these hash-only files: {', '.join(absent[:10])}")
    return found


def again(
    space: workspace.Workspace,
    plan: Protocol,
    variables: Mapping[str, str],
    first: Outputs,
    sample: int | None,
    tolerance: float,
    watch: workspace.Watcher,
) -> Replay:
    """An honest step that reads the raw rows finds only the sample's, so all are replayed before it is blamed."""
    found = _once(space, plan, variables, first, sample, tolerance, watch)
    is_partial = any(replayed < size for replayed, size in found.sampled.values())
    rows_differ = any(name.startswith(f"{RESULTS}/tables/{_PREFIX}") for name in found.mismatches)
    if is_partial and (found.failure or found.mismatches) and not rows_differ:
        found = _once(space, plan, variables, first, None, tolerance, watch)
    return replace(found, sampled={}) if found.failure else found


def _once(
    space: workspace.Workspace,
    plan: Protocol,
    variables: Mapping[str, str],
    first: Outputs,
    sample: int | None,
    tolerance: float,
    watch: workspace.Watcher,
) -> Replay:
    """Run the steps again. ``sim.engine`` computes only the rows that it is not given; any other step runs whole."""
    space.tidy()
    found, signed, scratch = Replay(), Tables(*first), Path(tempfile.mkdtemp(dir=space.scratch))
    campaigns = {}
    for name in (name for name in signed.names if name.startswith(_PREFIX) and signed.has(name)):
        try:
            campaigns[name] = signed[name]
        except TooLarge:
            continue  # none of its rows is given, so all are replayed
        except RuleError as error:
            found.mismatches[tables.path_of(name)] = str(error)
    sizes = {name: len(table.rows) for name, table in campaigns.items()}
    chosen = draw(sizes, sum(sizes.values()) if sample is None else sample)
    given = {name: scratch / "replay" / f"{name.removeprefix(_PREFIX)}.csv" for name in campaigns}
    for name, table in campaigns.items():
        atomic.write(given[name], _without(table, chosen[name]))

    variables, made = {**variables, "PREREG_REPLAY": str(scratch / "replay")}, scratch / "results"
    done = execution.execute(space, plan.steps, variables, scratch / "checkpoints", made, watch)
    for name, size in sizes.items():
        found.sampled[name.removeprefix(_PREFIX)] = size if given[name].exists() else len(chosen[name]), size
    if isinstance(done.failure, StepFailed):
        found.failure = done.failure
        found.not_covered.append("the conditions and the tables, since a step failed here")
        return found
    if done.failure:
        raise done.failure
    second = Outputs(*execution.outputs(made))
    _compare_outputs(first, second, tolerance, found)
    _compare_decisions(plan, Tables(*first), Tables(*second), found)
    return found


def _without(table: Table, rows: set[int]) -> bytes:
    text = io.StringIO()
    kept = (row.values() for place, row in enumerate(table.rows) if place not in rows)
    csv.writer(text).writerows([table.columns, *kept])
    return text.getvalue().encode()


def _compare_outputs(first: Outputs, second: Outputs, tolerance: float, found: Replay) -> None:
    paths, digests = second
    is_partial = any(replayed < size for replayed, size in found.sampled.values())
    for name in sorted({*first.digests, *digests}):
        signed, difference = first.digests.get(name), None
        if name.startswith(f"{RESULTS}/logs/") or (is_partial and name.startswith(f"{RESULTS}/raw/")):
            continue
        if signed is None:
            if trust.is_table(name):
                found.mismatches[name] = "the run record leaves it out"
            continue
        if name not in digests:
            difference = "the steps do not make it"
        elif signed != digests[name] and not (name.endswith(".csv") and name in first.paths):
            found.unread.append(name)
            continue
        elif signed != digests[name]:
            try:
                theirs = tables.load(name, Path(first.paths[name]), signed)
                difference = differing(theirs, tables.load(name, Path(paths[name]), digests[name]), tolerance)
            except TooLarge:
                found.unread.append(name)
                continue
            except RuleError as error:
                difference = str(error)
        if difference:
            found.mismatches[name] = difference
        elif not name.startswith(f"{RESULTS}/tables/{_PREFIX}"):
            found.matched += 1
    if is_partial:
        found.not_covered.append(
            "the conditions outside the sample, whose signed rows were taken on trust, and the raw rows"
        )
    found.not_covered += [
        f"{name}, which came out with other bytes and could not be compared by value" for name in found.unread
    ]


def _compare_decisions(plan: Protocol, signed: Tables, rebuilt: Tables, found: Replay) -> None:
    """A change within the tolerance could still tip a rule."""
    theirs, ours = (Assessment(plan, source).decisions() for source in (signed, rebuilt))
    found.mismatches |= {
        what: "it is decided otherwise on the rebuilt tables" for what in theirs if theirs[what] != ours[what]
    }
    found.printable = {name for name in rebuilt.names if not signed.has(name) and rebuilt.is_printable(name)}


def differing(signed: Table, rebuilt: Table, tolerance: float) -> str | None:
    """The first cell that differs by more than last digits, and how many do."""
    if signed.columns != rebuilt.columns or len(signed.rows) != len(rebuilt.rows):
        return "the rebuilt table has other rows or columns"
    cells = [
        f"row {number}, {column}, was {theirs[column]!r} and comes out as {ours[column]!r}"
        for number, (theirs, ours) in enumerate(zip(signed.rows, rebuilt.rows, strict=True), 1)
        for column in signed.columns
        if theirs[column] != ours[column] and not _close(theirs[column], ours[column], tolerance)
    ]
    return cells[0] + (f" (and {len(cells) - 1} more cells)" if cells[1:] else "") if cells else None


def _close(first: str, second: str, tolerance: float) -> bool:
    a, b = rules.as_number(first), rules.as_number(second)
    if a is None or b is None or (first.lstrip("-").isdigit() and second.lstrip("-").isdigit()):
        return False  # words and counts have no last digits
    return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance * _SMALL)
