"""Which figures a study gets, and what stands on their axes and panels.

The rules read the design and the protocol. They never read a result, so no outcome can choose how it is shown.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import ceil, prod
from typing import TypeVar

from prereg import rules
from prereg.protocol import legibility
from prereg.protocol.report_settings import LeadFigure
from report.standard.design import METHOD, Design

Levels = Mapping[str, Sequence[str]]  # of some factors, or of the method
_Item = TypeVar("_Item")

MOST_PLACES = 40  # levels on an axis
_MOST_SERIES = 8  # methods in one panel; more get a panel or a line each
_MOST_ACROSS, _MOST_DOWN = 5, 6  # panels
_USUAL_DOWN = 4  # measures share a figure up to so many rows; a taller one leaves gaps in the pages
_MOST_POINTS = 100  # in one row of the first page's panels, where they are means
_MOST_OWN = 4  # of a study's own measures that are drawn


class Unavailable(ValueError):
    """The registered figure names something that the tables lack."""


@dataclass(frozen=True)
class Panel:
    measure: str
    x: str  # a factor; or the method, which then runs down the side
    across: Levels = field(default_factory=dict)  # what its column keeps to
    down: Levels = field(default_factory=dict)  # and its row

    @property
    def fixed(self) -> Levels:
        return {**self.across, **self.down}


@dataclass(frozen=True)
class Chart:
    design: Design
    rows: Sequence[Sequence[Panel]]
    series: str | None = METHOD
    scope: Levels = field(default_factory=dict)  # what the design was narrowed to
    effect: str | None = None  # panels in which this factor is null have a scale of their own
    is_paired: bool = False  # it shows the table `differences`

    @property
    def panels(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row]

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(panel.measure for panel in self.panels))

    @property
    def shows_each_condition(self) -> bool:
        return all(
            _tell_apart(self.design, [p.x, self.series, *(f for f, own in p.fixed.items() if len(own) == 1)])
            for p in self.panels
        )


def lead(design: Design, asked: LeadFigure) -> Chart | None:
    """The first page's figure: bias and coverage of estimates, else a test's rejection rate, else the first outputs."""
    require(asked.measures, design.measures, "measure")
    require(rules.columns(asked.where), design.tables.factors, "factor")
    design = design.narrowed(lambda row: rules.selects(asked.where, row))
    if not design.conditions:
        raise Unavailable("its `where` selects no condition")
    require(filter(None, (asked.x, *(asked.panels or ()))), design.factors, "varying factor")
    measures = list(
        asked.measures or design.of_estimates or list(design.tests)[:1] or design.own_measures[:3]
    )
    if not measures:
        return None
    effect = design.effect if set(measures) & set(design.tests) else None
    free = [factor for factor in design.factors if factor not in (asked.panels or ())]
    x = asked.x or _on_the_axis(design, free, effect)
    if asked.x and len(design.methods) > _MOST_SERIES:
        raise Unavailable(f"it has an `x`, and a panel holds {_MOST_SERIES} methods at most")
    if x is None or len(design.methods) > _MOST_SERIES:
        chart = _by_method(design, measures, effect, asked.panels or ())
    else:
        wanted = design.factors if asked.panels is None else asked.panels
        rest = sorted((factor for factor in wanted if factor != x), key=lambda factor: factor != effect)
        across, down = _in_little_room(design, x, rest, len(measures), is_asked=asked.panels is not None)
        if across and not asked.measures:
            measures = [m for m in measures if m != "empse" or "cover" not in measures][:2]
        chart = Chart(design, _grid(design, measures, x, across, down), effect=effect)
    if set(asked.panels or ()).difference(chart.panels[0].fixed, [x]):
        raise Unavailable("the first page has no room for so many panels")
    if effect and effect not in (chart.panels[0].x, *chart.panels[0].fixed):  # a level is no power
        halves = _null_and_alternative(design, effect)
        rows = [
            [replace(p, across={**p.across, **half}) for p in row for half in halves] for row in chart.rows
        ]
        if len(rows[0]) > _MOST_ACROSS + 1:
            raise Unavailable("the first page has no room for its panels both with an effect and without")
        return replace(chart, rows=rows)
    return chart


def in_brief(chart: Chart) -> list[Chart]:
    """Lower forms of a chart: its measures in one row of panels, and then with no panels that an effect does not need."""
    design, first, forms = chart.design, chart.panels[0], [chart]
    wanted = sorted(first.fixed, key=lambda factor: factor != chart.effect)
    for room in (_MOST_ACROSS // len(chart.measures), 1):
        factors = _fitting(design, wanted, room)
        columns = _crossed(design, factors)
        if chart.effect and chart.effect in first.fixed and chart.effect not in factors:
            columns = list(_null_and_alternative(design, chart.effect))
        row = [Panel(measure, first.x, column) for measure in chart.measures for column in columns]
        if [row] != forms[-1].rows:
            forms.append(replace(chart, rows=[row]))
    return forms[1:]


def _in_little_room(
    design: Design, x: str, rest: Sequence[str], measures: int, is_asked: bool
) -> tuple[list[str], list[str]]:
    """The factors of the first page's columns and rows. A figure that must average all the same has few panels."""
    across = _fitting(design, rest, _MOST_ACROSS)
    down = _fitting(design, [f for f in rest if f not in across], 2) if across and measures == 1 else []
    if is_asked or _tell_apart(design, [x, *across, *down]):
        return across, down
    points = len(design.levels[x]) * len(design.methods)
    return _fitting(design, rest, max(2, min(4, _MOST_POINTS // points))), []


def others(design: Design, first: Chart | None, paired: Sequence[str]) -> list[Chart]:
    """The figures of one estimand, less what ``first`` shows in full. ``paired`` are the measures with differences."""
    is_whole = first and first.shows_each_condition and len(first.design.conditions) == len(design.conditions)
    shown = first.measures if first and is_whole else []
    own = design.own_measures[:_MOST_OWN]
    charts = _in_detail(design, [measure for measure in design.of_estimates if measure not in shown])
    for test in list(design.tests)[:1]:
        charts += _of_a_test(design, test, first if test in shown else None)
    charts += _in_detail(design, [measure for measure in own if measure not in shown])
    if not design.of_estimates:
        compared = _in_detail(design, [measure for measure in own if measure in paired])
        charts += [replace(chart, is_paired=True) for chart in compared]
    return charts


def _of_a_test(design: Design, test: str, drawn: Chart | None) -> list[Chart]:
    """Its curves, and its level on a scale that can show it. The two are never averaged together."""
    effect = design.effect
    curves = [drawn] if drawn else _in_detail(design, [test], effect)
    if effect is None:
        return [] if drawn else curves
    null, alternative = _null_and_alternative(design, effect)

    def within(scope: Levels) -> list[Chart]:
        part = design.narrowed(lambda row: row[effect] in scope[effect])
        return [replace(chart, scope=scope) for chart in _in_detail(part, [test])]

    if not curves[0].shows_each_condition:
        return within(null) + within(alternative)
    has_null_panels = effect in curves[0].panels[0].fixed
    return ([] if drawn else curves) + ([] if has_null_panels else within(null))


def _in_detail(design: Design, measures: Sequence[str], effect: str | None = None) -> list[Chart]:
    """Every condition, if a page of panels can hold them; otherwise each factor in turn."""
    x = _on_the_axis(design, design.factors, effect)
    if not measures:
        return []
    if x is None:
        return [_by_method(design, measures, None, ())]
    rest = [factor for factor in design.factors if factor != x]
    if len(design.methods) > _MOST_SERIES:
        series = next(iter(_fitting(design, sorted(rest, key=lambda f: f != effect), 4)), None)
        panels = ([Panel(m, x, {METHOD: [method]}) for method in design.methods] for m in measures)
        return [Chart(design, _wrapped(own, _MOST_ACROSS), series) for own in panels]
    if split := _across_and_down(design, x, rest):
        each = max(1, _USUAL_DOWN // len(_crossed(design, split[1])))
        batches = _wrapped(measures, each if split[0] else 3)
        return [Chart(design, _grid(design, batch, x, *split), effect=effect) for batch in batches]
    blocks = _wrapped(design.factors, _MOST_ACROSS)
    return [
        Chart(design, [[Panel(measure, factor) for factor in block] for block in blocks for measure in batch])
        for batch in _wrapped(measures, max(1, _USUAL_DOWN // len(blocks)))
    ]


def _by_method(design: Design, measures: Sequence[str], effect: str | None, panels: Sequence[str]) -> Chart:
    """A line for each method, and the measures side by side."""
    columns = _crossed(design, _fitting(design, panels, _MOST_ACROSS // len(measures)))
    row = [Panel(measure, METHOD, column) for measure in measures for column in columns]
    return Chart(design, [row], None, effect=effect)


def _on_the_axis(design: Design, factors: Sequence[str], effect: str | None) -> str | None:
    """A test's effect, if it has three levels or more; else the numeric factor with the most; else any with the most."""
    if effect in factors and effect and len(design.levels[effect]) > 2:
        return effect

    def claim(factor: str) -> tuple[bool, bool, bool, int]:
        count = len(design.levels[factor])
        return factor != effect, count > _MOST_DOWN, design.is_numeric(factor), count

    return max(factors, key=claim, default=None)


def _across_and_down(design: Design, x: str, rest: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """The factors of the columns and of the rows, in the fewest rows that show every condition apart."""
    needed = [factor for factor in rest if len(design.levels[factor]) <= _MOST_DOWN]
    if prod(len(design.levels[f]) for f in needed) > _MOST_ACROSS * _MOST_DOWN:
        return None
    splits = [
        (list(across), [factor for factor in needed if factor not in across])
        for count in range(len(needed) + 1)
        for across in combinations(needed, count)
        if len(_crossed(design, across)) <= _MOST_ACROSS
    ]
    across, down = min(splits, key=lambda split: len(_crossed(design, split[1])))
    fits = len(_crossed(design, down)) <= _MOST_DOWN
    return (across, down) if fits and _tell_apart(design, [x, *needed]) else None


def _grid(
    design: Design, measures: Sequence[str], x: str, across: Sequence[str], down: Sequence[str]
) -> list[list[Panel]]:
    if not across and not down:
        return [[Panel(measure, x) for measure in measures]]
    if not across:
        return [[Panel(measure, x, {}, row) for measure in measures] for row in _crossed(design, down)]
    return [
        [Panel(measure, x, column, row) for column in _crossed(design, across)]
        for measure in measures
        for row in _crossed(design, down)
    ]


def _fitting(design: Design, factors: Sequence[str], room: int) -> list[str]:
    """In their order, those of the factors whose levels still fit in so many panels."""
    taken: list[str] = []
    for factor in factors:
        if prod(len(design.levels[each]) for each in (*taken, factor)) <= room:
            taken.append(factor)
    return taken


def _crossed(design: Design, factors: Sequence[str]) -> list[Levels]:
    """The combinations of these factors' levels that the design has."""
    present = {tuple(row[factor] for factor in factors) for row in design.conditions.values()}
    return [
        {factor: [level] for factor, level in zip(factors, levels, strict=True)}
        for levels in product(*(design.levels[factor] for factor in factors))
        if levels in present
    ]


def _null_and_alternative(design: Design, effect: str) -> tuple[Levels, Levels]:
    null = design.null(effect) or ""
    return {effect: [null]}, {effect: [level for level in design.levels[effect] if level != null]}


def _tell_apart(design: Design, factors: Sequence[str | None]) -> bool:
    known = [factor for factor in factors if factor and factor != METHOD]
    if any(len(design.levels[factor]) > MOST_PLACES for factor in known):  # its levels are drawn in runs
        return set(known) >= set(design.factors)
    return len({tuple(row[f] for f in known) for row in design.conditions.values()}) == len(design.conditions)


def _wrapped(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    """In the fewest runs of at most so many, as even as can be."""
    size = ceil(len(items) / ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def require(named: Iterable[str], known: Sequence[str], kind: str) -> None:
    if lacking := sorted(set(named).difference(known)):
        raise Unavailable(
            f"the tables have no {kind} {legibility.quoted(legibility.bounded(lacking[0], 60))}"
        )
