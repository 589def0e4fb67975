"""Running a study's template. It can call the methods of ``Body`` in ``_CALLS``, the standard parts, and nothing else."""

import math
import re
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import TemplateError, TemplateSyntaxError
from markupsafe import Markup, escape

from prereg import rules
from prereg.errors import PreregError
from prereg.folder import patterns
from prereg.protocol.legibility import legible
from prereg.protocol.sentences import NUMBER_FORMAT, check_label
from prereg.tables import Cell, Table
from report.citing.apart import set_apart
from report.citing.bibliography import Bibliography
from report.citing.ledger import Ledger
from report.citing.numerals import Design
from report.citing.prose import Prose
from report.citing.subject import Subject
from report.document import templating
from report.document.markdown import Markdown, Surroundings
from report.drawing import figures
from report.standard import parts
from report.typesetting import pictures, typeset
from report.typesetting.floats import Floats

_CALLS = (
    "cite",
    "setting",
    "label",
    "registered",
    "finding",
    "check",
    "formula",
    "table",
    "whole_table",
    "figure",
    "ref",
)


class Body:
    def __init__(self, subject: Subject, ledger: Ledger) -> None:
        self.floats = Floats(ledger)
        self.unprinted: list[str] = []
        self._subject, self._ledger = subject, ledger
        protocol = subject.protocol
        self.prose, self._painter = Prose(Design(protocol, subject.code)), figures.Painter(ledger)
        self.bibliography = Bibliography(
            protocol.report.bibliography, subject.bibliography, (subject.template, *protocol.ademp.values())
        )
        self.surroundings = Surroundings(self.floats, self.bibliography, self._picture)
        self.floats.phrase = self._phrase
        self._passages: dict[str, Markup] = {}
        self._unplaced: list[str] = []  # why the run's own figures could not be placed

    def context(self) -> dict[str, Any]:
        """The names that a template can use: plain data and these functions, and no object that leads to a file."""
        context = {name: getattr(self, name) for name in _CALLS} | {
            "tables": self._subject.tables.names,
            "sections": [key for key, text in self._subject.protocol.ademp.items() if text],
            "findings": [finding.id for finding in self._subject.protocol.findings if not finding.headline],
        }
        standard = parts.Parts(self._subject, self._ledger, self.prose, self.floats)
        return context | {name: getattr(standard, name) for name in parts.CALLS} | standard.outline()

    def render(self) -> Markup:
        context = self.context()
        try:
            page = self.page(context)
            return self._ledger.with_passage_marks(self.floats.resolved(page))
        except (
            TemplateError,
            AttributeError,
            ValueError,
            TypeError,
            LookupError,
            ArithmeticError,
            RecursionError,
        ) as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == "<template>"
            ]
            line = error.lineno if isinstance(error, TemplateSyntaxError) else lines[-1] if lines else None
            place = (self._subject.protocol.report.template or "The standard template") + (
                f", line {line}" if line else ""
            )
            raise PreregError(f"{place}: {error}. Correct it, and try it with `prereg pilot`.") from None

    def page(self, context: Mapping[str, Any]) -> Markup:
        """The template's output as checked markup."""
        if not self._subject.is_markdown:
            return self.prose.html(templating.sandbox().from_string(self._subject.template).render(context))
        template = templating.sandbox(is_markdown=True).from_string(
            templating.guarded(self._subject.template)
        )
        text = Markdown(templating.unguarded(template.render(context)), self.surroundings, self.prose)
        page = text.blocks()
        if text.faults:
            raise text.faults[0][1]
        return self.floats.in_order(set_apart(page))

    def passage(self, section: str) -> Markup:
        """One of the protocol's answers, from Markdown. A single paragraph can stand inside a sentence.

        Signing refuses an answer with a fault. One that was signed as plain text, in format v1, prints as it was typed.
        """
        if section in self._passages:  # its tables and figures keep their numbers, and an id stands only once
            return Markup(re.sub(r' id="float-[^"]*"', "", self._passages[section]))
        self._passages[section] = self._passage(section)
        return self._passages[section]

    def _passage(self, section: str) -> Markup:
        answer, mark = self._subject.protocol.ademp[section], self._ledger.passage_mark(section)
        text = Markdown(answer, self.surroundings)
        words = text.words() if text.is_one_paragraph else text.blocks()
        if self._unplaced:
            raise PreregError(f"In the protocol's {section}, {self._unplaced[0]}.")
        if text.faults or text.is_one_paragraph:
            return Markup('<span class="passage">{}{}</span>').format(
                legible(answer) if text.faults else words, mark
            )
        if words.endswith("</p>"):
            words, mark = Markup(words[: -len("</p>")]) + mark + Markup("</p>"), Markup()
        return Markup('<div class="passage">{}{}</div>').format(words, mark)

    def references(self) -> Markup:
        """The list of the works that were cited, if any were."""
        return self.bibliography.references(self._ledger.reference_mark)

    def cite(self, table: str, column: str = "value", format: str = "", /, **keys: str | float) -> str:
        """One cell, from the one row that has these keys."""
        return self.prose.hold(self._ledger.in_prose(self._cell(table, column, keys), format))

    def setting(self, path: str, format: str = "") -> str:
        """A value under ``[study]`` in the protocol, by its dotted path."""
        value: Any = self._subject.protocol.study
        for key in path.split("."):
            if not isinstance(value, dict) or key not in value:
                raise ValueError(f"the protocol has no study.{path}")
            value = value[key]
        if isinstance(value, dict) or not NUMBER_FORMAT.fullmatch(format):
            raise ValueError(f"cannot print study.{path} in the format {format!r}")
        items = value if isinstance(value, list) else [value]
        shown = (
            self._ledger.assessment.names.inline(v)
            if isinstance(v, str)
            else f"{v:{format}}".replace("-", "−")
            for v in items
        )
        return self.prose.hold(escape(", ".join(shown)) + self._ledger.setting_mark(path))

    def label(self, text: str) -> str:
        """Print a name that holds digits, such as ZUMA-7."""
        return self.prose.hold(escape(check_label(str(text))))

    def registered(self, section: str) -> str:
        """One of the protocol's ADEMP sections, as it was signed."""
        return self.prose.hold(self.passage(section))

    def finding(self, id: str) -> str:
        """The sentences that a registered rule chose."""
        chosen = [s for s in self._ledger.assessment.statements if s.finding.id == id]
        if not chosen:
            raise ValueError(f"the protocol has no finding {id!r}")
        return self.prose.hold(
            Markup(" ").join(self._ledger.statement(s, s is not chosen[0]) for s in chosen)
        )

    def check(self, id: str) -> str:
        """A check's outcome, as a sentence for each table that it applies to."""
        told = [self._ledger.outcome(o) for o in self._ledger.assessment.outcomes if o.check.id == id]
        if not told:
            raise ValueError(f"the protocol has no check {id!r}")
        return self.prose.hold(Markup(" ").join(told))

    def formula(self, tex: str) -> str:
        """Mathematics in matplotlib's subset of TeX."""
        svg, width, depth = figures.formula(check_label(tex, most_words=math.inf))
        image = Markup(
            '<img class="formula" src="{}" alt="{}" style="width: {:.2f}pt; vertical-align: -{:.1f}pt">'
        )
        return self.prose.hold(image.format(self.floats.asset(svg), tex, width, depth))

    def table(
        self,
        name: str,
        caption: str,
        *,
        columns: Sequence[Sequence[str]],
        keys: Sequence[Sequence[str]] = (),
        where: str = "True",
        across: str | None = None,
        id: str | None = None,
    ) -> str:
        """Print rows of a result table. Each key and column is (name, heading) or (name, heading, format)."""
        source, rows = self._rows(name, where)
        key_columns, value_columns = (
            [typeset.TableColumn(column, self.prose.text(heading), *spec) for column, heading, *spec in group]
            for group in (keys, columns)
        )
        parts = typeset.typeset(self._ledger, source, rows, key_columns, value_columns, across)
        is_long = len(rows) > 30 and not across
        return self.prose.hold(
            typeset.captioned(self.floats, source, self.prose.text(caption), parts, id, is_long)
        )

    def whole_table(self, name: str) -> str:
        """A table as it stands, in parts if it is wide, or only its hash if it is long."""
        tables = self._subject.tables
        digest = tables.digest(name)
        if not tables.is_printable(name):  # it is not cited, so it stays private
            self.unprinted.append(name)
            told = Markup(
                "<p><code>{}.csv</code> is not printed: it is long, empty or unreadable, or may hold private data. Its SHA-256 is <code>{}</code>.</p>"
            )
            return self.prose.hold(told.format(name, digest))
        source = self._ledger.table(name)
        attached = {source.error_column(c) for c in source.columns} | {f"{c}_note" for c in source.columns}
        first, *rest = [
            typeset.TableColumn(c, escape(self._ledger.name(c))) for c in source.columns if c not in attached
        ]
        rows, caption = list(range(len(source.rows))), escape(self._ledger.name(source.name) + ".")
        parts = typeset.typeset(self._ledger, source, rows, [first], rest, None)
        return self.prose.hold(typeset.captioned(self.floats, source, caption, parts, None, len(rows) > 30))

    def figure(
        self,
        name: str,
        caption: str,
        *,
        where: str = "True",
        guides: Sequence[Mapping[str, Any]] = (),
        id: str | None = None,
        **plot: Any,
    ) -> str:
        """Draw rows of a result table. The options are the fields of ``figures.Plot``."""
        source, rows = self._rows(name, where)
        for key in ("x_label", "y_label"):
            plot[key] = self.prose.text(plot.get(key, "")).striptags()
        marks: set[int] = set()
        lines = [line for guide in guides for line in self._guides(marks, **guide)]
        drawing = self._painter.draw(source, rows, figures.Plot(**plot), lines)
        return self.prose.hold(self.floats.figure(source, self.prose.text(caption), drawing, id, marks))

    def ref(self, id: str) -> str:
        """A link that reads "Table 3" or "Figure 2"."""
        return self.prose.hold(self.floats.reference(id))

    def _phrase(self, words: str) -> Markup | None:
        text = Markdown(words, self.surroundings)
        shown = text.words() if text.is_one_paragraph else None
        return None if shown is None or text.faults or 'class="equation"' in shown else shown

    def _picture(self, name: str, caption: Markup, id: str | None, width: int) -> Markup:
        protocol, outputs = self._subject.protocol, self._subject.outputs
        pictures.check_name(name, protocol)
        if len(self.floats.pictures) >= pictures.MOST:
            raise ValueError(f"a report holds {pictures.MOST} of the study's own figures at most")
        varying = patterns.within(tuple(entry.file for entry in protocol.varying if entry.file))
        if varying(name.partition("/")[2]):
            caption += " Registered as varying by run, and not audited."
        if outputs is None:
            return self.floats.picture(name, caption, id, width, None)
        try:
            if name not in outputs:
                raise ValueError(f"the run did not make {name}; have a step write it, or correct the name")
            made = pictures.as_png(name, outputs[name]), outputs[name].digest
        except ValueError as error:
            self._unplaced.append(str(error))
            raise
        return self.floats.picture(name, caption, id, width, made)

    def _guides(
        self, marks: set[int], axis: Any, at: Any = 0, label: str = "", mirrored: bool = False
    ) -> list[figures.Guide]:
        """A reference line at a number, or at a cell given as (table, column, keys)."""
        if axis not in ("x", "y", "diagonal"):
            raise ValueError(f"a guide has no axis {axis!r}; use x, y or diagonal")
        is_cited = not isinstance(at, int | float)
        if is_cited:
            cell = self._cell(*at)
            marks.update(self._ledger.assessment.marks(cell))
            at = cell.number
        text = self.prose.text(label).striptags()
        return (
            []
            if at is None
            else [figures.Guide(sign * at, axis, text, is_cited) for sign in ((1, -1) if mirrored else (1,))]
        )

    def _rows(self, name: str, where: str) -> tuple[Table, list[int]]:
        source = self._ledger.table(name)
        if rows := source.select(where):
            return source, rows
        raise ValueError(f"no row of {name} has {where}; widen `where`")

    def _cell(self, name: str, column: str, keys: Mapping[str, str | float]) -> Cell:
        source = self._ledger.table(name)
        source.require([column, *keys])
        source.require_steady(keys, range(len(source.rows)))
        rows = [
            place
            for place, row in enumerate(source.rows)
            if all(
                value == (row[k] if isinstance(value, str) else rules.as_number(row[k]))
                for k, value in keys.items()
            )
        ]
        if len(rows) != 1:
            raise ValueError(
                f"{len(rows)} rows of {name} have {dict(keys)}, and a citation needs exactly one; give keys that pick one row"
            )
        return Cell(source, rows[0], column)
