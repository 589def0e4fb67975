"""What the first page shows of a study's simulations: a summary of the design, and one figure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from prereg.protocol import legibility
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.standard import choice, figures
from report.standard.design import METHOD
from report.standard.sections import LEAD
from report.standard.simulation import Simulation, opening
from report.standard.study import REGISTERED, Study
from report.typesetting import widths
from report.typesetting.floats import Floats

_MOST_SIMULATIONS = 3
_LONGEST_LIST, _LONGEST_LINE = 60, 250  # characters


@dataclass(frozen=True)
class Form:
    """One form of the first page's figure. Heights are those of its image, in points."""

    markup: Markup
    drawn: figures.Drawn
    floats: Floats

    @property
    def height(self) -> float:
        width, height = map(float, re.findall(rb'viewBox="0 0 ([\d.]+) ([\d.]+)"', self.drawn.drawing.svg)[0])
        return widths.PAGE * height / width

    @property
    def least_height(self) -> float:
        return self.height - 72 * self.drawn.drawer.spare

    def within(self, room: float) -> Markup:
        """The figure, drawn again with lower panels if it is taller than this."""
        if room >= self.height:
            return self.markup
        old, new = self.drawn.drawing, self.drawn.drawer.draw(lower_by=(self.height - room) / 72)
        before, after = (Markup('src="{}"').format(self.floats.asset(each.svg)) for each in (old, new))
        return self.markup.replace(before, after)


class FirstFigure:
    """The first page's figure. Make it before the body's, so that it has the first number."""

    def __init__(self, study: Study) -> None:
        self._lead, self._whole = study.lead, None
        self.markup = Markup()  # empty if the study has no such figure
        if self._lead and figures.has_values(self._lead.simulation, self._lead.chart):
            floats, drawn = self._lead.simulation.floats, _drawn(*self._lead)
            self.markup = floats.figure(drawn.source, drawn.words, drawn.drawing, LEAD)
            self._whole = Form(self.markup, drawn, floats)

    def forms(self) -> Iterator[Form]:
        """The whole figure, and then the figure in brief. Each is drawn only once it is asked for."""
        if not (self._lead and self._whole):
            return
        yield self._whole
        simulation, chart, remark = self._lead
        for brief in choice.in_brief(chart):
            floats, drawn = simulation.floats, _drawn(simulation, brief, remark.replace(REGISTERED, ""))
            yield Form(floats.figure_in_brief(drawn.source, drawn.words, drawn.drawing, LEAD), drawn, floats)


def _drawn(simulation: Simulation, chart: choice.Chart, remark: str) -> figures.Drawn:
    """With a caption that needs no table of methods beside it."""
    drawn, naming = figures.drawn(simulation, chart, remark), simulation.naming
    if not naming.is_numbered(METHOD):
        return drawn
    pairs = (f"{naming.numbers[METHOD][m]}, {naming.in_full(METHOD, m)}" for m in chart.design.methods)
    return drawn._replace(words=drawn.words + f" Methods: {'; '.join(pairs)}.")


def summary(
    subject: Subject, ledger: Ledger, floats: Floats, study: Study, with_aim: bool
) -> list[tuple[str, Markup]]:
    """The design in a few lines, each with its label. The author's words are in quotation marks."""
    lines = []
    if with_aim and (aim := opening(floats, subject.protocol.ademp["aims"], _LONGEST_LINE)):
        lines.append(("Aim", aim + ledger.passage_mark("aims")))
    if len(study.names) == 1:
        (name,) = study.names
        whole = study.simulation(name)
        lines += [
            ("Conditions", escape(_conditions(whole))),
            ("Methods", escape(_words(whole, whole.design.methods, _LONGEST_LINE))),
        ]
        if labels := [label for label in study.estimands(name) if label]:
            lines.append(("Estimands", escape(_words(whole, labels, _LONGEST_LINE))))
        return lines
    for name in study.names[:_MOST_SIMULATIONS]:
        whole = study.simulation(name)
        told = f"{_words(whole, [name], _LONGEST_LIST) if name else 'With no name'}: {_conditions(whole)} Methods: {_words(whole, whole.design.methods, 120)}"
        lines.append(("Simulation", escape(told)))
    if more := study.names[_MOST_SIMULATIONS:]:
        lines.append(("", escape(f"and {len(more)} more")))
    return lines


def _conditions(simulation: Simulation) -> str:
    design, factors = simulation.design, []
    for factor in design.factors:
        levels = design.levels[factor]
        if design.is_numeric(factor):
            words = [simulation.naming.level(factor, level) for level in levels]
            in_short = f"{len(levels):,} levels, {words[0]} to {words[-1]}"
        else:
            words, in_short = [_word(simulation, level) for level in levels], f"{len(levels):,} levels"
        factors.append(
            f"{_word(simulation, factor.removesuffix('_'))} ({_all(words, _LONGEST_LIST, in_short)})"
        )
    source = simulation.ledger.table(simulation.tables.failures.name)
    sizes = sorted(
        {
            int(row["attempted"])
            for row in source.rows
            if re.fullmatch(r"[0-9]{1,15}", row.get("attempted", ""))
        }
    )
    told = f"{len(design.conditions):,}"
    if factors:
        count = f"{len(factors)} factor{'s' if factors[1:] else ''}"
        told += f", from {_all(factors, _LONGEST_LINE, count)}"
    if sizes:
        each = f"{sizes[0]:,}" + (f" to {sizes[-1]:,}" if sizes[1:] else "")
        told += f"; {each} replications{' of each' if factors else ''}"
    return told + "."


def _words(simulation: Simulation, words: Sequence[str], most: int) -> str:
    return _all([_word(simulation, word) for word in words], most, f"{len(words):,}, which the results name")


def _word(simulation: Simulation, word: str) -> str:
    """A name from the tables, with the signed word if it differs. One that could pass for the tool's is quoted."""
    name = simulation.ledger.assessment.names.inline(word, simulation.tables.performance)
    is_plain = len(name.split()) <= 3 and not set(name) & set(".,;:") and not legibility.tool_phrase(name)
    return (name if is_plain else legibility.quoted(name)) + simulation.ledger.word_mark(word)


def _all(items: Sequence[str], most: int, otherwise: str) -> str:
    """The list, if it fits in so many characters."""
    return told if len(told := ", ".join(items)) <= most else otherwise
