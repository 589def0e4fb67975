"""Reading a BibTeX or biblatex file. Its fields become plain text: no command in them is carried out."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from prereg.protocol.legibility import legible

_LONGEST_FIELD = 20_000  # characters, of a field that is printed
_LONGEST_STRING = 1000  # characters, of an abbreviation that @string defines


class Name(NamedTuple):
    family: str
    initials: str


@dataclass(frozen=True)
class Entry:
    kind: str
    fields: dict[str, str]  # as TeX

    def raw(self, *names: str) -> str:
        """The first of these fields that the entry has."""
        value = next(filter(None, map(self.fields.get, names)), "")
        if len(value) > _LONGEST_FIELD:
            raise ValueError(f"its {names[0]} is over {_LONGEST_FIELD:,} characters; shorten it")
        return value

    def text(self, *names: str) -> str:
        return _plain(self.raw(*names))

    def names(self, field: str) -> list[Name]:
        from pybtex.bibtex.utils import split_name_list

        return [_name(written) for written in split_name_list(self.raw(field)) if written]


class _Abbreviations(dict[str, str]):
    """One that the file does not define, such as ``month = June``, stands for itself."""

    def __getitem__(self, name: str) -> str:
        return self.get(name.lower(), name)

    def __setitem__(self, name: str, value: str) -> None:
        super().__setitem__(name.lower(), value[:_LONGEST_STRING])


def read(text: str) -> dict[str, list[Entry]]:
    """The entries that have each key."""
    from pybtex.database.input.bibtex import LowLevelParser
    from pybtex.scanner import PybtexSyntaxError

    entries: dict[str, list[Entry]] = {}
    parser = LowLevelParser(re.sub(r"(?m)^[ \t]*%.*", "", text), macros=_Abbreviations())
    try:
        for kind, content in parser:
            if kind.lower() not in ("string", "preamble"):
                key, written = content
                fields = {name.lower(): " ".join("".join(parts).split()) for name, parts in written}
                entries.setdefault(key, []).append(Entry(kind.lower(), fields))
    except PybtexSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.args[0]}") from None
    return entries


def _name(written: str) -> Name:
    from pybtex import errors
    from pybtex.database import Person

    with errors.capture() as mistakes:
        person = Person(written)
    if mistakes:
        raise ValueError(f"cannot read the name “{written[:60]}”; put “and” between two authors")
    given = _plain(" ".join(person.first_names + person.middle_names))
    if re.fullmatch(r"[A-Z]{2,3}", given):  # initials, as PubMed writes them
        given = " ".join(given)
    initials = re.sub(r"(\w)[\w'’]*\.?\s*", r"\1. ", given).replace(" -", "-").strip()
    suffix = _plain(" ".join(person.lineage_names))
    family = _plain(" ".join(person.prelast_names + person.last_names))
    return Name(family, ", ".join(filter(None, (initials, suffix))))


def _plain(tex: str) -> str:
    # Exporters leave these bare, and mean the character.
    tex = re.sub(r"(?<!\\)([%&#])", r"\\\1", tex.replace("&amp;", "&"))
    tex = re.sub(r"</?(i|b|em|sub|sup|scp)>|\\href\{[^{}]*\}", "", tex)
    if tex.count("$") == 1:
        tex = re.sub(r"(?<!\\)\$", r"\\$", tex)
    try:
        text = _converter().latex_to_text(tex)
    except Exception:  # a command that lacks its arguments can surface as any kind of error
        raise ValueError(f"cannot read the TeX in “{tex[:60]}”; simplify it") from None
    text = re.sub(r"\^([23])(?!\d)", lambda power: {"2": "²", "3": "³"}[power[1]], text)
    text = re.sub("\u0131(?=[\u0300-\u036f])", "i", text)  # TeX puts an accent on an i with no dot
    return legible(unicodedata.normalize("NFC", text)).strip()


@cache
def _converter() -> Any:
    from pylatexenc import latex2text

    context = latex2text.get_default_latex_context_db()
    words = {"today": "", "maketitle": "", "input": "", "include": "", "TeX": "TeX", "LaTeX": "LaTeX"}
    words |= {"textless": "<", "textgreater": ">", "textquotesingle": "'"}
    macros = [latex2text.MacroTextSpec(name, word) for name, word in words.items()]
    macros += [latex2text.MacroTextSpec(name, discard=False) for name in ("texttt", "textsf", "mbox")]
    context.add_context_category("fixed", macros=macros, prepend=True)
    return latex2text.LatexNodes2Text(latex_context=context)
