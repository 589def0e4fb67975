"""The whole study: every campaign through the engine, and every table from their rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prereg.gate import Admission
from sim import engine
from sim.study import analysis, campaigns
from sim.study.analysis import tables
from sim.study.campaigns import random_mechanisms
from sim.study.campaigns.blind import Blind
from sim.study.campaigns.outcome import Run
from sim.study.model import baseline, study_settings

_TIMEOUT = 600  # seconds for a replication, the first of which also compiles


def run(admitted: Admission, folder: Path) -> None:
    seed, study = admitted.seed, admitted.protocol.study
    plan = baseline.with_baseline(study_settings.read(study, admitted.is_pilot))
    sealed = admitted.challenge.content if admitted.challenge else None
    blind = Blind.of(plan, sealed, stand_in=admitted.is_pilot and admitted.protocol.challenge is not None)

    def declared(s: study_settings.Settings) -> list[engine.Campaign]:
        return [*blind.declare(s), *campaigns.declare(s, seed)]

    def computed(
        these: Sequence[engine.Campaign], full: Sequence[engine.Campaign]
    ) -> dict[str, engine.Results]:
        return engine.run([replace(c, timeout=_TIMEOUT) for c in these], seed, folder, full_size=full)

    full_plan = study_settings.read(study)
    results = computed(declared(plan), declared(full_plan) if admitted.is_pilot else [])
    chosen = random_mechanisms.confirmation(Run(plan, seed, results))  # it depends on the results so far
    size = full_plan.beyond.structures.confirmation_replications
    results |= computed([chosen], [replace(chosen, replications=size)])

    for name, rows in analysis.analyse(Run(plan, seed, results), blind).items():
        tables.write(folder / "tables" / f"{name}.csv", rows)
