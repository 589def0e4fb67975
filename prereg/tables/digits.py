"""How many digits of a number, and of its Monte Carlo error, are printed.

A very large or very small number is printed in scientific notation: 1.79e18, or 9.1e−08 ± 2e−09.
An error that is not zero is never printed as zero. A value is, only beside an error that is larger.
The one exception is the error of a constant, which is zero but for the rounding of its arithmetic.
"""

import re
from collections.abc import Sequence
from decimal import Decimal

from prereg import rules

_SMALL, _LARGE = 1e-4, 1e9  # outside these, a number is printed in scientific notation
_MOST_DIGITS = 6  # in scientific notation
MOST_PLACES = 8  # after the decimal point, otherwise
_FINEST = 1e-6  # the least that an author's format is stretched to show
_NOISE = 1e-14  # of a value: a float has sixteen digits, and a sum loses some
_COUNT = re.compile(r"-?\d{1,15}")  # a format can print this exactly
_WHOLE = re.compile(r"-?\d{1,24}")  # without a format it is printed as written, since it may be a seed
_ENDLESS = re.compile(r"-?(0\.0*[1-9]\d{7,}|[1-9](?=[\d.]{9})\d{0,3}\.\d+(e-\d+)?)")  # eight digits or more


def value_text(raw: str, value: float, error: float | None, spec: str) -> str:
    """``raw`` is the cell as it was written, and ``spec`` the format that the author asked for, if any."""
    error = without_rounding_noise(value, error)
    is_plain = _WHOLE.fullmatch(raw) or (len(raw) <= 8 and not re.search(r"[\d.][eE]", raw))
    if is_plain and not spec and not error:
        return raw.replace("-", "−")
    is_exact = not error and _COUNT.fullmatch(raw)
    text = format(value, spec or _natural_format(value, error))
    if not is_exact and _is_scientific(value, error, spec):
        text = _scientific(value, _digits(value, error), spec) if value else "0"
    elif value and _is_zero(text) and (not error or _is_zero(format(error, spec or ".8f"))):
        text = _finer(value, 2, spec)
    # A value that rounds to zero has no sign.
    return (text.lstrip("+-") if _is_zero(text) else text).replace("-", "−")


def error_text(value: float, error: float, spec: str) -> str:
    """The error at the value's precision, or finer where that would print it as zero."""
    spec, error = spec.lstrip("+"), without_rounding_noise(value, error) or 0.0
    text = format(error, spec or _natural_format(value, error))
    if error and (_is_scientific(value, error, spec) or not (spec or _sets_places(error))):
        text = _scientific(error, _error_digits(error), spec)
    elif error and _is_zero(text):
        text = _finer(error, 1, spec)
    return text.replace("-", "−")


def without_rounding_noise(value: float, error: float | None) -> float | None:
    """The error, or zero if it lies below the last digits that arithmetic on the value can keep."""
    return 0.0 if error and abs(error) < _NOISE * abs(value) else error


def short_levels(levels: Sequence[str]) -> dict[str, str]:
    """A factor's levels, with a fraction such as 0.3333333333 cut to four digits, or to as many as tell them apart."""
    endless = [level for level in levels if _ENDLESS.fullmatch(level)]
    others = {rules.as_number(level) for level in set(levels).difference(endless)}
    for count in range(4, 9):
        short = {level: f"{float(level):#.{count}g}" for level in endless}
        values = set(map(float, short.values()))
        if len(values - others) == len(short) and all(
            text[-1] != "." and "e+" not in text for text in short.values()
        ):
            return {level: short.get(level, level) for level in levels}
    return {level: level for level in levels}


def is_extreme(size: float) -> bool:
    """Whether a number is too large or too small to be written out."""
    return abs(size) >= _LARGE or 0 < abs(size) < _SMALL


def scientific(value: float) -> str:
    """With up to twelve digits and no trailing zero, as on an axis."""
    return re.sub(r"\.?0*e", "e", _scientific(value, 12, "")).replace("-", "−") if value else "0"


def _is_scientific(value: float, error: float | None, spec: str) -> bool:
    """An author's format stands for as long as it shows a digit of a small number."""
    size = max(abs(value), abs(error or 0))
    if spec and size < _LARGE:
        return is_extreme(size) and _is_zero(format(size, spec))
    return is_extreme(size)


def _natural_format(value: float, error: float | None) -> str:
    """Down to the second digit of the error; without one, four significant digits."""
    if error and _sets_places(error):
        return f".{max(0, 1 - _exponent(error))}f"
    return ".0f" if abs(value) >= 1000 else ".4g"


def _sets_places(error: float) -> bool:
    return 1 - _exponent(error) <= MOST_PLACES


def _digits(value: float, error: float | None) -> int:
    """Of a value in scientific notation: down to its error's last; without one, up to four."""
    if not error:
        return len(f"{abs(value):.3e}".partition("e")[0].replace(".", "").rstrip("0"))
    return min(_MOST_DIGITS, max(2, _exponent(value) - _exponent(error) + _error_digits(error)))


def _error_digits(error: float) -> int:
    """One digit would say too little of an error such as 1.4e−09."""
    return 2 if f"{abs(error):.1e}".startswith("1") else 1


def _finer(number: float, digits: int, spec: str) -> str:
    """In the author's format, but with the places that show this many digits."""
    if abs(number) < _FINEST:
        return _scientific(number, digits, spec)
    places = digits - 1 - _exponent(number) - (2 if spec.endswith("%") else 0)
    sign = "+" if spec.startswith("+") else ""
    return format(number, f"{sign}.{places}{spec[-1]}")


def _scientific(number: float, digits: int, spec: str) -> str:
    """The sign and the percentage are kept from the author's format."""
    sign, unit = "+" if spec.startswith("+") else "", "%" if spec.endswith("%") else ""
    mantissa, _, power = format(number, f"{sign}.{digits - 1}e").partition("e")
    exponent = int(power) + (2 if unit else 0)
    return f"{mantissa}e{exponent:03}{unit}" if exponent < 0 else f"{mantissa}e{exponent}{unit}"


def _exponent(number: float) -> int:
    return Decimal(repr(number)).adjusted()


def _is_zero(text: str) -> bool:
    return not text.strip("+-0.,%")
