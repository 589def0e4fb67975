"""Words and tables as LaTeX, which pdflatex compiles with no further font or encoding."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, zip_longest

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from report.export import formulas, words
from report.export.floats import Table
from report.export.words import Run, Words

_SPECIAL = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedblright{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after the end of a row, this and the star would be read as options
    "*": "{*}",
    "−": r"\preregminus{}",
    "×": r"\ensuremath{\times}",
    "\u00a0": "~",
}
_STYLES = {
    "em": "emph",
    "strong": "textbf",
    "code": "texttt",
    "sub": "textsubscript",
    "sup": "textsuperscript",
    "mark": "preregmark",
}
_WIDEST = 32  # characters, of a column; a longer text takes further lines
_NARROWEST = 10  # characters, to which a heading is wrapped
_MOST_LINES = 32  # of a table that floats, with its caption


def text(plain: str) -> str:
    return re.sub(r"(?<=[-',])(?=[-',])", "{}", "".join(map(_character, plain)))


def of(runs: Words) -> str:
    return "".join(map(_run, runs))


def table(table: Table) -> str:
    """A float or, if it may not fit on one page, a longtable. Either shrinks to the width of the text."""
    lines = [_lines(row, [_WIDEST] * len(row)) for row in table.rows]
    body = [line for row in lines for line in row]
    widths = [max([_NARROWEST, *(words.length(line[n]) for line in body)]) for n in table.places]
    widths = [min(_WIDEST, max(width, words.length(table.head[n]) // 4)) for n, width in enumerate(widths)]
    head = _lines(table.head, widths, at_foot=True)
    caption = rf"\caption{{{of(table.caption).strip()}}}\label{{prereg:{table.name}}}"
    columns = [_aligned([line[n] for line in body], table.is_numeric[n]) for n in table.places]
    rows = [_row(cells) for cells in zip(*columns, strict=True)]

    def top(is_scaled: bool = False) -> list[str]:
        spans = _spans(table, widths, is_scaled)
        return [r"\toprule", *spans, *(_row([of(c) for c in line]) for line in head), r"\midrule"]

    def sides(cell: str) -> str:
        return "@{}" + "".join(cell.replace("?", "r" if right else "l") for right in table.is_numeric) + "@{}"

    def tabular(rows: Sequence[str]) -> list[str]:
        return [rf"\begin{{tabular}}{{{sides('?')}}}", *top(), *rows, r"\bottomrule", r"\end{tabular}}"]

    if len(top()) + len(body) + words.length(table.caption) // 70 <= _MOST_LINES:
        out = [
            r"\begin{table}[htbp]",
            r"\centering",
            caption,
            r"\preregfit{%",
            *tabular(rows),
            r"\end{table}",
        ]
    else:
        # All digits have one width, so a few rows are as wide as the whole table.
        shapes = (dict.fromkeys(re.sub(r"\\preregchar\S*|\d", _as_zero, c) for c in own) for own in columns)
        ruler = [_row(cells) for cells in zip_longest(*shapes, fillvalue="")]
        scaled = r">{\preregopen}?<{\preregclose}"
        out = [
            r"\begingroup",
            r"\preregmeasure{%",
            *tabular(ruler),
            rf"\begin{{longtable}}{{{sides(scaled)}}}",
        ]
        out += [caption + r"\\", *top(is_scaled=True), r"\endfirsthead"]
        out += [r"\preregagain{%", *top(is_scaled=True), r"}\endhead"]
        out += [r"\bottomrule", r"\endfoot", *rows, r"\end{longtable}", r"\endgroup"]
    return "\n".join([f"% Written by `prereg export`. It needs tables.tex. {text(table.source)}", *out, ""])


@lru_cache(maxsize=4096)
def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii() or character in "\u2018’“”–—":
        return _SPECIAL.get(character, character if character.isprintable() else " ")
    known: str = get_builtin_uni2latex_dict().get(ord(character), "")
    symbol = re.fullmatch(r"\\ensuremath\{\\(\w+)\}", known)
    if (symbol and symbol[1] in formulas.COMMANDS) or re.fullmatch(r"""\\['`^"~][A-Za-z]""", known):
        return known
    return rf"\preregchar{{{ord(character):04X}}}{{{character}}}"


def _run(run: Run) -> str:
    if "formula" in run.styles:
        formula = formulas.safe(run.text)
        return f"${formula}$" if formula else rf"\texttt{{{text(run.text)}}}"
    out = text(run.text)
    for style in reversed(run.styles):
        out = f"\\{_STYLES[style]}{{{out}}}" if style in _STYLES else out
    return out


def _lines(cells: Sequence[Words], widths: Sequence[int], at_foot: bool = False) -> list[tuple[Words, ...]]:
    """One row as the lines that its longest cell takes."""
    step = -1 if at_foot else 1
    wrapped = (words.wrapped(cell, width)[::step] for cell, width in zip(cells, widths, strict=True))
    return list(zip_longest(*wrapped, fillvalue=()))[::step]


def _aligned(cells: Sequence[Words], is_numeric: bool) -> list[str]:
    """A column's cells. Numbers with no marks leave room for them, so that digits stand under digits."""
    marks = [words.only(cell[-1:], "mark") if is_numeric else "" for cell in cells]
    widest = max(marks, key=len, default="")
    rooms = (widest[len(own) :] if cell else "" for cell, own in zip(cells, marks, strict=True))
    return [
        of(cell) + (rf"\hphantom{{\preregmark{{{text(room)}}}}}" if room else "")
        for cell, room in zip(cells, rooms, strict=True)
    ]


def _spans(table: Table, widths: Sequence[int], is_scaled: bool) -> list[str]:
    """The headings that stand over several columns, and the rules beneath them."""
    groups = [(over, list(own)) for over, own in groupby(table.places, table.over.__getitem__)]
    if not any(table.over):
        return []
    lines = _lines([over for over, _ in groups], [sum(widths[n] for n in own) for _, own in groups], True)
    before, after = (r"\preregopen{}", r"\preregclose") if is_scaled else ("", "")
    rows = [
        _row(
            [
                rf"\multicolumn{{{len(own)}}}{{c}}{{{before}{of(line[n])}{after}}}"
                for n, (_, own) in enumerate(groups)
            ]
        )
        for line in lines
    ]
    return [*rows, "".join(rf"\preregrule{{{own[0] + 1}-{own[-1] + 1}}}" for over, own in groups if over)]


def _row(cells: Sequence[str]) -> str:
    row = " & ".join(cells) + r" \\"
    return "{}" + row if row.startswith("(") else row  # or a rule before it might take it for an option


def _as_zero(match: re.Match[str]) -> str:
    return "0" if match[0].isdigit() else match[0]
