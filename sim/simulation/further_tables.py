"""The rows of the standard tables that compare methods on the same data sets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import isfinite

from sim.engine.results import Row
from sim.measures.comparison import ORDER

PAIRED = ("nsim", "bias", "mse", "cover", "power")  # of the standard measures of an estimate with a truth
REPEATED = ("nsim", "bias", "empse", "mse", "cover", "power")
_TIED = 1e-9  # relative; the tables have ten digits


def measured(numbers: Mapping[str, float]) -> list[str]:
    """The names of the measures among these numbers, with the standard ones first."""
    return [name for name in dict.fromkeys((*ORDER, *numbers)) if f"{name}_mcse" in numbers]


def repeated(numbers: Mapping[str, float]) -> list[str]:
    """Those of the measures that are computed again where methods fail."""
    return [name for name in measured(numbers) if name in REPEATED or name not in ORDER]


def only_repeated(numbers: Mapping[str, float]) -> dict[str, float]:
    """The numbers, less the measures that are not computed again."""
    dropped = set(measured(numbers)) - set(repeated(numbers))
    return {name: value for name, value in numbers.items() if name.removesuffix("_mcse") not in dropped}


def sensitivity(
    methods: Sequence[tuple[Row, Mapping[str, float], Mapping[str, Mapping[str, float]]]],
    ideals: Mapping[str, float],
    notes: Callable[[Mapping[str, float]], Mapping[str, str | float]],
) -> Iterator[Row]:
    """The measures again, for one condition and estimand, and whether that changes the order of the methods.

    Each method is given as its keys, its usual numbers, and its numbers by basis. A measure with an ideal value
    orders methods by their distance from it, and any other by its value. ``notes`` gives the caveats
    of some numbers, by measure.
    """
    for basis in ("common", "fallback"):
        if not any(basis in again for _, _, again in methods):
            continue
        rows: list[Row] = []
        scores: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for keys, usual, again in methods:
            if basis == "common" and basis not in again:
                continue
            numbers = again.get(basis, usual)
            caveats = notes(numbers)
            for name in repeated(numbers):
                value, before = numbers[name], usual.get(name, float("nan"))
                rows.append(
                    keys
                    | {
                        "basis": basis,
                        "measure": name,
                        "value": value,
                        "mcse": numbers[f"{name}_mcse"],
                        "value_note": caveats[name],
                    }
                )
                if name in ideals:
                    value, before = abs(value - ideals[name]), abs(before - ideals[name])
                if name != "nsim" and isfinite(value + before):
                    scores[name].append((before, value))
        changed = {name for name, pairs in scores.items() if _is_reordered(pairs)}
        for row in rows:
            is_ranked = len(scores[str(row["measure"])]) > 1
            yield row | {"ranking": "changed" if row["measure"] in changed else "same" if is_ranked else ""}


def _is_reordered(scores: Iterable[tuple[float, float]]) -> bool:
    """Whether two methods swap places. Making or breaking a tie is no swap."""

    def side(a: float, b: float) -> int:
        return 0 if abs(a - b) <= _TIED * max(abs(a), abs(b)) else 1 if a > b else -1

    return any(side(a[0], b[0]) * side(a[1], b[1]) < 0 for a, b in combinations(scores, 2))
