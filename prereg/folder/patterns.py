"""File patterns, as in ``.gitignore``. Each matcher says true if a pattern matches, false if one negates.

A signed rule holds its patterns in the plain form of ``git_patterns``. How they are read must never change,
or a study that is already signed would gain or lose files.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from prereg.errors import BadInput
from prereg.folder import git_patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

Matcher = Callable[[str], bool | None]


def _compile(lines: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(unicodedata.normalize("NFC", line) for line in lines)
    except (ValueError, re.error) as error:
        raise BadInput(f"Cannot read a file pattern in .gitignore or [files]: {error}. Correct it.") from None


def within(lines: tuple[str, ...]) -> Matcher:
    """Matches a file by its own name or by a folder above it, given patterns as an author writes them."""
    return signed_within(git_patterns.plain(lines))


def signed_within(lines: tuple[str, ...]) -> Matcher:
    """The same, given the patterns of a signed rule."""
    if not lines:
        return lambda _: None
    spec = _compile(lines)
    return lambda name: spec.check_file(name).include


def itself(lines: tuple[str, ...]) -> Matcher:
    """Matches one entry of a walk by signed patterns, and never by a folder above it. Folders end in a slash.

    That is git's rule: taking a folder back with ``!`` says nothing about the files inside it.
    """
    rules = []
    for line in reversed(lines):
        anchored = "/" in line.rstrip().rstrip("/")
        # "a/**" matches what is inside the folder, and not the folder.
        for pattern in _compile([re.sub(r"/\*\*(/?)$", r"/**/*\1", line)]).patterns:
            if pattern.regex:
                rules.append((anchored, pattern.regex.search, pattern.include))

    def verdict(name: str) -> bool | None:
        last = name[name.rfind("/", 0, -1) + 1 :]
        for anchored, search, include in rules:
            match = search(name if anchored else last)
            if match and (not anchored or match.end() > len(name) - len(last) or match.re.pattern == "."):
                return include
        return None

    return verdict
