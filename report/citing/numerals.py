"""Which numerals a template may type: the values of the study's design, and the years of citations.

The design is read from signed text alone, and never from a result. So ``sign``, ``report`` and an audit all accept
the same numerals. A typed numeral is never shaded, as a cited one is.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from prereg.folder import source
from prereg.protocol import Protocol

HELD = "\ufffc"  # stands in a line for something that the template did not type, such as a cited number
_ADVICE = (
    "Print a result with cite(), the number of conditions with count('conditions'), and a name such as ZUMA-7 with label(). "
    "To type a value of the design, state it in one of the protocol's answers or under [study]"
)
_NUMERAL = re.compile(
    r"(?P<minus>(?<![\w)%])[-−–])?(?P<digits>(?:(?<![\w.)])\.)?[0-9]+(?:[.,·][0-9]+)*(?:[eE][-−+]?[0-9]+)?)"
    r"(?P<percent>\s?(?:%|per\s?cent\b))?"
)
_NAME = re.compile(
    rf"(?<![\w@\\])[A-Z][A-Za-z]{{0,9}}[0-9]{{1,2}}[A-Za-z]{{0,9}}(?!\w|[.,·]?[0-9{HELD}]|\s?%)"
)
_PLAIN = re.compile(r"((0|[1-9]\d{0,29}|[1-9]\d{0,2}(,\d{3}){1,9})(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?")
_AUTHOR = r"(?:\b[^\W\d_a-z][^\W\d_]+|\bal\.)(?:['’]s?)?"
_BEFORE_A_YEAR = re.compile(rf"(?:{_AUTHOR}\s+[(\[]|[(\[][^()\[\]]*{_AUTHOR},?\s+)(?:\d{{4}}[a-z]?,\s+)*\Z")
_YEAR = re.compile(r"(1[6-9]|20)\d\d[a-z]?[)\],;:]")
# What would make a typed numeral a part of a name or of another number, or dress it as a cited one.
_JOINED_BEFORE = re.compile(rf"(?:[^\W\d_x]|(?<![0-9])x|{HELD}[.,·]?|[0-9%]\s*(?:±|\+/?-)\s*|\[cited:\s*)\Z")
_JOINED_AFTER = re.compile(rf"[.,·]?{HELD}")
_NOTATION = 10  # in a formula, whole numbers up to this are notation, as in a square or a half

_CALL = re.compile(r"(?<!def )\bsimulate(?:_study)?\(")
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*+([A-Za-z_][\w.]*+)(?::[^=\n]+)? *(?:=|<-) *+(?!function)")
_DEFAULTS = {"conditions": "", "truth": "", "level": "0.95", "alpha": "0.05"}
_CODE_PIECE = re.compile(r"""(?s)"[^"\n]*"|'[^'\n]*'|#[^\n]*|.""")
_CODE_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?<![\w.])(?:\d{1,30}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_LONGEST_CALL = 20_000  # characters
_MOST_NAMES = 100  # of variables that are followed from one argument


class BareFigure(ValueError):
    """A numeral that a template may not type."""


class Design:
    """The numbers that the protocol states, and those that the code gives to ``simulate``."""

    def __init__(self, protocol: Protocol | None = None, code: str = "") -> None:
        self._values = set(_of_code(code))
        self._names: set[str] = set()  # words with digits, such as HC3
        if protocol:
            rules = [f"{check.rule} {check.where}" for check in protocol.checks]
            self._values.update(_numbers_in(" ".join(rules)))
            self._values.update(_of_settings([protocol.study, protocol.replications]))
            for answer in protocol.ademp.values():
                self._values.update(_of_prose(answer))
                self._names.update(_NAME.findall(answer))

    def faults(self, line: str) -> Iterator[tuple[int, BareFigure]]:
        """The place and the complaint for each numeral that may not be typed."""
        line = line.replace("\u00ad", "")
        unnamed = _NAME.sub(lambda name: "a" * len(name[0]) if name[0] in self._names else name[0], line)
        for numeral in _NUMERAL.finditer(unnamed):
            at = numeral.start("digits")
            before = line[max(0, at - 200) : at]
            if _YEAR.match(line, at) and _BEFORE_A_YEAR.search(before):
                continue
            is_joined = _JOINED_BEFORE.search(before[-20:]) or _JOINED_AFTER.match(line, numeral.end())
            if is_joined or not self._has(numeral):
                yield at, _complaint(numeral[0], line, at)
        for other in re.finditer(r"[^\0-\x7f]", line):
            if other[0].isnumeric():
                yield other.start(), _complaint(other[0], line, other.start())

    def fault_in_formula(self, symbols: str, tex: str) -> BareFigure | None:
        """The first complaint about a formula's symbols. A minus there may be an operator, so signs do not count."""
        for numeral in _NUMERAL.finditer(symbols):
            parts = numeral["digits"].split(",")
            is_notation = not numeral["percent"] and all(
                re.fullmatch(r"0|[1-9]\d?", part) and int(part) <= _NOTATION for part in parts
            )
            if not is_notation and not self._has(numeral, signs=(1, -1)):
                return _complaint(numeral[0], tex, max(0, tex.find(parts[0])))
        return None

    def _has(self, numeral: re.Match[str], signs: tuple[int, ...] = (1,)) -> bool:
        return any(
            all(any(sign * value in self._values for sign in signs) for value in reading)
            for reading in _readings(numeral)
        )


def _complaint(numeral: str, line: str, at: int) -> BareFigure:
    before, after = line[max(0, at - 31) : at].rpartition("\n")[2], line[at : at + 31].partition("\n")[0]
    before = before.split(" ", 1)[-1] if len(before) > 30 else before  # so that no word is cut
    after = after.rsplit(" ", 1)[0] if len(after) > 30 else after
    around = " ".join((before + after).replace(HELD, "…").split())
    return BareFigure(
        f"bare figure in “{around}”: {numeral.strip()[:30]} is not a value of the protocol or a citation's year. {_ADVICE}"
    )


def _readings(numeral: re.Match[str]) -> Iterator[list[Decimal]]:
    """What a numeral may mean: one number, as in 1,000, or else a list, as in 20,50."""
    digits = numeral["digits"].replace("−", "-").replace("·", ".")
    for parts in ([digits], digits.split(",")):
        if all(map(_PLAIN.fullmatch, parts)):
            values = [Decimal(part.replace(",", "")) / (100 if numeral["percent"] else 1) for part in parts]
            yield [-values[0] if numeral["minus"] else values[0], *values[1:]]


def _of_prose(text: str) -> Iterator[Decimal]:
    """Less the digits of names and of citations' keys."""
    text = re.sub(r"\\[a-zA-Z]+|@\S+", " ", text.replace("\\%", "%").replace("{,}", ","))
    for numeral in _NUMERAL.finditer(text):
        if not text[max(0, numeral.start() - 1) : numeral.start()].isalpha():
            yield from next(_readings(numeral), [])


def _of_settings(value: Any) -> Iterator[Decimal]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _of_settings(item)
    elif isinstance(value, str):
        yield from _of_prose(value)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield Decimal(repr(value))


def _of_code(code: str) -> Iterator[Decimal]:
    """The numbers that are written in a call's arguments, or in the variables that those name. No code is run."""
    if not source.writes_standard_tables(code):
        return
    starts: dict[str, int] = {}
    for assignment in _ASSIGNMENT.finditer(code):
        starts.setdefault(assignment[1], assignment.end())
    for call in list(_CALL.finditer(code))[:_MOST_NAMES]:
        given = dict(_DEFAULTS)
        for place, argument in enumerate(_expressions(code, call.end(), ",")):
            if named := re.match(r"(?s)\s*(\w+)\s*=(.*)", argument):
                given[named[1]] = named[2]
            elif place == 0:  # R takes the conditions by position too
                given["conditions"] = argument
        for name in _DEFAULTS:
            yield from _numbers_in(" ".join(_with_variables(given[name], code, starts)))


def _with_variables(expression: str, code: str, starts: Mapping[str, int]) -> Iterable[str]:
    """The expression, and the values of the variables that it names. ``starts`` has where each value begins."""
    expressions = {"": expression}
    waiting = [expression]
    while waiting and len(expressions) < _MOST_NAMES:
        for name in re.findall(r"""(?<![\w.$"'])[A-Za-z_][\w.]*+(?!\s*=)""", waiting.pop()):
            if name not in expressions:
                expressions[name] = next(_expressions(code, starts[name], "\n;")) if name in starts else ""
                waiting.append(expressions[name])
    return expressions.values()


def _expressions(code: str, start: int, separators: str) -> Iterator[str]:
    """Those from ``start`` to the bracket that closes them, without comments."""
    depth, text = 0, ""
    for piece in _CODE_PIECE.findall(code[start : start + _LONGEST_CALL]):
        depth += (piece in "([{") - (piece in ")]}")
        if depth < 0:
            break
        if depth == 0 and piece in separators:
            yield text
            text = ""
        elif not piece.startswith("#"):
            text += piece
    yield text


def _numbers_in(code: str) -> Iterator[Decimal]:
    return map(Decimal, _CODE_NUMBER.findall(re.sub(r"(?<=\d)_(?=\d)", "", code)))
