"""The one generator: a world draws trials, and knows its own truth."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from sim.arrays import Floats, Ints
from sim.study.model import copulas, generating
from sim.study.model.margins import Binary, Covariate, Margin, Tabulated
from sim.study.model.mechanism import HIDDEN, Mechanism, Parameters, Term
from sim.survival.cohort import Cohort, Schema
from sim.survival.columns import Column, Recipe

EXTREME_PROPENSITY = 0.05


@dataclass(frozen=True)
class Population:
    """Patients before treatment: covariates, propensities, and each term of the hazard and of loss, by patient."""

    covariates: Floats
    propensity: Floats
    terms: Floats
    loss_terms: Floats


@dataclass(frozen=True)
class World:
    regime: str
    margin_set: str
    size: int
    parameters: Parameters
    mechanism: Mechanism
    copula: copulas.Copula
    margins: Mapping[str, Margin | Tabulated]
    covariates: Mapping[str, Covariate]
    periods: int
    width: float
    unmeasured: tuple[str, ...] = ()  # the last of the covariates, which no pipeline sees

    def with_parameters(self, **changes: float) -> "World":
        parameters = Parameters.model_validate(self.parameters.model_dump() | changes)
        return replace(
            self, parameters=parameters, copula=copulas.at_tau(self.copula.family, parameters.correlation)
        )

    def with_redrawn_margins(self, rng: np.random.Generator) -> "World":
        margins = {name: self.margins[name] for name in self.covariates}
        redrawn = {
            n: m.redrawn(rng, self.covariates[n]) for n, m in margins.items() if not isinstance(m, Tabulated)
        }
        return replace(self, margins=margins | redrawn)

    @property
    def dimensions(self) -> int:
        """Normals to a patient: the copula's shared ones, one for each covariate, and the hidden variable."""
        return copulas.SHARED + len(self.covariates) + 1

    def _coef(self, term: Term) -> float:
        return term.coef * (self.parameters.curvature if term.curved else 1.0)

    def _shapes(self, terms: tuple[Term, ...]) -> Floats:
        months = self.width * np.arange(self.periods, dtype=np.float64)
        constant, decay = np.ones(self.periods), self.parameters.decay
        shapes = [t.time.at(months, decay) if t.time else constant for t in terms]
        return np.array(shapes).reshape(-1, self.periods)

    @cached_property
    def time_shapes(self) -> Floats:
        """Each hazard term's function of time, by period."""
        return self._shapes(self.mechanism.hazard)

    @cached_property
    def time_effects(self) -> Floats:
        """The same, times the coefficients: periods by terms."""
        return np.asarray(self.time_shapes.T * [self._coef(term) for term in self.mechanism.hazard])

    @cached_property
    def schema(self) -> Schema:
        names = tuple(name for name in self.covariates if name not in self.unmeasured)
        return Schema(names, tuple(n for n in names if not isinstance(self.margins[n], Binary)), self.periods)

    @cached_property
    def _plan(self) -> tuple[Floats, Ints, Floats]:
        """The factors, places and assignment that ``generating.write_terms`` takes."""
        hazard, treatment, loss = self.mechanism.hazard, self.mechanism.treatment, self.mechanism.loss
        terms, known = hazard + treatment + loss, {**self.covariates, HIDDEN: _STANDARD}
        factors = list(dict.fromkeys(factor for term in terms for factor in term.x))
        places = np.full((len(terms), max((len(term.x) for term in terms), default=0)), -1)
        for row, term in zip(places, terms, strict=True):
            row[: len(term.x)] = [factors.index(factor) for factor in term.x]
        rows = [
            (list(known).index(f.of), generating.SHAPES.index(f.shape), *f.constants(known[f.of]))
            for f in factors
        ]
        assignment = [self.parameters.strength * self._coef(term) for term in treatment]
        padded = np.array([0.0] * len(hazard) + assignment + [0.0] * len(loss))
        return np.array(rows, np.float64).reshape(-1, 5), places, padded

    @cached_property
    def _hazard_effects(self) -> Floats:
        return _effects(
            self.mechanism.hazard, self.time_effects, self.parameters.baseline, self.parameters.effect
        )

    @cached_property
    def _loss_effects(self) -> Floats:
        """Nobody is lost after the last period, which therefore has no row."""
        terms, share = self.mechanism.loss, 1 - (1 - self.parameters.censoring) ** (1 / self.periods)
        by_period = self._shapes(terms).T[:-1] * [self._coef(term) for term in terms]
        return _effects(terms, by_period, special.logit(share), 0.0)

    def population(self, normals: Floats) -> Population:
        normals = np.ascontiguousarray(normals, np.float64)
        x = np.ascontiguousarray(self.copula.scores(normals[copulas.SHARED : -1], normals[: copulas.SHARED]))
        factors, places, assignment = self._plan
        n = normals.shape[1]
        if x.shape != (len(self.covariates), n):
            raise ValueError(f"a population needs {self.dimensions} normals for each patient")
        for row, (name, covariate) in enumerate(self.covariates.items()):
            x[row] = self.margins[name].values(-x[row] if covariate.reversed else x[row], covariate)
        terms, propensity = np.empty((len(places), n)), np.empty(n)
        generating.write_terms(x, normals[-1], factors, places, assignment, terms, propensity)
        in_hazard = len(self.mechanism.hazard)
        in_both = in_hazard + len(self.mechanism.treatment)
        return Population(x[: len(self.schema.names)], propensity, terms[:in_hazard], terms[in_both:])

    @cached_property
    def modifies_effect(self) -> bool:
        return any(term.treated for term in self.mechanism.hazard)

    def hazard_terms(self, people: Population, treatment: Floats | float) -> Floats:
        return (
            _in_arm(self.mechanism.hazard, people.terms, treatment) if self.modifies_effect else people.terms
        )

    def survival(self, people: Population, treatment: Floats | float) -> Floats:
        """S(1), ..., S(K), by period and patient."""
        count, n = people.terms.shape
        if count != len(self.mechanism.hazard):
            raise ValueError("these people are from a world with other terms")
        alive, arm = np.empty((self.periods, n)), np.full(n, treatment, np.float64)
        generating.write_survival(np.ascontiguousarray(people.terms), self._hazard_effects, arm, alive)
        return alive

    def draw(self, rng: np.random.Generator) -> tuple[Cohort, Population]:
        """One trial. A censored patient is lost at the end of a period that they survived."""
        n = self.size
        people = self.population(rng.standard_normal((self.dimensions, n)))
        treated, followed, event = np.empty(n, np.bool_), np.empty(n, np.int64), np.empty(n, np.bool_)
        generating.write_outcomes(
            rng.random((3, n)),
            people.propensity,
            people.terms,
            self._hazard_effects,
            people.loss_terms,
            self._loss_effects,
            treated,
            followed,
            event,
        )
        return Cohort(self.schema, people.covariates, treated, followed, event), people

    @cached_property
    def oracle_rows(self) -> list[int]:
        """The hazard's terms that were measured."""
        unseen = {HIDDEN, *self.unmeasured}
        return [
            row for row, term in enumerate(self.mechanism.hazard) if unseen.isdisjoint(f.of for f in term.x)
        ]

    @cached_property
    def oracle_recipe(self) -> Recipe:
        """Over a population's terms: the baseline's time terms, and every true term that was measured."""
        return Recipe.of(
            (Column(row, period=self.time_shapes[row]) for row in self.oracle_rows), self.periods
        )

    def covariate_effect(self, people: Population) -> Floats:
        """The true log-odds less intercept, treatment and baseline, by patient and period."""
        varies = np.array([bool(term.x) for term in self.mechanism.hazard])
        effect: Floats = people.terms[varies].T @ self.time_effects[:, varies].T
        return effect

    def truth(self, rng: np.random.Generator, log2_points: int) -> dict[str, float]:
        """ΔRMST and the overlap, on one scrambling of Sobol' points. Scramblings give the error."""
        from scipy.stats import qmc

        points = qmc.Sobol(self.dimensions, rng=rng).random_base2(log2_points)
        people = self.population(special.ndtri(points.T + 2.0**-31))  # half a cell, so that none is 0
        treated, control = self.survival(people, 1.0), self.survival(people, 0.0)
        propensity = people.propensity
        return {
            "truth": self.width * float((treated - control)[:-1].sum(axis=0).mean()),
            "treated": float(propensity.mean()),
            "extreme": float((np.abs(propensity - 0.5) > 0.5 - EXTREME_PROPENSITY).mean()),
            "risk": 1 - float((propensity * treated[-1] + (1 - propensity) * control[-1]).mean()),
        }


def _effects(terms: tuple[Term, ...], by_period: Floats, intercept: float, effect: float) -> Floats:
    """The table that ``generating.write_survival`` takes."""
    table = np.empty((len(by_period) + 1, len(terms) + 2))
    table[:-1, :-2], table[:-1, -2:] = by_period, (intercept, effect)
    table[-1] = [*(term.treated for term in terms), False, True]
    return table


def _in_arm(terms: tuple[Term, ...], values: Floats, treatment: Floats | float) -> Floats:
    return values * np.where([[term.treated] for term in terms], treatment, 1.0)


_STANDARD = Covariate(centre=0)
