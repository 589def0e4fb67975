"""From one condition's replications to its row; ``condition_rows`` describes the columns."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Flags, Floats
from sim.engine.results import Row
from sim.measures import comparison, paired
from sim.measures.comparison import Estimates
from sim.measures.performance import Measure, mean
from sim.simulation import condition_rows, further_tables
from sim.simulation.answers import HAS_LIMITS, NoInterval
from sim.simulation.series import Series, Sorted

OwnMeasure = Callable[[Any], Any]

_RESAMPLES = 200


@dataclass(frozen=True)
class Summary:
    functions: tuple[str, ...]
    outputs: tuple[str, ...]
    measures: Mapping[str, OwnMeasure]
    reference: str | None
    fallback: str | None
    level: float
    alpha: tuple[float, ...]

    def row(self, rows: Sorted, is_zipped: bool, resampler: Callable[[], np.random.Generator]) -> Row:
        row: Row = {}
        every = rows.series
        if every != [Series(function, function) for function in self.functions]:
            row[condition_rows.SERIES] = json.dumps(every, ensure_ascii=False)
        for function in self.functions:
            prefix = condition_rows.whole(function)
            if condition_rows.SERIES in row:
                row[f"{prefix}.causes"] = condition_rows.spelt(rows.failures[function])
            if rows.warned[function]:
                row[f"{prefix}.warned"] = rows.warned[function]
                row[f"{prefix}.warnings"] = condition_rows.spelt(rows.warnings[function])
        reference = self._reference(every)
        for estimand in dict.fromkeys(one.estimand for one in every):
            estimates: dict[Series, Estimates] = {}
            for series in (one for one in every if one.estimand == estimand):
                estimates[series], causes = self._estimates(rows, series)
                row[f"{series.name}.failed"] = causes.total()
                row[f"{series.name}.causes"] = condition_rows.spelt(causes)
            is_compared = len(self.functions) > 1 or len(estimates) > 1
            row |= self._compared(estimates, reference if is_compared else None, is_zipped, resampler)
        return row

    def _reference(self, every: Sequence[Series]) -> str | None:
        """A function's name stands for the first method that it answers for."""
        methods = list(dict.fromkeys(one.method for one in every))
        wanted = self.functions[0] if self.reference is None else self.reference
        if wanted not in methods and wanted in self.functions:
            wanted = next((one.method for one in every if one.function == wanted), "")
        if {one.function for one in every} == set(self.functions):
            for role, name in (("reference", wanted), ("fallback", self.fallback)):
                if name is not None and name not in methods:
                    raise BadInput(
                        f"The {role} {name!r} is not one of the methods. Choose among {', '.join(methods)}."
                    )
        return wanted

    def _compared(
        self,
        estimates: Mapping[Series, Estimates],
        reference: str | None,
        is_zipped: bool,
        resampler: Callable[[], np.random.Generator],
    ) -> Row:
        """The numbers of the methods that answer for one estimand."""
        rivals = paired.Rivals({series.method: own for series, own in estimates.items()})
        against = rivals.working.get(reference or "")
        row: Row = {}

        def put(prefix: str, numbers: Mapping[str, float]) -> None:
            row.update({f"{prefix}.{name}": value for name, value in numbers.items()})

        base = against and self._numbers(against, against, resampler)
        for series, own in estimates.items():
            numbers, scored = base if base and own is against else self._numbers(own, against, resampler)
            if reference is not None and own.gives_estimate and against is None:
                numbers |= comparison.flat({"relprec": Measure(math.nan)})
            put(series.name, numbers | (comparison.zipped(own, self.level) if is_zipped else {}))
            if reference and reference != (self.reference or self.functions[0]):
                row[f"{series.name}.reference"] = reference
            if base and own is not against and series.method in rivals.working:
                put(f"{series.name} (paired)", paired.differences(scored, base[1], self.level, self.alpha))
            for basis, results in rivals.on_other_bases(series.method, self.level, self.fallback):
                again, _ = self._numbers(results, None, resampler)
                put(f"{series.name} ({basis})", further_tables.only_repeated(again))
        return row

    def _numbers(
        self, own: Estimates, reference: Estimates | None, resampler: Callable[[], np.random.Generator]
    ) -> tuple[dict[str, float], Estimates]:
        """A method's measures; and its results, with the terms of the author's own measures as outputs."""
        scored = replace(
            own,
            p=None if "reject" in (*self.measures, *self.outputs) else own.p,
            outputs={name: values for name, values in own.outputs.items() if name not in self.measures},
        )
        numbers = comparison.numbers(
            scored, scored if reference is own else reference, self.level, alpha=self.alpha
        )
        if not self.measures:
            return numbers, scored
        usable, terms = own.usable, dict(scored.outputs)
        results = self._results(own, usable)
        for name, function in self.measures.items():
            measure, values = _measured(name, function, results, resampler())
            numbers |= comparison.flat({name: measure})
            if values is not None and not math.isnan(measure.value):
                terms[name] = np.full(len(usable), math.nan)
                terms[name][usable] = values
        return numbers, replace(scored, outputs=terms)

    def _results(self, own: Estimates, usable: Flags) -> dict[str, Floats]:
        """What an author's measure is given."""
        given = {"estimate": own.estimate, "truth": own.truth, "se": own.se, "p": own.p}
        given |= {name: own.outputs.get(name) for name in self.outputs}
        results = {
            name: np.full(usable.sum(), math.nan) if values is None else values[usable]
            for name, values in given.items()
        }
        results["lower"], results["upper"] = own.interval(self.level, usable)
        return results

    def _estimates(self, rows: Sorted, series: Series) -> tuple[Estimates, Counter[str]]:
        """A series' results, and its failures by cause.

        What it gives in some replications of a condition, it has failed to give in the others.
        """
        causes = rows.failures[series] + rows.failures[series.function]
        has_limits = rows.column(series, HAS_LIMITS)
        usable = ~np.isnan(has_limits)
        causes["NoAnswer"] += len(usable) - int(usable.sum()) - causes.total()

        def required(is_given: Flags, cause: str, anyway: bool = False) -> bool:
            if not anyway and not (is_given & usable).any():
                return False
            causes[cause] += int((usable & ~is_given).sum())
            np.logical_and(usable, is_given, out=usable)
            return True

        estimate, truth, se, p = (rows.column(series, name) for name in ("estimate", "truth", "se", "p"))
        lost_limits = bool(causes[NoInterval.__name__])
        gives_estimate = required(~np.isnan(estimate), "NoEstimate", lost_limits)
        gives_limits = required(has_limits == 1, NoInterval.__name__, lost_limits)
        gives_se = required(~np.isnan(se), "NoStandardError")
        has_truth = gives_estimate and required(~np.isnan(truth), "NoTruth", not np.isnan(truth).all())
        if "p" in self.outputs:
            gives_p = bool((~np.isnan(p)).any() and not ((p < 0) | (p > 1)).any())
        else:
            gives_p = required(~np.isnan(p), "NoPValue")
        outputs = {name: rows.column(series, name) for name in self.outputs}
        return Estimates(
            estimate if usable.all() else np.where(usable, estimate, math.nan),
            truth,
            se if gives_se else None,
            (rows.column(series, "lower"), rows.column(series, "upper")) if gives_limits else None,
            p if gives_p else None,
            {name: values for name, values in outputs.items() if not np.isnan(values).all()},
            has_truth=has_truth,
            succeeded=None if gives_estimate else usable,
        ), causes


def _measured(
    name: str, function: OwnMeasure, results: Mapping[str, Floats], rng: np.random.Generator
) -> tuple[Measure, Floats | None]:
    """An author's measure, and its terms if it is a mean."""
    if (count := len(results["estimate"])) < 2:
        return Measure(math.nan), None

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
        return mean(value), value
    if value.ndim:
        raise BadInput(f"The measure {name} must return one number, or one for each replication. Correct it.")
    resampled = [on(rng.integers(count, size=count)) for _ in range(_RESAMPLES)]
    return Measure(float(value), float(np.std(resampled, ddof=1))), None
