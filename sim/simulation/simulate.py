"""An author's whole study in one call: conditions, a generate function, methods and the truth."""

import logging
import math
import numbers
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from prereg import step
from prereg.errors import BadInput, PreregError
from prereg.tables import BY_CONDITION
from prereg.terminal import say
from sim import engine
from sim.arrays import Floats
from sim.engine.results import read_table
from sim.measures import comparison
from sim.measures.comparison import Estimates
from sim.measures.performance import Measure, mean
from sim.simulation import calls, sizes, standard_tables
from sim.simulation.conditions import Conditions, named, require_used

OwnMeasure = Callable[[Any], Any]

_CAMPAIGN = "simulation"
_RESAMPLES = 200


def simulate(
    *,
    conditions: Conditions,
    generate: Callable[..., Any],
    methods: Mapping[str, Callable[..., Any]],
    truth: float | Callable[..., float],
    outputs: Sequence[str] = (),
    measures: Mapping[str, OwnMeasure] | None = None,
    reference: str | None = None,
    level: float = 0.95,
    timeout: float = 600,
    name: str | None = None,
) -> None:
    """Run a study as a step of ``prereg run`` or ``prereg pilot``, and write the standard report's tables.

    The seed and the number of replications are the protocol's. A function gets the factors that it names as
    parameters, and the replication's random generator if it names ``rng``. A mistake ends the step with a sentence.

    Args:
        conditions: each factor's levels, to be crossed; or a list of conditions, each a dict of factors.
            Levels that are not numbers or text are given as a dict, by their labels.
        generate: returns one data set.
        methods: each takes the data first, and returns the estimate, ``(estimate, se)``, or a dict with
            ``estimate`` and any of ``se``, ``lower``, ``upper``, ``truth`` and the ``outputs``. One that
            raises, or whose estimate, standard error or interval is unusable, has failed on that data set.
        truth: a number, or a function of factors. If it names ``data``, it may vary by replication.
        outputs: the names of further numbers that methods return.
        measures: each takes one method's results in one condition, with an array for each output as its
            attributes. It returns a value for each replication, to be averaged; or one number, whose error
            is found by resampling.
        reference: the method against which precision is compared; by default the first.
        level: of the intervals.
        timeout: the seconds after which a replication counts as hung.
        name: tells apart several calls in one study; its tables go to ``results/tables/NAME/``.
    """
    try:
        folder, seed, replications = _given()
        design, own = named(conditions), dict(measures or {})
        reference = next(iter(methods), "") if reference is None else reference
        _check_names(methods, reference, outputs, own, name)
        if not 0 < level < 1:
            raise BadInput(f"The level is {level}. Give a number between 0 and 1, such as 0.95.")
        tables = folder / "tables" / (name or "")
        standard_tables.require_room(
            tables, len(design) * len(methods), "Give each call to simulate() its own name."
        )
        factors = [*next(iter(design.values())).values, "rng"]
        draw = calls.Draw(
            calls.Call.of("generate", generate, factors),
            float(truth)
            if isinstance(truth, numbers.Real)
            else calls.Call.of("truth", truth, [*factors, "data"]),  # type: ignore[arg-type]
            several_methods=len(methods) > 1,
        )
        analyses = {
            label: calls.Call.of(f"The method {label}", f, factors, skip=1) for label, f in methods.items()
        }
        require_used(design, [draw.generate, draw.truth, *analyses.values()])
        zipped = standard_tables.zipped_among(len(design))
        campaign = engine.Campaign(
            name or _CAMPAIGN,
            {label: condition.values for label, condition in design.items()},
            replications,
            draw,
            {
                label: calls.Method(call, tuple(outputs), is_first=place == 0)
                for place, (label, call) in enumerate(analyses.items())
            },
            (*calls.OUTPUTS, calls.HAS_LIMITS, *outputs),
            _Summary(reference, level, own, {label for place, label in enumerate(design) if place in zipped}),
            chunk=max(2, min(2000, replications * len(design) // 200)),
            optional=("se", "lower", "upper", *outputs),
            timeout=timeout,
        )
        labels = [condition.labels for condition in design.values()]
        sizes.require_room(folder / "tables", campaign, labels, list(own), reference)
        _log_failures()
        engine.run([campaign], seed, folder)
        rows = read_table(folder / "tables" / BY_CONDITION / f"{campaign.name}.csv")
        cells = [
            _cell(condition.labels, method, row)
            for condition, row in zip(design.values(), rows, strict=True)
            for method in methods
        ]
        standard_tables.write(tables, cells, level, reference)
    except PreregError as error:
        for line in (error.message, *error.details):
            say(line, error=True)
        sys.exit(error.exit_code)


def _given() -> tuple[Path, str, int]:
    given = step.given()
    if given.folder is None or given.seed is None:
        raise PreregError(
            "A study runs only as a step: a command of the protocol, which prereg starts. Try it with `prereg pilot`, or sign it and `prereg run`."
        )
    if given.replications is None:
        raise BadInput(
            "The protocol gives no number of replications. Put `replications = 1000` under its seed."
        )
    return given.folder / "results", given.seed, given.replications


def _log_failures() -> None:
    log = logging.getLogger("sim.engine")
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)


def _check_names(
    methods: Iterable[str], reference: str, outputs: Sequence[str], measures: Iterable[str], name: str | None
) -> None:
    if (
        not isinstance(methods, Mapping)
        or not methods
        or not all(isinstance(m, str) and m == m.strip() != "" for m in methods)
    ):
        raise BadInput('Give the methods by name, with no space around it: methods={"name": function}.')
    if reference not in methods:
        raise BadInput(
            f"The reference {reference!r} is not one of the methods. Choose among {', '.join(methods)}."
        )
    reserved = {
        *comparison.ORDER,
        *calls.OUTPUTS,
        calls.HAS_LIMITS,
        "intervals",
        "zipped",
        "failed",
        "causes",
    }
    for own in (*outputs, *measures):
        if isinstance(outputs, str) or not own.isidentifier() or own in reserved or own.endswith("_mcse"):
            raise BadInput(
                f"{own!r} cannot name an output or a measure. Use a list of plain words that are not taken."
            )
    if name is not None and (
        not re.fullmatch(r"[A-Za-z0-9][\w-]*", name) or name in (_CAMPAIGN, BY_CONDITION)
    ):
        raise BadInput(f"{name!r} cannot name a simulation. Use another word, of letters, digits, - and _.")


@dataclass(frozen=True)
class _Summary:
    reference: str
    level: float
    measures: Mapping[str, OwnMeasure]
    zipped: set[str]

    def __call__(self, condition: Any, replications: engine.Replications) -> dict[str, float]:
        row: dict[str, float] = {}
        reference = _estimates(replications, self.reference)
        for place, method in enumerate(replications.methods):
            own = reference if method == self.reference else _estimates(replications, method)
            cells = comparison.numbers(own, reference if len(replications.methods) > 1 else None, self.level)
            if self.measures:
                usable = own.usable
                results = {name: replications[name][usable, place] for name in replications.outputs}
                results["lower"], results["upper"] = own.interval(self.level, usable)
                cells |= comparison.flat(
                    {
                        name: _measured(name, f, results, replications.rng("resampling"))
                        for name, f in self.measures.items()
                    }
                )
            if replications.condition in self.zipped:
                cells |= comparison.zipped(own, self.level)
            row |= {f"{method}.{name}": value for name, value in cells.items()}
        return row


def _estimates(replications: engine.Replications, method: str) -> Estimates:
    """One method's results in a condition.

    A method that gives limits in a condition has failed wherever it left them out, which is counted here.
    """
    place = replications.methods.index(method)

    def column(name: str) -> Floats:
        return replications[name][:, place]

    estimate, se, has_limits, limits = column("estimate"), column("se"), column(calls.HAS_LIMITS), None
    if (has_limits == 1).any() or replications.failures[method, calls.NoInterval.__name__]:
        limits = column("lower"), column("upper")
        if dropped := int((has_limits == 0).sum()):
            replications.failures[method, calls.NoInterval.__name__] += dropped
            estimate = np.where(has_limits == 1, estimate, np.nan)
    gives_se = (~np.isnan(se) & ~np.isnan(estimate)).any()
    return Estimates(estimate, column("truth"), se if gives_se else None, limits)


def _measured(
    name: str, function: OwnMeasure, results: Mapping[str, Floats], rng: np.random.Generator
) -> Measure:
    if (count := len(results["estimate"])) < 2:
        return Measure(math.nan)

    def on(picks: Any) -> Floats:
        picked = {output: values[picks] for output, values in results.items()}
        try:
            return np.asarray(function(SimpleNamespace(**picked)), dtype=np.float64)
        except Exception as error:
            raise BadInput(
                f"The measure {name} raised {error!r}. Correct it; it has {', '.join(picked)}."
            ) from None

    value = on(np.arange(count))
    if value.shape == (count,):
        return mean(value)
    if value.ndim:
        raise BadInput(f"The measure {name} must return one number, or one for each replication. Correct it.")
    resampled = [on(rng.integers(count, size=count)) for _ in range(_RESAMPLES)]
    return Measure(float(value), float(np.std(resampled, ddof=1)))


def _cell(factors: Mapping[str, str], method: str, row: Mapping[str, str]) -> standard_tables.MethodResult:
    """One method's result in one condition.

    It comes from the per-condition table alone, so that an audit rebuilds it from the signed rows.
    """
    prefix = f"{method}."
    own = {name.removeprefix(prefix): text for name, text in row.items() if name.startswith(prefix)}
    causes, failed = own.pop("causes"), int(own.pop("failed"))
    numbers = {
        name: float(text or "nan") for name, text in own.items() if re.fullmatch(r"(zip\d+\.)?\w+", name)
    }
    attempted = int(row["replications"])
    if lacking := attempted - failed - int(numbers["nsim"]):
        causes = f"{causes} NoStandardError={lacking}".strip()
    return standard_tables.MethodResult(factors, method, numbers, attempted, causes, {})
