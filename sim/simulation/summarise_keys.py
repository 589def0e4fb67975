"""What each row of a results file is: its method, estimand, condition and replication."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from prereg import rules
from prereg.errors import BadInput
from sim.arrays import Flags, Floats, Ints
from sim.reading import Labels, Sheet


def refuse(sheet: Sheet, rows: Flags, problem: str) -> None:
    if count := int(rows.sum()):
        raise BadInput(
            f"{sheet.where(int(rows.argmax()))}{f' and {count - 1:,} more' if count > 1 else ''}: {problem}"
        )


def ordered(labels: Labels) -> Labels:
    """Labels with the levels sorted, numbers by value, so that the order of the rows changes nothing.

    A blank becomes the last level, "".
    """

    def key(place: int) -> tuple[float, str]:
        number = rules.as_number(labels.levels[place])
        return math.inf if number is None else number, labels.levels[place].casefold()

    order = sorted(range(len(labels.levels)), key=key)
    levels = tuple(labels.levels[place] for place in order)
    codes = np.append(np.argsort(order), len(order)).astype(np.int64)[labels.codes]
    return Labels(codes, (*levels, "") if labels.codes.min() < 0 else levels)


def filled(sheet: Sheet, name: str) -> Labels:
    """A column's ordered labels, of which none may be blank."""
    labels = ordered(sheet.labels(name))
    refuse(sheet, blanks(labels), f"{name!r} is empty, so the row belongs nowhere. Fill it in.")
    return labels


def blanks(labels: Labels) -> Flags:
    return np.asarray(labels.codes == (len(labels.levels) - 1 if labels.levels[-1] == "" else -1))


def refuse_stray_blanks(sheet: Sheet, keys: Mapping[str, Labels]) -> None:
    """A key may be blank where it does not apply: in all the rows of some values of the others, and in no other."""
    for name, labels in keys.items():
        if "" in labels.levels:
            blank, others = blanks(labels), crossed(len(sheet), [keys[n] for n in keys if n != name])
            has_value = np.bincount(others, ~blank) > 0
            refuse(
                sheet,
                blank & (has_value[others] | blank.all()),
                f"{name!r} is empty, so the row belongs nowhere. Fill it in; where it does not apply, write a word such as 'none'.",
            )


def crossed(size: int, keys: Sequence[Labels]) -> Ints:
    """A number from 0 for each combination of the keys' levels, in their order."""
    codes = keys[0].codes if keys else np.zeros(size, np.int64)
    for key in keys[1:]:
        codes = np.unique(codes * len(key.levels) + key.codes, return_inverse=True)[1]
    return codes


def joined(sheet: Sheet, keys: Sequence[Labels]) -> Labels:
    """Several columns as one, with labels such as ``adjusted/robust``. A blank part is left out."""
    if len(keys) == 1:
        labels, names = keys[0], keys[0].levels
    else:
        codes = crossed(len(sheet), keys)
        firsts = np.unique(codes, return_index=True)[1]
        names = tuple("/".join(filter(None, (k.levels[k.codes[row]] for k in keys))) for row in firsts)
        labels = Labels(codes, names)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise BadInput(f"Two methods would both be called {twice!r}. Rename one, or fill in its blanks.")
    if "" in names:
        refuse(sheet, labels.codes == names.index(""), "the row names no method. Fill it in.")
    return labels


def replications(sheet: Sheet, names: Sequence[str]) -> Floats | Ints:
    if len(names) > 1:
        return crossed(len(sheet), [filled(sheet, name) for name in names])
    try:
        ids = sheet.numbers(names[0])
    except BadInput:
        return filled(sheet, names[0]).codes
    # Long seeds would lose digits as numbers, and labels say where one is missing.
    return ids if (np.abs(ids) < 2**53).all() else filled(sheet, names[0]).codes


def groups(size: int, factors: list[Labels]) -> list[Ints]:
    """The rows of each condition."""
    if not factors:
        return [np.arange(size)]
    # Narrow integers sort by radix.
    order = np.lexsort([f.codes.astype(np.min_scalar_type(len(f.levels))) for f in reversed(factors)])
    changes = np.any([np.diff(factor.codes[order]) != 0 for factor in factors], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def aligned(sheet: Sheet, rows: Ints, methods: Labels, ids: Floats | Ints | None) -> Ints:
    """A condition's rows as methods by replications, with -1 where one is absent."""
    whose = methods.codes[rows]
    if ids is None:
        counts, position = np.bincount(whose), np.empty_like(rows)
        position[whose.argsort(kind="stable")] = np.arange(len(rows)) - np.repeat(
            counts.cumsum() - counts, counts
        )
    else:
        position = np.unique(ids[rows], return_inverse=True)[1]
    if len(methods.levels) * int(position.max()) > 100 * len(rows) + 10**6:
        raise BadInput("The methods have hardly any replication in common. Check --method and --replication.")
    table = np.full((len(methods.levels), position.max() + 1), -1)
    table[whose, position] = rows
    if (lost := table[whose, position] != rows).any():
        first = int(lost.argmax())
        advice = (
            " If each file counts its replications from the start, add --replication file."
            if sheet.sources
            else ""
        )
        raise BadInput(
            f"{sheet.where(rows[first])} and {sheet.place(table[whose[first], position[first]])} are duplicates: "
            f"the same replication, method and condition ({lost.sum():,} such rows in that condition). "
            f"Remove repeated rows, or name what tells them apart with --by, --method or --estimand.{advice}"
        )
    return table
