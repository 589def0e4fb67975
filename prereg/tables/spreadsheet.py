"""CSV for people, in which no text can pass for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from prereg import rules


def inert(text: str) -> str:
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and rules.as_number(text) is None
    return f"'{text}" if is_formula else text


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return out.getvalue()
