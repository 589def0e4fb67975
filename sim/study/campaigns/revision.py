"""The campaigns that were designed after the others' results had been published.

Their worlds and their trials come from seed streams that no earlier campaign has used.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from sim.engine import Campaign, generator
from sim.engine.campaign import Method, means
from sim.study.campaigns.condition_sets import (
    all_measured,
    conditions,
    first,
    primary,
    primary_at,
    random_worlds,
    uncertain,
)
from sim.study.campaigns.declaring import Worlds, bias_summary, trials
from sim.study.campaigns.grammar import random_structures
from sim.study.campaigns.summaries import Accuracy, Integrals, Summary
from sim.study.campaigns.views import View, WithViews
from sim.study.model import plasmode, source_trials
from sim.study.model.codings import Recoded
from sim.study.model.first_order import PARTS, Predicted
from sim.study.model.matching_rules import EquallyAdjusted, FreeMainEffects, matched_adjustment
from sim.study.model.pipelines import SPECTRAL, Pipeline, Spectrum, Trial
from sim.study.model.references import CrossFitted
from sim.study.model.study_settings import CONTENDERS, LEAN, ORACLE, PIPELINES, Settings
from sim.study.model.variants import Rough

CODINGS = ("published", LEAN)  # the views with hierarchical as published, and without its shared slopes
BOTH = (*CONTENDERS, LEAN)
# Each campaign, and the part of the analysis that rests on it. A check that fails marks only that part.
PART_OF = {
    **dict.fromkeys(("fresh-conditions", "fresh-hidden", "plasmode"), "comparisons"),
    **dict.fromkeys(("fresh-worlds", "fresh-complexity", "fresh-spectrum"), "comparisons"),
    **{name: name for name in ("adjustment", "codings", "roughness")},
    **dict.fromkeys(("first-order", "first-order-large"), "first-order"),
    **dict.fromkeys(
        ("repair-redrawn", "repair-fixed", "margin-control", "repair-margin-control"), "bootstrap"
    ),
}
# The words in the tables for each coding, penalty and matching rule.
RULE_NAMES = {
    "published": "as first coded",
    LEAN: "lean hierarchical",
    "ridge": "ridge",
    "gram": "coding-invariant",
    "none": "no penalty",
    "roughness": "roughness penalty",
    "free": "main effects unpenalised",
    "adjusted": "equal adjustment",
}


def declare(s: Settings, seed: str) -> list[Campaign]:
    fresh = f"{seed}/revision"
    count = {"count": s.revision.worlds.worlds}
    worlds = random_worlds(s.model_copy(update={"worlds": s.worlds.model_copy(update=count)}), fresh)
    return [
        *_on_conditions(s),
        *_on_worlds(s, fresh, worlds),
        *_first_order(s, fresh, worlds),
        *_bootstrap(s, fresh),
    ]


def _under_rules(s: Settings, rules: Iterable[str]) -> dict[str, Pipeline]:
    """Each contender under other penalties or matching rules, as ``NAME-RULE``."""
    makers: dict[str, Callable[[str], Pipeline]] = {
        "gram": partial(Pipeline, penalty="gram"),
        "roughness": partial(Rough, steps=s.beyond.estimators.roughness_steps),
        "free": FreeMainEffects,
        "adjusted": EquallyAdjusted,
    }
    return {f"{name}-{rule}": makers[rule](name) for rule in rules for name in CONTENDERS}


def _both_codings(names: Iterable[str], summary: Summary | None = None) -> dict[str, View]:
    published = [name for name in names if not name.startswith(LEAN)]
    return {
        "published": View({name: name for name in published}, summary),
        LEAN: View({name: name.replace("hierarchical", LEAN) for name in published}, summary),
    }


def _on_conditions(s: Settings) -> list[Campaign]:
    """The confirmatory conditions again, and the same mechanisms on real covariates."""
    plan = s.revision
    matched: dict[str, Method] = {name: Pipeline(name) for name in (*PIPELINES, LEAN)}
    plain = {name: Pipeline(name, "none") for name in ("unadjusted", "main")}

    def compared(
        name: str, worlds: Worlds, replications: int, rules: Iterable[str], others: Mapping[str, Method]
    ) -> Campaign:
        whole = Summary(s, Integrals(name, plan.truth))
        paired = replace(whole, resampled=True)
        views = _both_codings(matched, replace(paired, full=name != "plasmode"))
        views |= {rule: View({n: f"{n}-{rule}" for n in CONTENDERS}, paired) for rule in rules}
        if others:
            views["accuracy"] = View({n: n for n in (*others, *matched)}, Accuracy(whole, "main"))
        methods: dict[str, Method] = {**matched, **_under_rules(s, rules), **others}
        return replace(trials(name, worlds, replications, methods, whole), summarise=WithViews(whole, views))

    hidden = {name: world for name, world in conditions(s).items() if not all_measured(world)}
    people = plasmode.real_covariates(plan.plasmode.covariates, s.covariates)
    real = {
        f"{w.regime}/s{w.parameters.strength:g}": plasmode.on_real_covariates(w, people)
        for w in primary_at(s, s.worlds.size).values()
    }
    others: dict[str, Method] = {
        **plain,
        "cross_fitted": CrossFitted("axis", plan=plan.cross_fitting),
        "unsigned": Pipeline("unsigned"),
    }
    main = compared(
        "fresh-conditions", primary(s), plan.replications, ("roughness", "free", "adjusted"), others
    )
    return [
        replace(main, cost=1.8 * main.cost),
        compared("fresh-hidden", hidden, plan.replications, (), {}),
        compared("plasmode", real, plan.plasmode.replications, ("gram", "free"), plain),
    ]


def _on_worlds(s: Settings, seed: str, worlds: Worlds) -> list[Campaign]:
    plan, bias = s.revision, bias_summary(s, "fresh-worlds")

    def on(name: str, count: int, replications: int, methods: Mapping[str, Method]) -> Campaign:
        return trials(name, first(worlds, count), replications, methods, bias, "fresh-worlds")

    def coded(campaign: Campaign) -> Campaign:
        return replace(campaign, summarise=WithViews(campaign.summarise, _both_codings(campaign.methods)))

    own, codings, steps = plan.worlds, plan.codings, plan.roughness
    multiples = {f"{n}-x{m:g}": Pipeline(n, trace=m) for m in s.worlds.multiples if m != 1 for n in BOTH}
    spectra = on("fresh-spectrum", own.worlds, own.spectrum_replications, {n: Spectrum(n, 0) for n in BOTH})
    adjustments = {name: partial(_adjustment, name) for name in BOTH}
    recoded = {
        f"{n}-{number}": Recoded(n, seed=seed, number=number, condition=codings.largest_condition)
        for n in CONTENDERS
        for number in range(codings.codings)
    }
    rough = {f"{n}-{count}": Rough(n, steps=count) for n in ("axis", "wide") for count in steps.steps}
    return [
        coded(on("fresh-worlds", own.worlds, own.replications, {name: Pipeline(name) for name in BOTH})),
        coded(on("fresh-complexity", own.complexity_worlds, own.replications, multiples)),
        coded(replace(spectra, outputs=SPECTRAL, summarise=means)),
        replace(spectra, name="adjustment", methods=adjustments, outputs=("adjustment",), summarise=means),
        replace(
            on("codings", codings.worlds, codings.replications, recoded), summarise=replace(bias, halves=True)
        ),
        on("roughness", steps.worlds, steps.replications, rough),
    ]


def _adjustment(name: str, trial: Trial) -> dict[str, float]:
    return {"adjustment": matched_adjustment(trial, name)}


def _first_order(s: Settings, seed: str, worlds: Worlds) -> list[Campaign]:
    """Small trials to measure the bias from the oracle's estimate, and one large trial to predict it."""
    plan = s.revision.first_order
    structures = s.beyond.structures.model_copy(update={"worlds": plan.worlds})
    both = first(worlds, plan.worlds) | random_structures(s, structures, seed)
    pipelines = {f"{n}-ridge": Pipeline(n) for n in BOTH} | _under_rules(s, ("gram", "roughness", "free"))
    summary = _from_oracle(s, "first-order", pipelines)
    small = trials("first-order", both, plan.replications, {ORACLE: Pipeline(ORACLE), **pipelines}, summary)
    large = {name: replace(world, size=plan.large_size) for name, world in both.items()}
    predictions = {name: Predicted(pipeline, s.worlds.size) for name, pipeline in pipelines.items()}
    predicted = trials("first-order-large", large, 1, predictions, summary)
    return [small, replace(predicted, outputs=PARTS, summarise=means)]


def _bootstrap(s: Settings, seed: str) -> list[Campaign]:
    """The repair with the published extremes kept, and a positive control for the redrawing of margins.

    Bias is measured from the oracle's estimate here, since these variances are small beside a trial's noise.
    """
    plan, draws = s.revision.bootstrap, s.instruments.draws
    redrawn = uncertain(s, seed, "repair", draws, shift=False, margins=True)
    nominal = conditions(s)[s.instruments.condition]
    typical = source_trials.as_published(nominal, plan.source_size, None)
    generators = {
        "repair-redrawn": redrawn,
        "repair-fixed": {n: source_trials.with_extremes_of(world, nominal) for n, world in redrawn.items()},
        "margin-control": {
            n: source_trials.as_published(nominal, plan.source_size, generator(seed, "source", n))
            for n in redrawn
        },
        "repair-margin-control": {
            n: typical.with_redrawn_margins(generator(seed, "redrawn", n)) for n in redrawn
        },
    }
    pipeline = s.instruments.pipeline
    methods = {name: Pipeline(name) for name in (ORACLE, pipeline)}
    return [
        trials(name, worlds, plan.replications, methods, _from_oracle(s, name, [pipeline]))
        for name, worlds in generators.items()
    ]


def _from_oracle(s: Settings, campaign: str, methods: Iterable[str]) -> Summary:
    return replace(bias_summary(s, campaign), differences={f"{m}.from_oracle": (m, ORACLE) for m in methods})
