"""From a user's columns to patients: every coding stated, and no row dropped unasked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Flags, Floats
from sim.estimation.extremes import drawn_in, gross
from sim.estimation.repeats import check_rows
from sim.reading import Labels, Sheet, listed

MAX_LEVELS = 50
MAX_COLUMNS = 100

# Codings that need no option, as the word for "censored" and the word for "event".
_EVENT_CODINGS = [
    *[("0", "1"), ("1", "2"), ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t")],
    *[(no, yes) for no in ("alive", "censored") for yes in ("dead", "died", "death", "deceased", "event")],
]
# In a column called "censored", "event_free" or CDISC's CNSR, 1 often means that there was no event.
_REVERSIBLE = r"(?<!li)cens(?!us)|cnsr|alive|surviv|free(?!z)|living|ongoing|without|(?<![a-z])(lives?|lived|no|not|non|lost|ltfu)(?![a-z])|non?event"
_CONTROL = (
    r"(active |historical |external )?(controls?|comparator|comparison)|ctrl?|ctl|placebo|pbo|sham|vehicle|ref|reference"
    r"|baseline|none|never|false|absent|negative|observation|wait ?list|watchful waiting|soc|bsc|tau|std"
    r"|(standard|usual|routine|conventional)( of)?( care| therapy| treatment)?|(best )?supportive care"
    r"|(treatment|care) as usual|(physician|investigator)( ?s)? choice|un(treated|exposed|vaccinated)|(no|not|non|without)( .*)?"
    r"|non(user|smoker|exposed)s?"
)
_TREATED = r"active|(study |new )?(drug|treatment)|treated|exposed|experimental|intervention|investigational|test|yes|true"


@dataclass(frozen=True)
class Request:
    time: str
    event: str
    treatment: str
    covariates: Sequence[str]
    categorical: Sequence[str]
    event_value: str | None
    reference: str | None
    complete_cases: bool
    keep_extremes: Sequence[str]
    treated: str | None
    censored: Sequence[str]
    ids: Sequence[str]


@dataclass(frozen=True, eq=False)
class Variable:
    """A number, or the indicator of one value of the column ``source``."""

    name: str
    source: str
    values: Floats
    continuous: bool = False


@dataclass(frozen=True, eq=False)
class PatientRows:
    """The patients, in an order that their values fix, so that the order of the rows changes nothing."""

    time: Floats
    event: Flags
    treated: Flags
    variables: tuple[Variable, ...]
    arms: tuple[str, str]  # treated, then reference
    notes: tuple[str, ...]
    cautions: tuple[str, ...]


def patients(sheet: Sheet, request: Request) -> PatientRows:
    roles = [sheet.find(name) for name in (request.time, request.event, request.treatment)]
    covariates = sorted(sheet.find(name) for name in request.covariates)
    categorical = {sheet.find(name) for name in request.categorical}
    if twice := [name for name in covariates + roles if (covariates + roles).count(name) > 1]:
        raise BadInput(f"Column {twice[0]!r} is named twice. Give each column one role.")
    if strays := sorted(categorical.difference(covariates)):
        raise BadInput(f"--categorical names {listed(strays)}, which --covariates does not. Add it there.")

    # A column that is mostly numbers is read as numbers, so that a slip is named and does not make it a category.
    numeric = [roles[0], *(c for c in covariates if c not in categorical and sheet.numeric_share(c) > 0.5)]
    numbers = {name: sheet.numbers(name) for name in numeric}
    labels = {name: sheet.labels(name) for name in roles + covariates if name not in numbers}
    notes: list[str] = []
    cautions: list[str] = []
    compared = _compared(roles[2], labels[roles[2]], request, notes)
    for name, values in numbers.items():
        if (bad := compared & (np.isinf(values) | ((values < 0) & (name == roles[0])))).any():
            row = int(np.argmax(bad))
            need = "A time must be finite, and zero or more" if name == roles[0] else "It must be finite"
            raise BadInput(f"{sheet.where(row)}: column {name!r} has {values[row]:g}. {need}; correct it.")

    missing = {n: np.isnan(numbers[n]) if n in numbers else labels[n].codes < 0 for n in roles + covariates}
    keep = _complete(sheet, missing, compared, request.complete_cases, cautions)
    vouched = {sheet.find(name) for name in request.keep_extremes}
    for name, values in numbers.items():
        if name not in vouched and (far := gross(values[keep], codes_only=name == roles[0])).any():
            row, rest = int(np.flatnonzero(keep)[far.argmax()]), values[keep][~far]
            raise BadInput(
                f"{sheet.where(row)}: column {name!r} has {values[row]:.15g}, far from the rest ({rest.min():g} to {rest.max():g}; rows beyond: {far.sum():,}). Correct it, or leave the cell empty if it stands for a missing value. If it is real, pass --keep-extremes {name!r}."
            )
    # Rows that are left out count too: a patient may have another there.
    rows = np.flatnonzero(~np.any([missing[name] for name in roles], axis=0))
    outcome, arm = labels[roles[1]], labels[roles[2]].codes[rows]
    labels = {name: _among(column, keep) for name, column in labels.items()}
    marker = _event(roles[1], labels[roles[1]], request, notes)
    event = outcome.codes == outcome.levels.index(marker)
    ids = [sheet.find(name) for name in request.ids]
    check_rows(sheet, ids, roles, rows, numbers[roles[0]][rows], event[rows], arm)
    event = event[keep]
    treated, arms = _arms(roles[2], labels[roles[2]], request, cautions)

    variables: list[Variable] = []
    kinds: dict[str, list[str]] = {}
    for name in covariates:
        made = (
            _numeric(name, numbers[name][keep], notes) if name in numbers else _indicators(name, labels[name])
        )
        kind = "Constant, so left out" if not made else "Numbers" if made[0].continuous else "Categories"
        levels = (labels.get(name) or _as_labels(numbers[name][keep])) if kind == "Categories" else None
        kinds.setdefault(kind, []).append(f"{name!r} ({listed(levels.levels)})" if levels else repr(name))
        variables += made
        if len(variables) > MAX_COLUMNS:
            raise BadInput(
                f"The covariates make more than {MAX_COLUMNS} columns, counting one for each category after the first. Name fewer, or merge rare categories."
            )
        if levels:
            cautions += _in_one_arm(name, levels, treated)
    notes += [f"{kind}: {', '.join(names)}." for kind, names in sorted(kinds.items(), reverse=True)]

    time = numbers[roles[0]][keep]
    order = np.lexsort([treated, *(variable.values for variable in variables), time, event])
    variables = [Variable(v.name, v.source, v.values[order], v.continuous) for v in variables]
    return PatientRows(
        time[order],
        event[order],
        treated[order],
        tuple(variables),
        arms,
        (*sheet.notes, *notes),
        tuple(cautions),
    )


def _compared(name: str, labels: Labels, request: Request, notes: list[str]) -> Flags:
    """The rows that are not in a third arm."""
    if len(labels.levels) <= 2 or request.treated is None or request.reference is None:
        return np.ones(len(labels.codes), dtype=bool)
    pair = _pair(name, labels, request.treated, request.reference)
    compared = np.isin(labels.codes, [*pair, -1])
    others = [level for place, level in enumerate(labels.levels) if place not in pair]
    notes.append(
        f"Left out {np.count_nonzero(~compared):,} rows with {listed(others)} in {name!r}. The estimate is for the patients of the two arms compared."
    )
    return compared


def _pair(name: str, labels: Labels, treated: str, reference: str) -> tuple[int, int]:
    pair = _place(name, labels, treated, "--treated"), _place(name, labels, reference, "--reference")
    if pair[0] == pair[1]:
        raise BadInput(
            f"--treated and --reference both name {labels.levels[pair[0]]!r}. Name two different arms."
        )
    return pair


def _complete(
    sheet: Sheet, missing: dict[str, Flags], compared: Flags, allowed: bool, cautions: list[str]
) -> Flags:
    """The compared rows that lack no value."""
    if empty := [name for name, rows in missing.items() if rows[compared].all()]:
        raise BadInput(
            f"{sheet.source} has no values in {listed(empty)}. Fill them in, or name other columns."
        )
    missing = {name: rows & compared for name, rows in missing.items()}
    incomplete = np.any(list(missing.values()), axis=0)
    keep: Flags = compared & ~incomplete
    if not incomplete.any():
        return keep
    counts = {name: int(rows.sum()) for name, rows in missing.items() if rows.any()}
    share = f"{np.count_nonzero(incomplete):,} of {np.count_nonzero(compared):,} rows"
    if not allowed:
        raise BadInput(
            f"Values are missing in {share}. Fill them in, or pass --complete-cases to leave those rows out.",
            [
                f"{n!r}: {c:,} missing, first at {sheet.where(int(missing[n].argmax()))}"
                for n, c in counts.items()
            ],
        )
    if not keep.any():
        raise BadInput(
            f"Every row lacks one of {listed(list(counts))}. Fill them in, or name fewer covariates."
        )
    cautions.append(
        f"Left out {share}, for missing values in {', '.join(f'{n!r} ({c:,})' for n, c in counts.items())}. The estimate is for patients with complete records, and is biased if being complete depends on the outcome."
    )
    return keep


def _among(labels: Labels, keep: Flags) -> Labels:
    """The levels that these rows have, in sorted order: numbers by value, then words."""

    def rank(code: int) -> tuple[float, str]:
        level = labels.levels[code]
        return float(level) if re.fullmatch(r"-?\d+(\.\d+)?", level) else np.inf, level.casefold()

    present = sorted(np.unique(labels.codes[keep]).tolist(), key=rank)
    recoded = np.zeros(len(labels.levels), dtype=np.int64)
    recoded[present] = np.arange(len(present))
    return Labels(recoded[labels.codes[keep]], tuple(labels.levels[code] for code in present))


def _word(level: str) -> str:
    """A level in the form in which it is compared: 1.0 is 1, and Yes is yes."""
    try:
        return f"{float(level.replace(',', '.')):.15g}"
    except ValueError:
        return " ".join(level.casefold().split())


def _place(name: str, labels: Labels, value: str, option: str) -> int:
    words = [_word(level) for level in labels.levels]
    if _word(value) not in words:
        raise BadInput(
            f"Column {name!r} has no value {value!r}. Give {option} one of {listed(labels.levels)}."
        )
    return words.index(_word(value))


def _event(name: str, labels: Labels, request: Request, notes: list[str]) -> str:
    """The value that marks an event."""
    value = request.event_value
    if value is None:
        words = set(map(_word, labels.levels))
        value = next((yes for no, yes in _EVENT_CODINGS if words <= {no, yes}), None)
        reversible = re.search(_REVERSIBLE, name, re.IGNORECASE)
        if value is None or (reversible and words <= {word for pair in _EVENT_CODINGS[:6] for word in pair}):
            raise BadInput(
                f"Column {name!r} has the values {listed(labels.levels)}, and which one is the event is not plain. Name it with --event-value."
            )
        if value not in words:
            raise BadInput(
                f"Column {name!r} is {labels.levels[0]!r} throughout, so has no events. Check the column."
            )
    place = _place(name, labels, value, "--event-value")
    others = [level for level in labels.levels if level != labels.levels[place]]
    censored = {_word(level) for level in request.censored}
    if _word(value) in censored:
        raise BadInput(
            f"--censored names {labels.levels[place]!r}, which is the event in {name!r}. Leave it out there."
        )
    if (censored or len(others) > 1) and (
        unknown := [level for level in others if _word(level) not in censored]
    ):
        raise BadInput(
            f"Besides the event {labels.levels[place]!r}, column {name!r} has {listed(unknown)}. Name with --censored every value that means follow-up ended while the event could still happen. A competing event, such as death from another cause, is not supported: give it the event's value, to study the time to either."
        )
    rest = f"and {listed(others)} as censored" if others else "and nobody is censored"
    notes.append(
        f"In {name!r}, {labels.levels[place]!r} is read as the event, {rest}; --event-value changes that."
    )
    return labels.levels[place]


def _arms(name: str, labels: Labels, request: Request, cautions: list[str]) -> tuple[Flags, tuple[str, str]]:
    if len(labels.levels) != 2:
        advice = "Pick two with --treated and --reference" if len(labels.levels) > 2 else "Check the rows"
        raise BadInput(
            f"Column {name!r} must hold two arms, and holds {len(labels.levels):,}: {listed(labels.levels)}. {advice}, or name another column."
        )
    if request.treated is not None and request.reference is not None:
        control = _pair(name, labels, request.treated, request.reference)[1]
    elif request.treated is not None:
        control = 1 - _place(name, labels, request.treated, "--treated")
    elif request.reference is not None:
        control = _place(name, labels, request.reference, "--reference")
    else:
        words = [" ".join(re.findall(r"[^\W_]+", level.casefold())) for level in labels.levels]
        first, second = (bool(re.fullmatch(_CONTROL, w)) - bool(re.fullmatch(_TREATED, w)) for w in words)
        control = int(second > first)
        if first == second and not all(re.fullmatch(r"(arm|group)? ?([\d ]+|[a-z])", w) for w in words):
            cautions.append(
                f"The labels in {name!r} do not say which arm is the reference, so {labels.levels[0]!r} is taken, as the first in order. If it is {labels.levels[1]!r}, the sign is reversed. Name it with --reference."
            )
    return labels.codes != control, (labels.levels[1 - control], labels.levels[control])


def _as_labels(values: Floats) -> Labels:
    levels, codes = np.unique(values, return_inverse=True)
    return Labels(codes, tuple(f"{level:.15g}" for level in levels))


def _numeric(name: str, values: Floats, notes: list[str]) -> list[Variable]:
    low, high = values.min(), values.max()
    if high / 2 - low / 2 <= 1e-14 * abs(high):  # the same, but for rounding
        return []
    if ((values == low) | (values == high)).all():
        return [Variable(name, name, (values == high).astype(np.float64))]
    values = values / 2 / (high / 2 - low / 2)
    drawn = drawn_in(values)
    if moved := np.count_nonzero(drawn != values):
        notes.append(
            f"Far values of {name!r} ({moved:,}) are drawn in, so that no few patients decide a fit."
        )
    return [Variable(name, name, (drawn - drawn.min()) / np.ptp(drawn), continuous=True)]


def _indicators(name: str, labels: Labels) -> list[Variable]:
    """An indicator for each level but the commonest or, of two levels, the first."""
    if len(labels.levels) > MAX_LEVELS:
        raise BadInput(
            f"Column {name!r} has {len(labels.levels):,} categories ({listed(labels.levels, 3)}), and the limit is {MAX_LEVELS}. Merge rare ones, turn a date into a number, or leave an identifier out."
        )
    base = 0 if len(labels.levels) == 2 else int(np.bincount(labels.codes).argmax())
    return [
        Variable(f"{name} = {level}", name, (labels.codes == code).astype(np.float64))
        for code, level in enumerate(labels.levels)
        if code != base
    ]


def _in_one_arm(name: str, labels: Labels, treated: Flags) -> list[str]:
    counts = np.array(
        [np.bincount(labels.codes[arm], minlength=len(labels.levels)) for arm in (treated, ~treated)]
    )
    lonely = counts.min(axis=0) == 0
    if lonely.all():
        raise BadInput(
            f"Column {name!r} tells which arm a patient is in, so their effects cannot be told apart. Leave it out if it restates the treatment; if it is a confounder, these data cannot answer."
        )
    levels = [level for level, is_lonely in zip(labels.levels, lonely, strict=True) if is_lonely]
    caution = f"Only one arm has patients with {listed(levels)} in {name!r} ({counts[:, lonely].sum():,} in all). Their survival in the other is extrapolated."
    return [caution] if levels else []
