"""CSV for people, in which no text can pass for a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from prereg import rules

# Where the decimal sign is a comma, a spreadsheet starts a new cell at a semicolon.
_INNER_FORMULA = re.compile(r"(?<=[;\t])(?=[=@]|[+-](?![\d.]+(?:[\s;]|$)))")


def inert(text: str) -> str:
    text = _INNER_FORMULA.sub("'", text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and rules.as_number(text) is None
    return f"'{text}" if is_formula else text


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return out.getvalue()
