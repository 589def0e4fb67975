"""Patients followed over equal periods."""

from dataclasses import dataclass
from functools import cached_property

from sim.arrays import Flags, Floats, Ints
from sim.survival.features import standard_scores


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
        return standard_scores(self.covariates)
