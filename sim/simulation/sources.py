"""The contract between a study and whatever computes its replications, in any language.

A caller describes the study with ``study.Options``, and hands it a source::

    with study.ending_on_error():
        study.run(study.Options(conditions={"n": [10, 30]}, methods=("mean", "median")), source)

``conditions.named(options.conditions)`` gives each condition's name and its factors' values. Reading the answers,
scheduling, checkpoints, measures and tables are all on this side of the contract.

A source must be picklable. It is called in a worker, once for each chunk, as
``source(seed, stream, condition, replications, place)``, and yields one ``Replication`` for each number in
``replications``, in order.

- What it yields, but for the seconds, depends only on the seed, the stream, the condition's name and the
  replication's number. Some replications are asked for twice, to test that.
- Before each piece of work it sets ``place[0]`` to the replication's number, and ``place[1]`` to ``DRAWING`` or to
  the method's position. A hang or a crash is named from these.
- A failure of the author's code is data, and is yielded. What the source raises stops the run; a ``PreregError``
  does so with its sentence.
- It may have a method ``only(condition)``, which returns a smaller source for that condition's workers.

Outside a step, ``study.run`` calls the source in its own process, for a few replications, and returns their rows.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sim.engine.campaign import DRAWING, Watch

__all__ = ["DRAWING", "Answer", "Replication", "Source", "Truth", "Watch"]

Truth = float | Mapping[str, float | None] | None  # one for all, one by estimand, or none


class Answer(NamedTuple):
    """What one method's function made of one data set. Failures and warnings are spelt ``Kind: message``."""

    value: Any = (
        None  # as it was returned: a number, a dict, or a list of dicts. NaN stands for a missing value
    )
    failure: str | None = None
    warnings: Sequence[str] = ()
    seconds: float = 0.0


class Replication(NamedTuple):
    truth: Truth = None
    answers: Sequence[Answer] = ()  # one for each of the study's methods, in their order
    failure: str | None = None  # of drawing the data or the truth; there are then no answers


Source = Callable[[str, str, str, range, Watch], Iterable[Replication]]
