"""Mechanisms whose structure is drawn at random."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from prereg.errors import BadInput
from sim.engine import generator
from sim.study.campaigns.condition_sets import random_parameters
from sim.study.model.mechanism import Factor, Mechanism, Term, Time
from sim.study.model.study_settings import Grammar, Kind, Range, Settings, Structures
from sim.study.model.world import World

_MOST_DRAWS = 1000


def random_structures(s: Settings, plan: Structures, seed: str) -> dict[str, World]:
    """Families and margin sets take turns. A world's family stands as its regime."""
    turns = list(product(s.margins, plan.grammar.families))
    worlds = {}
    for number in range(plan.worlds):
        margins, family = turns[number % len(turns)]
        world = s.world(next(iter(s.regimes)), margins, s.worlds.size)
        draw = _Draw(plan.grammar, world, generator(seed, "structure", number))
        world = replace(world, regime=family, mechanism=draw.mechanism(family, s.hazard))
        worlds[f"mechanism-{number + 1}"] = world.with_parameters(
            **random_parameters(s, seed, "structure", number)
        )
    return worlds


def _short(value: float) -> float:
    """Three digits, so that a printed mechanism is the one that ran."""
    return float(f"{value:.3g}")


class _Draw:
    def __init__(self, grammar: Grammar, world: World, rng: np.random.Generator) -> None:
        self.grammar, self.world, self.rng = grammar, world, rng

    def mechanism(self, family: str, common: tuple[Term, ...]) -> Mechanism:
        """Every new term confounds: its covariates' part also enters the treatment model."""
        g, kinds = self.grammar, self.grammar.families[family]
        treatment = [
            self.confounding(term, g.linear_sizes)
            for term in common
            if term.x and self.rng.random() < g.linear_share
        ]
        count = self.rng.integers(*g.terms, endpoint=True)
        drawn: dict[tuple[Kind, frozenset[object]], Term] = {}
        for _ in range(_MOST_DRAWS):
            if len(drawn) == count:
                treatment += [self.confounding(term, g.sizes[kind]) for (kind, _), term in drawn.items()]
                return Mechanism(treatment=tuple(treatment), hazard=(*common, *drawn.values()))
            kind = kinds[self.rng.integers(len(kinds))]
            term = self.term(kind)
            drawn.setdefault((kind, frozenset((factor.of, factor.at) for factor in term.x)), term)
        raise BadInput(f"The family {family} has no {count} distinct terms. Lower the grammar's `terms`.")

    def term(self, kind: Kind) -> Term:
        g, schema = self.grammar, self.world.schema
        names = schema.continuous if kind in ("step", "square", "curve") else schema.names
        first, *others = (names[place] for place in self.rng.permutation(len(names)))
        x, time = [Factor(of=first)], None
        match kind:
            case "step":
                covariate = self.world.covariates[first]
                at = covariate.centre + covariate.scale * self.rng.uniform(*g.thresholds)
                x = [Factor(of=first, shape="step", at=_short(math.exp(at) if covariate.log else at))]
            case "square":
                x = [Factor(of=first, shape="square")]
            case "curve":
                x = [Factor(of=first, shape="curve", rate=self.within(g.rates))]
            case "product":
                x.append(Factor(of=others[0]))
            case "decay":
                time = Time(shape="decay", months=self.within(g.months))
            case "onset":
                time = Time(shape="step", months=self.within(g.months))
            case "trend":
                time = Time(shape="linear", months=self.world.periods * self.world.width)
        coef = self.within(g.sizes[kind]) * (1 if self.rng.random() < 0.5 else -1)
        return Term(coef=coef, x=tuple(x), time=time, curved=time is None)

    def confounding(self, term: Term, sizes: Range) -> Term:
        sign = term.coef if self.rng.random() < self.grammar.agreement else -term.coef
        return Term(coef=math.copysign(self.within(sizes), sign), x=term.x)

    def within(self, ends: Range) -> float:
        return _short(self.rng.uniform(*ends))
