"""How long an audit may run the author's code."""

import math
from dataclasses import dataclass

from prereg.errors import StepFailed
from prereg.verify.verification import Verified

SPARE = 300  # seconds
_MARGIN = 1.5  # on an estimate that the auditor is advised to allow


class OutOfTime(StepFailed):
    """The audit stopped the steps. The message says why, as a clause."""


@dataclass(frozen=True)
class Budget:
    seconds: float | None  # of replay; None if the auditor asked for whole conditions, however long they take
    conditions: int | None = None  # so many of those, or all

    @property
    def for_the_rest(self) -> float:
        """The seconds allowed for all that is not replay: start-up, rebuilding, and steps that are not the engine's."""
        return math.inf if self.seconds is None else self.seconds + SPARE

    @property
    def for_a_pass(self) -> float:
        return (self.seconds or 0) + self.for_the_rest

    def advice(self, seconds: float) -> str:
        """The option for an audit that needs so many seconds of replay. It always asks for more than this budget."""
        minutes = _MARGIN * max(seconds, self.seconds or 0) / 60
        unit = 10 ** max(-1, math.floor(math.log10(max(minutes, 0.1))) - 1)  # two digits
        return f"`--minutes {math.ceil(minutes / unit) * unit:.10g}`"


def as_recorded(study: Verified, cores: int) -> float:
    """The seconds that the author's run would take on so many cores, by their own record.

    It is too little for a run that was resumed or shared among machines, and it is on the author's word.
    """
    circumstances = study.chain.attempts[-1].start.predicate.circumstances
    seconds = sum(step.seconds for step in study.run.predicate.steps)
    seconds *= max(1, circumstances.jobs / cores) if circumstances else 1
    return min(seconds, 1e12) if seconds >= 0 else 0
