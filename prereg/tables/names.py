"""``[report] names``: how the words of the signed tables are spelt for readers.

A name can only respell a word. It holds no figure, leaves the tool's own words alone, and is printed with the
signed word wherever it is more than that word in other case or punctuation.
"""

import re
from collections import Counter
from collections.abc import Mapping

from prereg import rules
from prereg.protocol import legibility, sentences
from prereg.tables.reading import Table

LONGEST = 60
_MISSING = {"", "na", "n/a", "nan", "<na>", "null", "inf", "-inf", "+inf", "infinity", "-infinity"}
# The measures and columns to which the standard report gives headings of its own.
TOOL_WORDS = frozenset(
    {"nsim", "thetamean", "thetamedian", "se2mean", "se2median", "bias", "rbias", "empse", "mse", "relprec"}
    | {
        "modelse",
        "relerror",
        "cover",
        "becover",
        "power",
        "condition",
        "method",
        "attempted",
        "failed",
        "causes",
    }
)
_MARK = re.compile(r"\[(D\d[^][]*|exploratory)\]")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


def fault(word: str, name: str) -> str | None:
    """Why a word may not have this name, if it may not."""
    if word.strip().lower() in _MISSING or rules.as_number(word) is not None:
        return "a number or a missing value cannot be renamed; remove this name"
    if word in TOOL_WORDS:
        return "the tool has its own heading for this word; remove this name"
    if hidden := legibility.hidden_character(name):
        return f"it holds the hidden character {hidden}; remove that"
    if not 0 < len(legibility.legible(name).strip()) <= LONGEST:
        return f"write a name of 1 to {LONGEST} characters"
    if "[" in name or "]" in name or legibility.tool_phrase(name):
        return "square brackets and the tool's own phrases are kept for the tool; reword it"
    if "±" in name or any(_is_figure(part, word) for part in name.split()):
        return "a name may hold no figure but the word's own digits, or those of a label such as ZUMA-7"
    return None


def unmarked(text: str) -> str:
    """A table's words, with parentheses for any brackets that would make them pass for a deviation's mark."""
    return _MARK.sub(r"(\1)", text) if "[" in text else text


def folded(text: str) -> str:
    """Without case, and without the punctuation between letters. A sign or a decimal point stays."""
    return re.sub(r"(?<=[^\W\d_])[\s_.,'’-]+(?=[^\W\d_])", "", text).casefold()


class Names:
    """The protocol's names, less those that have a ``fault``."""

    def __init__(self, registered: Mapping[str, str]) -> None:
        self._names = {
            word: legibility.legible(name).strip()
            for word, name in registered.items()
            if not fault(word, name)
        }
        self._changed: dict[Table, dict[str, str]] = {}

    def get(self, word: str, default: str | None = None) -> str:
        """The name alone, for a table or a figure whose caption gives the signed word."""
        return self._names.get(word) or unmarked(legibility.legible(word if default is None else default))

    def inline(self, word: str, table: Table | None = None) -> str:
        """The name for running text: ``least squares [ols]``."""
        name = self.get(word)
        if word in self._names and (folded(name) != folded(word) or (table and word in self.changed(table))):
            return name + unmarked(f" [{legibility.legible(word)}]")
        return name

    def changed(self, table: Table) -> dict[str, str]:
        """The words of a table that a reader could not tell from their names, with those names."""
        if self._names and table not in self._changed:
            words = _words(table)
            alike = Counter(map(folded, words))  # where "a" and "A" both occur, case is a difference
            self._changed[table] = {
                word: name
                for word, name in self._names.items()
                if word in words
                and name != word
                and (folded(name) != folded(word) or alike[folded(word)] > 1)
            }
        return self._changed.get(table, {})


def _words(table: Table) -> set[str]:
    """All that a report may look up for a table, down to the parts of a condition such as ``errors=normal, n=10``."""
    whole = {table.name, *table.columns, *(column.removesuffix("_") for column in table.columns)}
    whole.update(text for row in table.rows for text in row.values())
    parts = {part for text in whole if "=" in text or ", " in text for part in text.split(", ")}
    return whole | parts | {side for part in parts for side in part.split("=", 1)}


def _is_figure(part: str, word: str) -> bool:
    own = {_digits(figure) for figure in _FIGURE.findall(word)}
    rest = _FIGURE.sub(lambda figure: "" if _digits(figure[0]) in own else figure[0], part)
    if not sentences.bare_figure(rest):
        return False
    try:
        sentences.check_label(part)
    except ValueError:
        return True
    return False


def _digits(figure: str) -> str:
    """So that ``rho05`` may be spelt ``rho = 0.5``."""
    return re.sub(r"\D", "", figure).lstrip("0")
