"""The one generator: a world draws trials, and knows its own truth."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from sim.arrays import Flags, Floats, Ints
from sim.study.model import copulas
from sim.study.model.margins import Binary, Covariate, Margin, Tabulated
from sim.study.model.mechanism import HIDDEN, Factor, Mechanism, Parameters, Term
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
    def _plan(self) -> tuple[list[Factor], Ints, Floats, Floats]:
        """The distinct factors; each term's, padded with -1; the treatment model; and who is still followed."""
        terms = self.mechanism.hazard + self.mechanism.treatment + self.mechanism.loss
        factors = list(dict.fromkeys(factor for term in terms for factor in term.x))
        places = np.full((max(1, *(len(term.x) for term in terms)), len(terms)), -1)
        for number, term in enumerate(terms):
            places[: len(term.x), number] = [factors.index(factor) for factor in term.x]
        assignment = self.parameters.strength * np.array([self._coef(t) for t in self.mechanism.treatment])
        lost = 1 - (1 - self.parameters.censoring) ** (np.arange(1, self.periods) / self.periods)
        return factors, places, assignment, lost

    def population(self, normals: Floats) -> Population:
        x = self.copula.scores(normals[copulas.SHARED : -1], normals[: copulas.SHARED])
        known = {HIDDEN: (normals[-1], _STANDARD)}
        for row, (name, covariate) in zip(x, self.covariates.items(), strict=True):
            row[:] = self.margins[name].values(-row if covariate.reversed else row, covariate)
            known[name] = row, covariate
        factors, places, assignment, _ = self._plan
        values = np.array([*(factor.values(*known[factor.of]) for factor in factors), np.ones(x.shape[1])])
        terms = values[places[0]]
        for further in places[1:]:
            terms *= values[further]
        in_hazard = len(self.mechanism.hazard)
        in_both = in_hazard + len(assignment)
        propensity = special.expit(assignment @ terms[in_hazard:in_both])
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
        log_odds = self.time_effects @ self.hazard_terms(people, treatment)
        log_odds += self.parameters.baseline + self.parameters.effect * treatment
        alive = np.exp(log_odds, out=log_odds)
        alive += 1
        for k in range(1, self.periods):
            alive[k] *= alive[k - 1]
        return np.reciprocal(alive, out=alive)

    def draw(self, rng: np.random.Generator) -> tuple[Cohort, Population]:
        """One trial. A censored patient is lost at the end of a period that they survived."""
        people = self.population(rng.standard_normal((self.dimensions, self.size)))
        coin, fate, loss = rng.random((3, self.size))
        treated = coin < people.propensity
        event_period = (self.survival(people, treated.astype(np.float64)) > fate).sum(axis=0) + 1
        last_seen = 1 + self._periods_kept(people, treated, loss)
        followed, event = np.minimum(event_period, last_seen), event_period <= last_seen
        return Cohort(self.schema, people.covariates, treated, followed, event), people

    def _periods_kept(self, people: Population, treated: Flags, loss: Floats) -> Ints:
        lost, terms = self._plan[-1], self.mechanism.loss
        if not terms:
            return lost.searchsorted(loss)
        effects = self._shapes(terms).T[:-1] * [self._coef(term) for term in terms]
        log_odds = special.logit(lost[0]) + effects @ _in_arm(
            terms, people.loss_terms, treated.astype(np.float64)
        )
        return np.asarray((1 - special.expit(-log_odds).cumprod(axis=0) < loss).sum(axis=0))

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


def _in_arm(terms: tuple[Term, ...], values: Floats, treatment: Floats | float) -> Floats:
    return values * np.where([[term.treated] for term in terms], treatment, 1.0)


_STANDARD = Covariate(centre=0)
