"""Pickling a chunk, the author's functions included, without copying a random generator along with them."""

import contextlib
import io
import pickle
import random
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from prereg.errors import BadInput
from sim.engine.campaign import Chunk

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


def _global_generator(place: int) -> Any:
    return (np.random.normal.__self__, random.gauss.__self__)[place]  # type: ignore[attr-defined]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        if not isinstance(item, _GENERATORS):
            return super().reducer_override(item)
        for place in range(2):
            if item is _global_generator(place):  # as every distribution of scipy.stats holds one
                return _global_generator, (place,)
        raise BadInput(
            "A function uses a random generator that was made outside it, so replications would repeat each "
            "other. Give the function a parameter `rng`, and draw from that."
        )


def pack(chunk: Chunk) -> bytes:
    """The script's functions go with their globals as they stand or, if those cannot be copied, by name."""
    out = io.BytesIO()
    try:
        _Pickler(out).dump(chunk)
    except (TypeError, pickle.PicklingError) as error:
        with contextlib.suppress(TypeError, AttributeError, pickle.PicklingError):
            return pickle.dumps(chunk)
        raise BadInput(f"The study cannot be sent to a worker: {error}. Move that into a module.") from None
    return out.getvalue()


class _EnoughLoaded(BaseException):
    pass


_loading = False


def stop_if_loading() -> None:
    """A worker that has to load the script leaves off where the script would start the study."""
    if _loading:
        raise _EnoughLoaded


def unpack(packed: bytes, script: str | None) -> Chunk:
    """The study's script is loaded only if something is asked of it by name, as a cached function is."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == "__main__" and script and "__worker__" not in sys.modules:
                _load(script)
            return super().find_class(module, name)

    chunk: Chunk = Unpickler(io.BytesIO(packed)).load()
    return chunk


def _load(script: str) -> None:
    global _loading
    main = sys.modules["__main__"] = sys.modules["__worker__"] = types.ModuleType("__worker__")
    main.__file__, _loading = script, True
    with contextlib.suppress(_EnoughLoaded):
        exec(compile(Path(script).read_bytes(), script, "exec"), vars(main))
    _loading = False
