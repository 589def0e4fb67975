"""The replications of a study whose functions are Python's. None of its methods can disturb another."""

import copy
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from sim.engine.campaign import NOT_DATA, Misuse, described
from sim.engine.reach import Reaches, Walker
from sim.engine.seeds import generator, generators
from sim.simulation.answers import labelled
from sim.simulation.calls import Call
from sim.simulation.sources import DRAWING, Answer, Asked, Replication, Truth, Watch

GivenTruth = Call | float | Mapping[str, Call | float | None] | None

_make_global = np.random.set_bit_generator  # type: ignore[attr-defined]
_recurring: set[tuple[object, ...]] = set()  # the warnings that this process has seen twice on one data set
_shown: set[tuple[object, ...]] = set()  # those from outside a method, which it has printed


@dataclass(frozen=True)
class PythonSource:
    conditions: Mapping[str, Mapping[str, Any]]
    generate: Call
    truth: GivenTruth
    methods: tuple[Call, ...]
    raises: bool = False  # lets an exception reach a debugger

    def only(self, condition: str) -> "PythonSource":
        return replace(self, conditions={condition: self.conditions[condition]})

    def reaches(self, walker: Walker, methods: Sequence[str]) -> Reaches:
        return Reaches(
            walker.of(self.generate, self.truth),
            {name: walker.of(dict(factors)) for name, factors in self.conditions.items()},
            dict(zip(methods, map(walker.of, self.methods), strict=True)),
        )

    def __call__(self, asked: Asked, place: Watch) -> Iterator[Replication]:
        seed, stream, condition, replications, methods, _ = asked
        factors = self.conditions[condition]
        with _Listener() as listener:
            for number, rng in generators(seed, (stream, condition), replications):
                place[0] = number
                done = self._replication(factors, methods, rng, place, listener)
                # What a process says only once, as on an import or a compilation, would be counted once for each
                # core. So a warning counts only if it comes again on the same data.
                if not listener.sites <= _recurring and not self.raises:
                    listener.sites.clear()
                    rng = generator(seed, stream, condition, number)
                    done = self._replication(factors, methods, rng, place, listener)
                    _recurring.update(listener.sites)
                listener.sites.clear()
                yield done

    def _replication(
        self,
        factors: Mapping[str, Any],
        methods: tuple[int, ...],
        rng: np.random.Generator,
        place: Watch,
        listener: "_Listener",
    ) -> Replication:
        place[1] = DRAWING
        # Code that draws from a global generator, as scipy.stats does by default, gets this stream too.
        bits: Any = rng.bit_generator
        _make_global(bits)
        random.seed(bits.state["state"]["state"])
        known = {**factors, "rng": rng}
        try:
            known["data"] = self.generate(known)
            truth = _truth(self.truth, known)
        except NOT_DATA:
            raise
        except Exception as error:
            if self.raises:
                raise
            return None, (), described(error)
        if len(methods) > 1:
            state, spawned, python_state = bits.state, bits.seed_seq.n_children_spawned, random.getstate()
        answers: list[Answer] = []
        for position in methods:
            place[1] = position
            if answers:  # each finds the generators as the drawing left them
                random.setstate(python_state)
                if bits.seed_seq.n_children_spawned != spawned:  # a count that cannot be set back
                    bits = type(bits)(
                        np.random.SeedSequence(bits.seed_seq.entropy, n_children_spawned=spawned)
                    )
                    known["rng"] = np.random.Generator(bits)
                bits.state = state
            _make_global(bits)
            answers.append(self._answer(self.methods[position], known, listener))
        return truth, answers, None

    def _answer(self, method: Call, known: Mapping[str, Any], listener: "_Listener") -> Answer:
        try:
            data = copy.deepcopy(known["data"])
        except (TypeError, NotImplementedError, copy.Error) as error:
            raise Misuse(
                f"The data cannot be copied for each method ({error}). Have generate return arrays or data frames."
            ) from None
        heard: list[str] = []
        value, failure, listener.heard = None, None, heard
        start = perf_counter()
        try:
            value = method(known, data)
        except NOT_DATA:
            raise
        except Exception as error:
            if self.raises:
                raise
            failure = described(error)
        seconds, listener.heard = perf_counter() - start, None
        if listener.has_shown:
            listener.forget()
        # A function may fill the same dict again for the next method.
        return value.copy() if type(value) is dict else value, failure, heard, seconds


def _truth(given: GivenTruth, known: Mapping[str, Any]) -> Truth:
    if given is None or isinstance(given, float):
        return given
    value: Any = given(known) if isinstance(given, Call) else given
    if not hasattr(value, "keys"):
        return float(value)
    return {
        estimand: None if one is None else float(one(known) if isinstance(one, Call) else one)
        for estimand, one in labelled(value).items()
    }


class _Listener:
    """Hears the warnings that the script's filters let through. The filters themselves are left alone."""

    def __enter__(self) -> "_Listener":
        self.heard: list[str] | None = None  # None outside a method, where a warning is shown as usual
        self.sites: set[tuple[object, ...]] = set()
        self._usual, warnings.showwarning = warnings.showwarning, self._hear
        self.forget()
        return self

    def __exit__(self, *_: object) -> None:
        warnings.showwarning = self._usual

    def forget(self) -> None:
        """Python shows a warning once for each place, until the filters are touched. This touches them."""
        with warnings.catch_warnings():
            self.has_shown = False

    def _hear(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: Any = None,
        line: str | None = None,
    ) -> None:
        site = category.__name__, filename, lineno
        if self.heard is None:
            if site not in _shown:
                _shown.add(site)
                self._usual(message, category, filename, lineno, file, line)
            self.forget()  # a method may warn from the same place
            return
        self.has_shown = True
        self.sites.add(site)
        if not any(text.startswith(f"{category.__name__}:") for text in self.heard):
            self.heard.append(f"{category.__name__}: {message}")
