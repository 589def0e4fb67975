"""How many digits of a number, and of its Monte Carlo error, are printed."""

import math


def value_text(raw: str, value: float, error: float | None, spec: str) -> str:
    """``raw`` is the cell as it was written, and ``spec`` the format that the author asked for, if any."""
    if not spec and not error and (raw.isdigit() or len(raw) <= 8):
        return raw.replace("-", "−")
    text = format(value, spec or _natural_format(value, error))
    # A value that rounds to zero has no sign.
    return (text if text.strip("+-0.,%") else text.lstrip("+-")).replace("-", "−")


def error_text(value: float, error: float, spec: str) -> str:
    """The error at the value's precision, or finer where that would print it as zero."""
    spec = (spec or _natural_format(value, error)).lstrip("+")
    text = format(error, spec)
    if error > 0 and not text.strip("0.,%"):
        percent = spec.endswith("%")
        places = -math.floor(math.log10(error)) - (2 if percent else 0)
        text = format(error, f".{places}{spec[-1]}") if places <= 6 else text
    return text.replace("-", "−")


def _natural_format(value: float, error: float | None) -> str:
    """Down to the second digit of the error; without one, four significant digits."""
    if error and 1e-7 < error < math.inf:
        return f".{max(0, 1 - math.floor(math.log10(error)))}f"
    return ".0f" if 1000 <= abs(value) < 1e15 else ".4g"
