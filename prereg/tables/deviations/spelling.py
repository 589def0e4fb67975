"""Telling a spelling correction from a change of meaning, with no dictionary.

Two texts differ only in spelling if they have the same words in the same order, but for slips. In a slip:

1. Both words are of letters alone. So no numeral, sign or ``{column}`` changes.
2. The first letter stays, but for its case, and no later one is a capital: not "typical" to "atypical".
3. Two neighbours swap or, in a word of four letters or more, one is added, dropped or replaced.
4. The old word is none that conclusions turn on, and no name from the study: not "fails" to "falls".

Spacing, a last full stop and a doubled word do not count. In doubt, it is a change of meaning.
"""

import re
from collections.abc import Collection

_TOKEN = re.compile(r"\{[^{}]*\}+|\w+(?:[.,]\d\w*)*|\S")
_WEIGHTY = frozenset(
    re.findall(
        r"\w+",
        """not now nor none non note never ever even every either neither with without only all any some same
        both each much many most must more mere less lest least last best beat beats worse worst better bitter
        few fewer low lows lower lowers slow slower high higher large larger small smaller long longer short shorter
        fast faster first later latter near nearly neatly rarely really over under above below before after
        hold holds held help helps fail fails failed fall falls fell pass passes passed miss misses missed meet meets
        met lose loses lost loss win wins won gain gains rise rises raise raises risk risks cover covers covered
        bias biased based unbiased valid invalid true false fair poor good wide wider weak weaker exact equal
        causal casual interval internal mean means meant median medium mode model models modal micro macro
        test tests text trial trail power precise effect effects affect affects except expect expects excess
        two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty sixty seventy eighty
        ninety third fourth fifth sixth seventh eighth ninth tenth half twice once hundred thousand million
        can cant could would should will wont may might does dose did was were""",
    )
)


def corrections(before: str, after: str, names: Collection[str] = ()) -> list[tuple[str, str]] | None:
    """The words that were respelt, old and new; or None if the texts differ in more than spelling."""
    old, new = _tokens(before), _tokens(after)
    if len(old) != len(new):
        return None
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if a != b]
    return pairs if all(a.lower() not in names and _is_slip(a, b) for a, b in pairs) else None


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(text.replace("’", "'").strip().removesuffix("."))
    return [
        token
        for place, token in enumerate(tokens)
        if not (place and token == tokens[place - 1] and token in ("the", "a", "an", "of", "to", "in", "and"))
    ]


def _is_slip(old: str, new: str) -> bool:
    if not all(
        word.isalpha() and word[1:].islower() and not any(map(str.isnumeric, word)) for word in (old, new)
    ):
        return False
    old, new = old.lower(), new.lower()
    if old == new:
        return True
    if old[0] != new[0] or old in _WEIGHTY:
        return False
    same = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    a, b = old[same:], new[same:]
    if len(a) > 1 and a[1::-1] == b[:2] and a[2:] == b[2:]:
        return True
    return min(len(old), len(new)) >= 4 and (a[1:] == b[1:] or a[1:] == b or a == b[1:])
