"""A person-period design matrix, held as its two factors."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sim.arrays import Flags, Floats, Ints


@dataclass(frozen=True, init=False, eq=False)
class Design:
    """Column j, for patient i in period k, is ``subject[i, j] * period[k, j]``.

    Columns are used as given: nothing is centred or scaled, and no intercept is added.

    Args:
        subject: patients by columns.
        period: periods by columns.
        penalised: for each column, whether the penalty applies to it.
        penalty_matrix: P on the penalised columns, symmetric and positive definite. The default is
            the identity, which gives ridge regression.
    """

    subject: Floats
    period: Floats
    penalised: Flags
    penalty_matrix: Floats | None

    def __init__(
        self,
        subject: ArrayLike,
        period: ArrayLike,
        penalised: ArrayLike,
        penalty_matrix: ArrayLike | None = None,
    ) -> None:
        subject = np.asarray(subject, dtype=np.float64)
        period = np.asarray(period, dtype=np.float64)
        mask = np.asarray(penalised)
        if subject.ndim != 2 or period.ndim != 2 or subject.size == 0 or period.size == 0:
            raise ValueError("subject and period must be two-dimensional and not empty")
        width = subject.shape[1]
        if period.shape[1] != width or mask.shape != (width,):
            raise ValueError(
                f"subject has {width} columns, period has {period.shape[1]} and penalised has shape "
                f"{mask.shape}: all three must describe the same columns"
            )
        if mask.dtype != np.bool_ and not np.isin(mask, (0, 1)).all():
            raise ValueError("penalised must hold one true or false for each column")
        for name, values in (("subject", subject), ("period", period)):
            if not np.isfinite(values).all():
                row, column = np.argwhere(~np.isfinite(values))[0]
                raise ValueError(f"{name}[{row}, {column}] is missing or infinite")
        mask = mask.astype(np.bool_)
        if penalty_matrix is not None:
            penalty_matrix = _checked_penalty(penalty_matrix, int(mask.sum()))
        # The kernels run along patients, so each column is kept contiguous.
        subject, period = (np.require(factor, requirements=["F", "W"]) for factor in (subject, period))
        vars(self).update(subject=subject, period=period, penalised=mask, penalty_matrix=penalty_matrix)

    @classmethod
    def from_columns(
        cls, subject: Floats, period: Floats, penalised: Flags, penalty_matrix: Floats | None = None
    ) -> "Design":
        """A design that is not checked, for this package's own use.

        It is made from arrays that are known to be sound, with a row for each column.
        """
        design = object.__new__(cls)
        subject, period = np.ascontiguousarray(subject, np.float64), np.ascontiguousarray(period, np.float64)
        vars(design).update(
            subject=subject.T, period=period.T, penalised=penalised, penalty_matrix=penalty_matrix
        )
        return design

    def setting(self, columns: int | list[int], value: float) -> "Design":
        """The same design with every patient's term in these columns set to one value: an arm, say."""
        if not math.isfinite(value):
            raise ValueError(f"value must be finite, not {value}")
        subject = self.subject.T.copy()
        subject[columns] = value
        return self.from_columns(subject, self.period.T, self.penalised, self.penalty_matrix)

    def among(self, patients: Flags) -> "Design":
        """The same design for some of the patients."""
        subject = self.subject.T.compress(patients, axis=1)
        return self.from_columns(subject, self.period.T, self.penalised, self.penalty_matrix)

    def rows(self, periods_at_risk: Ints) -> Floats:
        """The person-period matrix, patient by patient. The fit itself never needs it."""
        patient, period = np.nonzero(np.arange(len(self.period)) < periods_at_risk[:, None])
        return self.subject[patient] * self.period[period]

    def full_penalty(self) -> Floats:
        """P over all columns, with zeros for the unpenalised ones."""
        size = len(self.penalised)
        cells = np.zeros(size * size)
        cells[:: size + 1] = self.penalised
        full = cells.reshape(size, size)
        if self.penalty_matrix is not None:
            full[np.ix_(self.penalised, self.penalised)] = self.penalty_matrix
        return full


def _checked_penalty(values: ArrayLike, size: int) -> Floats:
    matrix = np.asarray(values, dtype=np.float64)
    if matrix.shape != (size, size):
        raise ValueError(f"penalty_matrix must be {size} by {size}: one row for each penalised column")
    if not np.isfinite(matrix).all() or np.abs(matrix - matrix.T).sum() > 1e-10 * np.abs(matrix).sum():
        raise ValueError("penalty_matrix must be finite and symmetric")
    try:
        pivots = np.linalg.cholesky(matrix).diagonal() ** 2
    except np.linalg.LinAlgError:
        pivots = np.zeros(size)
    # Whether a singular matrix can be factored is left to rounding, and so to the processor.
    if (pivots <= 1e-11 * np.abs(matrix.diagonal())).any():
        raise ValueError("penalty_matrix must be positive definite")
    return matrix
