"""Registered sentences: prose with ``{column}``, ``{column:.2f}`` and ``{'a label'}`` in it."""

import re
from dataclasses import dataclass
from string import Formatter

from prereg.protocol import legibility

NUMBER_FORMAT = re.compile(r"(\+?,?(\.\d)?[f%])?")
# The one numeral that a sentence may type. It cannot be read as a result, and signing holds it to the study's design.
INTERVAL_LEVEL = re.compile(
    r"(?<![^\s(])[5-9][0-9]%(?= ((confidence|credible|prediction) )?(intervals?|CIs?)\b)"
)


@dataclass(frozen=True)
class Slot:
    column: str
    format: str


def bare_figure(prose: str) -> str | None:
    """The words around the first numeral, in any script, or None."""
    for position, character in enumerate(prose):
        if character.isnumeric():
            return " ".join(prose[max(0, position - 30) : position + 30].split())
    return None


def check_format(spec: str) -> None:
    if not NUMBER_FORMAT.fullmatch(spec):
        raise ValueError(f"{spec!r} is not a format; write '.2f', '+.3f', ',.0f' or '.1%'")


def check_label(text: str, most_words: float = 2) -> str:
    """A label is a name that happens to hold digits: it is short, and has a letter and no decimal."""
    if (
        len(text.split()) > most_words
        or not any(character.isalpha() for character in text)
        or re.search(r"\d[.,]\d|%", text)
    ):
        raise ValueError(f"{text!r} is a figure, not a label; cite it from a table")
    return text


def _label(text: str) -> str:
    """A label is quoted if its digits could be read as a number, as in "95 percent" but not in "ZUMA-7"."""
    words = re.findall(r"\w[\w-]*", check_label(text))
    is_plain = all(word[0].upper() != word[0].lower() for word in words if bare_figure(word))
    return text if is_plain else legibility.quoted(text)


def parse(sentence: str) -> list[str | Slot]:
    parts: list[str | Slot] = []
    for prose, field, spec, conversion in Formatter().parse(sentence):
        if figure := bare_figure(INTERVAL_LEVEL.sub("", prose)):
            raise ValueError(
                f"a finding may hold no typed number, as in {figure!r}; cite a column, as {{value}}, or mark a name, as {{'ZUMA-7'}}"
            )
        parts.append(prose)
        if field is None:
            continue
        if re.fullmatch(r"'.*'", field):
            parts.append(_label(field[1:-1]))
        elif conversion or not field.isidentifier() or not NUMBER_FORMAT.fullmatch(spec or ""):
            raise ValueError(f"cannot read {{{field}}}; write {{column}}, {{column:.2f}} or {{column:.1%}}")
        else:
            parts.append(Slot(field, spec or ""))
    return parts
