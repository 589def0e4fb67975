"""What a pilot tells its author: the time and the errors to expect, and whether the study repeats."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from prereg import rules
from prereg.errors import BadInput, StepFailed
from prereg.run.piloting import Pilot
from prereg.run.replay.repetition import proposals
from prereg.step import REPLICATIONS, SEED, Forecast
from prereg.tables import Table, simulations
from prereg.tables.checks import Assessment
from prereg.tables.names import TOOL_WORDS
from prereg.tables.simulations import Standard
from prereg.terminal import duration
from prereg.verify import seeds

DEFAULT_WANTED = {"cover": 0.01}
_USUAL = ("bias", "empse", "cover")
_MOST_OWN = 4  # of a study's own measures, whose errors are forecast
_SPELT = {"empse": "empirical SE", "cover": "coverage"}
_SHARES = ("cover", "becover", "power")


def as_text(pilot: Pilot, wanted: Mapping[str, float]) -> Iterator[str]:
    plan, sets = pilot.manifest.protocol, simulations.sets(pilot.tables)
    done = max((int(row["attempted"]) for s in sets.values() for row in s.failures.rows), default=None)
    yield _time(pilot, done or pilot.replications)
    if (repetition := pilot.repetition) and repetition.holds:
        replayed, total = (sum(counts[side] for counts in repetition.sampled.values()) for side in (0, 1))
        extent = f" ({replayed} of {total} conditions)" if replayed < total else ""
        yield f"Repeatable: the same seed gave the same results on another number of cores{extent}."
        if fragile := repetition.fragile:
            yield (
                f"These outputs are likely to have other bytes on another machine or day: {', '.join(fragile[:10])}. That "
                "leaves an audit inconclusive. List each under [files] publish_results, so that its content can be "
                "compared; or, if it is a drawing or a note that no result rests on, register it under [[varying]]."
            )
    if seeds.is_unread(plan, pilot.manifest.listing.paths, pilot.manifest.hash_only):
        yield (
            "No source file reads the seed, so this pilot may have shown the very results that you mean to register, "
            f"and the report will say so. Take the seed from {SEED}; in R, it is enough to leave out set.seed()."
        )
    for name, simulation in sets.items():
        yield from ([f"{name}:"] if name else [])
        yield from _failures(simulation)
        yield from _warnings(simulation.further(pilot.tables, simulations.WARNINGS))
        yield from _errors(simulation, plan.replications, wanted)
    if wanted and not sets:
        raise BadInput("--mcse needs the tables of sim.simulate, or of a `prereg summarise` step. Add one.")
    assessed = Assessment(plan, pilot.tables)
    yield from (
        f"Mend this before you sign. {assessed.plain(s)}" for s in assessed.statements if not s.is_evaluated
    )
    for failure in assessed.failures:
        opening = "Mend this check before you sign" if failure.obstacle else "Check not met at this size"
        yield f"{opening}: {failure.check.title}. {assessed.extent(failure)}"


def require_repeatable(pilot: Pilot) -> None:
    if (repetition := pilot.repetition) and repetition.failure:
        raise StepFailed(
            "The study failed when it was run again on another number of cores. The end of its log:",
            repetition.failure.details,
        )
    if repetition and repetition.differences:
        raise StepFailed(
            "The same seed gave different results, so no audit could confirm this study. Draw every random number "
            f"from {SEED}, whatever the number of cores; in parallel code, set a seed in each task. These differ:",
            [
                *(f"{name}: {difference.describe()}" for name, difference in repetition.differences.items()),
                "",
                "If one is no result, but a run time, a date or the like, add its lines below to the protocol. The",
                "report then marks it, no audit compares it, and no check or finding may rest on it.",
                "",
                *proposals(repetition),
            ],
        )


def _time(pilot: Pilot, replications: int | None) -> str:
    """A step that does not say how much of its time grows with the replications is taken to grow wholly."""
    plan, took = pilot.manifest.protocol, sum(step.seconds for step in pilot.steps)
    factor = plan.replications / replications if plan.replications and replications else math.nan
    full, is_bound = took, False
    for outcome in pilot.steps:
        parts = pilot.forecasts[outcome.name]
        is_bound |= not parts
        for part in parts or [Forecast(outcome.seconds)]:
            full += part.seconds * ((part.factor or factor) - 1)
    if math.isnan(full):
        return (
            f"The pilot took {duration(took)}. For a forecast, put `replications` in the protocol, "
            f"and have the steps read {REPLICATIONS}."
        )
    size = f" for {replications:,} replications" if replications else ""
    return f"The pilot took {duration(took)}{size}. The full study should take {'at most about' if is_bound else 'about'} {duration(full)}."


def _failures(simulation: Standard) -> Iterator[str]:
    failed: Counter[str] = Counter()
    attempted: Counter[str] = Counter()
    is_named = simulations.has_estimands(simulation.performance)
    for row in simulation.failures.rows:
        failed[_whose(row, is_named)] += int(row["failed"])
        attempted[_whose(row, is_named)] += int(row["attempted"])
    counts = ", ".join(f"{method} {failed[method]:,} of {attempted[method]:,}" for method in +failed)
    estimands = ", ".join(part.estimand for part in simulation.by_estimand() if part.estimand)
    yield (
        f"Conditions in the tables: {len(simulation.levels('condition'))}. Methods: {', '.join(simulation.levels('method'))}."
        + (f" Estimands: {estimands}." if estimands else "")
    )
    yield (f"Failures: {counts}. The step's log gives causes." if counts else "No replication failed.")
    if failed == attempted:
        raise StepFailed(
            "Every replication failed. Read the logs in results/pilot/logs/, and correct the study."
        )


def _whose(row: Mapping[str, str], is_named: bool) -> str:
    return (
        f"{row['method']} for {row[simulations.ESTIMAND]}"
        if is_named and row[simulations.ESTIMAND]
        else row["method"]
    )


def _warnings(table: Table | None) -> Iterator[str]:
    warned: Counter[str] = Counter()
    for row in table.rows if table else ():
        warned[_whose(row, simulations.ESTIMAND in row)] += int(row["warned"])
    if warned:
        counts = ", ".join(f"{method} {count:,}" for method, count in warned.items())
        yield f"Replications with a warning: {counts}. The step's log gives the first of each kind."


def _errors(simulation: Standard, planned: int | None, wanted: Mapping[str, float]) -> Iterator[str]:
    parts = [(part, _variances(part)) for part in simulation.by_estimand()]
    known = dict.fromkeys(name for _, variances in parts for name in variances)
    if unknown := sorted(wanted.keys() - known.keys()):
        raise BadInput(f"The pilot gives no error for {unknown[0]!r}. Choose among {', '.join(known)}.")
    for part, variances in parts:
        tests, of = part.rejections(), f" for {part.estimand}" if part.estimand else ""
        spelt = _SPELT | {name: f"rejection at the {level} level" for name, level in tests.items()}
        own = [name for name in variances if name not in TOOL_WORDS and name not in tests]
        shown = [
            name for name in dict.fromkeys((*_USUAL, *tests, *own[:_MOST_OWN], *wanted)) if name in variances
        ]
        if planned and shown:
            errors = ", ".join(
                f"{spelt.get(name, name)} {math.sqrt(variances[name] / planned):.2g}" for name in shown
            )
            yield f"Largest Monte Carlo errors to expect{of} from {planned:,} replications: {errors}."
        for name, error in (wanted or DEFAULT_WANTED | dict.fromkeys(tests, DEFAULT_WANTED["cover"])).items():
            if name in variances:
                needed = max(2, math.ceil(variances[name] / error**2))
                yield f"For a Monte Carlo error of {error:g} in {spelt.get(name, name)}{of}, in every condition: about {needed:,} replications."


def _variances(simulation: Standard) -> dict[str, float]:
    """Each measure's largest variance per replication. An error falls with the root of the replications."""
    attempted = {(row["condition"], row["method"]): int(row["attempted"]) for row in simulation.failures.rows}
    shares = (*_SHARES, *simulation.rejections())
    variances: dict[str, float] = {}
    for place in simulation.places(simulation.performance):
        row = simulation.performance.rows[place]
        error, name = rules.as_number(row["mcse"]), row["measure"]
        if error is not None:
            variance = error**2 * attempted[row["condition"], row["method"]]
            if name in shares:  # a pilot in which every interval covers does not show that the error is nil
                middle = (float(row["lower"]) + float(row["upper"])) / 2
                variance = max(variance, middle * (1 - middle))
            variances[name] = max(variances.get(name, 0), variance)
    return variances
