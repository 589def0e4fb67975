"""Rewriting ``.gitignore`` patterns in a plain form, which pathspec reads as git reads the original.

The two differ on bracket expressions, trailing white space and malformed lines. A registration holds the
plain form, so that the reading of a signed pattern never has to change.
"""

import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable

_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": " \t",
    "cntrl": "\0-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": "!-/:-@[-`{-~",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_MEMBER = re.compile(r"\[:(?P<name>[^]]*):]|(?P<low>\\.|[^\\])(?:-(?P<high>\\.|[^]\\]))?", re.DOTALL)
_LESS_TRAILING_SPACES = re.compile(r"(?: *(?:\\.|[^ ]))*", re.DOTALL)


class _MatchesNothing(Exception):
    """Git passes over such a line in silence."""


def split(text: str) -> list[str]:
    """A file's lines. Only a line feed ends one, so that macOS's ``Icon\\r`` can be named."""
    return [line.removesuffix("\r") for line in text.split("\n")]


def plain(lines: Iterable[str]) -> tuple[str, ...]:
    """The lines in plain form, less comments and those that can match nothing."""
    return tuple(filter(None, map(_line, lines)))


def _line(line: str) -> str | None:
    trimmed = _LESS_TRAILING_SPACES.match(unicodedata.normalize("NFC", line))
    if not trimmed or line.startswith("#"):
        return None
    negation = "!" if line.startswith("!") else ""
    pattern = trimmed[0].removeprefix(negation)
    folders_only = "/" if pattern.endswith("/") else ""
    pattern = pattern.removesuffix("/")
    try:
        names = _names(pattern.removeprefix("/"))
    except _MatchesNothing:
        return None
    if not all(names):
        return None
    if folders_only and set(names[:-1] or names) == {"**"} and names[-1] in ("*", "**"):
        return f"{negation}*/"  # every folder, at any depth
    anchor = "/" if pattern.startswith("/") or ("/" in pattern and len(names) == 1) else ""
    body = anchor + "/".join(names) + folders_only
    if body[-1].isspace():
        body = f"{body[:-1]}[{body[-1]}]"
    return negation + ("\\" + body if body[0] in "!#" else body)


def _names(pattern: str) -> list[str]:
    """The parts between slashes."""
    names, at = [""], 0
    while at < len(pattern):
        character, at = pattern[at], at + 1
        if character == "[":
            character, at = _bracket(pattern, at)
        elif character == "\\":
            if at == len(pattern):
                raise _MatchesNothing
            character, at = pattern[at], at + 1
            if character in "\\*?[":
                character = "\\" + character
        if character == "/":
            names.append("")
        else:
            names[-1] += character
    return ["**" if re.fullmatch(r"\*{2,}", name) else name for name in names]


def _bracket(pattern: str, at: int) -> tuple[str, int]:
    """The bracket expression that opens just before ``at``, and the position after it."""
    negated = pattern.startswith(("!", "^"), at)
    at += negated
    ranges: list[tuple[str, str]] = []
    while not (ranges and pattern.startswith("]", at)):  # a bracket that comes first is a member
        member = _MEMBER.match(pattern, at)
        if not member or member["name"] not in (None, *_CLASSES):
            raise _MatchesNothing
        if member["name"]:
            pairs = re.findall("(.)(?:-(.))?", _CLASSES[member["name"]], re.DOTALL)
            ranges += [(low, high or low) for low, high in pairs]
        else:
            low, high = member["low"][-1], (member["high"] or member["low"])[-1]
            ranges.append((low, max(low, high)))
        at = member.end()
    return _listed([(ord(low), ord(high)) for low, high in ranges], negated), at + 1


def _listed(ranges: list[tuple[int, int]], negated: bool) -> str:
    """A bracket expression with no class, escape or negation, and that never matches a slash."""
    apart = [*ranges, *((code, code) for code in b"/]-")]
    cuts = sorted({0, sys.maxunicode + 1, *(cut for low, high in apart for cut in (low, high + 1))})
    members = [
        chr(start) if end == start + 1 else f"{chr(start)}-{chr(end - 1)}"
        for start, end in itertools.pairwise(cuts)
        if any(low <= start <= high for low, high in ranges) != negated and chr(start) != "/"
    ]
    if not members:
        raise _MatchesNothing
    body = "".join(sorted(members, key=lambda member: (member != "]", member == "-")))
    if body[0] in "!^[":  # these mean more in first place; no file's name holds a null
        body = "\0" + body
    return f"[{body}]"
