"""The rows of a results file as estimates, standard errors, truths and intervals, and which of them failed."""

import re
from dataclasses import dataclass

import numpy as np

from prereg import rules
from prereg.errors import BadInput
from sim.arrays import Flags, Floats
from sim.measures.comparison import Estimates
from sim.reading import Labels, Sheet, listed

FAILURES = {
    "Infinite": "an infinite estimate or standard error",
    "Missing": "a missing estimate or standard error",
    "NoInterval": "a missing limit, from a method that gives limits elsewhere",
}
_CODES = (99, 999, 9999, 99999)  # that stand for a missing value, with either sign
_VARIANCE_NAME = re.compile(r"\b(v|var|vars|variances?|vcov|(se?|sigma) (2|sq|squared))\b")
_SE_NAME = re.compile(r"\b(se|sd|std|stderr|error|err|sqrt)\b(?! (2|sq|squared)\b)")


@dataclass(frozen=True)
class Columns:
    estimate: str
    truth: str
    se: str | None = None
    method: str | None = None
    replication: str | None = None
    by: tuple[str, ...] = ()
    lower: str | None = None
    upper: str | None = None
    df: str | None = None
    variance: str | None = None


@dataclass(frozen=True)
class Rows:
    estimates: Estimates  # a failed row has no estimate
    failed: dict[str, Flags]  # by cause; a row has at most one
    gives_se: Flags  # for each method
    remarks: list[str]


def refuse(sheet: Sheet, rows: Flags, problem: str) -> None:
    if count := int(rows.sum()):
        raise BadInput(
            f"{sheet.where(int(rows.argmax()))}{f' and {count - 1:,} more' if count > 1 else ''}: {problem}"
        )


def read(sheet: Sheet, columns: Columns, methods: Labels, level: float) -> Rows:
    """Every row. What a method may fail to give is a failed replication; what none could give is refused."""
    if columns.se and columns.variance:
        raise BadInput("Give --se or --variance, not both.")
    estimate, se = sheet.numbers(columns.estimate), _standard_errors(sheet, columns)
    if bool(columns.lower) != bool(columns.upper) or (columns.df and (columns.lower or se is None)):
        raise BadInput("Give --lower with --upper, or else --df with --se or --variance.")
    _refuse_codes(sheet, estimate, columns.estimate)
    remarks: list[str] = []

    def ever(given: Flags, what: str) -> Flags:
        """Whether each method ever gives this. One that never does has none, and has not failed."""
        gives = np.bincount(methods.codes, given) > 0
        if not gives.any():
            raise BadInput(
                f"{sheet.source} has no {what} in any row. Check the column, or leave out its option."
            )
        if without := [method for method, has in zip(methods.levels, gives, strict=True) if not has]:
            remarks.append(f"These methods have no {what}, and so no measure of one: {listed(without)}.")
        return gives

    infinite, missing = np.isinf(estimate), np.isnan(estimate)
    gives_se = np.zeros(len(methods.levels), bool)
    if se is not None:
        gives_se = ever(~np.isnan(se), "standard error")
        infinite |= np.isinf(se)
        missing |= np.isnan(se) & gives_se[methods.codes]
        se = np.where(infinite, np.nan, se)
    if (infinite | np.isnan(estimate)).all():
        raise BadInput(f"{sheet.source} has no finite estimate in {columns.estimate!r}. Check the column.")
    failed = {"Infinite": infinite, "Missing": missing & ~infinite}
    estimate = np.where(infinite | missing, np.nan, estimate)
    truth = _truth(sheet, columns.truth, estimate)

    limits = None
    if columns.lower and columns.upper:
        limits = sheet.numbers(columns.lower), sheet.numbers(columns.upper)
        refuse(sheet, limits[0] > limits[1], "the lower limit is above the upper. Check --lower and --upper.")
        lacking = np.isnan(limits[0]) | np.isnan(limits[1])
        failed["NoInterval"] = lacking & ever(~lacking, "interval")[methods.codes] & ~np.isnan(estimate)
        estimate[failed["NoInterval"]] = np.nan
    elif columns.df and se is not None:
        half = _t_quantiles(sheet, columns.df, level, ~np.isnan(estimate + se), remarks) * se
        limits = estimate - half, estimate + half
    remarks += (
        f"Rows with {FAILURES[cause]}, counted as failed and left out: {_counted(sheet, rows)}."
        for cause, rows in failed.items()
        if rows.any()
    )
    return Rows(Estimates(estimate, truth, se, limits), failed, gives_se, remarks)


def refuse_variances(sheet: Sheet, name: str, spreads: Floats) -> None:
    """Refuse as standard errors a column whose name does not say so, and whose values fit as variances only.

    ``spreads`` has a row for each condition and method: the empirical SE, and the column's root mean square.
    """
    spreads = spreads[(spreads > 0).all(axis=1)]
    if _SE_NAME.search(_words(name)) or not len(spreads):
        return
    empirical, given = np.log(spreads).T
    as_se, as_variance = (np.median(np.abs(model - empirical)) for model in (given, given / 2))
    if as_variance < np.log(1.4) and as_se > np.log(2):
        raise BadInput(
            f"Column {name!r} of {sheet.source} looks like variances: its square roots match the spread of the "
            "estimates, and its values do not. Give it to --variance. If it does hold standard errors, name it 'se'."
        )


def _counted(sheet: Sheet, rows: Flags) -> str:
    return f"{rows.sum():,}, first at {sheet.place(int(rows.argmax()))}"


def _words(name: str) -> str:
    """varHat_1 as "var hat 1"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()


def _standard_errors(sheet: Sheet, columns: Columns) -> Floats | None:
    if not (name := columns.se or columns.variance):
        return None
    values, words = sheet.numbers(name), _words(name)
    says_se, says_variance = _SE_NAME.search(words), _VARIANCE_NAME.search(words)
    if columns.se and says_variance and not says_se:
        raise BadInput(
            f"Column {name!r} is named like a variance, and --se takes standard errors. Give it to --variance. "
            "If it does hold standard errors, name it 'se'."
        )
    if columns.variance and says_se and not says_variance:
        raise BadInput(
            f"Column {name!r} is named like a standard error, and --variance takes its square. Give it to --se. "
            "If it does hold variances, name it 'variance'."
        )
    kind = "standard error" if columns.se else "variance"
    refuse(sheet, values < 0, f"the {kind} in {name!r} is negative. Correct it, or leave it empty.")
    _refuse_codes(sheet, values, name)
    return values if columns.se else np.sqrt(values)


def _refuse_codes(sheet: Sheet, values: Floats, name: str) -> None:
    sizes = np.abs(values)
    if (coded := np.isin(sizes, _CODES)).any() and (others := sizes[~coded & np.isfinite(sizes)]).size:
        refuse(
            sheet,
            coded & (sizes > 3 * np.quantile(others, 0.99)),
            f"the value in {name!r} looks like a code for a missing one, such as -99 or 999. Leave it empty.",
        )


def _truth(sheet: Sheet, given: str, estimate: Floats) -> Floats:
    constant = None if given.isalpha() else rules.as_number(given.replace("−", "-"))
    if constant is not None:
        return np.broadcast_to(constant, len(sheet))
    truth = sheet.numbers(given)
    refuse(sheet, ~np.isfinite(truth) & ~np.isnan(estimate), "the truth is missing or infinite. Fill it in.")
    return truth


def _t_quantiles(sheet: Sheet, name: str, level: float, used: Flags, remarks: list[str]) -> Floats:
    """Student's critical value for each row.

    Blank degrees of freedom are infinite, which gives the normal quantile.
    """
    from scipy.special import stdtrit

    df = sheet.numbers(name)
    refuse(sheet, df <= 0, "the degrees of freedom are not above zero. Correct them.")
    if (blank := np.isnan(df) & used).any():
        remarks.append(f"Rows with no degrees of freedom, given normal intervals: {_counted(sheet, blank)}.")
    distinct, which = np.unique(np.where(np.isnan(df), np.inf, df), return_inverse=True)
    return np.asarray(stdtrit(distinct, 0.5 + level / 2)[which])
