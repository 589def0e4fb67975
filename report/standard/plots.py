"""The plots that a template can ask for by name, drawn from a simulation's standard tables."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from prereg import rules
from prereg.tables import Cell, Table
from prereg.tables.simulations import Standard
from report.citing.ledger import Ledger
from report.drawing import fonts, labels
from report.drawing.figures import COLOURS, MARKERS, Drawing, styled
from report.drawing.labels import LINE, TALLEST, WIDTH, wrap
from report.standard.naming import Naming

_GUIDE: Any = {"color": "#555555", "linewidth": 0.6, "linestyle": (0, (4, 2)), "zorder": 1}
_MOST_ZIPS, _ZIPS_ACROSS = 30, 6  # panels
_MOST_NOTES = 4
_DWARFS = 1e4  # a method whose values are so many times another's has diverged


class Plots:
    """The plots of one measure, under the heading that readers know it by."""

    def __init__(self, ledger: Ledger, tables: Standard, design: Naming, measure: str, heading: str) -> None:
        table = tables.performance
        self.drawing = Drawing(hollows_marked=False)
        self.left_out = 0  # panels
        self.linear_within: float | None = None  # past this, the scale is logarithmic
        self.named: dict[str, set[str]] = {"condition": set(), "method": set()}  # those that are labelled
        self._ledger, self._tables, self._design, self._heading = ledger, tables, design, heading
        self._conditions, self._methods = tables.levels("condition"), tables.levels("method")
        self._cells: dict[tuple[str, str], Cell] = {}
        for row in tables.rows(measure):
            cell = Cell(table, row, "value")
            if cell.number is None:
                self.drawing.missing += 1
            else:
                self._cells[table.rows[row]["condition"], table.rows[row]["method"]] = cell
                self.drawing.marks.update(ledger.assessment.marks(cell))
        if not self._cells:
            raise ValueError(f"the table {table.name} has no value of the measure {measure!r}")
        self._target = _beside(next(iter(self._cells.values())), "target")

    def lollipop(self) -> Drawing:
        self.drawing.hollows_marked, gap = True, len(self._methods) + 0.8
        heading = wrap(self._heading, 230, 9)
        with self._figure(
            0.7 + 9 * LINE * labels.lines(heading) + 0.115 * gap * len(self._conditions)
        ) as figure:
            axes = figure.subplots()
            for (condition, method), cell in self._cells.items():
                style, value = self._methods.index(method), cell.number or 0
                y, look = self._conditions.index(condition) + (style + 0.9) / gap - 0.5, _look(style)
                ends = [end for side in ("lower", "upper") if (end := _beside(cell, side)) is not None]
                stem = [value if self._target is None else self._target, value]
                axes.plot(stem, [y, y], color=look["color"], linewidth=1.2)
                axes.plot(ends, [y] * len(ends), "|", ms=5, color=look["color"])
                face = "white" if self._ledger.assessment.marks(cell) else look["color"]
                axes.plot(value, y, markerfacecolor=face, **look)
                self._star(axes, cell, value, y)
            self._label_conditions(axes, 0, TALLEST - 1.5)
            axes.set(ylim=(len(self._conditions) - 0.5, -0.5), xlabel=heading)
            axes.locator_params(axis="x", nbins=5)
            self._compress(axes.set_xscale, axes.xaxis)
            axes.tick_params(axis="y", length=0)
            for place in range(0, len(self._conditions), 2):
                axes.axhspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
            if self._target is not None:
                axes.axvline(self._target, **_GUIDE)
            self._legend(figure, [Line2D([], [], **_look(style)) for style in range(len(self._methods))])
        return self.drawing

    def nested_loop(self) -> Drawing:
        """Rücker and Schwarzer (2014): every condition in turn, with each factor's level traced below."""
        first = {row["condition"]: row for row in self._tables.performance.rows}
        factors, edges = self._design.factors, range(len(self._conditions) + 1)
        texts = [self._levels(factor) for factor in factors]
        depths = [0.19 + 8 * LINE * labels.lines(text) for text in texts]  # inches
        with self._figure(2.8 + sum(depths)) as figure:
            axes, key = figure.subplots(2, sharex=True, height_ratios=[2.2, sum(depths) + 0.01])
            for style, method in enumerate(self._methods):
                cells = [self._cells.get((condition, method)) for condition in self._conditions]
                values = [math.nan if cell is None else cell.number for cell in cells]
                dashes = ("-", "--", ":", "-.")[(style + style // len(COLOURS)) % 4]
                axes.stairs(
                    values,
                    edges,
                    baseline=None,
                    color=_look(style)["color"],
                    linestyle=dashes,
                    linewidth=1.1,
                )
                for place, cell in enumerate(cells):
                    if cell:
                        self._star(axes, cell, place + 0.5, cell.number or 0)
            axes.use_sticky_edges = False
            self._compress(axes.set_yscale, axes.yaxis)
            if self._target is not None:
                axes.axhline(self._target, **_GUIDE)
            axes.set(ylabel=wrap(self._heading, 160, 9), xticks=[], xlim=(0, edges[-1]))
            for factor, text, depth in zip(factors, texts, accumulate(depths), strict=True):
                levels = self._tables.levels(factor)
                heights = [
                    levels.index(first[name][factor]) / max(1, len(levels) - 1) for name in self._conditions
                ]
                key.stairs(
                    [0.1 * h - depth for h in heights],
                    edges,
                    baseline=None,
                    color="#555555",
                    linewidth=0.7,
                )
                key.text(0, 0.125 - depth, text, fontsize=8, va="bottom")
            key.set(ylim=(-sum(depths) - 0.02, 0))
            key.axis("off")
            self._legend(figure, axes.patches)
        return self.drawing

    def heat(self) -> Drawing:
        rows, target = len(self._conditions), self._target
        cells = [[self._cells.get((name, method)) for method in self._methods] for name in self._conditions]
        values = [[math.nan if cell is None else cell.number or 0 for cell in row] for row in cells]
        scale = colors.Normalize() if target is None else colors.CenteredNorm(target)
        margin = max(fonts.width(self._design.label("condition", name), 8.5) for name in self._conditions)
        room = (72 * WIDTH - margin - 85) / len(self._methods)  # points, for each method
        names = [self._label("method", method) for method in self._methods]
        is_upright = all(fonts.width(word, 8.5) < room - 3 for name in names for word in name.split())
        if is_upright:
            names, size = [wrap(name, room - 3) for name in names], 8.5
            below = labels.lines(*names) * size * LINE
        else:
            size = min(8.5, room / 1.1)
            below = max(fonts.width(name, size) for name in names) / 72
        inches = min(TALLEST - below - 0.3, 0.15 + 0.2 * max(rows, 5))
        with self._figure(inches + below + 0.3) as figure:
            axes = figure.subplots()
            mesh = axes.pcolormesh(values, cmap="Blues" if target is None else "RdBu", norm=scale)
            bar = figure.colorbar(mesh, label=wrap(self._heading, max(110, 72 * inches), 9), aspect=15)
            shown = [value for row in values for value in row if not math.isnan(value)] + (
                [] if target is None else [target]
            )
            if min(shown) < max(shown):  # the scale is symmetric, and would offer a coverage above one
                bar.ax.set_ylim(min(shown), max(shown))
            if bar.solids:
                bar.solids.set(rasterized=False, edgecolor="face")
            is_lettered = 72 * inches / rows >= 11 and all(
                fonts.width(cell.text() + "*", 8) < room for cell in self._cells.values()
            )
            for y, row in enumerate(cells if is_lettered else ()):
                for x, cell in enumerate(row):
                    text = cell.text() + self._starred(cell) if cell else "–"
                    is_dark = cell and sum(mesh.cmap(scale(cell.number or 0))[:3]) < 1.5
                    axes.text(
                        x + 0.5,
                        y + 0.5,
                        text,
                        ha="center",
                        va="center",
                        fontsize=8,
                        color="w" if is_dark else "k",
                    )
            self._label_conditions(axes, 0.5, inches)
            axes.set_xticks(
                [x + 0.5 for x in range(len(names))], names, fontsize=size, rotation=0 if is_upright else 90
            )
            axes.tick_params(length=0)
            axes.invert_yaxis()
            axes.spines[:].set_visible(False)
        return self.drawing

    def zip(self, table: Table) -> Drawing:
        panels: dict[tuple[str, str], list[Cell]] = {}
        for place in self._tables.places(table):
            row = table.rows[place]
            panels.setdefault((row["condition"], row["method"]), []).append(Cell(table, place, "centile"))
        conditions = list(dict.fromkeys(condition for condition, _ in panels))
        room = min(len(conditions), max(1, _MOST_ZIPS // len(self._methods)))
        shown = {conditions[round(n * (len(conditions) - 1) / max(1, room - 1))] for n in range(room)}
        fitting = [(key, cells) for key, cells in panels.items() if key[0] in shown]
        panels, self.left_out = dict(fitting[:_MOST_ZIPS]), max(0, len(fitting) - _MOST_ZIPS)
        self.drawing.missing = 0
        reach = {
            key: max(abs(_beside(cell, side) or 0) for cell in cells for side in ("lower", "upper"))
            for key, cells in panels.items()
        }
        methods = [name for name in self._methods if any(key[1] == name for key in panels)]
        conditions = [name for name in conditions if any(key[0] == name for key in panels)]
        depth = math.ceil(len(methods) / _ZIPS_ACROSS)  # rows of panels, for each condition
        across = math.ceil(len(methods) / depth)
        titles = {
            name: wrap(self._label("method", name), (72 * WIDTH - 50) / across - 12, 8) for name in methods
        }
        each = 0.2 + (1.1 + 8 * LINE * labels.lines(*titles.values())) * depth
        with self._figure(0.4 + each * len(conditions)) as figure:
            grid = {}
            for condition, part in zip(
                conditions, figure.subfigures(len(conditions), squeeze=False).flat, strict=True
            ):
                part.set_facecolor("none")
                if self._design.factors:
                    part.suptitle(self._label("condition", condition), fontsize=8.5, style="italic")
                row_of_axes = part.subplots(depth, across, sharey=True, squeeze=False).flat
                for place, axes in enumerate(row_of_axes):
                    if place < len(methods) and (condition, methods[place]) in panels:
                        grid[condition, methods[place]] = axes
                    else:
                        axes.axis("off")
            for (condition, method), cells in panels.items():
                axes = grid[condition, method]
                # One scale for a condition's methods, but for one that diverges.
                # An interval with no limit runs to the edge.
                own = reach[condition, method]
                shared = (size for key, size in reach.items() if key[0] == condition)
                edge = max(size for size in shared if size <= _DWARFS * own) or 1
                lower, upper = (
                    [default if (end := _beside(c, side)) is None else end for c in cells]
                    for side, default in (("lower", -2 * edge), ("upper", 2 * edge))
                )
                shades = ["#A9CCE3" if a <= 0 <= b else COLOURS[1] for a, b in zip(lower, upper, strict=True)]
                axes.hlines([cell.number or 0 for cell in cells], lower, upper, colors=shades, linewidth=0.7)
                axes.axvline(0, color="#333333", linewidth=0.5)
                axes.axhline(100 * (self._target or 0), **_GUIDE)
                axes.set_title(titles[method], fontsize=8)
                axes.tick_params(labelsize=7.5)
                axes.set(xlim=(-1.05 * edge, 1.05 * edge), ylim=(0, 101), yticks=[0, 50, 100])
                axes.xaxis.set_major_locator(ticker.MaxNLocator(3, symmetric=True, steps=[1, 2, 5, 10]))
                self.drawing.marks.update(mark for cell in cells for mark in self._zip_marks(cell))
            figure.supxlabel("Interval less the truth", fontsize=9)
            centile = "Centile of the error, in units of the interval’s arm"
            figure.supylabel(wrap(centile, 72 * figure.get_figheight() - 10, 9), fontsize=9)
        return self.drawing

    def _zip_marks(self, cell: Cell) -> list[int]:
        sides = (Cell(cell.table, cell.row, side) for side in ("lower", "upper"))
        return [mark for side in sides for mark in self._ledger.assessment.marks(side)]

    @contextmanager
    def _figure(self, height: float) -> Iterator[Figure]:
        with styled():
            figure = Figure(figsize=(WIDTH, min(height, TALLEST)), layout="constrained")
            yield figure
            if len(self.drawing.notes) > _MOST_NOTES:
                self.drawing.notes = {"each has a caveat, in its table"}
            self.drawing.keep(figure)

    def _compress(self, set_scale: Callable[..., None], axis: Axis) -> None:
        """A logarithmic scale, where a method that diverges would flatten the others."""
        sizes = sorted(abs(cell.number or 0) + abs(cell.error or 0) for cell in self._cells.values())
        usual = sizes[(len(sizes) - 1) // 2]
        if not usual or sizes[-1] < _DWARFS * usual:
            return
        self.linear_within = 10.0 ** max(math.ceil(math.log10(usual)), math.ceil(math.log10(sizes[-1])) - 250)
        decades = math.log10(sizes[-1]) - math.log10(self.linear_within)
        set_scale("symlog", linthresh=self.linear_within, linscale=decades / 2)
        step = math.ceil(decades / 2.9)
        ticks = [self.linear_within * 10.0**power for power in range(0, math.ceil(decades), step)]
        axis.set_major_locator(ticker.FixedLocator([0, *ticks, *(-tick for tick in ticks)]))
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_formatter(lambda value, _: labels.number(value))
        if sizes[-1] > 1e250:  # the usual margin would pass the largest float
            axis.axes.margins(0.01)
        axis.axes.autoscale_view()

    def _label(self, kind: str, name: str) -> str:
        self.named[kind].add(name)
        return self._design.label(kind, name)

    def _label_conditions(self, axes: Axes, offset: float, inches: float) -> None:
        """Name the conditions down the side: all of them, or as many at even steps as this height has room for."""
        count = len(self._conditions)
        places = range(0, count, math.ceil(count * 8.5 * LINE / inches))
        axes.set_yticks(
            [y + offset for y in places], [self._label("condition", self._conditions[y]) for y in places]
        )

    def _levels(self, factor: str) -> str:
        """A factor with its levels, or with their count if they would take more than two lines."""
        name, levels, room = self._design.heading(factor), self._tables.levels(factor), 72 * WIDTH - 80
        text = wrap(f"{name}: {', '.join(self._design.level(factor, level) for level in levels)}", room, 8)
        if labels.lines(text) <= 2:
            return text
        return wrap(f"{name}: {len(levels)} levels, in the order of the tables", room, 8)

    def _starred(self, cell: Cell) -> str:
        if cell.note:
            self.drawing.notes.add(self._ledger.note(cell))
        return "*" if cell.note else ""

    def _star(self, axes: Axes, cell: Cell, x: float, y: float) -> None:
        if self._starred(cell):
            axes.annotate("*", (x, y), xytext=(2.5, 0), textcoords="offset points", fontsize=11)

    def _legend(self, figure: Figure, handles: Sequence[Any]) -> None:
        labels.legend(figure, handles, [self._label("method", method) for method in self._methods])


def _beside(cell: Cell, column: str) -> float | None:
    return rules.as_number(cell.table.rows[cell.row][column])


def _look(style: int) -> dict[str, Any]:
    turn, place = divmod(style, len(COLOURS))
    return {
        "color": COLOURS[place],
        "marker": MARKERS[(place + turn) % len(MARKERS)],
        "markersize": 3.8,
        "linestyle": "none",
    }
