"""The covariates' marginal distributions, from the few summaries that a trial publishes, or as declared."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr, ndtri

from prereg.protocol import Section
from sim.arrays import Floats


class Covariate(Section):
    """How a covariate enters a mechanism: as (x - centre) / scale, after the logarithm if ``log``."""

    centre: float
    scale: float = Field(default=1.0, gt=0)
    log: bool = False
    reversed: bool = False  # falls as the others rise

    def analysed(self, value: float) -> float:
        return float(np.log(value)) if self.log else value


@lru_cache(maxsize=64)
def _threshold(count: int, n: int) -> float:
    return float(ndtri(1 - count / n))


class Binary(Section):
    n: int = Field(gt=1)
    count: int = Field(gt=0)

    def values(self, scores: Floats, covariate: Covariate) -> Floats:
        return (scores > _threshold(self.count, self.n)).astype(np.float64)

    def redrawn(self, rng: np.random.Generator, covariate: Covariate) -> "Binary":
        """What another trial of the same size would have published."""
        count = int(np.clip(rng.binomial(self.n, self.count / self.n), 1, self.n - 1))
        return self.model_copy(update={"count": count})


class Tail(Section):
    value: float
    count: int = Field(gt=0)


class Continuous(Section):
    """A quantile function through the published points, linear in the normal score between them.

    The extremes of n patients stand at probabilities 1/(n+1) and n/(n+1), and nothing lies beyond them.
    """

    n: int = Field(gt=3)
    min: float
    median: float
    max: float
    above: Tail | None = None
    borrowed_from: str | None = None

    @cached_property
    def knots(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        points = [(1 / (self.n + 1), self.min), (0.5, self.median), (self.n / (self.n + 1), self.max)]
        if self.above:
            points.append((1 - self.above.count / self.n, self.above.value))
        shares, values = zip(*sorted(points), strict=True)
        return tuple(ndtri(shares)), values

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if not all(np.diff(points).min() >= 0 for points in self.knots):
            raise ValueError("min, median, above and max contradict each other")
        return self

    def values(self, scores: Floats, covariate: Covariate) -> Floats:
        """On the scale that pipelines see, which is the logarithm if the covariate says so."""
        at, values = self.knots
        return np.asarray(np.interp(scores, at, np.log(values) if covariate.log else values))

    def redrawn(self, rng: np.random.Generator, covariate: Covariate) -> "Continuous":
        """What another trial of the same size would have published."""
        at, values = self.knots  # continued in straight lines, since another trial may have other extremes
        quantiles = make_interp_spline(at, np.log(values) if covariate.log else values, k=1)
        sample = quantiles(rng.standard_normal(self.n))
        sample = np.exp(sample) if covariate.log else sample
        count = int((sample > self.above.value).sum()) if self.above else 0
        return Continuous(
            n=self.n,
            min=float(sample.min()),
            median=float(np.median(sample)),
            max=float(sample.max()),
            above=Tail(value=self.above.value, count=count) if self.above and 0 < count < self.n else None,
        )


Margin = Binary | Continuous


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A quantile function at normal scores, on the scale that pipelines see."""

    at: Floats
    quantiles: Floats

    def values(self, scores: Floats, covariate: Covariate) -> Floats:
        return np.asarray(np.interp(scores, self.at, self.quantiles))


_PARAMETERS = {
    "normal": ("mean", "sd"),
    "lognormal": ("meanlog", "sdlog"),
    "gamma": ("shape", "scale"),
    "uniform": ("min", "max"),
    "student": ("df", "location", "scale"),
    "beta": ("a", "b", "min", "max"),
}


class Declared(Section):
    """A binary variable's probability, a named distribution, or points of any quantile function."""

    probability: float | None = Field(default=None, ge=0.02, le=0.98)
    distribution: Literal["normal", "lognormal", "gamma", "uniform", "student", "beta"] | None = None
    parameters: tuple[float, ...] = ()
    quantiles: tuple[tuple[float, float], ...] = Field(default=(), max_length=200)
    centre: float | None = None
    scale: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.probability, self.distribution, self.quantiles))) != 1:
            raise ValueError("give one of probability, distribution and quantiles")
        if len(self.parameters) != len(names := _PARAMETERS.get(self.distribution or "", ())):
            raise ValueError(f"its parameters are [{', '.join(names)}]")
        return self

    def margin(self, covariate: Covariate) -> Binary | Tabulated:
        if self.probability:
            return Binary(n=10**9, count=round(10**9 * self.probability))
        if self.quantiles:
            shares, values = np.array(self.quantiles).T
            at = ndtri(shares)
        else:
            at = np.linspace(-5, 5, 1001)
            values = self._quantiles(ndtr(at))
        if not (
            np.isfinite([at, values]).all()
            and len(at) > 1
            and min(np.diff(at)) > 0
            and min(np.diff(values)) >= 0
        ):
            raise ValueError(
                "a distribution's parameters are impossible, or its quantiles do not rise between 0 and 1"
            )
        if covariate.log and values[0] <= 0:
            raise ValueError("a covariate that enters as a logarithm must stay above zero")
        return Tabulated(at, np.log(values) if covariate.log else values)

    def _quantiles(self, shares: Floats) -> Floats:
        from scipy import stats

        *shape, a, b = self.parameters
        with np.errstate(all="ignore"):
            frozen = {
                "normal": lambda: stats.norm(a, b),
                "lognormal": lambda: stats.lognorm(b, scale=np.exp(a)),
                "gamma": lambda: stats.gamma(a, scale=b),
                "uniform": lambda: stats.uniform(a, b - a),
                "student": lambda: stats.t(*shape, a, b),
                "beta": lambda: stats.beta(*shape, a, b - a),
            }[self.distribution or ""]()
            return np.asarray(frozen.ppf(shares))
