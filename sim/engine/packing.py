"""Sending an author's functions to a new process, with their globals as they stand, and with no generator of their own.

A copy of a generator would start from the same state in every chunk, and replications would repeat each other.
"""

import functools
import io
import pickle
import random
from collections.abc import Callable
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from prereg.errors import BadInput
from sim.engine.campaign import Chunk
from sim.engine.reach import CACHED

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
ADVICE = "so replications would repeat each other. Give the function a parameter `rng`, and draw from that."


def global_generator(place: int) -> Any:
    return (np.random.normal.__self__, random.gauss.__self__)[place]  # type: ignore[attr-defined]


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CACHED) and (item.__module__ == "__main__" or "<locals>" in item.__qualname__):
            return _cached, (item.__wrapped__, item.cache_parameters())  # a worker cannot look it up by name
        if type(item) is FunctionType and item.__globals__.get("__name__") == "__main__":
            return self._dynamic_function_reduce(item)  # even if it took the name of one that it wraps
        if not isinstance(item, GENERATORS):
            return super().reducer_override(item)
        for place in range(2):
            if item is global_generator(place):  # as every distribution of scipy.stats holds one
                return global_generator, (place,)
        raise BadInput(f"A function uses a random generator that was made outside it, {ADVICE}")


def pack(chunk: Chunk) -> bytes:
    out = io.BytesIO()
    try:
        Pickler(out).dump(chunk)
    except (TypeError, NotImplementedError, pickle.PicklingError) as error:
        raise BadInput(
            f"The study cannot be sent to a worker: {error}. Move that object into a module which the script imports."
        ) from None
    return out.getvalue()
