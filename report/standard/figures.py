"""The figures of a simulation, each with a caption that says what it shows."""

from typing import NamedTuple

from markupsafe import Markup, escape

from prereg.tables import Cell, Table, digits, simulations
from report.drawing import labels
from report.drawing.figures import Drawing
from report.standard.charts import Drawer
from report.standard.choice import Chart
from report.standard.design import METHOD
from report.standard.plots import Plots
from report.standard.points import RUNS, Points
from report.standard.simulation import Simulation, listed

NAMED_PLOTS = {
    "lollipop": "{} of each method in each condition. Ticks bound the 95% Monte Carlo interval.",
    "nested_loop": "{} across all conditions, in nested loops. The steps below trace each factor through its levels.",
    "heat": "{} by condition and method.",
    "zip": (
        "{}: intervals at evenly spaced ranks of how nearly they miss the truth; those that miss are dark orange. At the "
        "nominal coverage, the colour would change at the dashed line. Up to six evenly spaced conditions are shown."
    ),
}
_MOST_NAMED = 4  # methods that are off the scale, for each measure


def source_of(simulation: Simulation, chart: Chart) -> Table:
    if chart.is_paired:
        return simulation.further(simulations.DIFFERENCES)[0]
    return simulation.ledger.table(simulation.tables.performance.name)


def has_values(simulation: Simulation, chart: Chart) -> bool:
    source, measures, conditions = source_of(simulation, chart), chart.measures, chart.design.conditions
    return any(
        row["measure"] in measures
        and row["condition"] in conditions
        and Cell(source, place, "value").number is not None
        for place, row in ((place, source.rows[place]) for place in chart.design.tables.places(source))
    )


def subject_of(simulation: Simulation, chart: Chart) -> str:
    """What a chart shows, as in "bias and coverage"."""
    told = listed([simulation.in_a_sentence(measure) for measure in chart.measures])
    if chart.is_paired:
        told = f"paired differences in {told}"
    for factor, levels in chart.scope.items():
        null, inline = simulation.design.null(factor) or "", simulation.ledger.assessment.names.inline
        sign = "=" if levels == [null] else "≠"
        told += f" where {inline(factor.removesuffix('_'))}\u00a0{sign}\u00a0{inline(null)}"
    return told


class Drawn(NamedTuple):
    """A chart that is drawn and captioned, and has no number yet."""

    source: Table
    drawer: Drawer
    drawing: Drawing
    words: Markup


def of_chart(simulation: Simulation, chart: Chart, id: str) -> Markup:
    """The figure of a chart that has values."""
    source, _, drawing, words = drawn(simulation, chart)
    key = Markup()
    if simulation.naming.is_numbered(METHOD):
        key = simulation.naming.key(METHOD, chart.design.methods)
        words += " The table of methods explains their numbers."
    return key + simulation.floats.figure(source, words, drawing, id)


def drawn(simulation: Simulation, chart: Chart, remark: str = "") -> Drawn:
    source, naming = source_of(simulation, chart), simulation.naming
    simulation.ledger.named = {}  # the caption explains only the names that this figure shows
    points = Points(simulation.ledger, source, chart)
    headings = {m: simulation.heading(m) for m in chart.measures}
    if chart.is_paired:
        headings = {m: f"Difference in {simulation.in_a_sentence(m)}" for m in chart.measures}
    drawer = Drawer(chart, points, naming, headings)
    drawing = drawer.draw()
    words = escape(_opening(simulation, chart, source) + remark) + simulation.estimand()
    words += _how_to_read(simulation, chart, points) + _scales(simulation, chart, points, drawer)
    return Drawn(source, drawer, drawing, words + naming.explained())


def named_plot(simulation: Simulation, kind: str, measure: str, id: str) -> Markup:
    """A lollipop, zip, nested-loop or heat plot."""
    own, naming, heading = simulation.tables, simulation.naming, simulation.heading(measure)
    source = simulation.ledger.table(own.performance.name)
    if measure in simulation.design.measures and not any(
        source.rows[row]["value"] for row in own.rows(measure)
    ):
        return Markup("<p>{} cannot be plotted: too few replications succeeded.</p>").format(heading)
    plots = Plots(simulation.ledger, own, naming, "cover" if kind == "zip" else measure, heading)
    tables, zipped = simulation.subject.tables, own.prefix + simulations.ZIP
    if kind == "zip" and not (tables.has(zipped) and own.places(tables[zipped])):
        return Markup("<p>The conditions chosen for the zip plot have no interval.</p>")
    if kind == "zip":
        source = simulation.ledger.table(zipped)
    drawing = plots.zip(source) if kind == "zip" else getattr(plots, kind)()
    drawing.rows = tuple(
        source.rows[row] for row in (own.places(source) if kind == "zip" else own.rows(measure))
    )
    words = escape(NAMED_PLOTS[kind].format(heading)) + simulation.estimand()
    if plots.left_out:
        words += f" Methods that do not fit: {plots.left_out}."
    if plots.linear_within:
        words += f" Beyond ±{labels.number(plots.linear_within)} the scale is logarithmic."
    before = naming.constants()
    for named, names in plots.named.items():
        if names and naming.is_numbered(named):
            before += naming.key(named, names)
            words += f" The table of {named}s explains their numbers."
    return before + simulation.floats.figure(source, words, drawing, id)


def _opening(simulation: Simulation, chart: Chart, source: Table) -> str:
    told, naming = subject_of(simulation, chart), simulation.naming
    if chart.is_paired or chart.measures[0] not in chart.design.own_measures:
        told = told[0].upper() + told[1:]
    else:
        told = f"The measure{'s' if chart.measures[1:] else ''} {told}"
    axes = list(dict.fromkeys(panel.x for panel in chart.panels))
    by = dict.fromkeys(filter(None, (chart.series, *(f for panel in chart.panels for f in panel.fixed))))
    if axes == [METHOD]:
        by = {METHOD: None} | by
    else:
        told += ", against " + ("each factor in turn" if axes[1:] else naming.factor(axes[0]))
    told += f", by {listed([name if name == METHOD else naming.factor(name) for name in by])}."
    if chart.is_paired:
        rows = (source.rows[place] for place in chart.design.tables.places(source))
        references = map(simulation.ledger.name, dict.fromkeys(row["reference"] for row in rows))
        told += f" Each is a method less {' or '.join(references)}, on the data sets where both succeeded."
    return told


def _how_to_read(simulation: Simulation, chart: Chart, points: Points) -> str:
    counts = sorted({point.conditions for point in points.every})
    if counts == [1]:
        told = " Bars are 95% Monte Carlo intervals."
    else:
        many = f"{counts[0]:,}" + (f" to {counts[-1]:,}" if counts[1:] else "")
        told = (
            f" Each point is a mean over {many} conditions{_averaged(simulation, chart)}. Thick bars average"
            " their 95% Monte Carlo intervals; thin bars span their values."
        )
    if tests := [measure for measure in chart.measures if measure in chart.design.tests]:
        told += (
            " A rejection rate is the type I error where the null hypothesis holds, and the power elsewhere."
        )
    nominal = (
        any(measure in points.targets for measure in (*tests, "cover", "becover")) and not chart.is_paired
    )
    guides = ["zero"] * (0 in points.targets.values()) + ["the nominal level"] * nominal
    return told + (f" Black lines mark {listed(guides)}." if guides else "")


def _averaged(simulation: Simulation, chart: Chart) -> str:
    if len({panel.x for panel in chart.panels}) > 1:
        return ", which differ in the other factors"
    apart = {chart.series, *(f for panel in chart.panels for f in (panel.x, *panel.fixed))}
    apart -= {f for panel in chart.panels for f, levels in panel.fixed.items() if len(levels) > 1}
    factors = [simulation.naming.factor(factor) for factor in chart.design.factors if factor not in apart]
    return f", which differ in {listed(factors)}" if factors else ""


def _scales(simulation: Simulation, chart: Chart, points: Points, drawer: Drawer) -> str:
    naming, told = simulation.naming, ""
    logarithmic = [simulation.in_a_sentence(m) for (m, _), scale in drawer.scales.items() if scale.is_log]
    logarithmic += [naming.factor(f) for f, kind in drawer.spacings.items() if kind == "logarithmic"]
    if logarithmic:
        told += f" The scale is logarithmic for {listed(logarithmic)}."
    if even := [naming.factor(f) for f, kind in drawer.spacings.items() if kind == "even"]:
        told += f" The levels of {listed(even)} are set at equal steps."
    axes = dict.fromkeys(panel.x for panel in chart.panels)
    if in_runs := [naming.factor(x) for x in axes if len(points.runs(x)[-1]) > 1]:
        told += f" The levels of {listed(in_runs)} are taken in {RUNS} runs of neighbours."
    beyond = []
    for measure, furthest in drawer.off_scale.items():
        named = [
            f"{naming.label(METHOD, method)} reaches {digits.value_text(f'{value:.2e}', float(f'{value:.2e}'), None, '')}"
            for method, value in list(furthest.items())[:_MOST_NAMED]
        ]
        more = [f"{len(furthest) - _MOST_NAMED} more go beyond"] if len(furthest) > _MOST_NAMED else []
        beyond.append(f"in {simulation.in_a_sentence(measure)}, {listed(named + more)}")
    return told + (f" Arrows point to values off the scale: {'; '.join(beyond)}." if beyond else "")
