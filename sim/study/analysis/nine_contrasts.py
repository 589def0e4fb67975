"""The nine contrasts, against the margins, and under the two companion penalties.

A contrast is the mean over a regime's conditions of |b_first| - |b_second|. Its error comes from
resampling, since the delta method fails where a bias is near zero.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from sim.arrays import Floats
from sim.measures import contrasts
from sim.measures.performance import Measure, average
from sim.measures.resampling import measured, normal_draws, simultaneous_half_widths
from sim.study.analysis.superiority import pair_keys
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.confirmatory import COMPANIONS
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, PAIRS

_VERDICTS = ("exceeds", "equivalent", "inconclusive")


@dataclass(frozen=True)
class Contrasts:
    """One campaign's contrasts, in the order of regime and then pair."""

    sizes: dict[str, Floats]  # by regime: draws of each contender's mean absolute bias
    draws: Floats
    half_widths: Floats

    def interval(self, place: int) -> tuple[float, float]:
        return self.draws[0, place] - self.half_widths[place], self.draws[0, place] + self.half_widths[place]

    def estimate(self, place: int) -> Row:
        lower, upper = self.interval(place)
        return {"contrast": measured(self.draws[:, place]), "lower": lower, "upper": upper}

    def direction(self, place: int) -> int:
        lower, upper = self.interval(place)
        return int(lower > 0) - int(upper < 0)

    def verdicts(self, margin: float) -> list[str]:
        return [
            contrasts.against_margin(*self.interval(place), margin) for place in range(len(self.half_widths))
        ]


def contrasts_of(run: Run, campaign: str) -> Contrasts:
    """Conditions are independent, so a regime's covariance is the sum of those that resampling gave each."""
    plan, table, sizes = run.settings.analysis, run.results[campaign], {}
    biases = np.array([table.column(f"{name}.bias") for name in CONTENDERS])
    covariances = np.array([[table.column(f"covariance.{a}.{b}") for b in CONTENDERS] for a in CONTENDERS])
    for regime in plan.primary_regimes:
        own, rng = run.in_regime(campaign, regime), run.rng("contrasts", campaign, regime)
        covariance = covariances[..., own].sum(axis=-1) / len(own) ** 2
        sizes[regime] = normal_draws(np.abs(biases[:, own]).mean(axis=1), covariance, plan.resamples, rng)
    draws = np.column_stack([size[:, i] - size[:, j] for size in sizes.values() for i, j in PAIRS])
    return Contrasts(sizes, draws, simultaneous_half_widths(draws, plan.simultaneous_level))


def names_of(run: Run) -> list[dict[str, str]]:
    """The keys of the nine contrasts, in their order."""
    return [{"regime": r, **pair_keys(i, j)} for r in run.settings.analysis.primary_regimes for i, j in PAIRS]


def own_margin(run: Run) -> Measure:
    """The smallest contrast that the confirmatory campaign could detect, judged from the exploratory one."""
    plan = run.settings.confirmatory
    largest = contrasts_of(run, "exploratory").draws[1:].std(axis=0, ddof=1).max()
    margin = (
        run.settings.analysis.detectable_errors
        * largest
        * math.sqrt(plan.exploratory_replications / plan.replications)
    )
    return Measure(margin, margin * _vagueness(run, "exploratory"))


def _vagueness(run: Run, campaign: str) -> float:
    """The relative error of a contrast's error: from the replications behind it, and from the resamples."""
    plan, table = run.settings.analysis, run.results[campaign]
    conditions = min(len(run.in_regime(campaign, regime)) for regime in plan.primary_regimes)
    return math.sqrt((0.5 / table.campaign.replications + 0.5 / plan.resamples) / conditions)


def _ratio(top: Floats, bottom: float, relative_error: float) -> Measure:
    ratio = measured(top / bottom)
    return Measure(ratio.value, math.hypot(ratio.mcse, ratio.value * relative_error))


def sign_across_penalties(directions: list[int]) -> str:
    """Each direction is +1 or -1 if its simultaneous interval excludes zero, and 0 if not."""
    if 1 in directions and -1 in directions:
        return "reverses"
    return "unresolved" if 0 in directions else "holds"


def tables(run: Run) -> Tables:
    plan, main = run.settings.analysis, contrasts_of(run, "confirmatory")
    penalties = {"ridge": main} | {kind: contrasts_of(run, f"penalty-{kind}") for kind in COMPANIONS}
    margins = {"article": Measure(plan.article_margin), "own": own_margin(run)}
    names = names_of(run)
    signs = [
        sign_across_penalties([p.direction(place) for p in penalties.values()]) for place in range(len(names))
    ]
    tests = _holm(run, names)
    widest = np.nanmax([*(np.abs(main.draws[0]) + main.half_widths), *(m.value for m in margins.values())])
    return {
        "contrasts": [
            {
                **name,
                **main.estimate(place),
                **{f"against_{key}": main.verdicts(margin.value)[place] for key, margin in margins.items()},
                "conditions": len(tests[place]),
                "rejected": sum(bool(test["rejected"]) for test in tests[place]),
                **{kind: measured(penalties[kind].draws[:, place]) for kind in COMPANIONS},
                "sign": signs[place],
            }
            for place, name in enumerate(names)
        ],
        "penalties": [
            {**name, "penalty": kind, **source.estimate(place)}
            for kind, source in penalties.items()
            for place, name in enumerate(names)
        ],
        "bias_by_penalty": list(_bias_by_penalty(run)),
        "holm": [test for own in tests for test in own],
        "verdicts": [
            {"margin": key, **_verdict(run, main, margin, names, signs)} for key, margin in margins.items()
        ],
        "tipping": [
            {"delta": delta, "verdict": word, "contrasts": main.verdicts(delta).count(word)}
            for word in _VERDICTS
            for delta in np.linspace(0, 1.15 * widest, 401)
        ],
        "summary": [*_place_of_hierarchical(main), *_order_of_regimes(main)],
    }


def _holm(run: Run, names: list[dict[str, str]]) -> list[list[Row]]:
    """For each contrast, its conditions' tests, corrected over all contrasts and conditions together."""
    from statsmodels.stats.multitest import multipletests

    table = run.results["confirmatory"]
    tests = [
        (place, table.rows[c]["condition"], table.column(f"p.{name['first']}.{name['second']}")[c])
        for place, name in enumerate(names)
        for c in run.in_regime("confirmatory", name["regime"])
    ]
    corrected = multipletests([p for _, _, p in tests], 1 - run.settings.analysis.level, method="holm")
    by_contrast: list[list[Row]] = [[] for _ in names]
    for (place, condition, p), rejected, adjusted in zip(tests, *corrected[:2], strict=True):
        by_contrast[place].append(
            {**names[place], "condition": condition, "p": p, "p_holm": adjusted, "rejected": int(rejected)}
        )
    return by_contrast


def _verdict(
    run: Run, main: Contrasts, margin: Measure, names: list[dict[str, str]], signs: list[str]
) -> Row:
    verdicts = main.verdicts(margin.value)
    beyond = Counter(sign for sign, word in zip(signs, verdicts, strict=True) if word == "exceeds")
    # The article finds large contrasts only in the temporal regime, or against hierarchical in the non-linear.
    elsewhere = Counter(
        word
        for word, name in zip(verdicts, names, strict=True)
        if name["regime"] != "temporal"
        and not (name["regime"] == "nonlinear" and "hierarchical" in name.values())
    )
    tipping = contrasts.tipping_margin(main.draws, main.half_widths)
    deciding = measured(main.draws[:, np.argmax(np.abs(main.draws[0]) - main.half_widths)])
    return {
        "delta": margin,
        "contrasts": len(names),
        **{word: verdicts.count(word) for word in _VERDICTS},
        "attributable": beyond["holds"],
        "reversed": beyond["reverses"],
        "exceeds_elsewhere": elsewhere["exceeds"],
        "inconclusive_elsewhere": elsewhere["inconclusive"],
        "tipping": measured(tipping),
        "tipping_over_delta": _ratio(tipping, margin.value, np.nan_to_num(margin.mcse) / margin.value),
        "tipping_over_error": _ratio(tipping, deciding.mcse, _vagueness(run, "confirmatory")),
    }


def _bias_by_penalty(run: Run) -> Iterator[Row]:
    sources = {"ridge": "confirmatory"} | {kind: f"penalty-{kind}" for kind in COMPANIONS}
    for regime in run.settings.analysis.primary_regimes:
        for name in CONTENDERS:
            biases = {
                kind: average(run.measures(campaign, f"{name}.bias", regime))
                for kind, campaign in sources.items()
            }
            small = {
                f"{kind}_near_zero": sum(
                    map(run.is_near_zero, run.measures(campaign, f"{name}.bias", regime))
                )
                for kind, campaign in sources.items()
            }
            yield {"regime": regime, "pipeline": name, **biases, **small}


def _place_of_hierarchical(main: Contrasts) -> Iterator[Row]:
    for regime, sizes in main.sizes.items():
        axis, wide, hierarchical = sizes.T
        over = hierarchical - np.maximum(axis, wide)
        between = np.minimum(-over, hierarchical - np.minimum(axis, wide))
        yield {"statistic": "hierarchical_over_both", "regime": regime, "value": measured(over)}
        yield {"statistic": "hierarchical_between", "regime": regime, "value": measured(between)}


def _order_of_regimes(main: Contrasts) -> Iterator[Row]:
    """The contenders' mean absolute bias in one regime, less that in another."""
    for first, second in permutations(main.sizes, 2):
        gap = (main.sizes[first] - main.sizes[second]).mean(axis=1)
        yield {"statistic": f"over_{second}", "regime": first, "value": measured(gap)}
