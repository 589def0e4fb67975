"""The signed result tables, and the cells that a sentence or a report may cite."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from prereg import files, rules
from prereg.rules import RuleError

LARGEST = 64 << 20
PRINTED_WHOLE = 200  # rows
MOST_ROWS = 200_000
MOST_CELLS = 4_000_000  # in all the tables that one report or verification reads
BY_CONDITION = "by_condition"  # under results/tables/: tables whose rows an audit can replay one by one


class TooLarge(RuleError):
    """A table is past the limits on what is read."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    digest: str
    columns: tuple[str, ...]
    rows: tuple[Mapping[str, str], ...]

    def require(self, columns: Iterable[str]) -> None:
        for column in sorted(columns):
            if column not in self.columns:
                raise RuleError(
                    f"the table {self.name} has no column {column!r}, only {', '.join(self.columns[:30])}"
                )

    def select(self, where: str) -> list[int]:
        self.require(rules.columns(where))
        return [index for index, row in enumerate(self.rows) if rules.selects(where, row)]

    def error_column(self, column: str) -> str | None:
        """The Monte Carlo error of ``x`` stands in ``x_mcse``; that of ``value`` may stand in ``mcse``."""
        names = (f"{column}_mcse", "mcse") if column == "value" else (f"{column}_mcse",)
        return next((name for name in names if name in self.columns), None)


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
        return None if self.raw.isalpha() else rules.as_number(self.raw)

    @property
    def error(self) -> float | None:
        column = self.table.error_column(self.column)
        return rules.as_number(self.table.rows[self.row][column]) if column else None

    @property
    def note(self) -> str:
        """What ``x_note`` says of ``x``. It is printed wherever the number is."""
        return self.table.rows[self.row].get(f"{self.column}_note", "")

    def text(self, spec: str = "") -> str:
        value = self.number
        if value is None:
            return self.raw or "n/a"
        if not spec and not self.error and (self.raw.isdigit() or len(self.raw) <= 8):
            return self.raw.replace("-", "−")
        text = format(value, spec or self._natural_format(value))
        # A value that rounds to zero has no sign.
        return (text if text.strip("+-0.,%") else text.lstrip("+-")).replace("-", "−")

    def error_text(self, spec: str = "") -> str | None:
        """The error at the value's precision, or finer where that would print it as zero."""
        value, error = self.number, self.error
        if value is None or error is None:
            return None
        spec = (spec or self._natural_format(value)).lstrip("+")
        text = format(error, spec)
        if error > 0 and not text.strip("0.,%"):
            percent = spec.endswith("%")
            places = -math.floor(math.log10(error)) - (2 if percent else 0)
            text = format(error, f".{places}{spec[-1]}") if places <= 6 else text
        return text.replace("-", "−")

    def _natural_format(self, value: float) -> str:
        """Down to the second digit of the error; without one, four significant digits."""
        if self.error and 1e-7 < self.error < math.inf:
            return f".{max(0, 1 - math.floor(math.log10(self.error)))}f"
        return ".0f" if 1000 <= abs(value) < 1e15 else ".4g"


class Tables:
    """Reads ``results/tables/NAME.csv`` on first use, and only if its bytes are the signed ones."""

    def __init__(self, paths: Mapping[str, str], digests: Mapping[str, str]) -> None:
        self._paths, self._digests = paths, digests
        self._read: dict[str, Table] = {}

    @property
    def names(self) -> list[str]:
        found = (re.fullmatch(r"results/tables/(.+)\.csv", path) for path in sorted(self._digests))
        return [match[1] for match in found if match]

    def digest(self, name: str) -> str:
        if path_of(name) not in self._digests:
            raise RuleError(f"the run wrote no {path_of(name)}")
        return self._digests[path_of(name)]

    def has(self, name: str) -> bool:
        """A report does not carry the tables that it does not cite."""
        return path_of(name) in self._paths

    def is_printable(self, name: str) -> bool:
        """Whether a report that is asked for the whole table prints it, and so carries it."""
        if not self.has(name) or Path(self._paths[path_of(name)]).stat().st_size > 1 << 20:
            return False
        try:
            return 0 < len(self[name].rows) <= PRINTED_WHOLE
        except RuleError:
            return False

    def __getitem__(self, name: str) -> Table:
        if name not in self._read:
            digest = self.digest(name)
            if not self.has(name):
                raise RuleError(f"{path_of(name)} is signed, but was not published with the report")
            room = MOST_CELLS - sum(len(table.rows) * len(table.columns) for table in self._read.values())
            self._read[name] = load(name, Path(self._paths[path_of(name)]), digest, room)
        return self._read[name]


def path_of(name: str) -> str:
    return f"results/tables/{name}.csv"


def load(name: str, path: Path, digest: str, cells: int = MOST_CELLS) -> Table:
    content = files.read_signed(path, digest, LARGEST) if path.stat().st_size <= LARGEST else None
    count = 0 if content is None else max(content.count(b"\n"), content.count(b"\r"))
    if content is None or count > MOST_ROWS or count + content.count(b",") > cells:
        raise TooLarge(
            f"the table {name} is over the limits of {MOST_ROWS:,} rows, 64 MB, and {MOST_CELLS:,} cells in all"
        )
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
