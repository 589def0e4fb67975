"""What the first page shows of a study's simulations: a summary of the design, and one figure."""

from collections.abc import Sequence

from markupsafe import Markup, escape

from prereg.protocol import legibility
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.standard import figures
from report.standard.design import METHOD
from report.standard.sections import LEAD
from report.standard.simulation import Simulation, opening
from report.standard.study import Study

_MOST_SIMULATIONS = 3
_LONGEST_NAME, _LONGEST_LIST, _LONGEST_LINE = 40, 60, 250  # characters


def figure(study: Study) -> Markup:
    lead = study.lead
    if lead is None or not figures.has_values(lead.simulation, lead.chart):
        return Markup()
    return figures.of_chart(lead.simulation, lead.chart, LEAD, is_lead=True, remark=lead.remark)


def summary(subject: Subject, ledger: Ledger, study: Study) -> list[tuple[str, Markup]]:
    """The design in a few lines, each with its label. The author's words are in quotation marks."""
    lines = []
    if aim := opening(subject.protocol.ademp["aims"], _LONGEST_LINE):
        lines.append(("Aim", escape(aim) + ledger.passage_mark("aims")))
    if len(study.names) == 1:
        (name,) = study.names
        whole = study.simulation(name)
        lines += [("Conditions", escape(_conditions(whole))), ("Methods", escape(_methods(whole, _LONGEST_LINE)))]
        if labels := [label for label in study.estimands(name) if label]:
            lines.append(("Estimands", escape(_some([_word(whole, e) for e in labels], _LONGEST_LINE))))
        return lines
    for name in study.names[:_MOST_SIMULATIONS]:
        whole = study.simulation(name)
        told = f"{_word(whole, name) if name else 'With no name'}: {_conditions(whole)} Methods: {_methods(whole, 120)}"
        lines.append(("Simulation", escape(told)))
    if more := study.names[_MOST_SIMULATIONS:]:
        lines.append(("", escape(f"and {len(more)} more")))
    return lines


def _conditions(simulation: Simulation) -> str:
    design, naming = simulation.design, simulation.naming
    factors = []
    for factor in design.factors:
        levels = design.levels[factor]
        if design.is_numeric(factor):
            words = [naming.level(factor, level) for level in levels]
            in_short = f"{len(levels):,} levels, {words[0]} to {words[-1]}"
        else:
            words, in_short = [_word(simulation, level) for level in levels], f"{len(levels):,} levels"
        whole = ", ".join(words)
        name = _word(simulation, factor.removesuffix("_"))
        factors.append(f"{name} ({whole if len(whole) <= _LONGEST_LIST else in_short})")
    source = simulation.ledger.table(simulation.tables.failures.name)
    sizes = sorted({int(row["attempted"]) for row in source.rows if row.get("attempted", "").isdecimal()})
    told = f"{len(design.conditions):,}"
    if factors:
        told += f", from {_some(factors, _LONGEST_LINE)}"
    if sizes:
        each = f"{sizes[0]:,}" + (f" to {sizes[-1]:,}" if sizes[1:] else "")
        told += f"; {each} replications{' of each' if factors else ''}"
    return told + "."


def _methods(simulation: Simulation, most: int) -> str:
    return _some([_word(simulation, method) for method in simulation.design.levels[METHOD]], most)


def _word(simulation: Simulation, word: str) -> str:
    """A name from the tables, with the signed word if it differs. One that could pass for the tool's is quoted."""
    names = simulation.ledger.assessment.names
    name, in_full = names.get(word), names.inline(word, simulation.tables.performance)
    signed = in_full.removeprefix(name)
    mark = simulation.ledger.word_mark(word)
    shown = legibility.bounded(name, _LONGEST_NAME) + (f" [{legibility.bounded(word, _LONGEST_NAME)}]" if signed else "")
    is_plain = len(name.split()) <= 3 and not set(name) & set(".,;:") and not legibility.tool_phrase(name)
    return (shown if is_plain else legibility.quoted(shown)) + mark


def _some(items: Sequence[str], most: int) -> str:
    """As many as fit in so many characters, and the count of the rest."""
    count = len(items)
    while count > 1 and len(", ".join(items[:count])) > most:
        count -= 1
    return ", ".join(items[:count]) + (f" and {len(items) - count} more" if items[count:] else "")
