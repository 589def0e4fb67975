"""Calling an author's functions: each gets the factors that it names."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from prereg.errors import BadInput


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
