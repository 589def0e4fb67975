"""Figures drawn straight from table cells, and formulas, as SVG."""

import io
import logging
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import matplotlib.style
from matplotlib import mathtext, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from prereg.tables import Cell, Table
from report.citing.ledger import Ledger
from report.drawing import fonts, labels
from report.drawing.labels import LINE, TALLEST, WIDTH, wrap

_LABELS = 170  # points: the widest that a category's name is set
ERRORS = 2  # Monte Carlo errors to each side of a point

# Okabe and Ito's colours, which survive colour blindness, with a marker each for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#7A7A7A", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX<"
_STYLE: Any = {
    "font.family": fonts.FIGURE_FAMILIES,
    "font.size": 9,
    "text.hinting": "no_hinting",  # so that text is measured as it is drawn
    "mathtext.fontset": "stix",
    "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
    "pdf.fonttype": 42,  # journals refuse type 3
    "svg.hashsalt": "prereg",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 9.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
}


@dataclass(frozen=True)
class Guide:
    at: float
    axis: Literal["x", "y", "diagonal"]  # the diagonal is y = x + at
    label: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class Plot:
    """What a figure shows, and of which kind it is.

    ``dots``: y names categories. ``strip``: the same, for many rows to each. ``lines``, ``steps``, ``points``.
    """

    kind: Literal["dots", "strip", "lines", "steps", "points"]
    x: str
    y: str
    x_label: str = ""
    y_label: str = ""
    series: str | None = None
    panel: str | None = None
    interval: tuple[str, str] | None = None  # columns, in place of the Monte Carlo error
    log_x: bool = False
    share_x: bool = True
    height: float = 2.5

    def __post_init__(self) -> None:
        if self.kind not in ("dots", "strip", "lines", "steps", "points"):
            raise ValueError(
                f"there is no kind of figure {self.kind!r}; use dots, strip, lines, steps or points"
            )

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("dots", "strip")


@dataclass
class Drawing:
    svg: bytes = b""
    marks: set[int] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    has_error_bars: bool = False
    missing: int = 0
    hollows_marked: bool = True
    rows: tuple[Mapping[str, str], ...] | None = None  # those of its table that it shows, if that is known
    _figure: Figure | None = None
    _frame: Bbox | None = None

    def keep(self, figure: Figure) -> None:
        """Draw the figure, with a frame wide enough that no label is cut off."""
        labels.spell_ticks(figure)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "constrained_layout not applied")
            try:
                ConstrainedLayoutEngine().execute(figure)
            except UserWarning as warning:
                if "constrained_layout" in str(warning):
                    raise ValueError(labels.too_long(figure)) from None
                raise
        figure.set_layout_engine(None)
        self._figure, self._frame = figure, labels.frame(figure)
        self.svg = _svg(figure, self._frame)

    def saved(self, kind: str) -> bytes:
        """The drawing as a file for a manuscript."""
        if kind == "svg" or self._figure is None:
            return self.svg
        out = io.BytesIO()
        with styled():
            self._figure.savefig(
                out,
                format=kind,
                dpi=300,
                bbox_inches=self._frame,
                metadata={"CreationDate": None} if kind == "pdf" else {},
            )
        return out.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """Our style and fonts, whatever the machine's. A character that the fonts lack is an error."""

    def refuse_dummy(record: logging.LogRecord) -> bool:
        if missing := re.search(r"does not have a glyph for .*\[U\+(\w+)\]", record.getMessage()):
            raise ValueError(fonts.lacking(chr(int(missing[1], 16))))
        return True

    formulas = logging.getLogger("matplotlib.mathtext")
    with matplotlib.style.context(_STYLE, after_reset=True), fonts.for_figures(), warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s)Glyph .* missing")
        formulas.addFilter(refuse_dummy)
        try:
            yield
        except UserWarning as warning:
            if missing := re.match(r"Glyph (\d+)", str(warning)):
                raise ValueError(fonts.lacking(chr(int(missing[1])))) from None
            raise
        finally:
            formulas.removeFilter(refuse_dummy)


def _svg(figure: Figure, frame: Bbox | None = None) -> bytes:
    out = io.BytesIO()
    undated = {"Date": None, "Creator": None}
    figure.savefig(out, format="svg", transparent=True, bbox_inches=frame, metadata=undated)
    return out.getvalue()


def formula(tex: str) -> tuple[bytes, float, float]:
    """The picture, its width, and its depth below the baseline, in points."""
    with styled():
        font = FontProperties(size=10.5, math_fontfamily="stix")
        width, height, depth, *_ = mathtext.MathTextParser("path").parse(f"${tex}$", 72, font)
        figure = Figure(figsize=((width + 1) / 72, (height + 2) / 72))
        figure.text(0, (depth + 1) / (height + 2), f"${tex}$", fontproperties=font, parse_math=True)
        return _svg(figure), float(width) + 1, float(depth) + 1


class Painter:
    """Gives a series one colour throughout a report."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._styles: dict[str | None, dict[str, int]] = {}

    def draw(self, table: Table, rows: list[int], plot: Plot, guides: Sequence[Guide]) -> Drawing:
        table.require(filter(None, (plot.x, plot.y, plot.series, plot.panel, *(plot.interval or ()))))

        def split(among: list[int], column: str | None) -> dict[str, list[int]]:
            groups: dict[str, list[int]] = {}
            for row in among:
                groups.setdefault(table.rows[row][column] if column else "", []).append(row)
            return groups

        def named(column: str | None) -> dict[str, str]:
            groups = split(rows, column).items()
            return {
                word: self.ledger.name_of(Cell(table, own[0], column)) if column else ""
                for word, own in groups
            }

        panels, series = split(rows, plot.panel), list(split(rows, plot.series))
        if len(panels) > 6 or len(series) > len(COLOURS):
            raise ValueError(f"a figure holds six panels and {len(COLOURS)} series at most; narrow `where`")
        known = self._styles.setdefault(plot.series, {})
        if len({*known, *series}) > len(COLOURS):
            known.clear()
        styles = {name: known.setdefault(name, len(known)) for name in series}
        categories = list(split(rows, plot.y)) if plot.is_categorical else []
        drawing = Drawing(hollows_marked=plot.kind != "steps", rows=tuple(table.rows[row] for row in rows))
        ticks = [wrap(name, _LABELS) for name in named(plot.y).values()] if categories else []
        margin = max((fonts.width(line, 8.5) for label in ticks for line in label.split("\n")), default=30)
        room = (72 * WIDTH - margin - 20) / len(panels) - 8
        titles = {word: wrap(name, room, 9.5) for word, name in named(plot.panel).items()}
        x_label = wrap(plot.x_label, 72 * WIDTH - 10, 9)
        around = (labels.lines(*titles.values()) + labels.lines(x_label) - 2) * 9.5 * LINE
        needed = 0.7 + len(ticks) * labels.lines(*ticks) * 8.5 * LINE
        inches = max(plot.height, min(TALLEST, max(plot.height, needed) + around))
        with styled():
            figure = Figure(figsize=(WIDTH, inches), layout="constrained")
            grid = figure.subplots(1, len(panels), sharex=plot.share_x, sharey=True, squeeze=False)[0]
            for axes, (title, own) in zip(grid, panels.items(), strict=True):
                for name, members in split(own, plot.series).items():
                    offset = 0.72 * ((series.index(name) + 0.5) / len(series) - 0.5)

                    def height(row: int, offset: float = offset) -> float:
                        # The golden ratio spreads a strip's points evenly, with no random numbers.
                        jitter = (
                            ((row * 0.618034) % 1 - 0.5) * 0.5 / len(series) if plot.kind == "strip" else 0
                        )
                        return categories.index(table.rows[row][plot.y]) + offset + jitter

                    self._series(axes, table, members, plot, styles[name], height, drawing)
                xs = {x for row in own if (x := Cell(table, row, plot.x).number) is not None}
                self._frame(axes, plot, titles[title], ticks, guides, sorted(xs))
            figure.supxlabel(x_label, fontsize=9)
            grid[0].set_ylabel(wrap(plot.y_label, 72 * max(1, inches - around - 0.5), 9))
            if plot.series:
                handles = [Line2D([], [], **_look(styles[name], plot)) for name in series]
                labels.legend(figure, handles, list(named(plot.series).values()))
            drawing.keep(figure)
        return drawing

    def _series(
        self,
        axes: Axes,
        table: Table,
        rows: list[int],
        plot: Plot,
        style: int,
        height: Callable[[int], float],
        drawing: Drawing,
    ) -> None:
        look = _look(style, plot)
        points, bars = [], []
        for row in rows:
            cell = Cell(table, row, plot.x if plot.is_categorical else plot.y)
            x, y = Cell(table, row, plot.x).number, height(row) if plot.is_categorical else cell.number
            if x is None or y is None:
                drawing.missing += 1
                continue
            used = [Cell(table, row, column) for column in (plot.x, plot.y, *(plot.interval or ()))]
            marks = {mark for each in used for mark in self.ledger.assessment.marks(each)}
            drawing.marks |= marks
            points.append((x, y, bool(marks)))
            if notes := {self.ledger.note(each) for each in used if each.note}:
                drawing.notes |= notes
                axes.annotate("*", (x, y), xytext=(2.5, 0), textcoords="offset points", fontsize=11)
            value, error = (x if plot.is_categorical else y), cell.error
            if plot.interval:
                bars.append((y if plot.is_categorical else x, used[2].number, used[3].number))
            elif error and plot.kind in ("dots", "lines"):
                bars.append((y if plot.is_categorical else x, value - ERRORS * error, value + ERRORS * error))
                drawing.has_error_bars = True
        if bars:
            at, low, high = ([math.nan if v is None else v for v in part] for part in zip(*bars, strict=True))
            (axes.hlines if plot.is_categorical else axes.vlines)(
                at, low, high, color=look["color"], linewidth=0.8
            )
        if plot.kind in ("lines", "steps") and points:
            xs, ys, _ = zip(*sorted(points), strict=True)
            axes.plot(
                xs,
                ys,
                color=look["color"],
                linewidth=1.1,
                drawstyle="steps-post" if plot.kind == "steps" else "default",
            )
        for hollow in (False, True):
            chosen = [(x, y) for x, y, marked in points if marked == hollow]
            if chosen:
                face = "white" if hollow else look["color"]
                axes.plot(*zip(*chosen, strict=True), **look)[0].set(linestyle="none", markerfacecolor=face)

    def _frame(
        self,
        axes: Axes,
        plot: Plot,
        title: str,
        categories: list[str],
        guides: Sequence[Guide],
        xs: list[float],
    ) -> None:
        axes.set_title(title, style="italic")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4 if plot.panel else 8, steps=[1, 2, 5, 10]))
        if plot.log_x:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(lambda x, _: labels.number(x))
            axes.minorticks_off()
        if plot.kind == "lines" and len(xs) <= 6:
            axes.set_xticks(xs, [labels.number(float(f"{x:g}")) for x in xs], fontsize=7.5)
        if categories:
            axes.set_yticks(range(len(categories)), categories)
            axes.set_ylim(len(categories) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0)
            for place in range(0, len(categories), 2):
                axes.axhspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        for guide in guides:
            dashes = (0, (4, 2)) if guide.dashed else "-"
            look: Any = {"color": "#555555", "linewidth": 0.6, "linestyle": dashes, "zorder": 1}
            if guide.axis == "diagonal":  # as an artist, it leaves the limits as they are
                axes.add_artist(Line2D(xs, [x + guide.at for x in xs], **look))
            else:
                (axes.axvline if guide.axis == "x" else axes.axhline)(guide.at, **look)
            if guide.label and guide.axis == "x":
                spot: Any = {
                    "xycoords": ("data", "axes fraction"),
                    "textcoords": "offset points",
                    "xytext": (0, 2),
                }
                axes.annotate(
                    wrap(guide.label, 120, 8),
                    (guide.at, 1),
                    ha="center",
                    va="bottom",
                    fontsize=8,
                    color="#555555",
                    **spot,
                )


def _look(style: int, plot: Plot) -> dict[str, Any]:
    return {
        "color": COLOURS[style],
        "marker": "none" if plot.kind == "steps" else MARKERS[style],
        "markersize": {"strip": 1.5, "points": 3}.get(plot.kind, 3.6),
        "markeredgewidth": 0.7,
        "linestyle": "-" if plot.kind in ("lines", "steps") else "none",
    }
