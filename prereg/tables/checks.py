"""The outcomes of a protocol's checks, and its findings, computed from the signed tables."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from prereg import rules
from prereg.protocol import (
    EVERY,
    Check,
    Finding,
    Marks,
    Protocol,
    crowding,
    legibility,
    sentences,
    tables_meant,
)
from prereg.rules import RuleError
from prereg.tables import simulations, unchecked
from prereg.tables.deviations import marks as deviation_marks
from prereg.tables.names import Names, unmarked
from prereg.tables.reading import Cell, Table, Tables

MOST_SENTENCES = 200
EXPLORATORY = "[exploratory]"
ATTRIBUTION = "In the author’s words: "  # before a finding that speaks as the tool does


@dataclass(frozen=True)
class CheckOutcome:
    """A check fails on any row where its rule does not hold, and wholly if it cannot be evaluated."""

    check: Check
    tested: int
    failing: tuple[Mapping[str, str], ...]
    obstacle: str | None = None
    deviation: str = ""  # its mark in words, if it was added or changed after results were known

    @property
    def passed(self) -> bool:
        return not self.failing and self.obstacle is None

    @property
    def rule(self) -> str:
        """What was tested, after any mark, which no cut can then remove."""
        return f"{self.deviation} {self.tested_rule}".lstrip()

    @property
    def tested_rule(self) -> str:
        """What was tested, whatever the title says."""
        where = (
            ""
            if self.check.where == "True"
            else f" where {legibility.legible(rules.spelt(self.check.where))}"
        )
        return f"{self.check.table}{where}: {legibility.legible(rules.spelt(self.check.rule))}"


@dataclass(frozen=True)
class Quote:
    cell: Cell
    format: str


@dataclass(frozen=True)
class Statement:
    finding: Finding
    parts: tuple[str | Quote, ...]
    is_evaluated: bool = True  # if not, its one part says why
    source: tuple[Table, int] | None = None  # the row of which it speaks


class Assessment:
    def __init__(self, protocol: Protocol, tables: Tables) -> None:
        self.tables = tables
        self.names = Names(protocol.report.names)
        self.decimals = protocol.report.decimals
        self.deviations = deviation_marks.Marks()
        self._is_original = False
        self.outcomes = [
            self._evaluate(_in_simulation(check, prefix, tables))
            for check in protocol.checks
            for prefix in self._simulations(check.table)
        ]
        self.failures = [outcome for outcome in self.outcomes if not outcome.passed]
        self.statements = [
            statement
            for finding in protocol.findings
            for prefix in self._simulations(finding.table)
            for statement in self._state(finding, prefix)
        ]
        self._marked = [
            (number, marks, {_key(row, marks) for row in failure.failing}, failure.obstacle is not None)
            for number, failure in enumerate(self.failures, 1)
            for marks in failure.check.marks
        ]

    def disclose(self, marks: deviation_marks.Marks) -> None:
        """From now on, mark what was added or changed after results were known."""
        self.deviations = marks
        self.outcomes = [
            replace(outcome, deviation=marks.spelt_out(marks.of("check", outcome.check.id)))
            for outcome in self.outcomes
        ]
        self.failures = [outcome for outcome in self.outcomes if not outcome.passed]

    def mark_as(self, present: "Assessment") -> None:
        """For earlier rules on the present results: mark the words and numbers as ``present`` does, but not the rules."""
        self.deviations, self._marked, self._is_original = present.deviations, present._marked, True

    def standing(self, finding: Finding) -> str:
        """What opens each sentence of a finding that is exploratory, or was not registered in time."""
        late = () if self._is_original else self.deviations.of("finding", finding.id)
        return " ".join(
            filter(None, [self.deviations.spelt_out(late), EXPLORATORY if finding.exploratory else ""])
        )

    def closing_marks(self, statement: Statement) -> deviation_marks.Labels:
        """The deviations that touch a statement's row, if none of the cells that it quotes shows them."""
        if not statement.source:
            return ()
        (table, row), marks = statement.source, self.deviations
        quoted = (part.cell for part in statement.parts if isinstance(part, Quote))
        shown = {label for cell in quoted for label in marks.of_cell(cell)}
        every = deviation_marks.ordered([*marks.of_table(table), *marks.of_row(table, table.rows[row])])
        return tuple(label for label in every if label not in shown)

    @property
    def unchecked(self) -> list[str]:
        """Sentences on the simulations, and the failed replications, that no check reads."""
        return self.unchecked_among(self.tables.has)

    def unchecked_among(self, is_shown: Callable[[str], bool]) -> list[str]:
        """The same, for a reader who has only some of the tables."""
        return list(unchecked.sentences([outcome.check for outcome in self.outcomes], self.tables, is_shown))

    def marks(self, cell: Cell) -> list[int]:
        """The declared failures, counted from one, on which this number depends."""
        table, row = cell.table, cell.table.rows[cell.row]
        printed = {
            cell.column,
            table.error_column(cell.column) or cell.column,
        }  # a number comes with its error
        numbers = {
            number
            for number, marks, keys, everywhere in self._marked
            if marks.table == table.name
            and any(
                printed.intersection((column, table.error_column(column) or column))
                for column in marks.columns
            )
            and (everywhere or (keys & _keys(table, row, marks) and rules.selects(marks.where, row)))
        }
        return sorted(numbers)

    def decisions(self) -> dict[str, object]:
        """What the rules decided, apart from the digits that they read."""
        decided: dict[str, object] = {}
        for check, outcomes in groupby(self.outcomes, lambda outcome: outcome.check.id):
            decided[f"the check {check}"] = [self.extent(outcome) for outcome in outcomes]
        for finding, own in groupby(self.statements, lambda statement: statement.finding.id):
            decided[f"the finding {finding}"] = [p for s in own for p in s.parts if isinstance(p, str)]
        return decided

    def extent(self, outcome: CheckOutcome) -> str:
        """Where a check failed, in words."""
        if outcome.obstacle:
            return f"Could not be evaluated: {legibility.legible(outcome.obstacle)}."
        if outcome.passed:
            return f"Holds in {outcome.tested} of {outcome.tested}."
        table, groups = self.tables[outcome.check.table], []
        for column in outcome.check.by:
            words = dict.fromkeys(row[column] for row in outcome.failing)
            between = " and " if any("," in word for word in words) else ", "  # a condition's name has commas
            groups.append(
                between.join(
                    legibility.attributed(self.names.inline(word, table))
                    + deviation_marks.bracketed(self.deviations.of_word(word, table))
                    for word in words
                )
            )
        return f"Fails in {len(outcome.failing)} of {outcome.tested}" + (
            f" ({'; '.join(groups)})." if groups else "."
        )

    def text(self, cell: Cell, spec: str) -> str:
        """A cell in running text. The protocol may respell a word, but never a number or a missing value."""
        return self.names.inline(cell.text(), cell.table) if cell.number is None else cell.text(spec)

    def note(self, cell: Cell) -> str:
        """A cell's caveat, which the protocol cannot respell."""
        return unmarked(legibility.legible(cell.note))

    def speaks_as_tool(self, statement: Statement) -> bool:
        """Whether the author's words, with any that they quote from a table, hold a phrase of the tool's."""
        words = (
            part if isinstance(part, str) else part.cell.raw if part.cell.number is None else crowding.NUMBER
            for part in statement.parts
        )
        return statement.is_evaluated and bool(legibility.tool_phrase("".join(words)))

    def plain(self, statement: Statement) -> str:
        """A statement as text, in which nothing beside a cited number can pass for a part of it."""
        pieces = [
            (part, False) if isinstance(part, str) else (self._quote(part), part.cell.number is not None)
            for part in statement.parts
        ]
        line = "".join(crowding.NUMBER if is_number else text for text, is_number in pieces)
        is_crowded = iter(crowding.crowded(line))
        # After letters that run from right to left, a screen would swap a number and its error.
        direction = "\u200e" if any(unicodedata.bidirectional(c) in ("R", "AL", "AN") for c in line) else ""
        told = [ATTRIBUTION] if self.speaks_as_tool(statement) else []
        for text, is_number in pieces:
            if is_number and next(is_crowded):
                text = crowding.OPENING + text + crowding.CLOSING
            told.append(direction + text if is_number else text)
        told.append(deviation_marks.bracketed(self.closing_marks(statement)))
        standing = self.standing(statement.finding)
        return re.sub(" {2,}", " ", (f"{standing} " if standing else "") + "".join(told))

    def _quote(self, quote: Quote) -> str:
        cell = quote.cell
        text = self.text(cell, quote.format)
        if error := cell.error_text(quote.format):
            text += f" ± {error}"
        if cell.note:
            text += f" ({self.note(cell)})"
        text += "".join(f" [F{number}]" for number in self.marks(cell))
        return text + deviation_marks.bracketed(self.deviations.of_cell(cell))

    def _simulations(self, table: str) -> list[str]:
        """The folders, each with its slash, in which a check or a finding applies. The top is ""."""
        last = table.removeprefix(EVERY)
        prefixes = [name.removesuffix(last) for name in tables_meant(table, self.tables.names)]
        return sorted(prefixes) or [""]

    def _evaluate(self, check: Check) -> CheckOutcome:
        try:
            table = self.tables[check.table]
            table.require({*rules.columns(check.rule), *check.by})
            for marks in check.marks:
                table.require(marks.match)
                self.tables[marks.table].require({*marks.columns, *marks.match})
                marked = self.tables[marks.table]
                marked.require_steady(marks.match, marked.select(marks.where))
            selected = table.select(check.where)
            table.require_steady(check.columns, selected)
            rows = [table.rows[index] for index in selected]
        except RuleError as error:
            return CheckOutcome(check, 0, (), str(error))
        if not rows:
            return CheckOutcome(check, 0, (), _none_selected(table, check.where))
        return CheckOutcome(check, len(rows), tuple(row for row in rows if not _holds(check.rule, row)))

    def _state(self, finding: Finding, prefix: str) -> list[Statement]:
        name, opening = finding.table.replace(EVERY, prefix), [f"In {_folder(prefix)}: "] if prefix else []
        try:
            table = self.tables[name]
            rows = table.select(finding.where)
            table.require_steady(finding.columns, rows)
            if len(rows) > MOST_SENTENCES:
                raise RuleError(f"it selects over {MOST_SENTENCES} rows")
            if rows:
                return [
                    Statement(finding, (*opening, *_fill(finding, table, row)), source=(table, row))
                    for row in rows
                ]
            if finding.if_no_rows is None:
                raise RuleError(_none_selected(table, finding.where))
            words = (legibility.legible(p) for p in sentences.parse(finding.if_no_rows) if isinstance(p, str))
            return [Statement(finding, (*opening, *words))]
        except RuleError as error:
            told = f"The finding “{finding.id}” could not be evaluated: {legibility.legible(str(error))}."
            return [Statement(finding, (*opening, told), is_evaluated=False)]


def _folder(prefix: str) -> str:
    return legibility.attributed(legibility.bounded(prefix[:-1], 60))


def _none_selected(table: Table, where: str) -> str:
    """With the words that the table does have, where the rule may have misspelt one."""
    told = f"no row of the table {table.name} is selected"
    for column in sorted(rules.columns(where) & {"measure", "method"}):
        words = ", ".join(dict.fromkeys(row[column] for row in table.rows))
        told += f"; its {column}s are {legibility.quoted(words, 200)}"
    return told


def _in_simulation(check: Check, prefix: str, tables: Tables) -> Check:
    """The check as it applies to the tables in one simulation's folder, with its words fit to print."""
    title = legibility.attributed(legibility.bounded(check.title, legibility.LONGEST_CHECK_TITLE)) or check.id
    unwritten = EVERY + simulations.DIFFERENCES if not tables.has(prefix + simulations.DIFFERENCES) else None
    return check.model_copy(
        update={
            "table": check.table.replace(EVERY, prefix),
            "marks": tuple(
                m.model_copy(update={"table": m.table.replace(EVERY, prefix)})
                for m in check.marks
                if m.table != unwritten
            ),
            "title": f"{title} (in {_folder(prefix)})" if prefix else title,
            "consequence": legibility.bounded(check.consequence, legibility.LONGEST_CONSEQUENCE),
        }
    )


def _fill(finding: Finding, table: Table, row: int) -> Iterator[str | Quote]:
    case = next((case for case in finding.cases if rules.holds(case.when, table.rows[row])), None)
    if case is None:
        raise RuleError("none of its cases applies")
    for part in sentences.parse(case.text):
        if isinstance(part, str):
            yield legibility.legible(part)
        else:
            table.require([part.column])
            yield Quote(Cell(table, row, part.column), part.format)


def _holds(rule: str, row: Mapping[str, str]) -> bool:
    try:
        return rules.holds(rule, row)
    except RuleError:
        return False


def _keys(table: Table, row: Mapping[str, str], marks: Marks) -> set[tuple[float | str, ...]]:
    """The identities of a marked row. A paired difference belongs to its method and to its reference."""
    keys = {_key(row, marks)}
    if table.name.rpartition("/")[2] == simulations.DIFFERENCES and "reference" in row:
        keys.add(_key({**row, "method": row["reference"]}, marks))
    return keys


def _key(row: Mapping[str, str], marks: Marks) -> tuple[float | str, ...]:
    """A row's identity across tables, in which 300 and 300.0 are the same."""
    values = ((row[column], rules.as_number(row[column])) for column in marks.match)
    return tuple(text if number is None else number for text, number in values)
