"""Where two sequences differ, in bounded time, and excerpts that show it."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

_MOST_COMPARED = 1_000_000  # pairs of items; past it, all between the first and last difference is one change
_CONTEXT = 4  # words


def stretches(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[range, range]]:
    """Each stretch of the old items that gave way to a stretch of the new. One of the two may be empty."""
    start, end, shorter = 0, 0, min(len(old), len(new))
    while start < shorter and old[start] == new[start]:
        start += 1
    while start + end < shorter and old[-1 - end] == new[-1 - end]:
        end += 1
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    if len(a) * len(b) > _MOST_COMPARED:
        yield range(start, start + len(a)), range(start, start + len(b))
        return
    for verb, i, j, k, m in SequenceMatcher(None, a, b).get_opcodes():
        if verb != "equal":
            yield range(start + i, start + j), range(start + k, start + m)


def excerpts(before: str, after: str) -> tuple[str, str]:
    """Both texts, or of long ones the words around each difference."""
    if max(len(before), len(after)) <= 160 or not (before and after):
        return before, after
    old, new = before.split(), after.split()
    changed = list(stretches(old, new))
    return _around(old, [a for a, _ in changed]), _around(new, [b for _, b in changed])


def _around(words: Sequence[str], parts: Sequence[range]) -> str:
    shown = {place for part in parts for place in range(part.start - _CONTEXT, part.stop + _CONTEXT)}
    return " ".join(
        word if place in shown else "…"
        for place, word in enumerate(words)
        if place in shown or place == 0 or place - 1 in shown
    )
