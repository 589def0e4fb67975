"""Mechanisms as data: sums of terms, each a coefficient times functions of covariates and of time."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from prereg.protocol import Section
from sim.arrays import Floats
from sim.study.model.margins import Covariate

HIDDEN = "hidden"  # a standard normal variable that no pipeline sees


class Parameters(Section):
    """The seven quantities that a condition fixes and a world draws."""

    strength: float  # multiplies every term of the treatment model
    effect: float  # of treatment on the log-odds of the hazard
    baseline: float  # the intercept of the hazard
    correlation: float = Field(gt=0, lt=1)  # Kendall's τ between covariates
    censoring: float = Field(ge=0, lt=1)  # the share lost by the horizon, were there no events
    curvature: float  # multiplies the terms that are marked as curved
    decay: float = Field(gt=0)  # multiplies the rate of every decay in time


class Factor(Section):
    """A function of one covariate. A step is 1 from ``at`` up; a curve is tanh(rate × x)."""

    of: str
    shape: Literal["linear", "square", "step", "curve"] = "linear"
    at: float | None = None
    rate: float = 1.0

    @model_validator(mode="after")
    def _a_step_has_a_place(self) -> Self:
        if (self.shape == "step") != (self.at is not None):
            raise ValueError("a step needs `at`, and no other shape takes it")
        return self

    def constants(self, covariate: Covariate) -> tuple[float, float, float]:
        """The covariate's centre and scale, and a step's place on that covariate or a curve's rate."""
        return (
            covariate.centre,
            covariate.scale,
            self.rate if self.at is None else covariate.analysed(self.at),
        )

    def __str__(self) -> str:
        forms = {"square": "({x}² − 1)", "step": "[{x} ≥ {at:g}]", "curve": "tanh({rate:g} {x})"}
        return forms.get(self.shape, "{x}").format(x=self.of, at=self.at, rate=self.rate)


class Time(Section):
    """A function of the months t at a period's start: t / months, exp(-t / months), or 1 from months on.

    Or any function at all, as a value for each period.
    """

    shape: Literal["linear", "decay", "step", "periods"]
    months: float = Field(default=0, gt=0)
    values: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _has_what_its_shape_needs(self) -> Self:
        if (self.shape == "periods") != bool(self.values) or bool(self.values) == bool(self.months):
            raise ValueError("the shape `periods` takes `values`, and every other takes `months`")
        return self

    def at(self, t: Floats, decay: float) -> Floats:
        if self.shape == "periods":
            if len(self.values) != len(t):
                raise ValueError(f"a time of the shape `periods` needs {len(t)} values")
            return np.array(self.values)
        if self.shape == "step":
            return (t >= self.months).astype(np.float64)
        return t / self.months if self.shape == "linear" else np.exp(-decay * t / self.months)

    def __str__(self) -> str:
        forms = {"linear": "t/{:g}", "decay": "exp(−t/{:g})", "step": "[t ≥ {:g}]"}
        by_period = f"({', '.join(f'{value:.2f}' for value in self.values)} by period)"
        return forms.get(self.shape, by_period).format(self.months)


def _linear_by_name(value: Any) -> Any:
    return {"of": value} if isinstance(value, str) else value


class Term(Section):
    coef: float
    x: tuple[Annotated[Factor, BeforeValidator(_linear_by_name)], ...] = ()
    time: Time | None = None
    curved: bool = False
    treated: bool = False  # applies to the treated alone

    def __str__(self) -> str:
        return " × ".join(map(str, filter(None, (self.treated and "treatment", *self.x, self.time))))


class Mechanism(Section):
    """Log-odds of treatment, terms of the hazard's log-odds, and terms of the log-odds of loss in a period."""

    treatment: tuple[Term, ...] = ()
    hazard: tuple[Term, ...] = ()
    loss: tuple[Term, ...] = ()

    @model_validator(mode="after")
    def _treatment_is_given_once(self) -> Self:
        if any(term.time or term.treated for term in self.treatment):
            raise ValueError(
                "treatment is assigned at the start, so its terms take neither time nor `treated`"
            )
        return self
