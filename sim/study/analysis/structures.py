"""Where the replication's ranking reverses among mechanisms of random structure."""

from functools import partial

import numpy as np

from sim.measures.performance import Measure
from sim.study.analysis.guard import by_regime
from sim.study.analysis.simulated import written
from sim.study.analysis.superiority import NO_LEAD, beats, pair_keys, probability
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns import reversal
from sim.study.campaigns.outcome import Run


def tables(run: Run) -> Tables:
    plan, table, chosen = run.settings.analysis, run.results["structures"], reversal.strongest(run)
    worlds, bias = list(run.worlds("structures").items()), table.by_method("bias")

    def standing(r: reversal.Reversal, family: str, places: list[int]) -> Row:
        gap, error = (values[places] for values in reversal.gaps(table, r.leader, r.trailer))
        clear = np.where(np.isfinite(gap), gap > plan.resolved_errors * error, np.nan)
        return {
            **beats(bias[places, r.leader], bias[places, r.trailer], plan.level),
            "reversed": probability(clear, plan.level)["probability"],
        }

    rows_by_table: Tables = {"reversals": [], "structure_gaps": [], "confirmation": [], "reversing": []}
    for number, r in enumerate(chosen):
        keys = pair_keys(r.leader, r.trailer)
        rows_by_table["reversals"] += by_regime(run, "structures", partial(standing, r), NO_LEAD, **keys)
        screened, fresh = (
            list(map(Measure, *reversal.gaps(run.results[campaign], r.leader, r.trailer)))
            for campaign in ("structures", "confirmation")
        )
        rows_by_table["structure_gaps"] += [
            {**keys, "mechanism": name, "regime": world.regime, "gap": gap}
            for (name, world), gap in zip(worlds, screened, strict=True)
        ]
        name, world = worlds[r.place]
        rows_by_table["confirmation"].append(
            {
                **keys,
                "mechanism": name,
                "regime": world.regime,
                "mechanisms": len(worlds),
                "strongest": int(r is max(chosen, key=lambda other: other.bound)),
                "screened": screened[r.place],
                "gap": fresh[number],
                **{
                    f"{side}_bias": run.measures("confirmation", f"{keys[side]}.bias")[number]
                    for side in ("first", "second")
                },
            }
        )
    for name, world in (worlds[place] for place in dict.fromkeys(r.place for r in chosen)):
        parts = {
            "treatment": written(world.mechanism.treatment),
            "hazard": written(world.mechanism.hazard[len(run.settings.hazard) :]),
            "world": ", ".join(
                [
                    world.margin_set,
                    *(f"{key} {value:.2f}".replace("-", "−") for key, value in world.parameters),
                ]
            ),
        }
        rows_by_table["reversing"] += [
            {"mechanism": name, "part": part, "terms": text} for part, text in parts.items()
        ]
    grammar = run.settings.beyond.structures.grammar
    rows_by_table["grammar"] = [
        {
            "kind": kind,
            "lowest": low,
            "highest": high,
            "families": ", ".join(family for family, kinds in grammar.families.items() if kind in kinds),
        }
        for kind, (low, high) in grammar.sizes.items()
    ]
    return rows_by_table
