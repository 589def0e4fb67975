"""The design of a simulation, for one estimand: its factors, methods and measures, and none of its results."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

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
# A factor's name, as lower-case words with a space between them.
_EFFECT = re.compile(r"effect|shift|delta|diff|beta|theta|signal|slope|coef|hypothesis|^(d|mu|ncp)$")
_RATIO = re.compile(r"^(true )?(hr|or|rr|(hazard|odds|risk|rate) ratio)$")  # no effect is 1
_NO_EFFECT = re.compile(
    r"miss|censor|drop|contam|outlier|skew|kurt|noise|hetero|confound|random|overlap|inflat|dispers|corr|"
    r"\b(rho|r|icc|tau|sd|sigma|var|variance)\d*\b"
)
_NULL_WORDS = ("null", "h0")


@dataclass(frozen=True, eq=False)
class Design:
    tables: Standard
    conditions: Mapping[str, Mapping[str, str]]  # each with its level of every factor
    methods: Sequence[str]
    measures: Sequence[str]
    tests: Mapping[str, str]  # the rejection rates among the measures, each with its level
    named_effect: str | None = None  # by the protocol

    @classmethod
    def of(cls, tables: Standard, named_effect: str | None = None) -> "Design":
        return cls(tables, *_parts_of(tables), named_effect)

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

    def null(self, factor: str) -> str | None:
        """The level that would mean no effect, as the tables write it: 0, or 1 for a ratio, or the word null."""
        if not self.is_numeric(factor):
            return next((level for level in self.levels[factor] if level.lower() in _NULL_WORDS), None)
        nothing = 1 if _RATIO.search(_words(factor)) else 0
        return next((level for level in self.levels[factor] if float(level) == nothing), None)

    @cached_property
    def effect(self) -> str | None:
        """The factor that is taken to set a test's effect, if it varies and has a null level.

        It is the one that the protocol names; or else one with an effect's name; or else, if no factor has such a
        name, any whose name is not that of something else, such as a correlation or a share of missing values.
        """
        possible = [f for f in self.tables.factors if not _NO_EFFECT.search(_words(f))]
        likely = [f for f in possible if _EFFECT.search(_words(f)) or _RATIO.search(_words(f))]
        named = [f for f in self.tables.factors if f.removesuffix("_") == self.named_effect]
        usable = [f for f in named or likely or possible if f in self.factors and self.null(f)]
        return max(usable, key=lambda factor: len(self.levels[factor]), default=None)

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


@lru_cache(1)  # the names of a simulation and its first estimand ask in turn
def _parts_of(
    tables: Standard,
) -> tuple[Mapping[str, Mapping[str, str]], Sequence[str], Sequence[str], Mapping[str, str]]:
    rows = (tables.performance.rows[place] for place in tables.places(tables.performance))
    conditions = {row["condition"]: row for row in rows}
    return conditions, tables.levels(METHOD), tables.levels("measure"), tables.rejections()


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower()).strip()


def are_numbers(levels: Sequence[str]) -> bool:
    """Whether the levels are different numbers. True and False are words here."""
    values = {None if level.isalpha() else rules.as_number(level) for level in levels}
    return None not in values and len(values) == len(levels)
