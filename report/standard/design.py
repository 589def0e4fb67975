"""The design of a simulation, for one estimand: its factors, methods and measures, and none of its results."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from prereg import rules
from prereg.tables.simulations import Standard

METHOD = "method"  # it can take a factor's place in a figure; a factor of that name is "method_"
HEADINGS = {
    "nsim": "Usable replications",
    "thetamean": "Mean estimate",
    "thetamedian": "Median estimate",
    "se2mean": "Mean variance",
    "se2median": "Median variance",
    "bias": "Bias",
    "rbias": "Relative bias",
    "empse": "Empirical SE",
    "mse": "Mean squared error",
    "relprec": "Gain in precision, %",
    "modelse": "Model SE",
    "relerror": "Error in model SE, %",
    "cover": "Coverage",
    "becover": "Bias-eliminated coverage",
    "power": "Rejection of zero",
}
_EFFECT = re.compile(r"effect|shift|delta|diff|beta|theta|signal|^(d|mu)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Design:
    tables: Standard
    conditions: Mapping[str, Mapping[str, str]]  # each with its level of every factor
    methods: Sequence[str]
    measures: Sequence[str]
    tests: Mapping[str, str]  # the rejection rates among the measures, each with its level

    @classmethod
    def of(cls, tables: Standard) -> "Design":
        rows = (tables.performance.rows[place] for place in tables.places(tables.performance))
        conditions = {row["condition"]: row for row in rows}
        return cls(tables, conditions, tables.levels(METHOD), tables.levels("measure"), tables.rejections())

    def narrowed(self, keeps: Callable[[Mapping[str, str]], bool]) -> "Design":
        return replace(self, conditions={name: row for name, row in self.conditions.items() if keeps(row)})

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """Of each factor, and of the method. Numbers rise, and words keep the order of the tables."""
        levels = {METHOD: list(self.methods)}
        for factor in self.tables.factors:
            own = list(dict.fromkeys(row[factor] for row in self.conditions.values()))
            levels[factor] = sorted(own, key=float) if are_numbers(own) else own
        return levels

    @cached_property
    def factors(self) -> list[str]:
        """Those that vary."""
        return [factor for factor in self.tables.factors if len(self.levels[factor]) > 1]

    @cached_property
    def _numeric(self) -> set[str]:
        return {factor for factor in self.tables.factors if are_numbers(self.levels[factor])}

    def is_numeric(self, factor: str) -> bool:
        return factor in self._numeric

    def zero(self, factor: str) -> str | None:
        """The factor's level that is zero, as the tables write it."""
        numbers = self.levels[factor] if self.is_numeric(factor) else []
        return next((level for level in numbers if not float(level)), None)

    @cached_property
    def effect(self) -> str | None:
        """The factor that is taken to set a test's effect: one with a level of zero, and by choice an effect's name."""
        return max(
            (factor for factor in self.factors if self.zero(factor)),
            key=lambda factor: (bool(_EFFECT.search(factor)), len(self.levels[factor])),
            default=None,
        )

    @property
    def of_estimates(self) -> list[str]:
        """Bias, precision and coverage, as far as the study has them."""
        centre = "bias" if "bias" in self.measures else "thetamean"
        wanted = (centre, "empse", "cover") if "empse" in self.measures else ()
        return [measure for measure in wanted if measure in self.measures]

    @property
    def own_measures(self) -> list[str]:
        """The outputs and the author's measures. With no estimate, one may have the name of a standard measure."""
        standard = {*(HEADINGS if self.of_estimates else ["nsim"]), *self.tests}
        return [measure for measure in self.measures if measure not in standard]


def are_numbers(levels: Sequence[str]) -> bool:
    """Whether the levels are different numbers. True and False are words here."""
    values = {None if level.isalpha() else rules.as_number(level) for level in levels}
    return None not in values and len(values) == len(levels)
