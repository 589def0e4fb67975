"""Patients followed over equal periods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Schema:
    """What is recorded. Covariates that are not continuous are 0 or 1."""

    names: tuple[str, ...]
    continuous: tuple[str, ...]
    periods: int

    @cached_property
    def continuous_rows(self) -> list[int]:
        return [self.names.index(name) for name in self.continuous]


@dataclass(frozen=True, eq=False)
class Cohort:
    schema: Schema
    covariates: Floats  # covariates by patients
    treatment: Flags
    periods_at_risk: Ints
    event: Flags

    @cached_property
    def standardised(self) -> Floats:
        """Each covariate less its mean, over its standard deviation; zero if it is constant."""
        n = len(self.treatment)
        centred: Floats = self.covariates - self.covariates.sum(axis=1, keepdims=True) / n
        spread = np.sqrt(np.vecdot(centred, centred) / n)
        spread[spread < 1e-12] = np.inf
        centred /= spread[:, None]
        return centred
