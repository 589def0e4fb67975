"""How one protocol differs from the one before it. Any key is compared, whether or not it is named here."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prereg import rules
from prereg.errors import BadInput
from prereg.protocol import FILE, Check, Finding, Protocol
from prereg.tables.deviations import differences, spelling
from prereg.tables.deviations.rows import LONGEST, Deviation, Target, change_of, theirs

_LISTS = {"step": "name", "check": "id", "finding": "id"}  # each with the key that names an entry
_RULES = ("rule", "where", "when")
_MOST_ALIKE = 3  # names or settings that were added, or removed, and have a row each
_PROSE = ("title", "consequence", "text", "if_no_rows")


@dataclass(frozen=True)
class Entry:
    """A step, a check, a finding, a passage or a setting: its fields as text, by their keys."""

    exact: Mapping[str, str]
    prose: Mapping[str, str]

    @property
    def fields(self) -> dict[str, str]:
        return {**self.exact, **self.prose}


def target_of(rule: Check | Finding) -> Target:
    return "check" if isinstance(rule, Check) else "finding", rule.id


def entries(plan: Protocol) -> dict[Target, Entry]:
    """All that a protocol says but its seed, which the registration states."""
    written = plan.model_dump(by_alias=True, exclude_defaults=True, exclude={"seed", "study"})
    found: dict[Target, Entry] = {}
    for kind, key in _LISTS.items():
        for item in written.pop(kind, ()):
            name = item.pop(key)
            found[kind, name] = _entry(item)
    for author in written.pop("author", ()):  # one who has two keys is listed twice
        name = author.pop("name")
        earlier = found.get(("author", name), Entry({"name": name}, {})).exact
        more = {key: f"{earlier[key]}, {value}" if key in earlier else value for key, value in author.items()}
        found["author", name] = Entry({**earlier, **more}, {})
    for word, name in written.get("report", {}).pop("names", {}).items():
        found["name", word] = Entry({}, {"": name})
    try:
        flat = [(key, value, _text(value)) for key, value in _flat(written | {"study": plan.study})]
    except RecursionError:
        raise BadInput(
            f"A {FILE} of this study nests its values too deeply to be compared. Ask the author."
        ) from None
    for key, value, text in flat:
        if isinstance(value, str) and ("." not in key or key == "report.subtitle"):
            found["passage", key] = Entry({}, {"": value})
        else:
            found["setting", key] = Entry({"": text}, {})
    return found


def _flat(table: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        path = within + (json.dumps(key) if "." in key or '"' in key else key)
        if isinstance(value, dict) and (value or within):
            yield from _flat(value, f"{path}.") if value else [(path, value)]
        elif value != {}:
            yield path, value


def _entry(item: dict[str, Any]) -> Entry:
    for number, case in enumerate(item.pop("case", ()), 1):
        item |= {f"case {number} {key}": value for key, value in case.items()}
    exact, prose = {}, {}
    for key, value in item.items():
        last = key.rpartition(" ")[2]
        if last in _PROSE:
            prose[key] = value
        else:
            exact[key] = rules.spelt(value) if last in _RULES else _text(value)
    return Entry(exact, prose)


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def respelt(old: Entry, new: Entry, names: Collection[str] = ()) -> list[tuple[str, str]] | None:
    """The words that were corrected, if the two say the same."""
    if old.exact != new.exact or old.prose.keys() != new.prose.keys():
        return None
    pairs = []
    for key, text in old.prose.items():
        corrected = spelling.corrections(text, new.prose[key], names)
        if corrected is None:
            return None
        pairs += corrected
    return pairs


class Comparison:
    """Compares each protocol with the last one.

    A correction must also be one of the wording before any correction, or small steps could add up to a new word.
    """

    def __init__(self, first: Protocol, names: Collection[str]) -> None:
        self._names, self._last = names, entries(first)
        self._uncorrected = dict(self._last)

    def rows(self, plan: Protocol, is_late: bool) -> list[Deviation]:
        old, new = self._last, entries(plan)
        rows = [
            self._row(target, old.get(target), new.get(target))
            for target in old | new
            if old.get(target) != new.get(target)
        ]
        rows = _together(rows)
        for kind in (*_LISTS, "author"):
            before, after = (
                ", ".join(name for own, name in one if own == kind and (own, name) in other)
                for one, other in ((old, new), (new, old))
            )
            if before != after:
                own = kind if kind == "author" else "setting"
                rows.append(Deviation(own, f"order of the {kind}s", "changed", before, after))
        self._last = new
        if not is_late:
            self._uncorrected = dict(new)
        return rows

    def _row(self, target: Target, old: Entry | None, new: Entry | None) -> Deviation:
        kind, name = target
        what = f"name of {theirs(name)}" if kind == "name" else f"{kind} {theirs(name)}"
        pairs = respelt(old, new, self._names) if old and new else None
        if new and pairs is not None and respelt(self._uncorrected[target], new, self._names) is not None:
            return corrected(kind, what, pairs)
        if new:
            self._uncorrected[target] = new
        a, b = old.fields if old else {}, new.fields if new else {}
        sides = {k: differences.excerpts(a.get(k, ""), b.get(k, "")) for k in a | b if a.get(k) != b.get(k)}
        before, after = (
            "; ".join(
                f"{key}: {pair[side]}" if key else pair[side] for key, pair in sides.items() if pair[side]
            )
            for side in (0, 1)
        )
        is_long = kind == "setting" and old and new and max(len(before), len(after)) > LONGEST
        texts = (_in_lines(a[""]), _in_lines(b[""])) if is_long else None
        return Deviation(kind, what, change_of(old, new), before, after, (target,), texts)


def _in_lines(setting: str) -> str:
    """A long value, such as a list of tables, with a line for each part."""
    return json.dumps(json.loads(setting), ensure_ascii=False, indent=1)


def _together(rows: list[Deviation]) -> list[Deviation]:
    """With one row for many names, or many settings of one table, that were all added or all removed."""
    groups: dict[object, list[Deviation]] = {}
    for place, row in enumerate(rows):
        is_alike = row.change in ("added", "removed") and (row.kind == "name" or _table_of(row))
        groups.setdefault((row.kind, row.change, _table_of(row)) if is_alike else place, []).append(row)
    return [row for own in groups.values() for row in ([_as_one(own)] if own[_MOST_ALIKE:] else own)]


def _table_of(row: Deviation) -> str:
    """The table that holds a setting, to two levels, as "study.worlds"."""
    return ".".join(row.targets[0][1].split(".")[:-1][:2]) if row.kind == "setting" and row.targets else ""


def _as_one(rows: list[Deviation]) -> Deviation:
    first, table = rows[0], _table_of(rows[0])
    what = f"settings under {theirs(table)}" if table else "names for readers"
    keys = [row.targets[0][1].removeprefix(f"{table}.") for row in rows]
    told = "; ".join(f"{key}: {row.before or row.after}" for key, row in zip(keys, rows, strict=True))
    sides = ("", told) if first.change == "added" else (told, "")
    targets = tuple(row.targets[0] for row in rows)
    return Deviation(first.kind, f"{len(rows):,} {what}", first.change, *sides, targets)


def corrected(kind: str, what: str, pairs: Collection[tuple[str, str]]) -> Deviation:
    """The quiet row for a text in which only these words were respelt."""
    before, after = (", ".join(pair[side] for pair in dict.fromkeys(pairs)) for side in (0, 1))
    return Deviation(kind, what, "spelling" if pairs else "layout", before, after)
