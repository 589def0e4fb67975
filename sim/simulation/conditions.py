"""An author's factors, as named conditions."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from prereg.errors import BadInput
from sim.simulation import calls, standard_tables

Conditions = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Condition:
    labels: dict[str, str]
    values: dict[str, Any]


def named(conditions: Conditions) -> dict[str, Condition]:
    """The conditions by name, which is part of each seed's address: adding a condition changes no other."""
    listed: Iterable[dict[str, tuple[str, Any]]]
    if isinstance(conditions, Mapping):
        crossed = product(*(_levels(name, levels) for name, levels in conditions.items()))
        listed = (dict(zip(conditions, row, strict=True)) for row in crossed)
    else:
        rows = conditions.to_dict("records") if hasattr(conditions, "to_dict") else conditions
        listed = ({name: (_label(name, value), value) for name, value in row.items()} for row in rows)
    combinations = list(islice(listed, standard_tables.MOST_CELLS + 1))
    if len(combinations) > standard_tables.MOST_CELLS:
        raise BadInput(
            f"The conditions are over the limit of {standard_tables.MOST_CELLS:,}. Split the study."
        )
    if not combinations or any(row.keys() != combinations[0].keys() for row in combinations):
        raise BadInput(
            "There must be a condition, and every condition must have the same factors. Correct them."
        )
    if taken := sorted({"rng", "data"} & combinations[0].keys()):
        raise BadInput(f"A factor cannot be called {taken[0]}, which functions ask for by name. Rename it.")
    design = [
        Condition(*({name: row[name][part] for name in combinations[0]} for part in (0, 1)))
        for row in combinations
    ]
    names = Counter(standard_tables.condition_name(condition.labels) for condition in design)
    if len(names) < len(design):
        raise BadInput(
            f"The condition {names.most_common(1)[0][0]} is there more than once. Remove the repeat."
        )
    return dict(zip(names, design, strict=True))


def require_used(design: Mapping[str, Condition], functions: Iterable[object]) -> None:
    """Refuse conditions that no function can tell apart.

    A factor may be a mere label, so long as those that reach a function tell the conditions apart.
    """
    used = {name for call in functions if isinstance(call, calls.Call) for name in call.names}
    seen: dict[tuple[str, ...], dict[str, str]] = {}
    for labels in (condition.labels for condition in design.values()):
        twin = seen.setdefault(tuple(text for name, text in labels.items() if name in used), labels)
        if unused := [name for name in labels if labels[name] != twin[name]]:
            raise BadInput(
                f"The factor {unused[0]} varies, but no function has a parameter of that name. Add one."
            )


def _levels(factor: str, levels: Any) -> list[tuple[str, Any]]:
    if isinstance(levels, Mapping):
        return [(_label(factor, label), value) for label, value in levels.items()]
    several = isinstance(levels, Iterable) and not isinstance(levels, str)
    if isinstance(levels, set | frozenset):
        levels = sorted(levels, key=str)
    return [(_label(factor, value), value) for value in (levels if several else [levels])]


def _label(factor: str, value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.10g}"
    if isinstance(value, tuple | list):
        return "(" + " ".join(_label(factor, part) for part in value) + ")"
    if value is None or isinstance(value, str | numbers.Integral | np.bool_):
        return str(value).strip()
    raise BadInput(
        f"A level of {factor} is a {type(value).__name__}, which has no label. "
        f'Give the levels as a dict: "{factor}": {{"label": level, ...}}.'
    )
