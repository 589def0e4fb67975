"""Whether the text beside a cited number would change how it reads, as a typed minus sign would.

A line is judged with ``NUMBER`` in place of each cited number. A number that is crowded is printed as
``[cited: 0.61]``, so that the reader sees where it starts and ends.
"""

import re

NUMBER = "\ue002"  # a cited number, with its error, its marks and its caveat
RAISED = "\ue003"  # a formula, or the start of a superscript or a subscript
BREAK = "\ue004"  # the edge of a paragraph or of a table's cell
OPENING, CLOSING = "[cited:\u00a0", "]"

_REACH = 40  # characters to each side
# What may stand there is listed, and not what may not: a minus sign has dozens of doubles.
_OPENERS = "([“\u2018\"'=≈<>≤≥/$£€" + BREAK
_CLOSERS = ".,;:!?)]”’\"'%°" + BREAK
_RANGE = f"{NUMBER}[-–]{NUMBER}"
_ERROR = re.compile(rf"[^ {NUMBER}{BREAK}]* ?[^ {NUMBER}{BREAK}]* ?(±|∓|\+ ?/? ?[-−–])")


def crowded(line: str) -> list[bool]:
    """For each ``NUMBER`` in the line, whether its neighbours could pass for a part of it."""
    line = BREAK + " ".join(line.split()) + BREAK
    line = re.sub(f"(?={_RANGE}){NUMBER}.", f"{NUMBER} to ", line)
    places = (match.start() for match in re.finditer(NUMBER, line))
    return [
        _leads_in(line[max(0, at - _REACH) : at]) or _runs_on(line[at + 1 : at + _REACH] + BREAK)
        for at in places
    ]


def _leads_in(before: str) -> bool:
    last = before.rstrip(" ")[-1]
    if last in _OPENERS:  # unless a sign stands before it, as in "−(0.3)"
        return last != BREAK and before.rstrip(" " + _OPENERS.replace(BREAK, "")).endswith(tuple("-−–"))
    return not (before.endswith(" ") and (_is_letter(last) or last in _CLOSERS))


def _runs_on(after: str) -> bool:
    if _ERROR.match(after):
        return True
    if after.startswith(" "):
        if re.match(r" [(\[] ?(?!\d\d% [A-Za-z])(F?\d|\.)| F\d", after):  # but "(95% CI" is no error
            return True
        return not (_is_letter(after[1]) or after[1] in _OPENERS + _CLOSERS.lstrip(".,"))
    if after[0] in ".,:":  # as a decimal point
        return after[1] not in " " + _CLOSERS
    if after[0] in "-–—":  # as in "3-fold"
        return not _is_letter(after[1])
    return after[0] not in _CLOSERS + "/"


def _is_letter(character: str) -> bool:
    """Some letters, and the modifier letters, look like a dash or a point."""
    return (
        character.isalpha()
        and character not in "\u0640\u07fa\u1173\u1427\u1428\u2d30\u3161\u30fc\u4e00\ua7f7"
        and not "\u02b0" <= character <= "\u02ff"
    )
