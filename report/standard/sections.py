"""The passages of the standard report: its figures, its main table, its account of failures and its appendix."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup, escape

from prereg.tables import Cell, Table, simulations
from report.standard import choice, figures, tables
from report.standard.design import METHOD
from report.standard.simulation import Simulation, listed
from report.standard.study import Study

LEAD = "lead-figure"  # the id of the first page's figure
LEAD_PLACE = Markup('<div class="lead-place"></div>')  # where it stands if that page has no room
_MOST_COLUMNS = 5  # measures in one table
_OF_ESTIMATES = ("empse", "modelse", "cover")  # after the bias, or the mean estimate
_FURTHER = ("mse", "relprec", "relerror", "becover", "power")
_FAILED = (
    "A replication that failed is left out of that method’s measures, which then describe only the data sets on "
    "which it worked."
)


def results(study: Study, simulation: Simulation) -> Markup:
    """The figures that suit the design, after a sentence that says what each shows."""
    first = study.lead.chart if study.lead and study.lead.simulation is simulation else None
    source, rows = simulation.further(simulations.DIFFERENCES)
    paired = list(dict.fromkeys(source.rows[row]["measure"] for row in rows))
    told, drawn = [], []
    shown = [(LEAD, first)] if first and figures.has_values(simulation, first) else []
    if shown:
        drawn.append(LEAD_PLACE)
    for number, chart in enumerate(choice.others(simulation.design, first, paired), 1):
        if figures.has_values(simulation, chart):
            shown.append((id := _id(simulation, f"figure-{number}"), chart))
            drawn.append(figures.of_chart(simulation, chart, id))
    for id, chart in shown:
        subject = figures.subject_of(simulation, chart)
        verb = "shows" if chart.shows_each_condition else "summarises"
        if first and id != LEAD and not chart.scope and set(first.measures) & set(chart.measures):
            subject += "" if chart.is_paired else " in more detail"
        told.append(Markup("{} {} {}.").format(simulation.floats.reference(id), verb, subject))
    sentences = Markup(" ").join(told) or "Too few replications succeeded for any figure."
    return simulation.naming.constants() + Markup("<p>{}</p>").format(sentences) + Markup().join(drawn)


def main_table(simulation: Simulation) -> Markup:
    """The main measures: in every condition if those are few, or else their ranges."""
    names, id = _main(simulation), _id(simulation, "table")
    source = simulation.ledger.table(simulation.tables.performance.name)
    if not any(source.rows[row]["value"] for row in simulation.tables.rows(*names)):
        return Markup()
    if _is_small(simulation):
        table = _measures(simulation, "Performance of each method.", names, id)
        told = "{} gives the main measures."
    else:
        rows = simulation.tables.rows(*(simulation.design.of_estimates or names))
        caption = Markup("The range of each method’s performance over the conditions.")
        table = tables.ranges(simulation, source, rows, caption, id)
        told = "{} gives the range of the main measures."
    return Markup(f'<p class="lead-in">{told}</p>').format(simulation.floats.reference(id)) + table


def failures(simulation: Simulation) -> Markup:
    """Which methods failed and where, and whether leaving those replications out changes their order."""
    source, rows, id = simulation.tables.failures, tables.failing(simulation), _id(simulation, "failures")
    warned = " Some methods gave warnings, which a later table counts."
    warned = warned if simulation.further(simulations.WARNINGS)[1] else ""
    if not rows:
        return Markup("<p>No method failed in any replication.{}</p>").format(warned)
    total, inline = len(simulation.design.conditions), simulation.ledger.assessment.names.inline
    counts = Counter(source.rows[row][METHOD] for row in rows)
    where = listed(
        [
            inline(m, source) + simulation.ledger.word_mark(m) + (f" in {n:,}" if total > 1 else "")
            for m, n in counts.items()
        ]
    )
    if earlier := _printed_before(simulation, source, rows, id):
        same = Markup("<p>The failures are the same in number and cause as in {}.{}</p>")
        return same.format(earlier, warned) + tables.sensitivity(simulation, tables=False)
    told = Markup("<p>Replications failed for {1}{2} ({0}). {3}{4}</p>").format(
        simulation.floats.reference(id),
        where,
        f" of the {total:,} conditions" if total > 1 else "",
        _FAILED,
        warned,
    )
    if len(rows) <= tables.FEW_LINES:
        table = tables.failure_counts(simulation, only_failing=True, id=id)
    else:
        table = tables.worst_failures(simulation, id)
    return told + tables.sensitivity(simulation, tables=False) + table


def full_tables(simulation: Simulation) -> Markup:
    """Every table, less what the passages above print in full."""
    design, printed = simulation.design, _main(simulation) if _is_small(simulation) else []
    source = simulation.tables.performance
    kept = tables.without_repeats(simulation, source, simulation.tables.rows(*_FURTHER, *design.tests))
    distinct = {source.rows[row]["measure"] for row in kept}
    further = [name for name in _FURTHER if name in distinct]
    groups = {
        "Estimates and intervals.": _estimates(simulation),
        "Further measures of the estimates.": further if design.of_estimates else [],
        "Tests: the share of p-values at or below the level.": list(design.tests),
        "The study’s own measures.": design.own_measures,
    }
    parts = [
        _measures(simulation, words, [name for name in names if name not in printed])
        for words, names in groups.items()
    ]
    parts.append(tables.differences(simulation))
    failing, id = tables.failing(simulation), _id(simulation, "all-failures")
    if len(failing) > tables.FEW_LINES:
        earlier = _printed_before(simulation, simulation.tables.failures, failing, id, "in full")
        same = Markup("<p>The failures are as in {}.</p>").format(earlier)
        parts.append(same if earlier else tables.failure_counts(simulation, only_failing=True, id=id))
    (warned, rows), id = simulation.further(simulations.WARNINGS), _id(simulation, "warnings")
    if earlier := _printed_before(simulation, warned, rows, id, "in full"):
        parts.append(Markup("<p>The warnings are as in {}.</p>").format(earlier))
    else:
        parts.append(tables.warning_counts(simulation, id))
    parts.append(tables.sensitivity(simulation, sentences=False))
    return Markup().join(parts)


def _printed_before(
    simulation: Simulation, source: Table, rows: Sequence[int], id: str, form: str = ""
) -> Markup:
    """A link to another estimand's table that has these lines with these marks; or nothing, if ``id`` is the first."""
    if not rows or simulation.among == 1 or (form and len(rows) * simulation.among > tables.MOST_LINES):
        return Markup()
    columns = [column for column in source.columns if column != simulations.ESTIMAND]
    lines = tuple(simulation.ledger.in_table(Cell(source, row, column)) for row in rows for column in columns)
    first = simulation.printed.setdefault((source.name, form, *lines), id)
    return simulation.floats.reference(first) if first != id else Markup()


def _estimates(simulation: Simulation) -> list[str]:
    centre = simulation.design.of_estimates[:1]
    return [*centre, *_OF_ESTIMATES] if centre else []


def _main(simulation: Simulation) -> list[str]:
    design = simulation.design
    return _estimates(simulation) or [*design.tests, *design.own_measures][:_MOST_COLUMNS]


def _is_small(simulation: Simulation) -> bool:
    """Whether the main measures of every condition can stand among the results."""
    design = simulation.design
    each = 1 if _is_side_by_side(simulation, _main(simulation)) else len(design.methods)
    return len(design.conditions) <= 3 or len(design.conditions) * each <= tables.FEW_LINES


def _is_side_by_side(simulation: Simulation, names: Sequence[str]) -> bool:
    return len(names) == 1 and tables.fit_side_by_side(simulation)


def _measures(simulation: Simulation, words: str, names: Sequence[str], id: str | None = None) -> Markup:
    """A table of measures. One measure alone has a column for each method."""
    names = [name for name in names if name in simulation.design.measures]
    if _is_side_by_side(simulation, names):
        caption = Markup("{}, by method.").format(simulation.heading(names[0]))
        return tables.side_by_side(simulation, caption, names[0], id)
    return tables.measures(simulation, escape(words), names, id)


def _id(simulation: Simulation, last: str) -> str:
    """An id that is the same in every rendering, and is safe whatever the simulation and the estimand are called."""
    whose = f"{simulation.tables.prefix}{simulation.tables.estimand or ''}"
    plain = "".join(c if c.isascii() and c.isalnum() else f"_{ord(c):x}_" for c in whose)
    return "-".join(filter(None, ("standard", plain, last)))
