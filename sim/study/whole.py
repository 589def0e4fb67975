"""The whole study: every campaign through the engine, and every table from their rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prereg.gate import Admission
from sim import engine
from sim.study import analysis, campaigns, guyot, settings
from sim.study.analysis import tables
from sim.study.beyond import analysis as further_analysis
from sim.study.beyond import campaigns as further_campaigns
from sim.study.beyond import settings as further_settings
from sim.study.beyond.blind import Blind

_TIMEOUT = 600  # seconds for a replication, the first of which also compiles


def run(admitted: Admission, folder: Path) -> None:
    seed, study = admitted.seed, admitted.protocol.study
    plan = guyot.with_baseline(settings.read(study, admitted.is_pilot))
    sealed = admitted.challenge.content if admitted.challenge else None
    blind = Blind.of(plan, sealed, stand_in=admitted.is_pilot and admitted.protocol.challenge is not None)

    def declared(s: settings.Settings) -> tuple[list[engine.Campaign], ...]:
        return (
            [*campaigns.declare(s, seed), guyot.campaign(s)],
            further_campaigns.declare(s, seed),
            blind.declare(s),
        )

    def computed(
        these: Sequence[engine.Campaign], full: Sequence[engine.Campaign]
    ) -> dict[str, engine.Results]:
        return engine.run([replace(c, timeout=_TIMEOUT) for c in these], seed, folder, full_size=full)

    replication, further, challenge = declared(plan)
    full_plan = settings.read(study)
    full = [c for part in declared(full_plan) for c in part] if admitted.is_pilot else []
    results = computed([*challenge, *replication, *further], full)
    chosen = further_campaigns.confirmation(
        tables.Run(plan, seed, results)
    )  # it depends on the results so far
    size = further_settings.read(full_plan).structures.confirmation_replications
    results |= computed([chosen], [replace(chosen, replications=size)])

    everything = tables.Run(plan, seed, results)
    found = analysis.analyse(replace(everything, results={c.name: results[c.name] for c in replication}))
    found |= further_analysis.analyse(everything, [c.name for c in (*further, chosen)]) | blind.tables(
        everything
    )
    for name, rows in found.items():
        tables.write(folder / "tables" / f"{name}.csv", rows)
