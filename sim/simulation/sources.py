"""The contract between a study and whatever computes its replications, in any language.

A caller describes the study with ``study.Options``, and hands it a source::

    with study.ending_on_error():
        study.run(study.Options(conditions={"n": [10, 30]}, methods=("mean", "median")), source)

``conditions.named(options.conditions)`` gives each condition's name and its factors' values. Reading the answers,
scheduling, checkpoints, measures and tables are all on this side of the contract.

A source must be picklable. It is called in a worker, once for each chunk, as
``source(asked, place)``, and yields one ``Replication`` for each number in ``asked.replications``, in order.

- What it yields, but for the seconds, depends only on the seed, the stream, the condition's name and the
  replication's number, and not on which other methods are asked for. Some replications are asked for twice, to test that.
- Before each piece of work it sets ``place[0]`` to the replication's number, and ``place[1]`` to ``DRAWING`` or to
  the method's position. A hang or a crash is named from these.
- A failure of the author's code is data, and is yielded. What the source raises stops the run; a ``PreregError``
  does so with its sentence.

Outside a step, ``study.run`` calls the source in its own process, for a few replications, and returns their rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sim.engine.campaign import DRAWING, IDLE, Watch
from sim.engine.reach import Reaches, Walker

__all__ = ["DRAWING", "IDLE", "Answer", "Asked", "Replication", "Source", "Truth", "Watch"]

Truth = float | Mapping[str, float | None] | None  # one for all, one by estimand, or none


class Asked(NamedTuple):
    seed: str
    stream: str
    condition: str
    replications: range
    methods: tuple[int, ...]  # their positions among the study's
    is_timed: bool


# These are plain tuples, since a named one takes a twentieth of a simple replication to make.

# What one method's function made of one data set: its value as it was returned (a number, a dict, or a list of
# dicts, where NaN stands for a missing value), its failure, its warnings and its seconds. Failures and warnings
# are spelt ``Kind: message``.
Answer = tuple[Any, str | None, Sequence[str], float]

# The truth; an answer for each method that was asked for; and the failure of drawing the data or the truth, in
# which case there are no answers.
Replication = tuple[Truth, Sequence[Answer], str | None]


class Source(Protocol):
    def __call__(self, asked: Asked, place: Watch) -> Iterable[Replication]: ...

    def only(self, condition: str) -> "Source":
        """A smaller source, for that condition's workers."""

    def reaches(self, walker: Walker, methods: Sequence[str]) -> Reaches:
        """What its results depend on, so that a later run can tell which to reuse."""
