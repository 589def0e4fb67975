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
from sim.engine.campaign import NOT_DATA, Misuse

OUTPUTS = ("estimate", "truth", "se", "lower", "upper")
HAS_LIMITS = "has_limits"  # tells limits that are missing from limits that a method does not give

_make_global = np.random.set_bit_generator  # type: ignore[attr-defined]


class BadAnswer(ValueError):
    """A method returned something that is not a result."""


class GenerateFailed(ValueError):
    """There was no data set, or no truth, so every method has failed."""


class BadStandardError(ValueError):
    """A standard error is missing, infinite or negative."""


class NoInterval(ValueError):
    """A limit of the interval is missing. An infinite one is not."""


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
            raise BadInput(f"{role} takes no argument. Give it a first parameter, for the data.")
        taken = {p.name for p in parameters[:skip]} | set(getattr(function, "keywords", ()))  # of a partial
        parameters = [p for p in parameters if p.name not in taken]
        for p in parameters:
            if skip and p.name in offered and p.name != "rng" and p.default is not p.empty:
                raise BadInput(
                    f"{role} has a default for {p.name!r}, which is also a factor. Remove the default to get "
                    "the factor, or rename the parameter to keep it."
                )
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
    spawned: int  # the generators that had been spawned from it
    python_state: Any  # of ``random``, if a second method will need it


@dataclass(frozen=True)
class Draw:
    generate: Call
    truth: Call | float
    several_methods: bool

    def __call__(self, factors: Mapping[str, Any], rng: np.random.Generator) -> Drawn:
        # Code that draws from a global generator, as scipy.stats does by default, gets this stream too.
        bits = rng.bit_generator
        _make_global(bits)
        random.seed(bits.state["state"]["state"])
        known = {**factors, "rng": rng}
        try:
            known["data"] = self.generate(known)
            truth = float(self.truth(known)) if isinstance(self.truth, Call) else self.truth
        except NOT_DATA:
            raise
        except Exception as error:
            raise GenerateFailed(f"{type(error).__name__}: {error}") from None
        python_state = random.getstate() if self.several_methods else None
        return Drawn(known, truth, bits.state, bits.seed_seq.n_children_spawned, python_state)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Method:
    """An author's method, as the engine calls it.

    It gets its own copy of the data, and the generators as the drawing left them, whatever came before it.
    """

    call: Call
    extras: tuple[str, ...]
    is_first: bool

    def __call__(self, drawn: Drawn) -> dict[str, float]:
        known = drawn.known
        bits = known["rng"].bit_generator
        if not self.is_first:
            random.setstate(drawn.python_state)
            if bits.seed_seq.n_children_spawned != drawn.spawned:  # a count that cannot be set back
                bits = type(bits)(
                    np.random.SeedSequence(bits.seed_seq.entropy, n_children_spawned=drawn.spawned)
                )
                known["rng"] = np.random.Generator(bits)
            bits.state = drawn.state
        _make_global(bits)
        try:
            data = copy.deepcopy(known["data"])
        except (TypeError, NotImplementedError, copy.Error) as error:
            raise Misuse(
                f"The data cannot be copied for each method ({error}). Have generate return arrays or data frames."
            ) from None
        answer = self.call(known, data)
        row = dict.fromkeys((*OUTPUTS, *self.extras), math.nan)
        if isinstance(answer, tuple):
            # A test's result from scipy.stats is a tuple too, whose second item is no standard error.
            if (type(answer) is not tuple and getattr(answer, "_fields", ()) != ("estimate", "se")) or len(
                answer
            ) != 2:
                raise BadAnswer("return the estimate, a plain (estimate, se), or a dict")
            answer = {"estimate": answer[0], "se": answer[1]}
        elif not hasattr(answer, "keys"):
            answer = {"estimate": answer}
        size, row["truth"] = len(row), drawn.truth
        row.update(answer)
        if len(row) > size or "estimate" not in answer or ("lower" in answer) != ("upper" in answer):
            raise BadAnswer(
                f"it has {', '.join(map(str, answer.keys()))}; give estimate, and optionally se, lower with upper, "
                "truth, and what `outputs` names"
            )
        if "se" in answer and not 0 <= row["se"] < math.inf:
            raise BadStandardError(row["se"])
        if "lower" in answer:
            lower, upper = row["lower"], row["upper"]
            if lower is None or upper is None or math.isnan(lower) or math.isnan(upper):
                raise NoInterval(f"its limits are {lower} and {upper}")
            if lower > upper:
                raise BadAnswer("lower is above upper")
        row[HAS_LIMITS] = "lower" in answer
        return row
