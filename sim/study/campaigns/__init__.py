"""The campaigns. Each declares to the engine which worlds meet which pipelines, and how often."""

from sim.engine import Campaign
from sim.study.campaigns import (
    after_matching,
    confirmatory,
    on_the_worlds,
    random_mechanisms,
    revision,
    round_trip,
    uncertain_generators,
)
from sim.study.model.study_settings import Settings

# Those that take up what the article leaves open. Their failures are counted apart from the replication's.
BEYOND = ("structures", "estimators", "power", "tuning", "large", "walk", "invariance", "confirmation")


def declare(s: Settings, seed: str) -> list[Campaign]:
    """Every campaign but two: the challenge needs a third party's file, and the confirmation waits for results."""
    return [
        *confirmatory.declare(s),
        *uncertain_generators.declare(s, seed),
        *on_the_worlds.stress_tests(s, seed),
        round_trip.declare(s),
        random_mechanisms.declare(s, seed),
        *on_the_worlds.other_methods(s, seed),
        *after_matching.declare(s),
        *revision.declare(s, seed),
    ]
