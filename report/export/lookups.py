"""The lookups in R and in Python, for Quarto and R Markdown. Each is one file that holds its numbers.

Both are ASCII, so that they mean the same in every locale, and an author's words are in them only as strings.
"""

import re
from collections.abc import Iterator, Sequence

from report.export import markdown
from report.export.numbers import Number

_R = """\
# prereg_value(key): the number as the report prints it, with its marks and caveat, as Markdown.
# prereg_mcse(key): its Monte Carlo error, likewise.
# prereg_number(key): the signed value, unrounded, to compute with.

prereg_value <- function(key) I(.prereg_find(key, 1, "value"))
prereg_mcse <- function(key) I(.prereg_find(key, 2, "mcse"))
prereg_number <- function(key) as.numeric(.prereg_find(key, 3, "value"))

.prereg_find <- function(key, place, what) {
  bytes <- function(text) `Encoding<-`(text, "bytes")
  # Text that is unmarked and valid as UTF-8 is UTF-8, even where the locale is C.
  key <- ifelse(Encoding(key) == "unknown" & validUTF8(key), key, enc2utf8(key))
  found <- .prereg_numbers[match(bytes(key), bytes(.prereg_numbers[, 1])), place + 1]
  missing <- is.na(found) | found == ""
  if (!length(key) || any(missing)) {
    stop("There is no ", what, " for ", key[missing][1], ". numbers.csv lists the keys.", call. = FALSE)
  }
  found
}

.prereg_numbers <- matrix(ncol = 4, byrow = TRUE, c(character()
"""
_PYTHON = '''\
"""The numbers of a report, by key."""


class Markdown(str):
    """Text that Quarto and Jupyter show as Markdown."""

    def _repr_markdown_(self):
        return str(self)


def prereg_value(key):
    """The number as the report prints it, with its marks and caveat."""
    return Markdown(_find(key, 0, "value"))


def prereg_mcse(key):
    """Its Monte Carlo error, as the report prints it."""
    return Markdown(_find(key, 1, "mcse"))


def prereg_number(key):
    """The signed value, unrounded, to compute with."""
    return float(_find(key, 2, "value"))


def _find(key, place, what):
    if key not in _NUMBERS or not _NUMBERS[key][place]:
        raise LookupError(f"There is no {what} for {key}. numbers.csv lists the keys.")
    return _NUMBERS[key][place]


_NUMBERS = {
'''


def in_r(numbers: Sequence[Number], origin: str) -> str:
    rows = "".join(f", {', '.join(row)}\n" for row in _strings(numbers))
    return f"# Written by `prereg export`. {origin}\n{_R}{rows}))\n"


def in_python(numbers: Sequence[Number], origin: str) -> str:
    rows = "".join(f"    {key}: ({', '.join(rest)}),\n" for key, *rest in _strings(numbers))
    return f"# Written by `prereg export`. {origin}\n{_PYTHON}{rows}}}\n"


def _strings(numbers: Sequence[Number]) -> Iterator[list[str]]:
    """Each number's key, value, error and signed value, as strings that R and Python read alike."""
    for number in numbers:
        value = number.value + (f"^{number.marks}^" if number.marks else "")
        value += f" ({markdown.text(number.note)})" if number.note else ""
        shown = (re.sub("[^ -~]", markdown.entity, text) for text in (value, number.error))
        yield [_quoted(text) for text in (number.key, *shown, repr(number.cell.number))]


def _quoted(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + re.sub("[^ -~]", lambda c: f"\\U{ord(c[0]):08x}", text) + '"'
