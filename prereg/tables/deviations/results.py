"""Which methods, conditions and tables were added, removed or changed, by the signed tables of two runs."""

import math
from collections.abc import Collection, Iterator

from prereg import rules
from prereg.protocol import FILE
from prereg.tables import simulations
from prereg.tables.deviations.marks import LEVELS, leader
from prereg.tables.deviations.rows import Change, Deviation, Run, Version, listed, theirs
from prereg.tables.reading import BY_CONDITION, Table

_TOLERANCE = 1e-6  # another processor changes last digits
_Results = dict[tuple[str, str], str]  # by measure or row, and column
_Values = dict[tuple[str, str], _Results]  # by condition and method


def compare(earlier: Run, later: Run) -> tuple[list[Deviation], set[str]]:
    """The rows, and the tables whose methods and conditions could be compared. The later run is complete."""
    rows: list[Deviation] = []
    compared: set[str] = set()
    whole: dict[Change, list[str]] = {"added": [], "removed": [], "changed": []}
    before, after = set(earlier.tables.names), set(later.tables.names)
    old, new = earlier.version, later.version
    is_redrawn = old.seed != new.seed or _replications(old) != _replications(new)
    is_explained = is_redrawn and not _code_changed(old, new)  # the row of the seed or the size says it all
    for name in sorted(before | after):
        if name.startswith(f"{BY_CONDITION}/") or (name != leader(name) and leader(name) in before | after):
            continue
        if name not in after:
            whole["removed"].append(name)
        elif name not in before:
            whole["added"] += [name] if earlier.is_complete else []
        elif earlier.tables.digest(name) == later.tables.digest(name):
            compared.add(name)
        elif name in earlier.lacking:
            continue  # it has a row of its own
        elif earlier.tables.is_readable(name) and later.tables.is_readable(name):
            a, b = earlier.tables[name], later.tables[name]
            if {"method", "condition"} & set(a.columns) & set(b.columns):
                compared.add(name)
                rows += _levels(a, b)
                rows += [] if is_explained else _changed(a, b, later.reused, is_redrawn)
            elif not is_explained and _differ(*(_values(t, a, b).get(("", ""), {}) for t in (a, b))):
                whole["changed"].append(name)
        elif not is_explained and not _varies(old, new, name):
            whole["changed"].append(name)
    for change, names in whole.items():
        if names:
            told = {"added": "", "removed": f"as in run {earlier.number}", "changed": "other values"}
            rows.append(
                Deviation(
                    "table",
                    _named("table", names),
                    change,
                    "" if change == "added" else told["removed"],
                    "" if change == "removed" else told[change],
                    tuple(("table", name) for name in names),
                )
            )
    return rows, compared


def _replications(version: Version) -> int | None:
    return version.plan.replications if version.plan else None


def _varies(old: Version, new: Version, table: str) -> bool:
    """Whether the earlier protocol accounts for a table's other bytes."""
    entries = [entry for entry in old.plan.varying if entry.is_of(table)] if old.plan else []
    return any(entry.is_whole for entry in entries) or (bool(entries) and not _code_changed(old, new))


def _code_changed(old: Version, new: Version) -> bool:
    if not (old.plan and new.plan) or (old.plan.steps, old.plan.study) != (new.plan.steps, new.plan.study):
        return True
    prose = {FILE, old.template, new.template}
    return any(old.files.get(name) != new.files.get(name) for name in {*old.files, *new.files} - prose)


def _named(kind: str, words: Collection[str], table: str = simulations.PERFORMANCE) -> str:
    where = "" if table == simulations.PERFORMANCE else f" in {theirs(table)}"
    return (f"{kind} {listed(words)}" if len(words) == 1 else f"{len(words):,} {kind}s") + where


def _words(table: Table, column: str) -> dict[str, None]:
    return dict.fromkeys(row[column] for row in table.rows) if column in table.columns else {}


def _levels(old: Table, new: Table) -> Iterator[Deviation]:
    for column in (*LEVELS, "measure"):
        before, after = _words(old, column), _words(new, column)
        if gone := [word for word in before if word not in after]:
            yield Deviation(column, _named(column, gone, new.name), "removed", listed(gone))
        if come := [word for word in after if word not in before]:
            targets = tuple((column, word, new.name) for word in come)
            yield Deviation(column, _named(column, come, new.name), "added", "", listed(come), targets)


def _changed(old: Table, new: Table, reused: Collection[str], is_redrawn: bool) -> Iterator[Deviation]:
    """A condition changed if all its methods' results did, unless that is so of every condition. Else the method."""
    before, after = _values(old, old, new), _values(new, old, new)
    conditions, methods = ({key[n] for key in before} & {key[n] for key in after} for n in (0, 1))
    cells = [key for key in before | after if key[0] in conditions and key[1] in methods]
    differing = {key for key in cells if _differ(before.get(key, {}), after.get(key, {}))}
    steady = {key[0] for key in cells if key not in differing}
    wholly = conditions - steady if steady or "method" not in new.columns else set()
    found = {
        "condition": [word for word in _words(new, "condition") if word in wholly],
        "method": list(dict.fromkeys(m for c, m in cells if (c, m) in differing and c not in wholly)),
    }
    for column, words in found.items():
        if not words:
            continue
        side = 0 if column == "condition" else 1
        key = next(key for key in cells if key in differing and key[side] == words[0])
        was, told = _example(key, before.get(key, {}), after.get(key, {}))
        if words[1:]:
            was = f"{listed(words)}, as in {was}"
        if is_redrawn:
            told += "; the code changed with the seed or the size, so their effects cannot be told apart"
        if column == "method" and (kept := [word for word in words if word in reused]):
            told += f"; the run's record says that it reused replications of {listed(kept)}"
        targets = tuple((column, word, new.name) for word in words)
        yield Deviation(column, _named(column, words, new.name), "changed", was, told, targets)


def _example(key: tuple[str, str], old: _Results, new: _Results) -> tuple[str, str]:
    """The first result that differs, before and after."""
    place = next(p for p in old | new if p not in old or p not in new or not _is_same(old[p], new[p]))
    name = " ".join(filter(None, [*reversed(key), *place]))

    def told(results: _Results) -> str:
        number = rules.as_number(text := results.get(place) or "none")
        return f"{name}: {text if number is None else format(number, '.7g')}"

    return told(old), told(new)


def _values(table: Table, old: Table, new: Table) -> _Values:
    """A table's results, as far as both tables can have them. What the earlier protocol let vary is left out."""
    values: _Values = {}
    is_standard = simulations.is_performance(old) and simulations.is_performance(new)
    shared = {c: _words(old, c).keys() & _words(new, c).keys() for c in (simulations.ESTIMAND, "measure")}
    columns = ["value"] if is_standard else table.columns
    counts: dict[tuple[str, str], int] = {}
    for row in table.rows:
        key = row.get("condition", ""), row.get("method", "")
        own = values.setdefault(key, {})
        if any(column in row and words and row[column] not in words for column, words in shared.items()):
            continue
        if is_standard and row["measure"] == "relprec":  # it changes with the reference method
            continue
        counts[key] = counts.get(key, 0) + 1
        place = row.get(simulations.ESTIMAND, "") if is_standard else f"row {counts[key]}"
        for column in columns:
            if not any(entry.covers(column, row) for entry in old.varying):
                own[place, row["measure"] if is_standard else column] = row[column]
    return values


def _differ(old: _Results, new: _Results) -> bool:
    return old.keys() != new.keys() or not all(_is_same(text, new[key]) for key, text in old.items())


def _is_same(old: str, new: str) -> bool:
    if old == new:
        return True
    a, b = rules.as_number(old), rules.as_number(new)
    return a is not None and b is not None and math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=1e-12)
