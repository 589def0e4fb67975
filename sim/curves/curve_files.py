"""Finding a curve, or the arms' numbers at risk, in a table that a digitiser or a person wrote."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Flags, Floats
from sim.reading import Sheet, listed
from sim.survival.reconstruction.digitised import counted

# Headers, with all but their letters taken out.
_TIME = re.compile(r".*time.*|t|x|trisk|(day|week|month|year)s?")
_SURVIVAL = re.compile(r"surv(?!.*(time|lower|upper|se$)).*|s|st|y|prob.*|estimate")
_COUNT = re.compile(r"(n|no|number|patients)?(at)?risk|n|nar")
_ARM = re.compile(r"arm|group|strata|treatment")
CURVE_HEADERS = ("time", "survival")
TABLE_HEADERS = ("time", "at_risk", "trisk", "nrisk")


def curve_of(sheet: Sheet, arm: str, notes: list[str]) -> Sheet:
    """An arm's part of a table that holds several curves; or else the whole table."""
    if sheet.sources:
        raise BadInput(f"The curve of {arm!r} is given as several tables. Name the one that holds it.")
    places, rows = range(len(sheet.columns)), np.arange(len(sheet))
    if names := _names_over_pairs(sheet):
        first = 2 * _place_among(names, arm, sheet)
        pair = sheet.part([first, first + 1], rows)
        if not sheet.above or len(set(pair.columns)) == 1 or pair.columns[0] == names[first // 2]:
            pair.columns = CURVE_HEADERS
        # A shorter curve is padded with empty cells.
        filled = np.flatnonzero(~np.isnan([pair.numbers(name) for name in pair.columns]).all(axis=0))
        if not len(filled):
            raise BadInput(f"{sheet.source} has no points under {arm!r}. Check the export.")
        notes.append(f"Took the curve of {arm!r} from columns {first + 1} and {first + 2} of {sheet.source}.")
        return pair.part([0, 1], filled)
    if len(set(sheet.columns)) < len(places):
        raise BadInput(
            f"{sheet.source} repeats the names of its columns, {listed(sheet.columns)}. If it holds several curves, "
            "give each two columns, time and survival, with the arm's name in the row above the first."
        )
    if (label := _named(sheet.columns, _ARM)) and len((labels := sheet.labels(label)).levels) > 1:
        if (labels.codes < 0).any():
            raise BadInput(f"{sheet.where(int(labels.codes.argmin()))} has no {label!r}. Fill it in.")
        own = labels.codes == _place_among(labels.levels, arm, sheet)
        return sheet.part([place for place in places if sheet.columns[place] != label], rows[own])
    time, column = _named(sheet.columns, _TIME), _column_of(sheet, arm)
    if len(places) > 2 and time and column and time != column and not _named(sheet.columns, _SURVIVAL):
        heights = sheet.numbers(column)
        given = ~np.isnan(heights)
        if not given.any() or ((heights[given] % 1 == 0).all() and heights[given].max() not in (1, 100)):
            raise BadInput(
                f"Column {column!r} of {sheet.source} holds no survival curve. If it holds numbers at risk, give the file to --at-risk."
            )
        return sheet.part([sheet.columns.index(time), sheet.columns.index(column)], rows[given])
    return sheet


def _names_over_pairs(sheet: Sheet) -> Sequence[str]:
    """The curves' names, if each stands over two columns, as in WebPlotDigitizer's export of all data sets."""
    width = len(sheet.columns)
    header = ["" if name in sheet.unnamed else name for name in sheet.columns]
    for row in (sheet.above, header):
        names = row[:width:2]
        if width > 2 and width == 2 * len(names) and all(names) and not any(row[1::2]):
            return names
    return ()


def _place_among(names: Sequence[str], arm: str, sheet: Sheet) -> int:
    places = [place for place, name in enumerate(names) if plain(name) == plain(arm)]
    if len(places) != 1:
        raise BadInput(
            f"{sheet.source} has several curves, {listed(names)}, and {len(places) or 'none'} of them named {arm!r}. "
            "Name each arm as the file does, or give its curve a file of its own."
        )
    return places[0]


def curve_points(sheet: Sheet, notes: list[str]) -> tuple[Floats, Floats]:
    """Time and survival: the columns so named, or else the only two that hold numbers, in that order."""
    columns = _numeric(sheet, 2, notes)
    time, survival = _named(columns, _TIME), _named(columns, _SURVIVAL)
    if len(columns) == 2 and (time is None or survival is None or time == survival):
        time, survival = columns[::-1] if time == columns[1] or survival == columns[0] else columns
    if time is None or survival is None:
        raise BadInput(
            f"{sheet.source} should have two columns of numbers, and has {len(columns)} among "
            f"{listed(sheet.columns)}. Keep time and survival only, or name them 'time' and 'survival'."
        )
    if not sheet.has_header or len(sheet.columns) > 2 or (time, survival) != sheet.columns:
        how = "" if sheet.has_header else ", which has no header"
        notes.append(f"Took time from column {time!r} and survival from {survival!r} of {sheet.source}{how}.")
    points = np.array([sheet.numbers(time), sheet.numbers(survival)])
    if np.isinf(points).any():
        raise BadInput(f"{sheet.where(np.isinf(points).any(axis=0).argmax())} is infinite. Remove the point.")
    if (blank := np.isnan(points).any(axis=0)).any():
        notes.append(
            f"Left out {counted(blank.sum(), 'point')} with a blank; the first is at {sheet.where(blank.argmax())}."
        )
    return points[0, ~blank], points[1, ~blank]


def risk_tables(
    sheet: Sheet, arms: Sequence[str], sized: Sequence[str], notes: list[str]
) -> dict[str, tuple[Floats, Floats]]:
    """Each arm's times and counts. An arm in ``sized`` may be absent from the table."""
    columns = _numeric(sheet, len(arms) + 1, notes, keep=arms)
    own = {arm: column for arm in arms if (column := _column_of(sheet, arm))}
    others = [column for column in columns if column not in own.values()]
    time = _named(others, _TIME) or next(iter(others), None)
    if time is None:
        raise BadInput(f"{sheet.source} has no column of times. Give it 'time', then a column for each arm.")
    others.remove(time)

    rows = dict.fromkeys(arms, np.ones(len(sheet), dtype=bool))
    count, label = _named(others, _COUNT), _named(sheet.columns, _ARM)
    labels = sheet.labels(label) if label else None
    if not own and count and labels and (len(arms) > 1 or len(labels.levels) > 1):
        levels = [plain(level) for level in labels.levels]
        rows = {arm: labels.codes == levels.index(plain(arm)) for arm in arms if plain(arm) in levels}
        own = dict.fromkeys(rows, count)
    elif not own and len(arms) == 1 and (count or len(others) == 1):
        own = {arms[0]: count or others[0]}
        notes.append(f"Took the numbers at risk from column {own[arms[0]]!r} of {sheet.source}.")
    elif not sheet.has_header and len(others) == len(arms) and sheet.is_numeric(sheet.columns[0]):
        own = dict(zip(arms, others, strict=True))
        notes.append(f"{sheet.source} has no header. Took its columns as time, then {listed(arms)}.")
    for arm in arms:
        if arm not in own and (arm not in sized or not own):
            raise BadInput(
                f"{sheet.source} has no numbers at risk for {arm!r}; its columns are {listed(sheet.columns)}. "
                "Give it a column of times, and a column named after each arm; or a row of times, and a row for each arm."
            )
    return {arm: _counts(sheet, time, column, rows[arm], arm, notes) for arm, column in own.items()}


def _counts(
    sheet: Sheet, time: str, column: str, rows: Flags, arm: str, notes: list[str]
) -> tuple[Floats, Floats]:
    times, counts = sheet.numbers(time), sheet.numbers(column)
    given = rows & ~np.isnan(counts)
    if (timeless := given & ~np.isfinite(times)).any():
        raise BadInput(f"{sheet.where(int(timeless.argmax()))} has a number at risk but no time. Fill it in.")
    if (blank := rows & ~given & ~np.isnan(times)).any():
        where = ", ".join(f"{time:g}" for time in times[blank])
        notes.append(f"Left out {counted(blank.sum(), 'blank count')} of {arm!r}, at time {where}.")
    if (np.diff(times[given]) <= 0).any():
        notes.append(f"Put the numbers at risk of {arm!r} in order of time, each once.")
    times, counts = np.unique([times[given], counts[given]], axis=1)
    if (twice := np.diff(times) == 0).any():
        raise BadInput(
            f"{sheet.source} has two numbers at risk for {arm!r} at time {times[1:][twice][0]:g}. Keep one."
        )
    return times, counts


def _numeric(sheet: Sheet, needed: int, notes: list[str], keep: Sequence[str] = ()) -> list[str]:
    """The columns of numbers, less an index. One with a slip in it stays, so that reading it names the slip."""
    columns = [column for column in sheet.columns if sheet.numeric_share(column) >= 0.5]
    first = columns[0] if columns else ""
    spare = len(columns) == needed + 1 or (len(columns) > needed and _named(columns, _TIME))
    if spare and not _TIME.fullmatch(_letters(first)) and first not in keep:
        index = np.sort(sheet.numbers(first))
        is_row_name = first in sheet.unnamed and (not keep or _named(columns, _TIME))
        if is_row_name or (index[0] in (0, 1) and (np.diff(index) == 1).all()):
            notes.append(f"Left out column {first!r} of {sheet.source}, as an index.")
            return columns[1:]
    return columns


def _named(columns: Sequence[str], pattern: re.Pattern[str]) -> str | None:
    matching = [column for column in columns if pattern.fullmatch(_letters(column))]
    return matching[0] if len(matching) == 1 else None


def _column_of(sheet: Sheet, arm: str) -> str | None:
    if sheet.has_header and any(plain(column) == plain(arm) for column in sheet.columns):
        return sheet.find(arm)
    return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.casefold()))


def plain(name: str) -> str:
    """An arm's name, without regard to case and spaces."""
    return "".join(unicodedata.normalize("NFC", name).casefold().split())
