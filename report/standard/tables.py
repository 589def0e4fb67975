"""The tables of a simulation: its measures, failures, warnings, differences and run times."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from markupsafe import Markup, escape

from prereg.tables import Cell, Table, simulations
from prereg.tables.deviations.marks import ordered as ordered_labels
from report.standard import comparisons
from report.standard.design import METHOD
from report.standard.simulation import Simulation
from report.typesetting import listing, typeset
from report.typesetting.typeset import Strip, TableColumn

FEW_LINES = 30  # a table of no more can stand among the results
MOST_LINES = 4000  # of one table, over all estimands: some fifty pages
_UNBROKEN = 10  # lines: a longer table may run over a page, and so leaves no gap before it
_ERRORS = " Monte Carlo standard errors are in parentheses."
_MOST_SIDE_BY_SIDE = 6  # methods
_MOST_FOR_KEYS = 0.62  # of the page's width; past it, conditions go by number
_VALUE = [TableColumn("value", Markup())]


def measures(simulation: Simulation, caption: Markup, names: Sequence[str], id: str | None = None) -> Markup:
    """A table of those of these measures that the study has."""
    source = simulation.ledger.table(simulation.tables.performance.name)
    rows = _with_values(source, simulation.tables.rows(*names))
    for reference in sorted({source.rows[row]["reference"] for row in rows} - {""}):
        caption += f" The gain in precision is over {simulation.ledger.name(reference)}."
    return _table(simulation, source, rows, _VALUE, caption, id)


def side_by_side(simulation: Simulation, caption: Markup, measure: str, id: str | None = None) -> Markup:
    """A table of one measure, with a column for each method."""
    source = simulation.ledger.table(simulation.tables.performance.name)
    rows = _with_values(source, simulation.tables.rows(measure))
    return _table(simulation, source, rows, _VALUE, caption, id, across=METHOD)


def fit_side_by_side(simulation: Simulation) -> bool:
    """Whether each method can have a column."""
    design = simulation.design
    is_few = len(design.methods) <= _MOST_SIDE_BY_SIDE
    return is_few and bool(design.factors) and not simulation.naming.is_numbered(METHOD)


def ranges(
    simulation: Simulation, source: Table, rows: Sequence[int], caption: Markup, id: str | None = None
) -> Markup:
    """For each measure and method, its least, middle and greatest cell over the conditions."""
    ledger, who = simulation.ledger, _whose(simulation, source)
    by_measure: dict[str, dict[object, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    whose_row = itemgetter(*who)
    for place in rows:
        row = source.rows[place]
        by_measure[_label(simulation, row)][whose_row(row)].append(Cell(source, place, "value"))
    deviations = ledger.assessment.deviations
    labels, firsts, counts, values = [], [], [], []
    for label, groups in by_measure.items():
        picked = []
        for cells in groups.values():
            numbers = sorted((n, cell.row, cell) for cell in cells if (n := cell.number) is not None)
            known = [cell for *_, cell in numbers]
            ordered = known or cells
            picked += [ordered[0], ordered[(len(ordered) - 1) // 2], ordered[-1]]
            marked = cells if ledger.assessment.failures else ()
            marks = sorted({mark for cell in marked for mark in ledger.assessment.marks(cell)})
            changed = cells if deviations.rows else ()
            late = {label for cell in changed for label in deviations.of_row(source, source.rows[cell.row])}
            count = f"{len(known):,}" + (f" of {len(cells):,}" if len(known) < len(cells) else "")
            counts.append(escape(count) + ledger.marks(marks, ordered_labels(late)))
            labels.append(label)
            firsts.append(cells[0].row)
        values += typeset.in_column(ledger, picked)
    leading = [typeset.key_strip(Markup("measure"), [escape(label) for label in labels])]
    key, whose = _naming_methods(simulation, source, firsts, who)
    leading += whose
    strips = [Strip(Markup("Conditions"), "figures", counts)]
    strips += [
        Strip(escape(name), "figures", values[n::3]) for n, name in enumerate(("Least", "Median", "Greatest"))
    ]
    caption += " Each number is one condition’s; of two in the middle, the median is the lower." + _ERRORS
    parts = typeset.parts(leading, strips, labels)
    return key + typeset.captioned(
        simulation.floats,
        source,
        caption + simulation.estimand(),
        parts,
        id,
        len(labels) > _UNBROKEN,
        is_standard=True,
    )


def failing(simulation: Simulation) -> list[int]:
    """The rows of ``failures`` that count a failure."""
    source = simulation.ledger.table(simulation.tables.failures.name)
    return [place for place in simulation.tables.places(source) if source.rows[place]["failed"] != "0"]


def failure_counts(simulation: Simulation, only_failing: bool = False, id: str | None = None) -> Markup:
    source = simulation.ledger.table(simulation.tables.failures.name)
    rows, caption = simulation.tables.places(source), "Replications that failed, by method and cause."
    if (only_failing or len(rows) > 24) and len(some := failing(simulation)) < len(rows):
        if not some:
            told = Markup(
                "<p>Every method has zero failures in every condition; see <code>{}.csv</code>.</p>"
            )
            return told.format(source.name)
        rows, caption = some, caption + " Every line that is left out has zero failures."
    return _table(simulation, source, rows, _columns("attempted", "failed", "causes"), escape(caption), id)


def worst_failures(simulation: Simulation, id: str) -> Markup:
    """For each method that failed, the condition in which it failed most."""
    source, by_method = simulation.tables.failures, defaultdict(list)
    for place in failing(simulation):
        by_method[source.rows[place][METHOD]].append(place)
    rows = [max(own, key=lambda row: Cell(source, row, "failed").number or 0) for own in by_method.values()]
    caption = Markup("For each method that failed, the condition in which it failed most often.")
    return _table(simulation, source, rows, _columns("attempted", "failed", "causes"), caption, id)


def warning_counts(simulation: Simulation, id: str | None = None) -> Markup:
    source, rows = simulation.further(simulations.WARNINGS)
    caption = Markup(
        "Replications in which a method warned. A warning alone is no failure: the answer is used unless the method also failed."
    )
    return _table(simulation, source, rows, _columns("attempted", "warned", "kinds"), caption, id)


def differences(simulation: Simulation) -> Markup:
    source, rows = simulation.further(simulations.DIFFERENCES)
    rows = without_repeats(simulation, source, _with_values(source, rows))
    references = map(simulation.ledger.name, dict.fromkeys(source.rows[row]["reference"] for row in rows))
    caption = Markup("Paired differences: each method less {}, on the data sets where both succeeded.")
    return _table(simulation, source, rows, _VALUE, caption.format(" or ".join(references)))


def sensitivity(simulation: Simulation, sentences: bool = True, tables: bool = True) -> Markup:
    """The measures again where methods fail, and whether that changes their order."""
    source, every = simulation.further(simulations.SENSITIVITY)
    parts = []
    for basis, words in comparisons.BASES.items():
        rows = _with_values(source, [row for row in every if source.rows[row]["basis"] == basis])
        if rows and sentences:
            parts.append(comparisons.ranking([source.rows[row] for row in rows], basis, simulation))
        if tables:
            rows = without_repeats(simulation, source, rows)
            parts.append(_table(simulation, source, rows, _VALUE, escape(f"The measures again, {words}.")))
    return Markup().join(parts)


def timing(simulation: Simulation) -> Markup:
    source, rows = simulation.further(simulations.TIMING)
    caption = Markup("Each method’s mean run time on one data set, in seconds.")
    across = METHOD if len(rows) > FEW_LINES and fit_side_by_side(simulation) else None
    return _table(simulation, source, rows, _columns("seconds"), caption, across=across)


def _table(
    simulation: Simulation,
    source: Table,
    rows: Sequence[int],
    columns: Sequence[TableColumn],
    caption: Markup,
    id: str | None = None,
    across: str | None = "measure",
) -> Markup:
    """A line for each condition and method: typeset if they are few, as a listing if many, or else summed up."""
    if not rows:
        return Markup()
    ledger, naming, who = simulation.ledger, simulation.naming, _whose(simulation, source)
    across = across if columns is _VALUE or across == METHOD else None
    who = [name for name in who if name != across]
    lines = typeset.lines_of(source, rows, ["condition", *who], across)
    before = naming.constants()
    if len(lines) * simulation.among > MOST_LINES:
        told = Markup(" Its {:,} lines are too many to print: <code>prereg export</code> gives them.").format(
            len(lines)
        )
        if across:
            return before + ranges(simulation, source, rows, caption + told + " Here are its ranges.", id)
        return Markup("<p>{}{} See <code>{}.csv</code>.</p>").format(caption, told, source.name)
    firsts = [next(iter(line.values())) for line in lines]
    conditions = [source.rows[row]["condition"] for row in firsts]
    setter = listing if len(lines) > listing.SHORT else typeset
    is_known = set(conditions) <= naming.numbers["condition"].keys()
    if is_known:
        where = naming.factor_strips(conditions)
    else:  # a step has written its own table in the standard form
        where = [typeset.key_column(ledger, source, firsts, TableColumn("condition", Markup("condition")))]
    key, whose = _naming_methods(simulation, source, firsts, who)
    before += key
    if is_known and where and setter.share_of_page([*where, *whose]) > _MOST_FOR_KEYS:
        where = [naming.number_strip("condition", conditions)]
        before += naming.key("condition", conditions)
    spell = {"measure": simulation.heading, METHOD: ledger.name}.get(across or "")
    strips = typeset.value_strips(ledger, source, lines, columns, spell)
    whole = [*where, *whose, *strips]
    if FEW_LINES < len(lines) <= listing.SHORT and typeset.share_of_page(whole) > 1 >= listing.share_of_page(
        whole
    ):
        setter = listing  # in one piece, where it would be typeset in several
    if setter is listing:
        parts = listing.parts([*where, *whose], strips, conditions)
    else:
        parts = typeset.parts([*where, *whose], strips, conditions if where and whose else None, len(where))
    caption += _ERRORS if columns is _VALUE or source.error_column(columns[0].name) else ""
    caption += simulation.estimand() if source.name != simulation.tables.prefix + simulations.TIMING else ""
    return before + typeset.captioned(
        simulation.floats, source, caption, parts, id, len(lines) > _UNBROKEN, is_standard=True
    )


def _naming_methods(
    simulation: Simulation, source: Table, rows: Sequence[int], who: Sequence[str]
) -> tuple[Markup, list[Strip]]:
    """The columns that name these rows' methods, after the table that explains any numbers in place of names."""
    naming, methods = simulation.naming, [source.rows[row][METHOD] for row in rows]
    strips = [
        typeset.key_column(simulation.ledger, source, rows, TableColumn(name, escape(name))) for name in who
    ]
    if source.varying:  # the caption says so, and it is the numbers that vary
        strips = [replace(strip, heading=escape(name)) for strip, name in zip(strips, who, strict=True)]
    if METHOD in who and naming.is_numbered(METHOD) and set(methods) <= naming.numbers[METHOD].keys():
        return naming.key(METHOD, methods), [*strips[:-1], naming.number_strip(METHOD, methods)]
    return Markup(), strips


def _label(simulation: Simulation, row: Mapping[str, str]) -> str:
    """A row's measure. A test's rates with no effect are kept apart from the others."""
    design, heading = simulation.design, simulation.heading(row["measure"])
    if row["measure"] not in design.tests or not design.effect or row["condition"] not in design.conditions:
        return heading
    is_null = design.conditions[row["condition"]][design.effect] == design.null(design.effect)
    naming, sign = simulation.naming, "=" if is_null else "≠"
    return f"{heading}, where {naming.heading(design.effect)} {sign} {naming.null(design.effect)}"


def _whose(simulation: Simulation, source: Table) -> list[str]:
    """The columns that, with the condition, name a line."""
    if simulation.tables.estimand is None and simulations.has_estimands(simulation.tables.performance):
        return [name for name in (simulations.ESTIMAND, METHOD) if name in source.columns]
    return [METHOD]


def _columns(*names: str) -> list[TableColumn]:
    return [TableColumn(name, escape(name.capitalize())) for name in names]


def without_repeats(simulation: Simulation, source: Table, rows: list[int]) -> list[int]:
    """These rows, less those of the rejection of zero if each only repeats a test's rejection rate."""

    def printed(measure: str) -> dict[tuple[str, ...], Markup]:
        own = (Cell(source, row, "value") for row in rows if source.rows[row]["measure"] == measure)
        keys = ("condition", *_whose(simulation, source))
        return {tuple(source.rows[c.row][key] for key in keys): simulation.ledger.in_table(c) for c in own}

    if "power" in simulation.design.measures and any(
        printed(test) == printed("power") for test in simulation.design.tests
    ):
        return [row for row in rows if source.rows[row]["measure"] != "power"]
    return rows


def _with_values(source: Table, rows: list[int]) -> list[int]:
    """These rows, less those of any measure that has no value in them."""
    valued = {source.rows[row]["measure"] for row in rows if source.rows[row]["value"]}
    return [row for row in rows if source.rows[row]["measure"] in valued]
