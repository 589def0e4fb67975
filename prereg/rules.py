"""The little language of registered rules: arithmetic and comparisons on one row of a table.

A verifier evaluates these on behalf of a stranger, so the text is never executed. It is parsed, held
to the few forms below, and walked. A missing value is an error, never a quiet true or false.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

LONGEST = 500

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_ORDER: dict[type, Callable[[float, float], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FORMS = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.BinOp, *_ARITHMETIC),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.In, ast.NotIn, *_ORDER),
    *(ast.Call, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.List),
)
_TRUTH = {"true": 1.0, "false": 0.0}


class RuleError(ValueError):
    """A rule is not well formed, or a row lacks what it needs."""


class Unsteady(str):
    """A cell that is registered as varying from run to run. No rule may read it."""


def rests_on_varying(column: str) -> RuleError:
    return RuleError(f"it rests on the column {column!r}, which is registered as varying")


@cache
def parse(rule: str) -> ast.expr:
    if len(rule) > LONGEST:
        raise RuleError(f"a rule may hold {LONGEST} characters at most")
    try:
        tree = ast.parse(" ".join(rule.strip().splitlines()), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise RuleError(f"cannot read the rule {rule!r}") from error
    for node in ast.walk(tree):
        allowed = isinstance(node, _FORMS)
        if isinstance(node, ast.Call):
            allowed = getattr(node.func, "id", "") == "abs" and len(node.args) == 1
        elif isinstance(node, ast.Constant):
            allowed = isinstance(node.value, str) or (
                isinstance(node.value, int | float) and abs(node.value) < 1e300
            )
        if not allowed:
            raise RuleError(
                f"the rule {rule!r} may use only columns, numbers, 'text', + - * /, abs(), "
                "comparisons, in, and, or, not"
            )
    return tree


def spelt(rule: str) -> str:
    """The rule as it is evaluated: without a comment or spacing that could make it look like another."""
    return _spelt(parse(rule))


def _spelt(node: ast.expr) -> str:
    """``ast.unparse`` alone would put the third part of ``a > 0 and b > 0 and c > 0`` in brackets."""
    if not isinstance(node, ast.BoolOp):
        return ast.unparse(node)
    parts = (f"({_spelt(part)})" if isinstance(part, ast.BoolOp) else _spelt(part) for part in node.values)
    return (" and " if isinstance(node.op, ast.And) else " or ").join(parts)


@cache
def columns(rule: str) -> frozenset[str]:
    """The columns that a rule reads."""
    return frozenset(node.id for node in ast.walk(parse(rule)) if isinstance(node, ast.Name)) - {"abs"}


def holds(rule: str, row: Mapping[str, str]) -> bool:
    needed = {name: row[name] for name in columns(rule) if name in row}
    for name, text in needed.items():
        if text in ("", "NA") and not isinstance(text, Unsteady):
            needed[name] = _Missing(text)
    return selects(rule, needed)


def selects(where: str, row: Mapping[str, str]) -> bool:
    """For choosing rows, where an empty cell is simply not the text that was asked for."""
    return bool(_number(_value(parse(where), row)))


def as_number(text: str) -> float | None:
    """A cell's finite value, with true and false as 1 and 0; None for anything else."""
    try:
        value = float(text)
    except ValueError:
        return _TRUTH.get(text.strip().lower())
    return value if math.isfinite(value) and "_" not in text else None


def _number(value: Any) -> float:
    number = as_number(value) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not math.isfinite(number):
        raise RuleError(f"{value!r} is not a number" if value != "" else "a value is missing")
    return float(number)


def _equal(left: Any, right: Any) -> bool:
    """Text in quotes is compared as text, and all else as numbers."""
    if not isinstance(left, _Quoted) and not isinstance(right, _Quoted):
        return _number(left) == _number(right)
    if left != right and any(isinstance(side, _Missing) for side in (left, right)):
        raise RuleError("a value is missing")
    return bool(left == right)


class _Quoted(str):
    """Text that the rule itself holds."""


class _Missing(str):
    """A cell with no value, where a rule needs one."""


def _compare(test: ast.cmpop, first: ast.expr, second: ast.expr, row: Mapping[str, str]) -> bool:
    left, right = _value(first, row), _value(second, row)
    if type(test) in _ORDER:
        return _ORDER[type(test)](_number(left), _number(right))
    listed = isinstance(test, ast.In | ast.NotIn)
    if listed != isinstance(right, list):
        raise RuleError("a list of values goes after 'in', and nothing else does")
    is_among = any(_equal(left, item) for item in (right if listed else [right]))
    return is_among == isinstance(test, ast.Eq | ast.In)


def _value(node: ast.expr, row: Mapping[str, str]) -> Any:
    match node:
        case ast.Constant(value):
            return _Quoted(value) if isinstance(value, str) else value
        case ast.Name(name) if name in row:
            if isinstance(row[name], Unsteady):
                raise rests_on_varying(name)
            return row[name]
        case ast.Tuple(items) | ast.List(items):
            return [_value(item, row) for item in items]
        case ast.Call(_, [argument]):
            return abs(_number(_value(argument, row)))
        case ast.UnaryOp(sign, operand):
            number = _number(_value(operand, row))
            return not number if isinstance(sign, ast.Not) else -number
        case ast.BinOp(left, sign, right):
            try:
                return _ARITHMETIC[type(sign)](_number(_value(left, row)), _number(_value(right, row)))
            except ZeroDivisionError:
                raise RuleError("the rule divides by zero") from None
        case ast.BoolOp(joint, parts):
            return (all if isinstance(joint, ast.And) else any)(_number(_value(p, row)) for p in parts)
        case ast.Compare(first, tests, others):
            pairs = zip(tests, pairwise([first, *others]), strict=True)
            return all(_compare(test, a, b, row) for test, (a, b) in pairs)
    raise RuleError(f"there is no column {ast.unparse(node)!r}")
