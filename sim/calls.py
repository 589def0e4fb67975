"""Calling an author's functions: each gets what it names, and none can disturb another."""

import copy
import difflib
import inspect
import math
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prereg.errors import BadInput

OUTPUTS = ("estimate", "truth", "se", "lower", "upper")

_make_global = np.random.set_bit_generator  # type: ignore[attr-defined]


class BadAnswer(ValueError):
    """A method returned something that is not a result."""


class BadStandardError(ValueError):
    """A standard error is missing, infinite or negative."""


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    names: tuple[str, ...]

    @classmethod
    def of(cls, role: str, function: Callable[..., Any], offered: Collection[str], skip: int = 0) -> "Call":
        """Match a function's parameters, after the first ``skip``, to the names on offer."""
        if not callable(function):
            raise BadInput(f"{role} is not a function. Give the function itself, without calling it.")
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # one that is built in
            return cls(function, ())
        if len(parameters) < skip:
            raise BadInput(f"{role} takes no argument. Its first one is the data.")
        taken, parameters = {p.name for p in parameters[:skip]}, parameters[skip:]
        for p in parameters:
            if (
                p.name not in offered
                and p.default is p.empty
                and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            ):
                near = difflib.get_close_matches(p.name, offered, n=1)
                advice = f"Did you mean {near[0]!r}?" if near else f"It may ask for {', '.join(offered)}."
                raise BadInput(f"{role} asks for {p.name!r}, which is no factor of the conditions. {advice}")
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            return cls(function, tuple(name for name in offered if name not in taken))
        return cls(function, tuple(p.name for p in parameters if p.name in offered))

    def __call__(self, known: Mapping[str, Any], *first: Any) -> Any:
        return self.function(*first, **{name: known[name] for name in self.names})


class Drawn(NamedTuple):
    known: dict[str, Any]  # the factors, ``rng`` and ``data``
    truth: float
    state: Any  # of the generator, once the data were drawn


@dataclass(frozen=True)
class Draw:
    generate: Call
    truth: Call | float

    def __call__(self, factors: Mapping[str, Any], rng: np.random.Generator) -> Drawn:
        # Code that draws from a global generator, as scipy.stats does by default, gets this stream too.
        bits = rng.bit_generator
        _make_global(bits)
        random.seed(bits.state["state"]["state"])
        known = {**factors, "rng": rng}
        known["data"] = self.generate(known)
        truth = float(self.truth(known)) if isinstance(self.truth, Call) else self.truth
        return Drawn(known, truth, bits.state)


@dataclass(frozen=True)
class Method:
    """It gets its own copy of the data, and the generator as the drawing left it, whatever came before it."""

    call: Call
    extras: tuple[str, ...]
    is_last: bool

    def __call__(self, drawn: Drawn) -> dict[str, float]:
        known = drawn.known
        bits = known["rng"].bit_generator
        bits.state = drawn.state
        _make_global(bits)
        answer = self.call(known, known["data"] if self.is_last else copy.deepcopy(known["data"]))
        row = dict.fromkeys((*OUTPUTS, *self.extras), math.nan)
        if not hasattr(answer, "keys"):
            parts = answer if isinstance(answer, tuple) else (answer,)
            if len(parts) > 2:
                raise BadAnswer("return the estimate, (estimate, se), or a dict")
            answer = dict(zip(("estimate", "se"), parts, strict=False))
        size, row["truth"] = len(row), drawn.truth
        row.update(answer)
        if len(row) > size or "estimate" not in answer or ("lower" in answer) != ("upper" in answer):
            raise BadAnswer(
                f"it has {', '.join(map(str, answer.keys()))}; give estimate, and at will se, lower with upper, "
                "truth, and what `outputs` names"
            )
        if "se" in answer and not 0 <= row["se"] < math.inf:
            raise BadStandardError(row["se"])
        if row["lower"] > row["upper"]:
            raise BadAnswer("lower is above upper")
        return row
