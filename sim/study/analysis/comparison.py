"""The nine contrasts, against the margins, and under the two companion penalties."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats
from sim.measures import contrasts
from sim.measures.performance import Measure
from sim.measures.resampling import measured, resampled_means, simultaneous_half_widths
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.campaigns import COMPANIONS
from sim.study.settings import CONTENDERS, PAIRS

_VERDICTS = ("exceeds", "equivalent", "inconclusive")


@dataclass(frozen=True)
class _Contrasts:
    """One campaign's contrasts, in the order of regime and then pair."""

    errors: dict[str, Floats]  # by regime: conditions by replications by contenders
    biases: dict[str, Floats]  # by regime: draws by conditions by contenders
    draws: Floats
    half_widths: Floats

    def interval(self, place: int) -> tuple[float, float]:
        return self.draws[0, place] - self.half_widths[place], self.draws[0, place] + self.half_widths[place]

    def direction(self, place: int) -> int:
        lower, upper = self.interval(place)
        return int(lower > 0) - int(upper < 0)

    def verdicts(self, margin: float) -> list[str]:
        return [
            contrasts.against_margin(*self.interval(place), margin) for place in range(len(self.half_widths))
        ]


def _contrasts(run: Run, campaign: str) -> _Contrasts:
    plan, methods = run.settings.analysis, list(run.results[campaign].campaign.methods)
    every = run.errors(campaign, "confirmatory")[..., [methods.index(name) for name in CONTENDERS]]
    errors = {regime: every[run.in_regime(campaign, regime)] for regime in plan.primary_regimes}
    biases = {}
    for regime, own in errors.items():
        rng = run.rng("contrasts", campaign, regime)
        biases[regime] = np.stack(
            [resampled_means(condition, plan.resamples, rng) for condition in own], axis=1
        )
    draws = np.column_stack(
        [contrasts.absolute_bias_contrast(b[..., i], b[..., j]) for b in biases.values() for i, j in PAIRS]
    )
    return _Contrasts(errors, biases, draws, simultaneous_half_widths(draws, plan.simultaneous_level))


def own_margin(run: Run) -> Measure:
    """The smallest contrast that the confirmatory campaign could detect, judged from the exploratory one."""
    plan = run.settings.confirmatory
    largest = _contrasts(run, "exploratory").draws[1:].std(axis=0, ddof=1).max()
    margin = (
        run.settings.analysis.detectable_errors
        * largest
        * math.sqrt(plan.exploratory_replications / plan.replications)
    )
    # A standard deviation's error: from the replications behind it, and from the resamples.
    behind = (
        plan.exploratory_replications
        * len(run.worlds("exploratory"))
        / len(run.settings.analysis.primary_regimes)
    )
    return Measure(margin, margin * math.sqrt(0.5 / behind + 0.5 / run.settings.analysis.resamples))


def sign_across_penalties(directions: list[int]) -> str:
    """Each direction is +1 or -1 if its simultaneous interval excludes zero, and 0 if not."""
    if 1 in directions and -1 in directions:
        return "reverses"
    return "unresolved" if 0 in directions else "holds"


def tables(run: Run) -> Tables:
    from statsmodels.stats.multitest import multipletests

    plan, main = run.settings.analysis, _contrasts(run, "confirmatory")
    penalties = {"ridge": main} | {kind: _contrasts(run, f"penalty-{kind}") for kind in COMPANIONS}
    margins = {"article": Measure(plan.article_margin), "own": own_margin(run)}
    verdicts = {name: main.verdicts(margin.value) for name, margin in margins.items()}
    keys = [(regime, i, j) for regime in plan.primary_regimes for i, j in PAIRS]
    names: list[dict[str, str]] = [
        {"regime": r, "first": CONTENDERS[i], "second": CONTENDERS[j]} for r, i, j in keys
    ]
    signs = [
        sign_across_penalties([p.direction(place) for p in penalties.values()]) for place in range(len(keys))
    ]

    conditions = list(run.worlds("confirmatory"))
    tests = [
        (place, conditions[c], contrasts.equal_absolute_bias(errors[:, i], errors[:, j]))
        for place, (regime, i, j) in enumerate(keys)
        for c, errors in zip(run.in_regime("confirmatory", regime), main.errors[regime], strict=True)
    ]
    rejected, adjusted = multipletests([p for _, _, p in tests], 1 - plan.level, method="holm")[:2]
    rejections = Counter(place for (place, _, _), reject in zip(tests, rejected, strict=True) if reject)

    def estimate(source: _Contrasts, place: int) -> Row:
        lower, upper = source.interval(place)
        return {"contrast": measured(source.draws[:, place]), "lower": lower, "upper": upper}

    tipping = contrasts.tipping_margin(main.draws, main.half_widths)
    deciding = measured(main.draws[:, np.argmax(np.abs(main.draws[0]) - main.half_widths)])
    # The article finds large contrasts only in the temporal regime, or against hierarchical in the non-linear.
    elsewhere = [
        n["regime"] == "multiple" or (n["regime"] == "nonlinear" and "hierarchical" not in n.values())
        for n in names
    ]

    def verdict(name: str) -> Row:
        margin, found = margins[name], verdicts[name]
        beyond = Counter(sign for sign, word in zip(signs, found, strict=True) if word == "exceeds")
        outside = Counter(word for word, other in zip(found, elsewhere, strict=True) if other)
        ratio = measured(tipping / margin.value)
        return {
            "margin": name,
            "delta": margin,
            "contrasts": len(keys),
            **{word: found.count(word) for word in _VERDICTS},
            "attributable": beyond["holds"],
            "reversed": beyond["reverses"],
            "exceeds_elsewhere": outside["exceeds"],
            "inconclusive_elsewhere": outside["inconclusive"],
            "tipping": measured(tipping),
            "tipping_over_delta": Measure(
                ratio.value, math.hypot(ratio.mcse, ratio.value * np.nan_to_num(margin.mcse) / margin.value)
            ),
            "tipping_over_error": measured(tipping / deciding.mcse),
        }

    top = 1.15 * np.nanmax(
        [*(np.abs(main.draws[0]) + main.half_widths), *(m.value for m in margins.values())]
    )
    return {
        "contrasts": [
            {
                **names[place],
                "pair": f"{names[place]['first']}-{names[place]['second']}",
                **estimate(main, place),
                **{f"against_{name}": found[place] for name, found in verdicts.items()},
                "conditions": len(main.errors[regime]),
                "rejected": rejections[place],
                **{kind: measured(penalties[kind].draws[:, place]) for kind in COMPANIONS},
                "sign": signs[place],
            }
            for place, (regime, _, _) in enumerate(keys)
        ],
        "penalties": [
            {
                **names[place],
                "pair": f"{names[place]['first']}-{names[place]['second']}",
                "penalty": kind,
                **estimate(source, place),
            }
            for kind, source in penalties.items()
            for place in range(len(keys))
        ],
        "bias_by_penalty": [
            {
                "regime": regime,
                "pipeline": name,
                **{
                    kind: measured(source.biases[regime][..., p].mean(axis=1))
                    for kind, source in penalties.items()
                },
            }
            for regime in plan.primary_regimes
            for p, name in enumerate(CONTENDERS)
        ],
        "holm": [
            {**names[place], "condition": condition, "p": p, "p_holm": holm}
            for (place, condition, p), holm in zip(tests, adjusted, strict=True)
        ],
        "verdicts": [verdict(name) for name in margins],
        "tipping": [
            {"delta": delta, "verdict": word, "contrasts": main.verdicts(delta).count(word)}
            for word in _VERDICTS
            for delta in np.linspace(0, top, 201)
        ],
    }
