"""The reconstructed curves over the digitised points, with the numbers at risk beneath."""

from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from sim.commands import plotting
from sim.curves.reconstruct import ReconstructedTrial
from sim.survival.reconstruction.digitised import as_share

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MOST_COUNTS = 16


def draw(trial: ReconstructedTrial, path: Path) -> bytes:
    """The figure as PNG, SVG or PDF, by the name of the file that it is for."""
    return plotting.rendered(lambda: _figure(trial), path)


def _figure(trial: ReconstructedTrial) -> Figure:
    below = 0.22 * len(trial.arms)
    figure = Figure(figsize=(8, 5 + below), layout="constrained")
    curves, table = figure.subplots(2, sharex=True, height_ratios=[4.2, below])
    names = [plotting.shortened(name, 29) for name in trial.arms]
    handles = []
    for row, arm in enumerate(trial.arms.values()):
        colour, patients, published = _COLOURS[row % len(_COLOURS)], arm.patients, arm.published
        curve, censored = patients.curve, patients.time[~patients.event]
        pale = 0.65 + 0.35 * np.array(to_rgb(colour))
        curves.plot(published.time, as_share(published.survival), "o", color=pale, ms=5, mew=0, zorder=1)
        curves.plot(censored, curve.at(censored), "|", color=colour, ms=6, mew=0.6)
        handles += curves.step([0, *curve.time], [1, *curve.survival], where="post", color=colour, lw=1)
        shown = slice(None, None, (len(published.risk_times) - 1) // _MOST_COUNTS + 1)
        for time, count, miss in zip(
            published.risk_times[shown], published.at_risk[shown], arm.table_errors[shown], strict=True
        ):
            words = f"{count + miss:.0f}" + (f" ({count:.0f})" if miss else "")
            table.text(time, row, words, color=colour, ha="center", va="center")

    end = max(np.append(arm.published.risk_times, arm.curve.end).max() for arm in trial.arms.values())
    curves.set(xlabel="Time", ylabel="Survival", xlim=(-0.04 * end, 1.03 * end), ylim=(-0.02, 1.03))
    curves.set_title("Lines and censoring marks: reconstructed. Dots: the input.", loc="left", size=9)
    curves.legend(handles, names, frameon=False)
    curves.tick_params(labelbottom=True)
    curves.spines[["top", "right"]].set_visible(False)
    title = "At risk, reconstructed"
    if any(arm.table_errors.any() for arm in trial.arms.values()):
        title += " (published, where it differs)"
    table.set_title(title, loc="left", size=9)
    table.set(ylim=(len(names) - 0.5, -0.5), yticks=range(len(names)), yticklabels=names, frame_on=False)
    table.tick_params(length=0, labelbottom=False)
    return figure
