"""The campaigns on the random worlds: the stress tests, and other estimators and tunings."""

from collections.abc import Mapping
from dataclasses import replace

from sim.engine import Campaign
from sim.engine.campaign import Method, means
from sim.study.campaigns.condition_sets import first, random_worlds
from sim.study.campaigns.declaring import Worlds, bias_summary, contenders, trials
from sim.study.campaigns.summaries import Integrals, Summary
from sim.study.model import copulas
from sim.study.model.pipelines import SPECTRAL, Pipeline, Spectrum
from sim.study.model.study_settings import CONTENDERS, Sample, Settings
from sim.study.model.variants import Power, Robust, Rough, Tuned, Unmatched

ESTIMATORS = ("logit", "cloglog", "roughness", "robust")


def stress_tests(s: Settings, seed: str) -> list[Campaign]:
    """The stress tests share the worlds' stream, so each changes one thing and keeps the random numbers."""
    plan, worlds = s.worlds, random_worlds(s, seed)
    bias = bias_summary(s, "worlds")

    def stress(name: str, where: Worlds, methods: Mapping[str, Method], summary: Summary = bias) -> Campaign:
        return trials(name, where, plan.replications, methods, summary, "worlds")

    spectra = {name: Spectrum(name, s.pipelines.rank) for name in CONTENDERS}
    multiples = {f"{n}-x{m:g}": Pipeline(n, trace=m) for m in plan.multiples if m != 1 for n in CONTENDERS}
    noise = stress(
        "noise", first(worlds, plan.noise_worlds), contenders(), replace(bias, first=plan.noise_replications)
    )
    validated = stress("no-oracle", first(worlds, plan.validation_worlds), contenders(trace="validated"))
    campaigns = [
        stress("worlds", worlds, contenders()),
        replace(noise, replications=max(plan.noise_replications)),
        replace(
            stress("spectrum", worlds, spectra),
            replications=plan.spectrum_replications,
            outputs=SPECTRAL + spectra[CONTENDERS[0]].eigenvalue_outputs,
            summarise=means,
        ),
        stress("complexity", worlds, multiples),
        replace(
            validated,
            cost=validated.cost * s.pipelines.validation_folds * len(s.pipelines.validation_traces) / 2,
        ),
    ]
    for family in plan.copulas:
        coupled = {
            name: replace(world, copula=copulas.at_tau(family, world.parameters.correlation))
            for name, world in first(worlds, plan.copula_worlds).items()
        }
        campaigns.append(
            stress(f"copula-{family}", coupled, contenders(), Summary(s, Integrals(family, plan.truth)))
        )
    for size in plan.sizes:
        resized = {name: replace(world, size=size) for name, world in first(worlds, plan.size_worlds).items()}
        campaigns.append(stress(f"size-{size}", resized, contenders()))
    return campaigns


def other_methods(s: Settings, seed: str) -> list[Campaign]:
    """Like the stress tests, these meet the worlds' own data sets."""
    plan = s.beyond
    worlds, bias, own = random_worlds(s, seed), bias_summary(s, "worlds"), plan.estimators

    def on(name: str, size: Sample, methods: Mapping[str, Method], cost: float) -> Campaign:
        campaign = trials(name, first(worlds, size.worlds), size.replications, methods, bias, "worlds")
        return replace(campaign, cost=cost * campaign.cost)

    estimators: dict[str, Method] = {}
    tuned: dict[str, Method] = {}
    for name in CONTENDERS:
        variants = (
            Pipeline(name),
            Pipeline(name, link="cloglog"),
            Rough(name, steps=own.roughness_steps),
            Robust(name, propensity_trace=own.propensity_trace),
        )
        estimators |= {f"{name}-{kind}": method for kind, method in zip(ESTIMATORS, variants, strict=True)}
        tuned[f"{name}-validated"] = Tuned(name, trace="validated")
        tuned |= {f"{name}-{trace:g}": Tuned(name, trace=trace) for trace in s.pipelines.validation_traces}
        tuned[f"{name}-loose"] = Unmatched(name)
    every = Sample(worlds=s.worlds.count, replications=s.worlds.spectrum_replications)
    power = on("power", every, {name: Power(name) for name in CONTENDERS}, 1)
    return [
        replace(on("estimators", own, estimators, 1.5), summarise=replace(bias, halves=True)),
        replace(power, outputs=("power",), summarise=means),
        on("tuning", plan.tuning, tuned, 2),
    ]
