"""TeX formulas as outlines. latex2mathml reads them, and ziamath draws them with the one font that it ships."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

LONGEST = 4000  # characters
_WIDEST, _TALLEST = 70, 50  # ems. A formula that is wider than its line is made smaller, but only so far
_EM = 100  # units of the drawing

# These define commands, or could colour, hide, move, resize or link a part of the formula.
_REFUSED = re.compile(
    r"\\((re)?new(command|environment)|def|DeclareMathOperator|\w*color\w*|href|url|class|style|unicode|verb|rule"
    r"|[hv]?phantom|(math)?[lcr]lap|raise|lower|move(left|right)|m?kern|[hm]skip|smash|[bx]?cancel|sout"
    r"|[hH]uge|[lL]arge|LARGE|tiny)(?![a-zA-Z])"
)
_ENVIRONMENTS = re.compile(r"align\*|cases|array|(small|[pbBvV])?matrix")
_REWRITTEN = (  # into what both libraries know
    (r"\\(begin|end)\{(aligned|align|split|gather|gathered)\*?\}", r"\\\1{align*}"),
    (r"\\(begin|end)\{dcases\}", r"\\\1{cases}"),
    (r"\\(begin|end)\{equation\*?\}|\\label\{[^{}]*\}|\\no(number|tag)\b", ""),
    (r"\\tag\{([^{}]*)\}", r"\\qquad(\1)"),
    (r"\\math(ds|bbm)\b", r"\\mathbb"),
    (r"\\perp(\s*\\!)+\s*\\perp\b", "\u2aeb"),
    (r"(?<!\\)%", r"\\%"),
    (r"\\not\s*=", r"\\ne "),
    (r":=", r"\\coloneqq "),
    (r"\\mathrm\{", r"\\mathrm {"),
    (r"\\bmod\b", r"\\;\\bmod\\;"),
    (r"(?<=\\\\)\[-?[\d.]+ ?[a-z]{2}\]", ""),  # more space between two lines
    (r"\\\\\s*(?=\\end\b)", ""),
)
_ACCENTS = {"^": "\u0302", "~": "\u0303"}
_RELATIONS = "\u223c~\u22a5\u27c2\u2aeb"
_IN_A_ROW = ("math", "mrow", "mstyle", "mpadded", "mtd")


class Formula(NamedTuple):
    svg: bytes
    width: float  # in ems
    depth: float  # below the baseline
    symbols: str  # in the order of reading, less the subscripts' whole numbers


@lru_cache(maxsize=1000)
def formula(tex: str, is_display: bool) -> Formula:
    """Raises ``ValueError`` for anything that could not be drawn as it was meant."""
    try:
        return _drawn(_read(tex, is_display))
    except _Unfit as error:
        cause = str(error)
    except Exception:  # neither library has one class for a mistake in a formula
        cause = "it cannot be read; look for a missing argument, or a \\left with no \\right"
    raise ValueError(f"in the formula “{' '.join(tex.split())[:60]}”, {cause}")


class _Unfit(Exception):
    """What is wrong with a formula, in words for its author."""


def _read(tex: str, is_display: bool) -> Element:
    from latex2mathml.converter import convert_to_element

    if len(tex) > LONGEST:
        raise _Unfit(f"there are over {LONGEST:,} characters; divide it")
    if command := _REFUSED.search(tex):
        raise _Unfit(f"{command[0]} is not allowed; write it without")
    bare = re.sub(r"(?s)\\.", "", tex)
    if bare.count("{") != bare.count("}"):
        raise _Unfit("the braces do not match")
    tex = re.sub(r"\\text\{[^{}]*\}", lambda text: re.sub(r"(?<!\\)\$(.*?)\$", r"}{\1}\\text{", text[0]), tex)
    for pattern, replacement in _REWRITTEN:
        tex = re.sub(pattern, replacement, tex.replace("\\text{}", ""))
    for name in re.findall(r"\\begin\s*\{([^{}]*)\}", tex):
        if not _ENVIRONMENTS.fullmatch(name):
            raise _Unfit(f"there is no environment {name}; use aligned, cases, array or a matrix")
    root: Element = convert_to_element(" ".join(tex.split()), display="block" if is_display else "inline")
    root.attrib.pop("xmlns", None)
    for element in root.iter():
        _mend(element)
    for row in [element for element in root.iter() if element.tag in _IN_A_ROW]:
        _space(row)
    return root


def _mend(element: Element) -> None:
    """Turn what latex2mathml writes into what ziamath draws well."""
    text = re.sub(r"&#x([0-9A-Fa-f]+);", lambda code: chr(int(code[1], 16)), element.text or "")
    if unknown := re.search(r"\\[a-zA-Z]+", text):
        where = " inside \\text" if element.tag == "mtext" else ""
        raise _Unfit(f"there is no command {unknown[0]}{where}; write it another way")
    if text == "\u29f8":  # it would stand beside the sign that it should strike through
        raise _Unfit("\\not cannot be drawn on that sign; use a sign of its own, such as \\nsim")
    text = re.sub(r"\\([%_&#${}])", r"\1", text)
    if element.get("mathvariant") == "double-struck":
        text = re.sub("[0-9]", lambda digit: chr(0x1D7D8 + int(digit[0])), text)
    if element.tag == "mi" and text and text in _RELATIONS:
        element.tag, text = "mo", text.replace("~", "\u223c")
        element.attrib |= {"lspace": "0.278em", "rspace": "0.278em"} if text in "\u27c2\u2aeb" else {}
    if (
        element.tag == "mo"
        and text in "|‖/\u2191\u2193\u230a\u230b\u2308\u2309\u27e8\u27e9"
        and "fence" not in element.attrib
    ):
        element.set("stretchy", "false")
    if element.tag == "mover" and element[1].text:
        accent = re.sub(r"&#x(\w+);", lambda code: chr(int(code[1], 16)), element[1].text)
        is_narrow = element[1].get("stretchy") == "false" or element.get("accent") == "true"
        if accent == "^" and is_narrow:  # \hat, where \widehat stretches
            element[1].text = "\u02c6"
        elif element[1].get("stretchy") != "false":
            element[1].text = _ACCENTS.get(accent, accent)
    if element.tag == "mtr" and len(element):  # a strut, or two lines of small letters would touch
        strut = Element("mphantom")
        ElementTree.SubElement(ElementTree.SubElement(strut, "mpadded", width="0em"), "mtext").text = "("
        element[-1].append(strut)
    if element.tag == "mtable":
        element.attrib.setdefault("columnspacing", "0.9em")
    if element.get("columnspacing", "").startswith("0em 2em"):
        element.set("columnspacing", "0em 0.3em")
    element.text = text or None


def _space(row: Element) -> None:
    """Space a row as TeX does: a sign is close to its number, and an operator's name is apart from its argument."""
    for place, (first, second) in reversed(list(enumerate(pairwise(row), 1))):
        if second.text in ("−", "+", "±") and first.tag == "mo" and (first.text or "") in "([{,=<>≤≥≈":
            second.set("form", "prefix")
        is_apart = (_is_name(first) and (second.tag not in ("mo", "mspace") or _is_name(second))) or (
            _is_name(second) and (first.tag not in ("mo", "mspace") or first.text in (")", "]"))
        )
        is_stacked = second.tag == "mover" and "".join(second[0].itertext()) in (*_RELATIONS, "=")
        if is_stacked:
            row.insert(place + 1, Element("mspace", width="0.278em"))
        if is_stacked or is_apart:
            row.insert(place, Element("mspace", width="0.278em" if is_stacked else "0.167em"))


def _is_name(element: Element) -> bool:
    """Whether it is an operator's name, such as log, or its large sign, with any limits or subscript."""
    if element.tag in ("msub", "msup", "msubsup", "munder", "munderover"):
        element = element[0]
    text = element.text or ""
    return element.tag in ("mo", "mi") and (text in ("∑", "∏", "∫") or (text.isalpha() and len(text) > 1))


def _symbols(element: Element) -> str:
    parts = [_symbols(child) for child in element if child.tag != "mphantom"]
    if element.tag in ("msub", "msubsup") and re.fullmatch(r"\d{1,3}", parts[1]):
        del parts[1]
    if element.tag in _IN_A_ROW:
        return "".join(parts)
    return ";".join(parts) + ";" if parts else element.text or ""


def _drawn(root: Element) -> Formula:
    from ziamath.config import config
    from ziamath.zmath import Math

    config.svg2 = False  # each letter as a path of its own
    symbols = _symbols(root)
    math = Math(root, size=_EM, margin=3)
    for character in sorted(set(symbols)):
        if not character.isspace() and not math.font.glyphindex(character):
            raise _Unfit(f"the font of formulas lacks U+{ord(character):04X}; put that character outside it")
    svg = math.svgxml()
    for shape in svg.iterfind(".//*[@fill='black']"):  # viewers draw outlines heavier than type
        shape.set("fill", "#2a2a2a")
    _, top, width, height = (float(number) / _EM for number in svg.attrib["viewBox"].split())
    if not (0 < width <= _WIDEST and 0 < height <= _TALLEST):
        raise _Unfit(
            "there is too much for the page; break it into lines, with aligned, or into several formulas"
        )
    return Formula(ElementTree.tostring(svg), width, top + height, symbols)
