"""Whether two estimates of one quantity are further apart than Monte Carlo error allows.

Under other arithmetic a study may draw other data sets from the same seed. The two numbers are then like two
independent runs of it, and each has its own error.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from prereg import tables
from prereg.run.replay.comparison import Difference, number, text
from prereg.tables import simulations

FALSE_ALARM = 1e-4  # the chance that an honest study is contradicted, over all its comparisons
_ASSUMED_REPLICATIONS = 30  # where neither the table nor the protocol says
# Their usual errors assume normal estimates, and are far too small where a method now and then diverges.
_NOT_MEANS = re.compile(
    r"(?i)(?<![a-z])(empse|e?sd|var|variance|relprec|relerror|becover|ratio|m(in|ax)(imum)?)(?![a-z])"
)


def limit(comparisons: int, replications: float) -> float:
    """The largest two-sample t statistic that chance is allowed.

    Whatever the distribution, a self-normalised sum of N symmetric terms passes x with probability under
    2 exp(−x²/2) (Hoeffding), and the differences between two runs are symmetric. That bound is shared among
    the comparisons, and turned into t by t² = x²(N − 2)/(N − x²), with N the replications of both runs.
    """
    squared, both = 2 * math.log(2 * max(comparisons, 1) / FALSE_ALARM), 2 * replications
    return math.sqrt(squared * (both - 2) / (both - squared)) if both > squared else math.inf


@dataclass(frozen=True)
class Errors:
    """The Monte Carlo errors that a table gives for its own numbers."""

    table: Difference
    planned: int | None  # replications

    def statistic(self, column: str, row: int) -> float | None:
        """How many errors of their difference the two values are apart; None if they have no error to trust."""
        sides = self.table.before, self.table.after
        error = tables.error_column(column, self.table.after)
        measure = self._cell("measure", row) if column == "value" else column.rpartition(".")[2]
        if error is None or _NOT_MEANS.search(measure) or len(sides[0][error]) != len(sides[0][column]):
            return None
        a, b, error_a, error_b = (number(side[name][row]) for name in (column, error) for side in sides)
        if a is None or b is None or error_a is None or error_b is None or error_a == error_b == 0:
            return None
        return abs(a - b) / math.hypot(error_a, error_b)

    def replications(self, column: str, row: int) -> float:
        """Those behind a number, in the rebuilt table."""
        method = column.rpartition(".")[0]
        usable = number(self._cell(f"{method}.nsim", row) or self._cell("nsim", row))
        if usable is None:
            usable = self._usable.get(self._whose(row))
        if usable is None and (attempted := number(self._cell("replications", row))) is not None:
            usable = attempted - (number(self._cell(f"{method.partition('.')[0]}.failed", row)) or 0)
        if usable is None:
            return self.planned or _ASSUMED_REPLICATIONS
        return usable - simulations.left_out(self._cell("value_note", row))

    @cached_property
    def _usable(self) -> dict[tuple[str, ...], float | None]:
        """In the standard tables of measures, the count is a row of its own."""
        return {
            self._whose(row): number(self._cell("value", row))
            for row, measure in enumerate(self.table.after.get("measure", ()))
            if measure == "nsim"
        }

    def _whose(self, row: int) -> tuple[str, ...]:
        return tuple(self._cell(column, row) for column in simulations.WHOSE)

    def _cell(self, column: str, row: int) -> str:
        values = self.table.after.get(column, [])
        return text(values[row]) if row < len(values) else ""
