"""Which methods, conditions and tables were added, removed or changed, by the signed tables of two runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from prereg import rules
from prereg.protocol import Varying
from prereg.tables import simulations
from prereg.tables.deviations import cells, sources
from prereg.tables.deviations.cells import Key, Values, words
from prereg.tables.deviations.marks import LEVELS, leader
from prereg.tables.deviations.rows import Change, Deviation, Run, Version, listed, theirs
from prereg.tables.reading import BY_CONDITION, Table

_MOST_NAMED = 3  # in a row's heading
_LONGEST_LEVELS = 70  # characters, of the levels by which a heading names conditions
_SPELT = {  # the words of the standard tables, for readers
    "nsim": "replications used",
    "thetamean": "mean estimate",
    "thetamedian": "median estimate",
    "se2mean": "mean variance",
    "se2median": "median variance",
    "empse": "empirical SE",
    "modelse": "model SE",
    "cover": "coverage",
    "becover": "bias-eliminated coverage",
    "mcse": "Monte Carlo error",
    "lower": "lower limit",
    "upper": "upper limit",
}


def compare(earlier: Run, later: Run, varying: Sequence[Varying]) -> tuple[list[Deviation], set[str]]:
    """The rows, and the tables whose methods and conditions could be compared. The later run is complete.

    ``varying`` is the newest protocol's, which page 1 lists.
    """
    runs = _Runs(earlier, later, varying)
    rows: list[Deviation] = []
    compared: set[str] = set()
    whole: dict[Change, list[str]] = {"added": [], "removed": [], "changed": []}
    before, after = set(earlier.tables.names), set(later.tables.names)
    for name in sorted(before | after):
        if name.startswith(f"{BY_CONDITION}/") or (name != leader(name) and leader(name) in before | after):
            continue
        if name not in after:
            whole["removed"].append(name)
        elif name not in before:
            whole["added"] += [name] if earlier.is_complete else []
        elif runs.is_same(name) and not runs.companions(name):
            compared.add(name)
        elif name in earlier.lacking:
            continue  # it has a row of its own
        elif pair := runs.pair(name):
            if {"method", "condition"} & set(pair[0].columns) & set(pair[1].columns):
                compared.add(name)
                rows += [*_levels(*pair), *runs.changed(pair)]
            elif not runs.is_explained:
                old, new = (side.get(("", ""), {}) for side in cells.values(pair, runs.varying, False))
                whole["changed"] += [] if cells.first_difference(old, new) is None else [name]
        elif not runs.is_explained and not runs.varies(name):
            whole["changed"].append(name)
    for change, names in whole.items():
        if names:
            targets = tuple(("table", name) for name in names)
            note = f"{listed(names)}." if len(names) > _MOST_NAMED else ""
            rows.append(Deviation("table", _named("table", names), change, targets=targets, note=note))
    return rows, compared


class _Runs:
    """An earlier run and a later one."""

    def __init__(self, earlier: Run, later: Run, varying: Sequence[Varying]) -> None:
        self._earlier, self._later = earlier, later
        old, new = earlier.version, later.version
        # One that was registered for a while only could otherwise hide a change that was made meanwhile.
        self.varying = [entry for entry in old.plan.varying if entry in varying] if old.plan else []
        self._is_same_seed = old.seed == new.seed
        self._is_redrawn = not self._is_same_seed or _replications(old) != _replications(new)
        self._has_new_code = sources.code_changed(old, new)
        self.is_explained = self._is_redrawn and not self._has_new_code  # by the row of the seed or the size

    def is_same(self, name: str) -> bool:
        return self._earlier.tables.digest(name) == self._later.tables.digest(name)

    def pair(self, name: str) -> tuple[Table, Table] | None:
        old, new = self._earlier.tables, self._later.tables
        is_at_hand = all(tables.has(name) and tables.is_readable(name) for tables in (old, new))
        return (old[name], new[name]) if is_at_hand else None

    def companions(self, name: str) -> list[tuple[Table, Table]]:
        """A performance table's failures and paired differences, where those are at hand and differ."""
        if name.rpartition("/")[2] != simulations.PERFORMANCE:
            return []
        prefix = name.removesuffix(simulations.PERFORMANCE)
        pairs = (self.pair(prefix + last) for last in (simulations.FAILURES, simulations.DIFFERENCES))
        return [pair for pair in pairs if pair and not self.is_same(pair[0].name)]

    def varies(self, table: str) -> bool:
        """Whether the protocol accounts for a table's other bytes."""
        entries = [entry for entry in self.varying if entry.is_of(table)]
        return any(entry.is_whole for entry in entries) or (bool(entries) and not self._has_new_code)

    def changed(self, pair: tuple[Table, Table]) -> Iterator[Deviation]:
        """The methods and conditions that both tables have, and whose results differ."""
        is_standard = all(map(simulations.is_performance, pair))
        before, after = cells.values(pair, self.varying, is_standard)
        conditions, methods = ({key[n] for key in before} & {key[n] for key in after} for n in (0, 1))
        keys = [key for key in before | after if key[0] in conditions and key[1] in methods]
        if is_standard and not self._is_redrawn:
            self._add_companions(pair, before, after)
        found: dict[Key, str | None] = {}
        for key in keys:
            old, new = before.get(key, {}), after.get(key, {})
            if not self._is_redrawn or (key in before) != (key in after):
                found[key] = cells.first_difference(old, new)
            elif is_standard:
                found[key] = cells.beyond_chance(old, new, self._is_same_seed)
        differing = {key: name for key, name in found.items() if name is not None}
        rows = list(_changed(pair[1], keys, differing, before, after))
        yield from rows
        if self._is_redrawn and self._has_new_code:
            side, column = (1, "method") if "method" in pair[1].columns else (0, "condition")
            marked = {target[1] for row in rows if row.kind == column for target in row.targets}
            moved = (
                k for k in keys if cells.first_difference(before.get(k, {}), after.get(k, {})) is not None
            )
            rest = [word for word in dict.fromkeys(key[side] for key in moved) if word not in marked]
            if rest:
                why = (
                    f"The code changed together with the {'number of replications' if self._is_same_seed else 'seed'}, "
                    "so the tables cannot show whether it changed these results."
                )
                yield _row(column, rest, pair[1], "unknown", why)

    def _add_companions(self, pair: tuple[Table, Table], before: Values, after: Values) -> None:
        """Add the counts of failures, and the comparisons with a reference that has not itself changed."""
        steady = {k for k in before if cells.first_difference(before[k], after.get(k, {})) is None}
        for tables in (pair, *self.companions(pair[0].name)):
            references = steady if "reference" in tables[0].columns else None
            if tables[0].columns != tables[1].columns or words(tables[0], "reference") != words(
                tables[1], "reference"
            ):
                continue
            opening = "" if tables is pair else f"{tables[0].name.rpartition('/')[2]} "
            for side, more in zip(
                (before, after), cells.values(tables, self.varying, True, references), strict=True
            ):
                for key in side.keys() & more.keys():
                    side[key] |= {opening + name: text for name, text in more[key].items()}


def _replications(version: Version) -> int | None:
    return version.plan.replications if version.plan else None


def _named(kind: str, names: Collection[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{len(names):,} {kind}s"
    return f"{kind}{'s' if len(names) > 1 else ''} {listed(names)}"


def _row(column: str, names: Sequence[str], table: Table, change: Change, note: str = "") -> Deviation:
    """The row for these methods, conditions, estimands or measures of a table."""
    what = _named(column, names)
    if column == "condition" and names[1:] and (levels := _shared_levels(table, set(names))):
        what = f"{len(names):,} conditions with {theirs(levels, _LONGEST_LEVELS)}"
    elif len(names) > _MOST_NAMED:
        note = f"{listed(names)}. {note}".strip()
    if table.name != simulations.PERFORMANCE:
        what += f" in {theirs(table.name)}"
    targets = () if change == "removed" else tuple((column, word, table.name) for word in names)
    return Deviation(column, what, change, targets=targets, note=note)


def _shared_levels(table: Table, chosen: set[str]) -> str:
    """The levels that exactly these conditions have, as "n = 80 or shift = 0.6"; empty if there are none."""
    if not simulations.is_performance(table):
        return ""
    ahead = table.columns[: table.columns.index("method")]
    rows = {row["condition"]: row for row in table.rows}
    having: dict[str, dict[str, set[str]]] = {c: {} for c in ahead if c not in LEVELS}  # by factor and level
    for condition, row in rows.items():
        for factor, levels in having.items():
            levels.setdefault(row[factor], set()).add(condition)
    whole = {f: [level for level, own in having[f].items() if own <= chosen] for f in having}
    met = {f: [level for level, own in having[f].items() if own & chosen] for f in having}
    for picked, holds, between in ((whole, any, " or "), (met, all, " and ")):
        telling = {
            factor: levels for factor, levels in picked.items() if 0 < len(levels) < len(having[factor])
        }
        told = between.join(f"{factor} = {', '.join(levels)}" for factor, levels in telling.items())
        if len(told) > _LONGEST_LEVELS:
            continue
        if chosen == {c for c, row in rows.items() if holds(row[f] in telling[f] for f in telling)}:
            return told
    return ""


def _levels(old: Table, new: Table) -> Iterator[Deviation]:
    is_standard = simulations.is_performance(old) and simulations.is_performance(new)
    for column in (*LEVELS, "measure"):
        before, after = words(old, column), words(new, column)
        if is_standard and column == "measure":  # it comes and goes with a second method
            before, after = ({word: None for word in some if word != "relprec"} for some in (before, after))
        if gone := [word for word in before if word not in after]:
            yield _row(column, gone, old, "removed")
        if come := [word for word in after if word not in before]:
            yield _row(column, come, new, "added")
    was, now = (list(filter(None, words(table, "reference"))) for table in (old, new))
    if is_standard and was and now and was != now:
        differences = new.name.removesuffix(simulations.PERFORMANCE) + simulations.DIFFERENCES
        compared = (("table", differences), ("measure", "relprec", new.name))
        yield Deviation("setting", "reference method", "changed", listed(was), listed(now), compared)


def _changed(
    table: Table, keys: Sequence[Key], differing: Mapping[Key, str], before: Values, after: Values
) -> Iterator[Deviation]:
    """A condition changed if all its methods' results did, unless that is so of every condition. Else the method."""
    steady = {key[0] for key in keys if key not in differing}
    wholly = {key[0] for key in keys} - steady if steady or "method" not in table.columns else set()
    found = {
        "condition": [word for word in words(table, "condition") if word in wholly],
        "method": list(dict.fromkeys(m for c, m in differing if c not in wholly)),
    }
    for side, (column, names) in enumerate(found.items()):
        if not names:
            continue
        key = next(key for key in differing if key[side] == names[0])
        name = differing[key]
        spelt = " ".join(
            _SPELT.get(word, word.replace("reject_", "rejection rate at ")) for word in name.split()
        )
        whose = "".join(
            f" {word} {theirs(own, 100)}" for word, own in (("of", key[1]), ("in", key[0])) if own
        )
        was, now = _apart(*(values.get(key, {}).get(name) or "none" for values in (before, after)))
        row = _row(
            column, names, table, "changed", f"The results differ. One example is {theirs(spelt)}{whose}:"
        )
        yield replace(row, before=was, after=now)


def _apart(old: str, new: str) -> tuple[str, str]:
    """Two results, with no more digits than tell them apart, and at least three."""
    a, b = rules.as_number(old), rules.as_number(new)
    if a is None or b is None or (a.is_integer() and b.is_integer()):
        return old, new
    digits = next((n for n in range(3, 17) if f"{a:.{n}g}" != f"{b:.{n}g}"), 17)
    return f"{a:.{digits}g}", f"{b:.{digits}g}"
