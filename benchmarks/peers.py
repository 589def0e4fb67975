"""The trace-matched fit, as a careful user of scikit-learn or glum would write it.

Fits start from the last one. Brent's method works on log λ, in a bracket of two decades to each side of the
number of events, and stops at five digits of λ.
"""

import numpy as np
from glum import GeneralizedLinearRegressor
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

_UNPENALISED = 1e4  # scikit-learn penalises every column, so the treatment's is made too large to feel it


def scikit_learn(x, y):
    """Returns the coefficients as a function of λ. The first two columns are the intercept and treatment."""
    model = LogisticRegression(solver="newton-cholesky", warm_start=True, tol=1e-7)
    scale = np.r_[_UNPENALISED, np.ones(x.shape[1] - 2)]
    features = x[:, 1:] * scale

    def fit(penalty):
        model.set_params(C=1 / penalty).fit(features, y)
        return np.r_[model.intercept_, model.coef_[0] * scale]

    return fit


def glum(x, y):
    weights = np.r_[0.0, np.ones(x.shape[1] - 2)]
    model = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=0, P2=weights, solver="irls-ls", warm_start=True, gradient_tol=1e-7
    )
    features = np.asfortranarray(x[:, 1:])

    def fit(penalty):
        model.set_params(alpha=penalty / len(y)).fit(features, y)
        return np.r_[model.intercept_, model.coef_]

    return fit


LIBRARIES = {"scikit-learn": scikit_learn, "glum": glum}


def person_periods(design, followed, event):
    y = np.zeros(followed.sum())
    y[np.cumsum(followed) - 1] = event
    return design.rows(followed), y


def at_penalty(fit, x, penalty):
    """The coefficients, H, and (H + λP)⁻¹."""
    coef = fit(penalty)
    mean = expit(x @ coef)
    root = x * np.sqrt(mean * (1 - mean))[:, None]
    information = root.T @ root
    return coef, information, np.linalg.inv(information + penalty * np.diag(np.arange(x.shape[1]) > 1))


def matched(library, x, y, target):
    """λ, and the fit there."""
    fit, last = library(x, y), {}

    def gap(log_penalty):
        last[log_penalty] = _, information, inverse = at_penalty(fit, x, np.exp(log_penalty))
        return np.vdot(inverse, information) - target

    centre = np.log(y.sum())
    root = brentq(gap, centre - np.log(100), centre + np.log(100), xtol=1e-5)
    return np.exp(root), last[root]
