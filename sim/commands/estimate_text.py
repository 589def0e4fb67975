"""Estimates as lines of text."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from sim.estimation.estimate import DISCRETISED, HEADLINE, UNADJUSTED, CohortEstimates
from sim.estimation.overlap import EXTREME
from sim.reading import listed

HIDDEN = "Agreement between representations does not rule out hidden confounding: all of them adjust for the same measured covariates, and an unmeasured one biases them alike."
_ROLES = {HEADLINE: "the headline", UNADJUSTED: "unadjusted", DISCRETISED: "unadjusted, on the periods"}


def as_csv(result: CohortEstimates) -> Iterator[str]:
    """The estimates as lines of CSV.

    No cell holds a user's text, so none needs quoting or can become a formula.
    """
    rows = result.rows()
    yield ",".join(rows[0])
    for row in rows:
        yield ",".join("" if cell is None else str(cell).lower() for cell in row.values())


def remarks(result: CohortEstimates) -> Iterator[str]:
    """What must go with the CSV."""
    yield from (headline(result), *(f"Caution: {caution}" for caution in result.cautions))
    yield from (_matching(result), _overlap(result), *result.notes, HIDDEN)


def as_table(result: CohortEstimates) -> Iterator[str]:
    digits = _digits(result)
    yield from _wrapped(headline(result))
    for caution in result.cautions:
        yield from _wrapped(f"Caution: {caution}")
    rows = [["pipeline", "estimate", "se", "95% interval", "trace", "directions", "Gini", ""]]
    for row in result.rows():
        rows.append(
            [
                row["pipeline"],
                f"{row['estimate']:+.{digits}f}",
                f"{row['se']:.{digits}f}",
                f"{row['lower']:+.{digits}f} to {row['upper']:+.{digits}f}",
                *("" if row[key] is None else f"{row[key]:.2f}" for key in ("edf", "directions", "gini")),
                _ROLES.get(row["pipeline"], "matched" if row["reached"] else "trace not reached"),
            ]
        )
    yield from ("", *_aligned(rows), "", *_wrapped(_matching(result)), "")

    rows = [["arm", "patients", "events", "at horizon", "propensity", "effective size", ""]]
    overlap = result.overlap
    for arm, (low, high), size, role in zip(
        (result.treated, result.reference),
        overlap.ranges,
        overlap.effective_sizes,
        ("", "reference"),
        strict=True,
    ):
        counts = (f"{count:,}" for count in (arm.patients, arm.events, arm.at_risk))
        rows.append([listed([arm.label]), *counts, f"{low:.3f} to {high:.3f}", f"{size:,.0f}", role])
    yield from (*_aligned(rows), "", *_wrapped(_overlap(result)), "")
    for note in (_model(result), *result.notes):
        yield from _wrapped(note)
    yield from ("", *_wrapped(HIDDEN))


def headline(result: CohortEstimates) -> str:
    return (
        f"Restricted mean survival to {result.time} = {result.horizon:g}, {result.treatment} {result.treated.label!r} less "
        f"{result.reference.label!r} (the reference), {'adjusted' if result.terms else 'with no covariates'}: {interval(result)}."
    )


def interval(result: CohortEstimates) -> str:
    best, digits = result.headline, _digits(result)
    return f"{best.estimate:+.{digits}f} (95% interval {best.lower:+.{digits}f} to {best.upper:+.{digits}f})"


def _digits(result: CohortEstimates) -> int:
    """Enough decimals for three figures of the standard error."""
    return max(0, 2 - math.floor(math.log10(result.headline.se or 1)))


def _matching(result: CohortEstimates) -> str:
    how = "chosen by cross-validation" if result.validated else "as asked"
    return f"The matched trace is {result.trace:.2f}, {how}. A trace is a fit's effective degrees of freedom. Matched fits are penalised to that trace, to compare representations (ways to lay out time and covariates as columns); do not quote them as the effect, since shrinkage leaves some confounding behind and their intervals do not allow for it."


def _overlap(result: CohortEstimates) -> str:
    balance = result.overlap.balance
    if not balance:
        return "With no covariates there is no overlap to judge, and the estimate is causal only if treatment was randomised."
    worst = []
    for which in (0, 1):
        size, name = max((abs(pair[which]), name) for name, pair in balance.items())
        worst.append(f"{size:.2f} ({name})")
    return f"Overlap: {result.overlap.extreme:.1%} of patients have a propensity (a fitted chance of being treated) outside {EXTREME:g} to {1 - EXTREME:g}. The largest standardised mean difference is {worst[0]}, and {worst[1]} after weighting."


def _model(result: CohortEstimates) -> str:
    terms = f", with the covariates' {', '.join(result.terms)}" if result.terms else ""
    widths = result.headline.times[1:] - result.headline.times[:-1]
    width = " to ".join(dict.fromkeys(f"{one:.4g}" for one in (widths.min(), widths.max())))
    return f"The headline fits a hazard for each arm in each of {len(widths)} periods of {width}{terms}. Events are placed at their mean time in each period, {result.timing:.0%} of the way through it overall."


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 100, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *middle, last in rows:
        numbers = (cell.rjust(width) for cell, width in zip(middle, widths[1:-1], strict=True))
        yield "  ".join((first.ljust(widths[0]), *numbers, last)).rstrip()
