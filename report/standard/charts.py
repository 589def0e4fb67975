"""Drawing a chart: a grid of panels, with a factor on the axis and a line for each method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from prereg.tables.simulations import is_rejection
from report.drawing import fonts, labels
from report.drawing.figures import COLOURS, MARKERS, Drawing, styled
from report.drawing.labels import LINE, TALLEST, WIDTH, wrap
from report.standard import scales
from report.standard.choice import Chart, Panel
from report.standard.design import METHOD
from report.standard.naming import Naming
from report.standard.points import Point, Points
from report.standard.scales import TICK, Scale

_DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
)  # with the markers, for print without colour
_KINDS = dict.fromkeys(("cover", "becover", "power"), "share") | dict.fromkeys(
    ("empse", "modelse", "mse"), "spread"
)
_TEXT = 8.5  # points: the size of a title or an axis's label
_LOWEST, _AROUND = 0.65, 0.4  # inches: a row of panels, and the padding around all of them
_MOST_NOTES = 4
_MOST_JOINED = 12  # places on an axis; with more, a numeric factor's markers shrink


@dataclass(frozen=True)
class _Axis:
    places: list[float]  # from 0 to 1
    ticks: list[str]
    margin: float  # beyond the first place and the last
    is_joined: bool
    is_slanted: bool = False  # its ticks' labels


class Drawer:
    """Draws one chart, and keeps what its caption must explain."""

    def __init__(self, chart: Chart, points: Points, naming: Naming, headings: Mapping[str, str]) -> None:
        self.spacings: dict[str, str] = {}  # of the numeric factors on an axis
        self.scales: dict[tuple[str, bool], Scale] = {}
        self.off_scale: dict[str, dict[str, float]] = {}  # by measure and method, the furthest value
        self._chart, self._points, self._naming, self._headings = chart, points, naming, headings
        self._across = max(map(len, chart.rows))
        self._is_sideways = chart.panels[0].x == METHOD
        self._names = (
            [naming.label(METHOD, name) for name in chart.design.methods] if self._is_sideways else []
        )
        side = max((fonts.width(name, _TEXT) for name in self._names), default=0)
        own_scales = len({self._scale_key(panel) for panel in chart.rows[0]})
        self._width = (
            72 * WIDTH - (side or 42 * own_scales) - 20
        ) / self._across - 8  # of a panel, in points
        if self._is_sideways:  # a row of panels is so many inches tall
            self._tall = 0.25 + len(self._names) * (0.125 if len(self._names) > 8 else 0.2)
        else:
            self._tall = max(1.05, 2.0 - 0.3 * len(chart.rows))
        self._series = chart.design.levels[chart.series] if chart.series else [""]
        self._axes = {x: self._axis(x) for x in dict.fromkeys(panel.x for panel in chart.panels)}
        for key in dict.fromkeys(map(self._scale_key, chart.panels)):
            self._set_scale(key)

    @property
    def spare(self) -> float:
        """The inches by which the figure can be lower, with its text at full size and its panels still readable."""
        rows = len(self._chart.rows)
        least = 0.25 + 0.118 * len(self._names) if self._is_sideways else _LOWEST * rows + _AROUND
        return self._tall * rows - least

    def draw(self, lower_by: float = 0) -> Drawing:
        chart, every = self._chart, self._points.every
        drawing = Drawing(missing=self._points.missing, marks={m for point in every for m in point.marks})
        drawing.rows = tuple(row for own in self._points.single.values() for row, _ in own)
        drawing.notes = {note for point in every for note in point.notes}
        if len(drawing.notes) > _MOST_NOTES:
            drawing.notes = {"each has a caveat, in its table"}
        tall = self._tall - lower_by / len(chart.rows)
        with styled():
            figure = Figure(figsize=(WIDTH, 1), layout="constrained")
            grid = figure.subplots(len(chart.rows), self._across, squeeze=False)
            own, lines = iter(self._points.of), 0
            for down, row in enumerate(chart.rows):
                for axes in grid[down][len(row) :]:
                    axes.remove()
                for axes, panel in zip(grid[down], row, strict=False):
                    self._plot(axes, panel, next(own), tall)
                lines += max(self._label(grid[down][n], down, n, 72 * tall) for n in range(len(row)))
            if len(self._axes) == 1 and not self._is_sideways:
                name = self._naming.factor(chart.panels[0].x)
                figure.supxlabel(wrap(name, 72 * WIDTH - 20, _TEXT), fontsize=_TEXT)
                lines += 1
            height = tall * len(chart.rows) + lines * _TEXT * LINE + (0.3 if chart.series else 0.05)
            figure.set_figheight(min(TALLEST, height))
            if chart.series:
                self._legend(figure, chart.series)
            drawing.keep(figure)
        return drawing

    def _scale_key(self, panel: Panel) -> tuple[str, bool]:
        effect = self._chart.effect
        null = self._chart.design.null(effect) if effect else None
        return panel.measure, bool(effect and null and panel.fixed.get(effect) == [null])

    def _set_scale(self, key: tuple[str, bool]) -> None:
        chart, (measure, is_null) = self._chart, key
        single = [(row, point) for row, point in self._points.single[measure] if point]
        if chart.effect and (measure, True) in map(self._scale_key, chart.panels):
            levels, effect, null = chart.design.conditions, chart.effect, chart.design.null(chart.effect)
            single = [(r, p) for r, p in single if (levels[r["condition"]][effect] == null) == is_null]
        drawn = [
            point
            for panel, own in zip(chart.panels, self._points.of, strict=True)
            if self._scale_key(panel) == key
            for series in own.values()
            for point in series.values()
        ]
        kind = "" if chart.is_paired else "share" if is_rejection(measure) else _KINDS.get(measure, "")
        scale = scales.scale([point for _, point in single], drawn, self._points.targets.get(measure), kind)
        self.scales[key] = scale
        for row, point in single:
            if not scale.holds(point.value):
                furthest = self.off_scale.setdefault(measure, {})
                furthest[row[METHOD]] = max(furthest.get(row[METHOD], point.value), point.value, key=abs)

    def _axis(self, factor: str) -> _Axis:
        runs = self._points.runs(factor)
        even = [place / max(1, len(runs) - 1) for place in range(len(runs))]
        margin = 0.5 / max(1, len(runs) - 1)
        if factor == METHOD:
            return _Axis(even, self._names, margin, is_joined=False)
        middles = [run[len(run) // 2] for run in runs]
        if self._chart.design.is_numeric(factor):
            places, self.spacings[factor] = scales.spacing([float(level) for level in middles])
            texts, margin = (
                [self._naming.level(factor, level) for level in middles],
                min(0.2, max(0.05, margin)),
            )
            return _Axis(places, scales.thinned(texts, places, self._width / (1 + 2 * margin)), margin, True)
        texts = [self._naming.level(factor, level) for level in middles]
        words = scales.as_words(texts, self._width)
        if words is None and len(runs[-1]) == 1 and scales.fit_slanted(texts, self._width):
            return _Axis(even, texts, margin, is_joined=False, is_slanted=True)
        if words is None or len(runs[-1]) > 1:
            codes = [self._naming.coded(factor, level) for level in middles]
            words = scales.thinned(codes, even, self._width / (1 + 2 * margin))
        return _Axis(even, words, margin, is_joined=False)

    def _plot(self, axes: Axes, panel: Panel, own: Mapping[str, Mapping[int, Point]], tall: float) -> None:
        axis, scale = self._axes[panel.x], self.scales[self._scale_key(panel)]
        gap = min(2 * axis.margin, 1 / max(1, len(axis.places) - 1))
        step = min((3 if axis.is_joined else 6) / self._width, 0.6 * gap / len(self._series))
        for style, name in enumerate(self._series):
            shift = step * (style - (len(self._series) - 1) / 2)
            placed = [
                (axis.places[place] + shift, point) for place, point in sorted(own.get(name, {}).items())
            ]
            if placed:
                self._draw_series(axes, placed, style, scale, axis)
        value_axis, level_axis = (axes.xaxis, axes.yaxis) if self._is_sideways else (axes.yaxis, axes.xaxis)
        ends, limits = (-axis.margin, 1 + axis.margin), (scale.low, scale.high)
        if scale.is_log:
            (axes.set_xscale if self._is_sideways else axes.set_yscale)("log")
            steps = (1,) if scale.high > 300 * scale.low else (1, 3)
            value_axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
            value_axis.set_major_formatter(lambda value, _: labels.number(value))
            value_axis.set_minor_locator(ticker.NullLocator())
        else:
            most = 5 if (self._width > 150 if self._is_sideways else tall > 1) else 3
            value_axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2))
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if axis.is_slanted else {}
        level_axis.set_ticks(axis.places, axis.ticks, **slant)
        axes.tick_params(labelsize=TICK, length=2.5, pad=2)
        if self._is_sideways:
            axes.set(xlim=limits, ylim=ends[::-1])
            axes.tick_params(axis="y", length=0, labelsize=_TEXT)
        else:
            axes.set(xlim=ends, ylim=limits)
        axes.grid(axis="y", color="#e6e6e6", linewidth=0.4)
        axes.set_axisbelow(True)
        if (target := self._points.targets.get(panel.measure)) is not None:
            (axes.axvline if self._is_sideways else axes.axhline)(
                target, color="#222222", linewidth=0.6, zorder=1
            )

    def _draw_series(
        self, axes: Axes, placed: list[tuple[float, Point]], style: int, scale: Scale, axis: _Axis
    ) -> None:
        look = _look(style, is_small=len(axis.places) > _MOST_JOINED and axis.is_joined)

        def draw(pairs: list[tuple[float, float]], **options: Any) -> None:
            if pairs:
                places, values = zip(*pairs, strict=True)
                ordered = (values, places) if self._is_sideways else (places, values)
                axes.plot(*ordered, **({"color": look["color"], "solid_capstyle": "butt"} | options))

        def bars(ends: list[tuple[float, float, float]], **options: Any) -> None:
            drawn = [(at, scale.clipped(low), scale.clipped(high), math.nan) for at, low, high in ends]
            draw([(at, value) for at, *values in drawn for value in values], **options)

        means = [(at, point) for at, point in placed if point.conditions > 1]
        bars([(at, point.least, point.most) for at, point in means], linewidth=0.4, alpha=0.5)
        within = [(at, point) for at, point in placed if scale.holds(point.value)]
        bars([(at, point.lower, point.upper) for at, point in within], linewidth=1.2 if means else 0.8)
        if axis.is_joined:
            line = [(at, point.value if scale.holds(point.value) else math.nan) for at, point in placed]
            draw(line, linewidth=0.8, linestyle=look["linestyle"])
        for is_marked in (False, True):
            chosen = [(at, point) for at, point in placed if bool(point.marks) == is_marked]
            dots = look | {"linestyle": "none", "markerfacecolor": "white" if is_marked else look["color"]}
            draw([(at, point.value) for at, point in chosen if scale.holds(point.value)], **dots, zorder=3)
            below, above = ("←", "→") if self._is_sideways else ("↓", "↑")
            for arrow, beyond in (
                (below, [(at, scale.low) for at, point in chosen if point.least < scale.low]),
                (above, [(at, scale.high) for at, point in chosen if point.most > scale.high]),
            ):
                draw(
                    beyond,
                    **(dots | {"marker": _ARROWS[arrow], "markersize": 3.6 * look["markersize"]}),
                    clip_on=False,
                    zorder=3,
                )
        for at, point in placed:
            if point.notes:
                spot = (scale.clipped(point.value), at)[:: 1 if self._is_sideways else -1]
                axes.annotate(
                    "*", (spot[0], spot[1]), xytext=(1.5, -1), textcoords="offset points", fontsize=9
                )

    def _label(self, axes: Axes, down: int, across: int, tall: float) -> int:
        """Label a panel wherever its neighbour does not say the same. Returns the lines above and below it."""
        rows, naming = self._chart.rows, self._naming
        panel, left = rows[down][across], rows[down][across - 1] if across else None
        above, below = (
            rows[n][across] if 0 <= n < len(rows) and across < len(rows[n]) else None
            for n in (down - 1, down + 1)
        )
        title = naming.told(panel.across, self._width) if not above or above.across != panel.across else ""
        if title:
            axes.set_title(title, fontsize=_TEXT, pad=4)
        lines = labels.lines(title) if title else 0
        heading = self._headings[panel.measure]
        if self._is_sideways:
            axes.set_xlabel(wrap(heading, self._width, _TEXT), fontsize=_TEXT)
            axes.tick_params(labelleft=not left)
            return lines + 1 + labels.lines(axes.get_xlabel())
        if not left or left.measure != panel.measure:
            axes.set_ylabel(wrap(heading, tall, _TEXT), fontsize=_TEXT)
        axes.tick_params(labelleft=not left or self._scale_key(left) != self._scale_key(panel))
        if panel.down and across == len(rows[down]) - 1:
            side: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "fontsize": _TEXT}
            words = naming.told(panel.down, tall)
            axes.annotate(words, (1, 0.5), (4, 0), rotation=-90, ha="left", va="center", ma="center", **side)
        if below and below.x == panel.x:
            axes.tick_params(labelbottom=False)
            return lines
        if len(self._axes) > 1:
            axes.set_xlabel(wrap(naming.factor(panel.x), self._width, _TEXT), fontsize=_TEXT)
            lines += labels.lines(axes.get_xlabel())
        axis = self._axes[panel.x]
        return lines + (3 if axis.is_slanted else labels.lines(*axis.ticks))

    def _legend(self, figure: Figure, series: str) -> None:
        present = {name for panel in self._points.of for name in panel}
        styles = {name: style for style, name in enumerate(self._series) if name in present}
        is_joined = any(axis.is_joined for axis in self._axes.values())
        looks: Any = (
            _look(style) | ({} if is_joined else {"linestyle": "none"}) for style in styles.values()
        )
        names = [self._naming.told({series: [name]}, 72 * WIDTH) for name in styles]
        labels.legend(figure, [Line2D([], [], linewidth=0.8, **look) for look in looks], names)


def _look(style: int, is_small: bool = False) -> dict[str, Any]:
    return {
        "color": COLOURS[style],
        "marker": MARKERS[style],
        "markersize": 2.4 if is_small else 3.6,
        "markeredgewidth": 0.6,
        "linestyle": _DASHES[style % len(_DASHES)],
    }


def _arrow(x: float, y: float) -> list[tuple[float, float]]:
    """The outline of an arrow that points this way, and ends at the origin. No method's marker looks like it."""
    outline = [
        (0, 0),
        (-0.6, 0.45),
        (-0.6, 0.13),
        (-1.3, 0.13),
        (-1.3, -0.13),
        (-0.6, -0.13),
        (-0.6, -0.45),
        (0, 0),
    ]
    return [(along * x - aside * y, along * y + aside * x) for along, aside in outline]


_ARROWS = {"←": _arrow(-1, 0), "→": _arrow(1, 0), "↓": _arrow(0, -1), "↑": _arrow(0, 1)}
