"""Words and tables as pandoc's Markdown, which Quarto and R Markdown read."""

import re
from collections.abc import Sequence

from report.export import formulas, words
from report.export.floats import Table
from report.export.words import Run, Words

# knitr and Quarto look for code before any backslash is read, and R Markdown takes \[ for mathematics.
_AS_ENTITY = re.compile(r"[`\[\]<>{}&\\$|]|(?<=\w):(?=\S)|:(?=[:\w+-])")
_AS_ESCAPE = re.compile(r"""[*_~^@"']|(?<=-)-|(?<=\.)\.|(?<!&)#""")
_AROUND = {"em": "*", "strong": "**", "sub": "~", "sup": "^", "mark": "^"}


def text(plain: str) -> str:
    return _AS_ESCAPE.sub(r"\\\g<0>", _AS_ENTITY.sub(entity, plain))


def entity(character: re.Match[str]) -> str:
    return f"&#{ord(character[0])};"


def of(runs: Words) -> str:
    return "".join(map(_run, runs)).strip()


def table(table: Table) -> str:
    """A pipe table. pandoc shares the page among its columns as the dashes under its headings do."""
    rules = []
    for place in table.places:
        longest = max((words.length(row[place]) for row in table.rows), default=0)
        word = max(map(len, words.plain(table.headings[place]).split()), default=0)
        dashes = "-" * min(32, 2 + max(longest, word))
        rules.append(f"{dashes}:" if table.is_numeric[place] else f":{dashes}")
    lines = [_row(table.headings), f"|{'|'.join(rules)}|", *map(_row, table.rows)]
    return "\n".join([*lines, "", f": {of(table.caption)}", ""])


def _row(cells: Sequence[Words]) -> str:
    return f"| {' | '.join(map(of, cells))} |"


def _run(run: Run) -> str:
    if "formula" in run.styles:
        formula = formulas.safe(run.text)
        return f"${formula}$" if formula else text(run.text)
    out = text(run.text.strip())
    for style in reversed(run.styles) if out else ():
        sign = _AROUND.get(style, "")
        out = sign + (out.replace(" ", "&#32;") if sign in ("^", "~") else out) + sign
    return text(run.text).replace(text(run.text.strip()), out, 1)
