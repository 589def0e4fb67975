"""A roughness penalty: the mean squared slope of the fitted surface, by one rule for every representation."""

from dataclasses import replace

import numpy as np

from sim.survival.cohort import Cohort
from sim.survival.design import Design
from sim.survival.representations import Axis, Hierarchical, Wide, represent


def roughened(representation: Axis | Hierarchical | Wide, cohort: Cohort, steps: int) -> Design:
    """The design in which β'Pβ is the linear predictor's squared slope, summed over time and the covariates.

    A slope is a difference, since bins have no derivative: to the next period, or to the value that lies
    1 / ``steps`` of the patients higher in one covariate. Its mean square, over every patient and period, is
    divided by that of the standardised variable's own differences. A straight line thus costs what it does
    under ridge, and a bend or a jump costs more. P depends on the span, and not on its coding or the outcome.
    """
    design = represent(representation, cohort, "none")
    (count, n), penalised = cohort.covariates.shape, design.penalised
    subject, period = design.subject.T[penalised], design.period.T[penalised]
    slopes = np.diff(period) * np.arange(period.shape[1]).std()
    in_time = (subject @ subject.T / n) * (slopes @ slopes.T / max(slopes.shape[1], 1))

    # Copy j of the cohort passes covariate j round in rank order. That keeps every margin, and with it the
    # bins and the scaling. The highest patients, who receive the lowest values, are left out.
    shift, ranked, copy = (
        max(n // steps, 1),
        cohort.covariates.argsort(kind="stable"),
        np.arange(count)[:, None],
    )
    moved = np.repeat(cohort.covariates[:, None], count, axis=1)
    moved[copy, copy, ranked] = cohort.covariates[copy, np.roll(ranked, -shift, axis=1)]
    copies = replace(cohort, covariates=moved.reshape(count, -1), treatment=np.tile(cohort.treatment, count))
    change = represent(representation, copies, "none").subject.T[penalised].reshape(-1, count, n)
    change -= subject[:, None]
    z = cohort.standardised[copy, ranked]
    lengths = np.linalg.norm(z[:, shift:] - z[:, :-shift], axis=1, keepdims=True)
    weights = np.zeros((count, n))
    weights[copy, ranked[:, :-shift]] = 1 / np.where(lengths > 0, lengths, np.inf)
    change *= weights
    flat = change.reshape(len(subject), -1)
    in_covariates = (flat @ flat.T) * (period @ period.T / period.shape[1])
    return Design(design.subject, design.period, penalised, in_time + in_covariates)
