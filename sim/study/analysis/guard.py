"""The aggregation guard: no figure is pooled over regimes without them, and a note where they contradict it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from sim.measures.performance import Measure
from sim.measures.pooling import contradicting
from sim.study.analysis.tables import Row
from sim.study.campaigns.outcome import Run

POOLED = "pooled"


def by_regime(
    run: Run,
    campaign: str,
    compute: Callable[[str, list[int]], Row],
    nulls: Mapping[str, float],
    **keys: str | float,
) -> list[Row]:
    """A pooled row and one for each regime, from ``compute(regime, places of its worlds)``.

    ``nulls`` gives, for each measure that has a sign or a trend, the value that means "neither".
    """
    plan = run.settings.analysis
    parts = {regime: compute(regime, run.in_regime(campaign, regime)) for regime in run.regimes(campaign)}
    pooled = dict(compute(POOLED, list(range(len(run.worlds(campaign))))))
    for column, null in nulls.items():
        whole = _measure(pooled, column)
        own = {regime: _measure(row, column) for regime, row in parts.items()}
        against = contradicting(whole, own, null, plan.resolved_errors)
        pooled[column] = replace(whole, note=f"contradicted by {', '.join(against)}" if against else "")
        pooled |= {f"{column}_{regime}": part for regime, part in own.items()}  # for a sentence to quote
    return [{**keys, "regime": regime, **row} for regime, row in {POOLED: pooled, **parts}.items()]


def _measure(row: Row, column: str) -> Measure:
    value = row[column]
    assert isinstance(value, Measure)
    return value
