"""Whether the two arms hold comparable patients."""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats
from sim.estimation.selection import ChosenTerms
from sim.survival.cohort import Cohort
from sim.survival.design import Design
from sim.survival.fit import fit_hazard

EXTREME = 0.05


@dataclass(frozen=True)
class Overlap:
    """How alike the arms are, by a logistic model of the propensity. Pairs give the treated arm, then the control arm.

    Attributes:
        ranges: the lowest and highest propensity.
        extreme: the share of patients whose propensity is within ``EXTREME`` of 0 or 1.
        effective_sizes: Kish's, under inverse probability weights.
        balance: each covariate's standardised mean difference, as it is and under those weights.
    """

    ranges: tuple[tuple[float, float], ...]
    extreme: float
    effective_sizes: tuple[float, ...]
    balance: dict[str, tuple[float, float]]

    @property
    def disjoint(self) -> bool:
        return self.ranges[0][0] > self.ranges[1][1]


def overlap(cohort: Cohort, selection: ChosenTerms) -> Overlap:
    treated, x = cohort.treatment, cohort.standardised
    chosen = [term for term in selection.terms if term.at_baseline]
    subject = np.array([np.ones(len(treated)), *(term.values(x) for term in chosen)])
    design = Design.from_columns(subject, np.ones((len(subject), 1)), np.arange(len(subject)) > 0)
    # A hazard over one period is a logistic regression. The light penalty keeps a separated one finite.
    coef = fit_hazard(design, np.ones(len(treated), dtype=np.int64), treated, penalty=0.1).coef
    propensity = 1 / (1 + np.exp(-np.clip(coef @ subject, -30, 30)))
    weights = 1 / np.where(treated, propensity, 1 - propensity)
    arms = treated, ~treated
    spread = np.maximum(np.sqrt(sum(x[:, arm].var(axis=1) for arm in arms) / 2), 1e-12)

    def differences(weights: Floats) -> list[float]:
        one, zero = (x @ (weights * arm) / (weights @ arm) for arm in arms)
        return list(map(float, (one - zero) / spread))

    pairs = zip(differences(np.ones(len(treated))), differences(weights), strict=True)
    return Overlap(
        tuple((float(propensity[arm].min()), float(propensity[arm].max())) for arm in arms),
        float(np.mean(np.abs(propensity - 0.5) > 0.5 - EXTREME)),
        tuple(float(weights[arm].sum() ** 2 / (weights[arm] ** 2).sum()) for arm in arms),
        dict(zip(cohort.schema.names, pairs, strict=True)),
    )
