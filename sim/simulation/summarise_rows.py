"""The rows of a results file as estimates, intervals, p-values and other outputs, and which of them failed."""

import re
from dataclasses import dataclass

import numpy as np

from prereg.errors import BadInput
from prereg.tables import simulations
from sim.arrays import Flags, Floats, Ints
from sim.measures.comparison import LACKING, ORDER, TESTS, Estimates
from sim.reading import Labels, Sheet, listed
from sim.simulation import summarise_truth
from sim.simulation.summarise_columns import METHOD, Columns
from sim.simulation.summarise_keys import refuse

FAILURES = {
    "Infinite": "an infinite estimate or standard error",
    "Missing": "a missing estimate or standard error",
    "NoInterval": "a missing limit, from a method that gives limits elsewhere",
    "NoPValue": "a missing p-value, from a method that gives one elsewhere",
    "NoOutput": "none of the outputs",
}
_TAKEN = (*ORDER, TESTS, "intervals", "zipped")  # names that an output cannot have
_CODES = (99, 999, 9999, 99999)  # that stand for a missing value, with either sign
_VARIANCE_NAME = re.compile(r"\b(v|var|vars|variances?|vcov|(se?|sigma) (2|sq|squared))\b")
_SE_NAME = re.compile(r"\b(se|sd|std|stderr|error|err|sqrt)\b(?! (2|sq|squared)\b)")


@dataclass(frozen=True)
class Rows:
    """Every row's results. A series is one method's results for one estimand."""

    estimates: Estimates  # a failed row has no estimate
    failed: dict[str, Flags]  # by cause; a row has at most one
    succeeded: Flags
    gives: dict[str, Flags]  # by what is given, then by method and estimand
    gives_output: dict[str, Flags]
    truth_column: str | None
    remarks: list[str]

    def picked(self, rows: Ints, method: int, estimand: int) -> Estimates:
        """A series' results in these rows, among which -1 is a replication with no row."""
        every, gives = self.estimates, {what for what, has in self.gives.items() if has[method, estimand]}
        p = every.p[rows] if every.p is not None and "p" in gives else None
        outputs = {n: v[rows] for n, v in every.outputs.items() if self.gives_output[n][method, estimand]}
        if "estimate" not in gives:
            return Estimates.without_estimate(self.succeeded[rows] & (rows >= 0), p, outputs)
        estimate = every.estimate[rows]
        estimate[rows < 0] = np.nan
        se = every.se[rows] if every.se is not None and "se" in gives else None
        limits = every.limits and (every.limits[0][rows], every.limits[1][rows])
        return Estimates(estimate, every.truth[rows], se, limits, p, outputs, has_truth="truth" in gives)

    def causes(self, rows: Ints, attempted: int) -> str:
        """The failures among these rows, as ``Missing=2 NoRow=1``."""
        present = rows[rows >= 0]
        lost = {cause: int(failed[present].sum()) for cause, failed in self.failed.items()}
        lost["NoRow"] = attempted - len(present)
        return " ".join(f"{cause}={count}" for cause, count in lost.items() if count)


class _Series:
    """What each series ever gives. One that never gives a thing has none, and has not failed."""

    def __init__(self, sheet: Sheet, methods: Labels, estimands: Labels, remarks: list[str]) -> None:
        self._source, self._methods, self._remarks = sheet.source, methods, remarks
        self.shape = len(methods.levels), len(estimands.levels)
        if self.shape[0] * self.shape[1] > 10**6:
            raise BadInput("There are over a million methods × estimands. Check --method and --estimand.")
        self._codes = methods.codes * self.shape[1] + estimands.codes
        self._present = self._among(self._codes)

    def having(self, rows: Flags) -> Flags:
        return self._present if rows.all() else self._among(self._codes[rows])

    def _among(self, codes: Ints) -> Flags:
        return (np.bincount(codes, minlength=self.shape[0] * self.shape[1]) > 0).reshape(self.shape)

    def giving(self, rows: Flags, what: str) -> Flags:
        """As ``having``, with a remark on the methods that have none, and a refusal if none has."""
        if not (gives := self.having(rows)).any():
            raise BadInput(
                f"{self._source} has no {what} in any row. Check the column, or leave out its option."
            )
        if without := [m for m, has in zip(self._methods.levels, gives, strict=True) if not has.any()]:
            self._remarks.append(
                f"These methods have no {what}, and so no measure of one: {listed(without)}."
            )
        return gives

    def rows(self, flags: Flags) -> Flags:
        """The rows of the series that are flagged."""
        return np.ones(len(self._codes), bool) if flags.all() else np.take(flags, self._codes)


def read(sheet: Sheet, columns: Columns, methods: Labels, estimands: Labels, level: float) -> Rows:
    """Every row. What a method may fail to give is a failed replication; what none could give is refused."""
    remarks: list[str] = []
    series = _Series(sheet, methods, estimands, remarks)
    failed: dict[str, Flags] = {}
    gives: dict[str, Flags] = {}
    succeeded, nowhere = np.ones(len(sheet), bool), np.zeros(series.shape, bool)

    def fail(cause: str, rows: Flags) -> None:
        failed[cause] = failed.get(cause, False) | (rows & succeeded)
        succeeded[rows] = False

    p, outputs = _p_values(sheet, columns.p), _outputs(sheet, columns)
    gives["p"] = nowhere if p is None else series.giving(~np.isnan(p), "p-value")
    gives_output = {n: series.giving(~np.isnan(v), f"value of {n!r}") for n, v in outputs.items()}
    estimate, se, limits = np.full(len(sheet), np.nan), None, None
    gives["estimate"] = nowhere
    if columns.estimate:
        estimate, se = sheet.numbers(columns.estimate), _standard_errors(sheet, columns)
        _refuse_codes(sheet, estimate, columns.estimate)
        # A series that gives nothing at all has failed to estimate.
        gives_other = np.logical_or.reduce([gives["p"], *gives_output.values()])
        gives["estimate"] = series.having(~np.isnan(estimate)) | ~gives_other
        infinite, missing = np.isinf(estimate), np.isnan(estimate)
        if se is not None:
            gives["se"] = series.giving(~np.isnan(se), "standard error")
            infinite |= np.isinf(se)
            missing |= np.isnan(se) & series.rows(gives["se"])
            se = np.where(infinite, np.nan, se)
        if (infinite | np.isnan(estimate)).all():
            raise BadInput(
                f"{sheet.source} has no finite estimate in {columns.estimate!r}. Check the column."
            )
        series.giving(series.rows(gives["estimate"]), "estimate")
        fail("Infinite", infinite)
        fail("Missing", missing & series.rows(gives["estimate"]))
    truth, truth_column = summarise_truth.read(sheet, columns.truth, estimands)
    # Only a whole estimand can be without a truth.
    gives["truth"] = np.broadcast_to(series.having(~np.isnan(truth)).any(axis=0), series.shape)
    unknown = ~np.isfinite(truth) & (
        series.rows(gives["truth"]) if gives["truth"].any() else bool(truth_column)
    )
    refuse(sheet, unknown & succeeded & ~np.isnan(estimate), "the truth is missing or infinite. Fill it in.")

    if columns.lower and columns.upper:
        limits = sheet.numbers(columns.lower), sheet.numbers(columns.upper)
        refuse(sheet, limits[0] > limits[1], "the lower limit is above the upper. Check --lower and --upper.")
        lacking = np.isnan(limits[0]) | np.isnan(limits[1])
        fail("NoInterval", lacking & series.rows(series.giving(~lacking, "interval")))
    if p is not None:
        fail("NoPValue", np.isnan(p) & series.rows(gives["p"]))
    if not gives["estimate"].all():
        empty = np.logical_and.reduce([np.isnan(values) for values in (estimate, *outputs.values())])
        fail("NoOutput" if outputs else "NoPValue", empty & ~series.rows(gives["p"]))
    estimate = np.where(succeeded, estimate, np.nan)
    if columns.df and se is not None:
        half = _t_quantiles(sheet, columns.df, level, ~np.isnan(estimate + se), remarks) * se
        limits = estimate - half, estimate + half
    remarks += (
        f"Rows with {FAILURES[cause]}, counted as failed and left out: {_counted(sheet, rows)}."
        for cause, rows in failed.items()
        if rows.any()
    )
    every = Estimates(estimate, truth, se, limits, p, outputs)
    return Rows(every, failed, succeeded, gives, gives_output, truth_column, remarks)


def _p_values(sheet: Sheet, name: str | None) -> Floats | None:
    if not name:
        return None
    p = sheet.numbers(name)
    refuse(
        sheet,
        (p < 0) | (p > 1),
        f"the p-value in {name!r} is not between 0 and 1. Correct it, or leave it empty.",
    )
    if np.isin(p[~np.isnan(p)], (0, 1)).all() and (p == 1).any():
        raise BadInput(
            f"Column {name!r} of {sheet.source} holds only 0 and 1, or TRUE and FALSE, so it looks like decisions and not p-values. Give it to --output."
        )
    return p


def _outputs(sheet: Sheet, columns: Columns) -> dict[str, Floats]:
    """Each output, under the name of its measure: ``auc`` for auc_{method}, and ``mean_mse`` for mse, which is taken."""
    outputs = {}
    for column in dict.fromkeys(map(sheet.find, columns.output)):
        name = re.sub(r"[\W_]+", "_", column.replace(METHOD, "")).strip("_") or "output"
        is_taken = name in _TAKEN or (columns.p and simulations.is_rejection(name))
        if name.endswith(("_mcse", LACKING)):
            name += "_mean"
        elif is_taken or not name.isidentifier():
            name = f"mean_{name}"
        if name in outputs:
            raise BadInput(f"Two outputs would both be called {name!r}. Rename the column {column!r}.")
        outputs[name] = sheet.numbers(column)
        _refuse_codes(sheet, outputs[name], column)
    return outputs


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
