"""Reading what a method returned, in whatever language, as rows of numbers."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from sim.engine.campaign import NOT_DATA, Misuse, NotFinite, described, shortened
from sim.simulation.sources import Truth

HAS_LIMITS = "has_limits"  # tells limits that are missing from limits that a method does not give
STANDARD = ("estimate", "truth", "se", "lower", "upper", HAS_LIMITS, "p")
LABELS = ("method", "estimand")


class BadAnswer(ValueError):
    """A method returned something that is not a result."""


class BadStandardError(ValueError):
    """A standard error is missing, infinite or negative."""


class BadPValue(ValueError):
    """A p-value is missing, or not between 0 and 1."""


class NoInterval(ValueError):
    """A limit of the interval is missing. An infinite one is not."""


# What an answer says for one method and estimand: those two, its failure and its numbers. A failure with no
# method is the whole function's.
Part = tuple[str | None, str | None, str | None, list[float]]


class Reader:
    """Reads the answers of one function. Each part has a number, or NaN, for every name in ``columns``."""

    def __init__(self, function: str, outputs: tuple[str, ...]) -> None:
        self.columns = tuple(dict.fromkeys((*STANDARD, *outputs)))
        self._function, self._outputs = function, outputs
        self._empty = dict.fromkeys(self.columns, math.nan)
        self._blank = [math.nan] * len(self.columns)

    def parts(self, answer: Any, failure: str | None, truth: Truth) -> list[Part]:
        if failure is None:
            try:
                if type(answer) is dict:
                    return [self._part(answer.copy(), truth)]
                parts = [self._part(one, truth) for one in _listed(answer)]
                if len(parts) > 1 and len({part[:2] for part in parts}) < len(parts):
                    raise BadAnswer("two of its rows have the same method and estimand; label each")
                return parts
            except NOT_DATA:
                raise
            except Exception as error:
                failure = described(error)
        return [(None, None, shortened(failure), self._blank)]

    def _part(self, answer: dict[str, Any], truth: Truth) -> Part:
        is_labelled = "method" in answer or "estimand" in answer
        method, estimand = self._function, None
        if is_labelled:
            method = _label(answer.pop("method", method))
            estimand = _label(answer.pop("estimand")) if "estimand" in answer else None
        if truth is not None and not isinstance(truth, float) and isinstance(truth, Mapping):
            if estimand is None and len(truth) == 1:
                estimand = next(iter(truth))
            if estimand not in truth and "estimate" in answer and "truth" not in answer:
                raise Misuse(
                    f"The method {method} gives an estimate for {'no estimand' if estimand is None else repr(estimand)}, "
                    f"and the truth is given for {', '.join(map(repr, truth))}. Name one of those as its `estimand`, "
                    "or add its estimand to the truth, as None if it has no true value."
                )
            truth = truth.get(estimand or "")
        if truth is not None:
            answer.setdefault("truth", truth)
        try:
            return method, estimand, None, self._numbers(answer)
        except (ValueError, TypeError, OverflowError) as error:
            if not is_labelled:
                raise
            return method, estimand, described(error), self._blank

    def _numbers(self, answer: dict[str, Any]) -> list[float]:
        row = self._empty | answer
        has_limits = "lower" in answer
        if "estimate" in answer:
            is_whole = has_limits == ("upper" in answer)
        else:
            is_whole = bool(answer.keys() - {"truth"}) and answer.keys().isdisjoint(("se", "lower", "upper"))
        if len(row) > len(self._empty) or not is_whole:
            raise BadAnswer(
                f"it has {', '.join(str(key) for key in answer if key != 'truth') or 'nothing'}; give any of estimate "
                "(with se, or lower and upper), p, truth, and what `outputs` names"
            )
        if "se" in answer and not 0 <= row["se"] < math.inf:
            raise BadStandardError(row["se"])
        if has_limits:
            lower, upper = row["lower"], row["upper"]
            if lower is None or upper is None or math.isnan(lower) or math.isnan(upper):
                raise NoInterval(f"its limits are {lower} and {upper}")
            if lower > upper:
                raise BadAnswer("lower is above upper")
        if "p" in answer and "p" not in self._outputs and (row["p"] is None or not 0 <= row["p"] <= 1):
            raise BadPValue(row["p"])
        row[HAS_LIMITS] = has_limits
        values = list(map(float, row.values()))
        if not math.isfinite(values[0] + values[1]) and (
            unsound := [n for n in ("estimate", "truth") if n in answer and not math.isfinite(float(row[n]))]
        ):
            raise NotFinite(", ".join(unsound))
        return values


def _listed(answer: Any) -> list[dict[str, Any]]:
    """An answer of any form, as new dicts."""
    if isinstance(answer, tuple):
        # A test's result from scipy.stats is a tuple too, whose second item is no standard error.
        is_plain = type(answer) is tuple or getattr(answer, "_fields", ()) == ("estimate", "se")
        if not is_plain or len(answer) != 2:
            raise BadAnswer("return the estimate, a plain (estimate, se), or a dict")
        return [{"estimate": answer[0], "se": answer[1]}]
    if hasattr(answer, "columns"):  # a data frame of Polars or pandas
        answer = answer.to_dicts() if hasattr(answer, "to_dicts") else answer.to_dict("records")
    if isinstance(answer, list) and all(hasattr(one, "keys") for one in answer):
        if not answer:
            raise BadAnswer("it has no row")
        return [dict(one) for one in answer]
    return [dict(answer) if hasattr(answer, "keys") else {"estimate": answer}]


def _label(value: Any) -> str:
    if isinstance(value, str) and value.strip():
        return value.strip()
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return f"{float(value):.10g}"
    raise BadAnswer(f"{value!r} cannot label a method or an estimand; give text or a number")


def labelled(truth: Mapping[Any, Any]) -> dict[str, Any]:
    """A truth by estimand, with its keys spelt as the answers' labels are."""
    try:
        return {_label(estimand): value for estimand, value in truth.items()}
    except BadAnswer as error:
        raise Misuse(f"In the truth, {error}.") from None
