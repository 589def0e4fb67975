"""Sending an author's functions to a worker, with their globals as they stand, and with no generator of their own.

A copy of a generator would start from the same state in every chunk, and replications would repeat each other.
"""

import functools
import io
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np

from prereg.errors import BadInput
from sim.engine.campaign import Chunk

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_CACHED = type(functools.cache(len))
_ADVICE = "so replications would repeat each other. Give the function a parameter `rng`, and draw from that."


def _global_generator(place: int) -> Any:
    return (np.random.normal.__self__, random.gauss.__self__)[place]  # type: ignore[attr-defined]


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, _CACHED) and (item.__module__ == "__main__" or "<locals>" in item.__qualname__):
            return _cached, (item.__wrapped__, item.cache_parameters())  # a worker cannot look it up by name
        if not isinstance(item, _GENERATORS):
            return super().reducer_override(item)
        for place in range(2):
            if item is _global_generator(place):  # as every distribution of scipy.stats holds one
                return _global_generator, (place,)
        raise BadInput(f"A function uses a random generator that was made outside it, {_ADVICE}")


def pack(chunk: Chunk) -> bytes:
    out = io.BytesIO()
    try:
        _Pickler(out).dump(chunk)
    except (TypeError, NotImplementedError, pickle.PicklingError) as error:
        raise BadInput(
            f"The study cannot be sent to a worker: {error}. Move that object into a module which the script imports."
        ) from None
    return out.getvalue()


@contextmanager
def no_outside_draws() -> Iterator[None]:
    """The study's other modules are imported and not sent, so their generators are watched."""
    folder = os.environ.get("PREREG_FOLDER")
    watched = [
        (f"{module.__name__}.{name}", value, pickle.dumps(value))
        for module in list(sys.modules.values())
        if folder and str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder)
        for name, value in vars(module).items()
        if isinstance(value, _GENERATORS) and value not in map(_global_generator, range(2))
    ]
    yield
    for name, value, before in watched:
        if pickle.dumps(value) != before:
            raise BadInput(f"A function draws from {name}, which was made outside it, {_ADVICE}")
