"""The outcomes of a protocol's checks, and its findings, computed from the signed tables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from prereg import rules, sentences
from prereg.protocol import EVERY, Check, Finding, Marks, Protocol, tables_meant
from prereg.rules import RuleError
from prereg.tables import Cell, Table, Tables

MOST_SENTENCES = 200


@dataclass(frozen=True)
class Outcome:
    """A check fails on any row where its rule does not hold, and wholly if it cannot be evaluated."""

    check: Check
    tested: int
    failing: tuple[Mapping[str, str], ...]
    obstacle: str | None = None

    @property
    def passed(self) -> bool:
        return not self.failing and self.obstacle is None


@dataclass(frozen=True)
class Quote:
    cell: Cell
    format: str


@dataclass(frozen=True)
class Statement:
    finding: Finding
    parts: tuple[str | Quote, ...]
    is_evaluated: bool = True  # if not, its one part says why


class Assessment:
    def __init__(self, protocol: Protocol, tables: Tables) -> None:
        self.tables = tables
        self.names = protocol.report.names
        self.outcomes = [
            self._evaluate(_in_simulation(check, prefix))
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

    def marks(self, cell: Cell) -> list[int]:
        """The declared failures, counted from one, on which this number depends."""
        table, row = cell.table, cell.table.rows[cell.row]
        printed = {
            cell.column,
            table.error_column(cell.column) or cell.column,
        }  # a number comes with its error
        found = {
            number
            for number, marks, keys, everywhere in self._marked
            if marks.table == table.name
            and any(
                printed.intersection((column, table.error_column(column) or column))
                for column in marks.columns
            )
            and (everywhere or (_key(row, marks) in keys and rules.selects(marks.where, row)))
        }
        return sorted(found)

    def decisions(self) -> dict[str, object]:
        """What the rules decided, apart from the digits that they read."""
        decided: dict[str, object] = {}
        for check, outcomes in groupby(self.outcomes, lambda outcome: outcome.check.id):
            decided[f"the check {check}"] = [self.extent(outcome) for outcome in outcomes]
        for finding, own in groupby(self.statements, lambda statement: statement.finding.id):
            decided[f"the finding {finding}"] = [p for s in own for p in s.parts if isinstance(p, str)]
        return decided

    def extent(self, outcome: Outcome) -> str:
        """Where a check failed, in words."""
        if outcome.obstacle:
            return f"Could not be evaluated: {outcome.obstacle}."
        if outcome.passed:
            return f"Holds in {outcome.tested} of {outcome.tested}."
        groups = [
            ", ".join(dict.fromkeys(self.names.get(row[column], row[column]) for row in outcome.failing))
            for column in outcome.check.by
        ]
        return f"Fails in {len(outcome.failing)} of {outcome.tested}" + (
            f" ({'; '.join(groups)})." if groups else "."
        )

    def text(self, cell: Cell, spec: str) -> str:
        """The protocol may respell words for readers, but never a number."""
        return self.names.get(cell.raw, cell.text()) if cell.number is None else cell.text(spec)

    def note(self, cell: Cell) -> str:
        return re.sub(r"[A-Za-z][\w-]*", lambda word: self.names.get(word[0], word[0]), cell.note)

    def plain(self, statement: Statement) -> str:
        return "".join(part if isinstance(part, str) else self._quote(part) for part in statement.parts)

    def _quote(self, quote: Quote) -> str:
        cell = quote.cell
        text = self.text(cell, quote.format)
        if error := cell.error_text(quote.format):
            text += f" ± {error}"
        if cell.note:
            text += f" ({self.note(cell)})"
        return text + "".join(f" [F{number}]" for number in self.marks(cell))

    def _simulations(self, table: str) -> list[str]:
        """The folders, each with its slash, in which a check or a finding applies. The top is ""."""
        last = table.removeprefix(EVERY)
        prefixes = [name.removesuffix(last) for name in tables_meant(table, self.tables.names)]
        return sorted(prefixes) or [""]

    def _evaluate(self, check: Check) -> Outcome:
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
            return Outcome(check, 0, (), str(error))
        if not rows:
            return Outcome(check, 0, (), f"no row of the table {check.table} is selected")
        return Outcome(check, len(rows), tuple(row for row in rows if not _holds(check.rule, row)))

    def _state(self, finding: Finding, prefix: str) -> list[Statement]:
        name, opening = finding.table.replace(EVERY, prefix), [f"In {prefix[:-1]}: "] if prefix else []
        try:
            table = self.tables[name]
            rows = table.select(finding.where)
            table.require_steady(finding.columns, rows)
            if len(rows) > MOST_SENTENCES:
                raise RuleError(f"it selects over {MOST_SENTENCES} rows")
            if rows:
                return [Statement(finding, (*opening, *_fill(finding, table, row))) for row in rows]
            if finding.if_no_rows is None:
                raise RuleError(f"no row of the table {name} is selected")
            words = (part for part in sentences.parse(finding.if_no_rows) if isinstance(part, str))
            return [Statement(finding, (*opening, *words))]
        except RuleError as error:
            told = f"The finding “{finding.id}” could not be evaluated: {error}."
            return [Statement(finding, (*opening, told), is_evaluated=False)]


def _in_simulation(check: Check, prefix: str) -> Check:
    """The check as it applies to the tables in one simulation's folder."""
    marks = tuple(m.model_copy(update={"table": m.table.replace(EVERY, prefix)}) for m in check.marks)
    title = f"{check.title} (in {prefix[:-1]})" if prefix else check.title
    return check.model_copy(
        update={"table": check.table.replace(EVERY, prefix), "marks": marks, "title": title}
    )


def _fill(finding: Finding, table: Table, row: int) -> Iterator[str | Quote]:
    case = next((case for case in finding.cases if rules.holds(case.when, table.rows[row])), None)
    if case is None:
        raise RuleError("none of its cases applies")
    for part in sentences.parse(case.text):
        if isinstance(part, str):
            yield part
        else:
            table.require([part.column])
            yield Quote(Cell(table, row, part.column), part.format)


def _holds(rule: str, row: Mapping[str, str]) -> bool:
    try:
        return rules.holds(rule, row)
    except RuleError:
        return False


def _key(row: Mapping[str, str], marks: Marks) -> tuple[float | str, ...]:
    """A row's identity across tables, in which 300 and 300.0 are the same."""
    values = ((row[column], rules.as_number(row[column])) for column in marks.match)
    return tuple(text if number is None else number for text, number in values)
