"""Telling a spelling correction from a change of meaning.

Two texts differ only in spelling if they have the same words in the same order, but for corrections. In one:

1. Both words are of letters alone, and no capital follows the first. So no numeral, sign, ``{column}``, formula,
   citation key or abbreviation changes.
2. The old word is no name from the study. Nor is it in the list of English words, unless the two are its British
   and its American form: not "unable" to "usable".
3. The first letter stays, but for its case: not "typcal" to "atypical".
4. They are one slip apart: two neighbours swap, or a letter is added, dropped or replaced. A long English word
   may be two slips away, if none is nearer. A short word, a name or a technical term is held to more.

Spacing, a last full stop, a doubled word and most commas do not count. In doubt, it is a change of meaning.
"""

import gzip
import re
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from string import ascii_lowercase

_TOKEN = re.compile(r"\{[^{}]*\}+|\$[^$]+\$|`[^`]+`|(?:https?:|@)\S+|\\?\w+(?:[.,]\d\w*)*|\S")
_HYPHENATED = re.compile(r"\b([Nn]on|[Pp]re|[Ss]emi|[Mm]ulti)-(?=[a-z]{4})")
_MEANT_TWICE = ("not", "no", "never", "very", "log", "exp", "minus", "half")
# A comma counts after the first of these, and before the second: "No, t covers"; "methods, which fail".
_NEGATING, _RESTRICTING = ("no", "not", "never", "only"), ("which", "who", "whose", "that", "where", "when")
_TO_AMERICAN = (
    (r"(?<=...)is(?=(e[dsr]?|ers|ing|ations?|able)$)", "iz"),
    (r"(?<=l)ys(?=(e[dsr]?|ing)$)", "yz"),
    (r"(?<=...)our(?=(s|ed|ing|abl[ey]|ites?|al|hoods?)?$)", "or"),
    (r"(?<=..t)re(?=s?$)", "er"),
    (r"(?<=..t)r(?=(ed|ing)$)", "er"),
    (r"(?<=...[ae])ll(?=(ed|ers?|ing)$)", "l"),
    (r"^artefact", "artifact"),
    (r"^judgement", "judgment"),
)
_LONG, _LONGEST = 7, 30  # letters


def corrections(before: str, after: str, names: Collection[str] = ()) -> list[tuple[str, str]] | None:
    """The words that were respelt, old and new; or None if the texts differ in more than spelling."""
    old, new = _tokens(before), _tokens(after)
    if len(old) != len(new):
        return None
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if a != b]
    return pairs if all(a.lower() not in names and _is_correction(a, b) for a, b in pairs) else None


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(_HYPHENATED.sub(r"\1", text.replace("’", "'").strip().removesuffix(".")))
    lower = ["", *map(str.lower, tokens), ""]
    return [
        token
        for token, last, own, following in zip(tokens, lower, lower[1:], lower[2:], strict=False)
        if not _is_idle(last, own, following)
    ]


def _is_idle(last: str, token: str, following: str) -> bool:
    """Whether a token between these two is a doubled word, or a comma that carries no meaning."""
    if token == ",":
        return following.isalpha() and last not in _NEGATING and following not in _RESTRICTING
    return token == last and token not in _MEANT_TWICE and (token == "a" or token in _english())


@lru_cache(4096)
def _is_correction(old: str, new: str) -> bool:
    if not all(word.isalpha() and word[1:].islower() and len(word) <= _LONGEST for word in (old, new)):
        return False
    if any(map(str.isnumeric, old + new)):
        return False
    is_short_name = old[0].isupper() and len(old) <= 5
    old, new = old.lower(), new.lower()
    if _american(old) == _american(new):
        return True
    if old in _english() or old[0] != new[0]:
        return False
    is_word = new in _english()
    if new in _swaps(old):
        return is_word or len(new) > 4
    if is_short_name:  # not "Wald" to "Wild"
        return False
    nearest = _slips(old, {*ascii_lowercase, *new})
    if not is_word:  # the start of a term bears its meaning: not "microaverage" to "macroaverage"
        return new in nearest and len(new) >= _LONG and (len(old) != len(new) or old[:5] == new[:5])
    if new in nearest:
        return len(new) >= 4
    has_prefix = old.endswith(new) or new.endswith(old)  # not "ununiform" to "uniform"
    is_near = len(new) >= _LONG and not has_prefix and not nearest.isdisjoint(_slips(new, set(old + new)))
    return is_near and nearest.isdisjoint(_english())


def _swaps(word: str) -> set[str]:
    return {word[:n] + word[n + 1] + word[n] + word[n + 2 :] for n in range(len(word) - 1)}


def _slips(word: str, letters: Collection[str]) -> set[str]:
    """All that one slip, with these letters, makes of a word."""
    return _swaps(word) | {
        word[:place] + letter + word[place + replaced :]
        for place in range(len(word) + 1)
        for letter in ("", *letters)
        for replaced in (0, 1)
    }


def _american(word: str) -> str:
    for british, american in _TO_AMERICAN:
        word = re.sub(british, american, word)
    return word


@cache
def _english() -> frozenset[str]:
    """See words.NOTICE."""
    return frozenset(gzip.decompress(Path(__file__).with_name("words.txt.gz").read_bytes()).decode().split())
