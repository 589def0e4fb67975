"""The tool's own SVG, of figures and formulas, as a PDF's drawing operators.

WeasyPrint reads a letter's outline again wherever it stands, which took a quarter of a report's time. This reads
each once. It knows only what matplotlib and ziamath write, and leaves any other picture to WeasyPrint.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

_LINK = "{http://www.w3.org/1999/xlink}href"
_GEOMETRY = {"id", "style", "transform", "clip-path", "d", "x", "y", "width", "height", _LINK}
_UNSTYLED = {
    "fill": "black",
    "fill-opacity": "1",
    "stroke": "none",
    "stroke-opacity": "1",
    "stroke-width": "1",
    "stroke-linecap": "butt",
    "stroke-linejoin": "round",  # as matplotlib's stylesheet has it
    "stroke-dasharray": "",
    "stroke-dashoffset": "0",
}
_CAPS, _JOINS = ("butt", "round", "square"), ("miter", "round", "bevel")
_PAINTING = {(True, True): "B", (True, False): "f", (False, True): "S", (False, False): "n"}
_SEGMENTS = {"M": (2, "m"), "L": (2, "l"), "C": (6, "c"), "Q": (4, "c"), "Z": (0, "h"), "z": (0, "h")}


class _Piece(NamedTuple):
    operators: str
    opacities: tuple[float, float] = (1, 1)  # of the fill and of the stroke


class Vector:
    """An image, with the two methods that WeasyPrint calls on one."""

    def __init__(self, svg: bytes) -> None:
        root = fromstring(svg)
        self._box = left, top, width, height = [float(number) for number in root.attrib["viewBox"].split()]
        self._pixels = 4 / 3 if root.attrib["width"].endswith("pt") else 1  # to a unit
        self._by_id = {element.get("id"): element for element in root.iter()}
        pieces = [_Piece(f"{_numbers(left, top, width, height)} re W n 4 M")]
        pieces += [piece for child in root for piece in self._pieces(child, _UNSTYLED)]
        self._runs = [
            _Piece("\n".join(piece.operators for piece in run), opacities)
            for opacities, run in groupby(pieces, lambda piece: piece.opacities)
        ]

    def get_intrinsic_size(self, resolution: float, font_size: float) -> tuple[float, float, float]:
        width, height = self._box[2:]
        return width * self._pixels, height * self._pixels, width / height

    def draw(self, stream: Any, width: float, height: float, style: Any) -> None:
        left, top, own_width, own_height = self._box
        scale = min(width / own_width, height / own_height)
        stream.transform(e=(width - scale * own_width) / 2, f=(height - scale * own_height) / 2)
        stream.transform(a=scale, d=scale, e=-scale * left, f=-scale * top)
        for operators, (fill, stroke) in self._runs:
            if (fill, stroke) == (1, 1):
                stream.stream.append(operators)
                continue
            with stream.stacked():
                stream.set_alpha(fill)
                stream.set_alpha(stroke, stroke=True)
                stream.stream.append(operators)

    def _pieces(self, element: Element, inherited: Mapping[str, str]) -> Iterator[_Piece]:
        tag = element.tag.rpartition("}")[2]
        if tag in ("defs", "metadata"):
            return
        own = {name: value for name, value in element.items() if name not in _GEOMETRY}
        own |= dict(re.findall(r"([\w-]+): *([^;]+)", element.get("style", "")))
        if not own.keys() <= _UNSTYLED.keys():
            raise ValueError(own)
        style = {**inherited, **own} if own else inherited
        setting = _transforms(element.get("transform", ""))
        if clip := element.get("clip-path"):
            (shape,) = self._by_id[clip.removeprefix("url(#").removesuffix(")")]
            setting += f"{_outline(shape)} W n "
        if tag == "use":
            setting += f"1 0 0 1 {_numbers(*(float(element.get(axis, 0)) for axis in 'xy'))} cm"
        if tag not in ("g", "use"):
            opacities = float(style["fill-opacity"]), float(style["stroke-opacity"])
            state, painting = _paint(tuple(style.items()))
            yield _Piece(f"q {setting}{state} {_outline(element)} {painting} Q", opacities)
            return
        if setting:
            yield _Piece(f"q {setting}")
        for child in [self._by_id[element.attrib[_LINK][1:]]] if tag == "use" else element:
            yield from self._pieces(child, style)
        if setting:
            yield _Piece("Q")


@lru_cache(512)
def of(svg: bytes) -> Vector | None:
    """None if the picture holds anything else than plain shapes."""
    try:
        return Vector(svg)
    except (ValueError, LookupError, TypeError):
        return None


def _numbers(*values: float) -> str:
    return " ".join(f"{value:f}".rstrip("0").rstrip(".") for value in values)


def _transforms(written: str) -> str:
    operators = ""
    matrix: tuple[float, ...]
    for name, listed in re.findall(r"(\w+)\(([^)]*)\)", written):
        first, *rest = map(float, listed.split())
        if name == "rotate" and not rest:
            cosine, sine = math.cos(math.radians(first)), math.sin(math.radians(first))
            matrix = (cosine, sine, -sine, cosine, 0.0, 0.0)
        else:
            moved, scaled = (1, 0, 0, 1, first, *(rest or [0])), (first, 0, 0, *(rest or [first]), 0, 0)
            matrix = {"translate": moved, "scale": scaled}[name]
        operators += f"{_numbers(*matrix)} cm "
    return operators


@lru_cache(256)
def _paint(properties: tuple[tuple[str, str], ...]) -> tuple[str, str]:
    """The operators that set a style, and the one that paints in it."""
    style = dict(properties)
    is_filled = style["fill"] != "none"
    is_stroked = style["stroke"] != "none" and float(style["stroke-width"]) > 0
    state = f"{_colour(style['fill'])} rg" if is_filled else ""
    if is_stroked:
        dashes = _numbers(*map(float, filter(None, style["stroke-dasharray"].split(","))))
        state += (
            f" {_colour(style['stroke'])} RG {_numbers(float(style['stroke-width']))} w"
            f" {_CAPS.index(style['stroke-linecap'])} J {_JOINS.index(style['stroke-linejoin'])} j"
            f" [{dashes}] {_numbers(float(style['stroke-dashoffset']))} d"
        )
    return state, _PAINTING[is_filled, is_stroked]


def _colour(name: str) -> str:
    red, green, blue = bytes.fromhex("000000" if name == "black" else name.removeprefix("#"))
    return _numbers(red / 255, green / 255, blue / 255)


def _outline(shape: Element) -> str:
    if shape.tag.endswith("}rect"):
        return f"{_numbers(*(float(shape.attrib[name]) for name in ('x', 'y', 'width', 'height')))} re"
    if not shape.tag.endswith("}path"):
        raise ValueError(shape.tag)
    return _path(shape.get("d", "")) or "0 0 m"  # a space has no outline


@lru_cache(4096)
def _path(written: str) -> str:
    operators, here = [], [0.0, 0.0]
    for letter, listed in re.findall(r"([A-Za-z])([^A-Za-z]*)", written):
        (count, operator), points = _SEGMENTS[letter], [float(number) for number in listed.split()]
        if len(points) != count:
            raise ValueError(listed)
        if letter == "Q":  # a PDF has only cubic curves
            ends, control = [*here, *points[2:]], points[:2] * 2
            points = [(end + 2 * own) / 3 for end, own in zip(ends, control, strict=True)] + points[2:]
        operators.append(f"{_numbers(*points)} {operator}")
        here = points[-2:]
    return " ".join(operators)
