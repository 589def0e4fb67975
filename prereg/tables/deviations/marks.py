"""Which deviations a check, a finding, a passage, a word or a number carries as its marks."""

from collections.abc import Iterable, Mapping

from prereg.tables import simulations
from prereg.tables.deviations.rows import EVERY_RULE, Deviation, Target, when
from prereg.tables.reading import BY_CONDITION, Cell, Table

Labels = tuple[str, ...]
LEVELS = ("method", "condition", simulations.ESTIMAND)  # the columns whose words carry marks
_MANY = 12  # rows; a mark on each of so many is a mark on their table
_MOST = 4  # on one thing; the table of deviations has the rest


class Marks:
    """``compared`` names the tables in which methods and conditions were compared between runs."""

    def __init__(self, rows: Iterable[Deviation] = (), compared: Iterable[str] = ()) -> None:
        self.rows = {row.label: row for row in rows if row.label}
        self._compared = set(compared)
        self._by_level: dict[tuple[Table, str], dict[str, set[str]]] = {}
        self._throughout: dict[Table, Labels] = {}
        self._labels: dict[Target, list[str]] = {}
        for row in self.rows.values():
            for target in row.targets:
                self._labels.setdefault(target, []).append(row.label)
                if target[0] in (*LEVELS, "measure"):  # (column, word, table), and so that word in any table
                    self._labels.setdefault(target[:2], []).append(row.label)

    def of(self, kind: str, name: str) -> Labels:
        """Of a check, a finding, or a passage of the protocol."""
        return self._among([(kind, name), EVERY_RULE])

    def of_picture(self, output: str) -> Labels:
        return self._among([("picture", output)])

    def of_word(self, word: str, table: Table | None = None) -> Labels:
        """Of a method, a condition or an estimand, and of any word whose name for readers changed."""
        scope = self._scope(table) if table else ()
        return self._among([("name", word), *((column, word, *scope) for column in LEVELS)])

    def of_table(self, table: Table) -> Labels:
        """Of a table that changed as a whole, or that cannot be compared."""
        return self._among([("table", table.name), ("table", leader(table.name))])

    def throughout(self, table: Table) -> Labels:
        """Those that every result of a table has, and that so tell none of them from another."""
        if table not in self._throughout:
            shared = set(self.of_row(table, table.rows[0])) if len(table.rows) >= _MANY else set()
            for row in table.rows if shared else ():
                shared.intersection_update(self.of_row(table, row))
            self._throughout[table] = ordered([*self.of_table(table), *shared])
        return self._throughout[table]

    def of_row(self, table: Table, row: Mapping[str, str]) -> Labels:
        return self._among(self._targets(table, row)) if self._labels else ()

    def of_cell(self, cell: Cell) -> Labels:
        """Of a cell that is cited alone."""
        if (own := self._of_key(cell)) is not None:
            return own
        named = self._among([("name", cell.raw)])
        return ordered(
            [*named, *self.of_table(cell.table), *self.of_row(cell.table, cell.table.rows[cell.row])]
        )

    def in_table(self, cell: Cell, is_key: bool) -> Labels:
        """Of a cell in a printed table. A result has its row's marks, since a table need not print its keys.

        The caption has those that hold ``throughout``.
        """
        return self.telling(cell.table, self._in_table(cell, is_key)) if self._labels else ()

    def telling(self, table: Table, labels: Labels) -> Labels:
        """Those of a cell's marks that tell more than its whole table's. If that was added, so was all that is in it."""
        whole = self.throughout(table)
        own = (self.rows[label] for label in whole)
        added_in = {row.registration for row in own if (row.kind, row.change) == ("table", "added")}
        return tuple(
            label for label in labels if label not in whole and self.rows[label].registration not in added_in
        )

    def _in_table(self, cell: Cell, is_key: bool) -> Labels:
        if cell.column in (*LEVELS, "reference"):
            return self.of_word(cell.raw, cell.table)
        named = self._among([("name", cell.raw)])
        return named if is_key else ordered([*named, *self.of_row(cell.table, cell.table.rows[cell.row])])

    def meaning(self, labels: Labels) -> str:
        """What these marks mean."""
        rows = [self.rows[label] for label in labels]
        sure = [row for row in rows if row.change != "unknown"]
        if not sure:
            return "may have changed; what came before cannot be shown"
        verb = "added" if all(row.change == "added" for row in sure) else "changed"
        return f"{verb} {when(sure)}"

    def spelt_out(self, labels: Labels) -> str:
        """As ``[D2: changed after results were known]``."""
        return f"[{','.join(labels)}: {self.meaning(labels)}]" if labels else ""

    def _of_key(self, cell: Cell) -> Labels | None:
        """Of a cell that says what its row is about, and so has no mark of the row's results. None for a result."""
        if cell.number is None and cell.column in (*LEVELS, "reference"):
            return self.of_word(cell.raw, cell.table)
        named, condition = ("name", cell.raw), cell.table.rows[cell.row].get("condition", "")
        if cell.number is None and cell.column == "measure":
            return self._among([named, ("measure", cell.raw, *self._scope(cell.table))])
        if self._scope(cell.table) and f"{cell.column}={cell.raw}" in condition.split(", "):
            return ordered(
                [*self._among([named]), *self._of_levels(cell.table, cell.column).get(cell.raw, ())]
            )
        return None

    def _of_levels(self, table: Table, factor: str) -> dict[str, set[str]]:
        """For each level of a factor, the marks that every condition with that level has."""
        if (table, factor) not in self._by_level:
            shared = self._by_level[table, factor] = {}
            for condition, level in {row["condition"]: row[factor] for row in table.rows}.items():
                own = set(self._labels.get(("condition", condition, *self._scope(table)), ()))
                shared[level] = shared.get(level, own) & own
        return self._by_level[table, factor]

    def _scope(self, table: Table) -> tuple[str, ...]:
        return (leader(table.name),) if leader(table.name) in self._compared else ()

    def _targets(self, table: Table, row: Mapping[str, str]) -> list[Target]:
        scope = self._scope(table)
        targets = [(column, row[column], *scope) for column in (*LEVELS, "measure") if column in row]
        return [*targets, ("method", row["reference"], *scope)] if row.get("reference") else targets

    def _among(self, targets: Iterable[Target]) -> Labels:
        return ordered(label for target in targets for label in self._labels.get(target, ()))


def leader(table: str) -> str:
    """The table that stands for this one: for any of a simulation's standard tables, its performance table."""
    last = table.rpartition("/")[2]
    if last in simulations.NAMES and not table.startswith(f"{BY_CONDITION}/"):
        return table.removesuffix(last) + simulations.PERFORMANCE
    return table


def bracketed(labels: Labels) -> str:
    return f" [{','.join(labels)}]" if labels else ""


def ordered(labels: Iterable[str], most: int = _MOST) -> Labels:
    """The first and the last, if there are too many. Small early changes must not crowd out the latest."""
    every = sorted(set(labels), key=lambda label: int(label[1:]))
    return tuple(every if len(every) <= most else [*every[: most - 1], every[-1]])
