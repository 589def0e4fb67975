"""Standardised survival beside every pipeline's interval."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from prereg import atomic
from sim.commands import plotting
from sim.commands.estimate_text import interval
from sim.estimation.estimate import DISCRETISED, HEADLINE, UNADJUSTED, CohortEstimates

_COLOURS = "#D55E00", "#0072B2"


def plot(result: CohortEstimates, path: Path | str) -> None:
    """Write the figure as PNG, SVG or PDF, by the file's name."""
    atomic.write(Path(path), plotting.rendered(lambda: _figure(result), Path(path)))


def _short(text: str) -> str:
    return plotting.shortened(text, 24)


def _figure(result: CohortEstimates) -> Figure:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    curves, forest = figure.subplots(1, 2, width_ratios=(3, 2))
    best, crude = result.headline, result.pipelines[UNADJUSTED]
    labels = [_short(arm.label) for arm in (result.treated, result.reference)]
    steps = np.unique(np.linspace(0, len(crude.times) - 1, 2000).astype(int))  # more would not show
    lines = []
    for arm, colour in zip(("treated", "control"), _COLOURS, strict=True):
        for pipeline in result.pipelines.values():
            if pipeline.reached:
                curves.plot(pipeline.times, getattr(pipeline, arm), color=colour, linewidth=0.7, alpha=0.4)
        curves.step(
            crude.times[steps], getattr(crude, arm)[steps], ":", where="post", color=colour, linewidth=1
        )
        lines += curves.plot(best.times, getattr(best, arm), color=colour, linewidth=2)
    lines += curves.plot([], [], color="grey", linewidth=0.7) + curves.plot([], [], ":", color="grey")
    names = [f"{_short(result.treatment)} = {label}" for label in labels]
    curves.legend(
        lines,
        [names[0], f"{names[1]} (reference)", "matched fits", "Kaplan-Meier, unadjusted"],
        frameon=False,
    )
    curves.set(xlabel=_short(result.time), ylabel="Survival", xlim=(0, result.horizon))
    curves.set_title("Survival standardised to the whole cohort", loc="left")

    shown = {name: pipeline for name, pipeline in result.pipelines.items() if name != DISCRETISED}
    forest.axvline(0, color="#bbbbbb", linewidth=0.8)
    for place, (name, pipeline) in enumerate(shown.items()):
        colour = "black" if name == HEADLINE else "#7A7A7A"
        forest.plot([pipeline.lower, pipeline.upper], [place, place], color=colour)
        forest.plot(pipeline.estimate, place, "o", color=colour)
    roles = {HEADLINE: "headline", UNADJUSTED: "unadjusted"}
    forest.set_yticks(
        range(len(shown)),
        [f"{n}\n({roles.get(n, 'matched' if p.reached else 'trace not reached')})" for n, p in shown.items()],
    )
    forest.set(
        ylim=(len(shown) - 0.5, -0.5), xlabel=f"ΔRMST to {result.horizon:g}: {labels[0]} less {labels[1]}"
    )
    forest.set_title(interval(result), loc="left")
    for axes in (curves, forest):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
