"""How a fit spends its degrees of freedom, and how much of a true effect its design can hold."""

import numpy as np

from sim.arrays import Flags, Floats
from sim.survival.fit import HazardFit


def eigenvalues(fit: HazardFit) -> Floats:
    """The eigenvalues of (H + λP)⁻¹H, largest first, with those beyond the design's rank set to zero."""
    root = np.linalg.cholesky(fit.bayesian_covariance)
    values = np.linalg.eigvalsh(root.T @ fit.information @ root)[::-1]
    return np.where(values > 1e-9, values, 0.0)


def effective_directions(values: Floats) -> float:
    """The participation ratio: m for m equal eigenvalues, and fewer as they grow unequal."""
    return float(values.sum() ** 2 / (values**2).sum())


def gini(values: Floats) -> float:
    """Gini's coefficient of the non-zero eigenvalues: 0 if they are equal."""
    spent = values[values > 0]
    return float(np.abs(spent[:, None] - spent).mean() / (2 * spent.mean()))


def alignment(
    rows: Floats, penalised: Flags, penalty: float, effect: Floats, weights: Floats
) -> tuple[float, float]:
    """Expressivity ‖Πg‖²/‖g‖² and retention ‖SΠg‖²/‖Πg‖², under ridge, in the weighted norm.

    The effect g and the penalised columns are first residualised on the unpenalised ones. Π projects
    on what is left of those columns, and S is their ridge smoother.
    """
    sizes, power, total = kernel_modes(rows, penalised, effect, weights)
    return float(power.sum() / total), float(power @ (sizes / (sizes + penalty)) ** 2 / power.sum())


def cumulative_power(rows: Floats, penalised: Flags, modes: float, effect: Floats, weights: Floats) -> float:
    """The share of ‖g‖² in the leading modes of ridge's kernel (Canatar, Bordelon and Pehlevan 2021).

    It is linear between whole numbers of modes, and rises to the expressivity. See ``alignment``.
    """
    _, power, total = kernel_modes(rows, penalised, effect, weights)
    return float(power[::-1] @ np.clip(modes - np.arange(len(power)), 0, 1) / total)


def kernel_modes(
    rows: Floats, penalised: Flags, effect: Floats, weights: Floats
) -> tuple[Floats, Floats, float]:
    """The kernel's non-zero eigenvalues, smallest first, the effect's power in each mode, and its whole power."""
    stacked = np.column_stack([rows, effect]) * np.sqrt(weights)[:, None]
    gram = stacked.T @ stacked
    rest = np.append(penalised, True)
    crossed = gram[np.ix_(~rest, rest)]
    left = gram[np.ix_(rest, rest)] - crossed.T @ np.linalg.solve(gram[np.ix_(~rest, ~rest)], crossed)
    sizes, directions = np.linalg.eigh(left[:-1, :-1])
    spanned = sizes > 1e-9 * sizes[-1]
    sizes = sizes[spanned]
    return sizes, (left[-1, :-1] @ directions[:, spanned]) ** 2 / sizes, left[-1, -1]
