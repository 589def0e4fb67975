"""The signed result tables, and the cells that a sentence or a report may cite."""

import csv
import io
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from prereg import files, rules
from prereg.protocol import Varying
from prereg.rules import RuleError
from prereg.tables import digits

LARGEST = 64 << 20
PRINTED_WHOLE = 200  # rows
MOST_ROWS = 200_000
MOST_CELLS = 4_000_000  # in all the tables that one report or verification reads
BY_CONDITION = "by_condition"  # under results/tables/: tables whose rows an audit can replay one by one


class NoSuchTable(RuleError):
    """The run did not write a table."""


class TooLarge(RuleError):
    """A table is past the limits on what is read."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    digest: str
    columns: tuple[str, ...]
    rows: tuple[Mapping[str, str], ...]
    varying: tuple[Varying, ...] = ()  # what the protocol says of this table

    def require(self, columns: Iterable[str]) -> None:
        for column in sorted(columns):
            if column not in self.columns:
                raise RuleError(
                    f"the table {self.name} has no column {column!r}, only {', '.join(self.columns[:30])}"
                )

    def select(self, where: str) -> list[int]:
        self.require(rules.columns(where))
        return [row for row in range(len(self.rows)) if rules.selects(where, self.for_rules(row))]

    def varies(self, row: int, column: str) -> bool:
        """Whether the protocol registers this cell as one that differs from run to run."""
        return any(entry.covers(column, self.rows[row]) for entry in self.varying)

    def for_rules(self, row: int) -> Mapping[str, str]:
        """The row, in which a rule cannot read a cell that varies."""
        if not self.varying:
            return self.rows[row]
        return {
            column: rules.Unsteady(text) if self.varies(row, column) else text
            for column, text in self.rows[row].items()
        }

    def require_steady(self, columns: Iterable[str], rows: Sequence[int]) -> None:
        """No audit compares a cell that varies, so nothing may be decided by one."""
        for column in sorted(columns) if self.varying else ():
            if any(self.varies(row, column) for row in rows):
                raise rules.rests_on_varying(column)

    def error_column(self, column: str) -> str | None:
        return self._errors[column] if column in self._errors else error_column(column, self.columns)

    @cached_property
    def _errors(self) -> dict[str, str | None]:
        among = set(self.columns)
        return {column: error_column(column, among) for column in self.columns}


def error_column(column: str, among: Container[str]) -> str | None:
    """The Monte Carlo error of ``x`` stands in ``x_mcse``; that of ``value`` may stand in ``mcse``."""
    names = (f"{column}_mcse", "mcse") if column == "value" else (f"{column}_mcse",)
    return next((name for name in names if name in among), None)


@dataclass(frozen=True)
class Cell:
    table: Table
    row: int
    column: str

    @property
    def id(self) -> str:
        """Table, data row counted from one, and column."""
        return f"{self.table.name}:{self.row + 1}:{self.column}"

    @property
    def raw(self) -> str:
        return self.table.rows[self.row][self.column]

    @property
    def number(self) -> float | None:
        raw = self.raw
        return None if raw.isalpha() else rules.as_number(raw)

    @property
    def error(self) -> float | None:
        column = self.table.error_column(self.column)
        return rules.as_number(self.table.rows[self.row][column]) if column else None

    @property
    def note(self) -> str:
        """What ``x_note`` says of ``x``, and whether it varies. This is printed wherever the number is."""
        notes = [self.table.rows[self.row].get(f"{self.column}_note", "")]
        if self.table.varies(self.row, self.column):
            notes.append("varies by run, unaudited")
        return "; ".join(filter(None, notes))

    def text(self, spec: str = "") -> str:
        value = self.number
        return self.raw or "n/a" if value is None else digits.value_text(self.raw, value, self.error, spec)

    def error_text(self, spec: str = "") -> str | None:
        value, error = self.number, self.error
        return None if value is None or error is None else digits.error_text(value, error, spec)


class Tables:
    """Reads ``results/tables/NAME.csv`` on first use, and only if its bytes are the signed ones."""

    def __init__(
        self, paths: Mapping[str, str], digests: Mapping[str, str], varying: Sequence[Varying] = ()
    ) -> None:
        self._paths, self._digests, self._varying = paths, digests, varying
        self._read: dict[str, Table] = {}

    @property
    def names(self) -> list[str]:
        return names_among(self._digests)

    def digest(self, name: str) -> str:
        if path_of(name) not in self._digests:
            raise NoSuchTable(f"the run wrote no {path_of(name)}")
        return self._digests[path_of(name)]

    def has(self, name: str) -> bool:
        """A report does not carry the tables that it does not cite."""
        return path_of(name) in self._paths

    def is_readable(self, name: str) -> bool:
        try:
            return bool(self[name].columns)
        except RuleError:
            return False

    def is_printable(self, name: str) -> bool:
        """Whether a report that is asked for the whole table prints it, and so carries it."""
        if not self.has(name) or Path(self._paths[path_of(name)]).stat().st_size > 1 << 20:
            return False
        return self.is_readable(name) and 0 < len(self[name].rows) <= PRINTED_WHOLE

    def without(self, names: Collection[str]) -> "Tables":
        """As a reader has them, if these do not travel."""
        hidden = set(map(path_of, names))
        return Tables({k: v for k, v in self._paths.items() if k not in hidden}, self._digests, self._varying)

    def with_values_of(self, others: Mapping[str, Table]) -> "Tables":
        """These tables, but with the cells of others of the same form. What is registered as varying stays."""
        changed = Tables(self._paths, self._digests, self._varying)
        for name in filter(self.has, others):
            own = self[name]
            rows = (
                {c: own.rows[place][c] if own.varies(place, c) else text for c, text in row.items()}
                for place, row in enumerate(others[name].rows)
            )
            changed._read[name] = replace(own, rows=tuple(rows))
        return changed

    def __getitem__(self, name: str) -> Table:
        if name not in self._read:
            digest = self.digest(name)
            if not self.has(name):
                raise RuleError(f"{path_of(name)} does not travel in the report; see [files] publish_results")
            room = MOST_CELLS - sum(len(table.rows) * len(table.columns) for table in self._read.values())
            table = load(name, Path(self._paths[path_of(name)]), digest, room)
            self._read[name] = replace(table, varying=tuple(v for v in self._varying if v.is_of(name)))
        return self._read[name]


def path_of(name: str) -> str:
    return f"results/tables/{name}.csv"


def name_of(path: str) -> str | None:
    """The name of the table that an output is, if it is one."""
    match = re.fullmatch(r"results/tables/(.+)\.csv", path)
    return match[1] if match else None


def is_by_condition(path: str) -> bool:
    return path.startswith(f"results/tables/{BY_CONDITION}/")


def names_among(paths: Iterable[str]) -> list[str]:
    return [name for name in map(name_of, sorted(paths)) if name]


def load(name: str, path: Path, digest: str, cells: int = MOST_CELLS) -> Table:
    content = files.read_signed(path, digest, LARGEST) if path.stat().st_size <= LARGEST else None
    count = 0 if content is None else max(content.count(b"\n"), content.count(b"\r"))
    if content is None or count > MOST_ROWS or count + content.count(b",") > cells:
        raise TooLarge(
            f"the table {name} is over the limits of {MOST_ROWS:,} rows, 64 MB, and {MOST_CELLS:,} cells in all"
        )
    return _parsed(name, digest, content)


@lru_cache(8)  # one command opens the same table through several ``Tables``
def _parsed(name: str, digest: str, content: bytes) -> Table:
    try:
        lines = list(
            csv.reader(
                io.StringIO(content.decode("utf-8-sig"), newline=""), strict=True, skipinitialspace=True
            )
        )
    except (UnicodeDecodeError, csv.Error) as error:
        raise RuleError(f"the table {name} is not comma-separated UTF-8 text ({error})") from None
    header, *body = [[cell.strip() for cell in line] for line in lines if line] or [[]]
    # A line of blanks is no row. A row of empty cells is one: its values are missing, and a check must see that.
    body = [line for line in body if line != [""] or len(header) == 1]
    if not header or len(set(header)) != len(header):
        raise RuleError(f"the table {name} needs a first line that names each column once")
    if len(header) == 1 and (";" in header[0] or "\t" in header[0]):
        raise RuleError(f"the table {name} is separated by semicolons or tabs; its step must write commas")
    for number, line in enumerate(body, 1):
        if len(line) != len(header):
            raise RuleError(
                f"row {number} of the table {name} has {len(line)} values for {len(header)} columns"
            )
    return Table(name, digest, tuple(header), tuple(dict(zip(header, line, strict=True)) for line in body))
