"""Finding whatever leaves the text block of a page, or its own cell of a table, once the pages are laid out."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from prereg.errors import PreregError

_SLACK = 0.75  # CSS pixels, for rounding
_LONG_WORD = 24  # characters
_PASSAGES = ("p", "li", "caption", "figcaption")


class _Room(NamedTuple):
    left: float
    right: float
    complaint: str


def let_long_words_break(root: Element) -> None:
    """Let the cells that hold a long word break it.

    A table that sets its own widths grows to hold its longest word, unless that word may break.
    """
    for cell in (element for element in root.iter() if element.tag in ("td", "th")):
        if any(len(word) > _LONG_WORD for text in cell.itertext() for word in text.split()):
            cell.set("class", f"{cell.get('class', '')} long-words")


def part_trailing_spaces(root: Element) -> None:
    """Give an element of its own to each space that ends a run of words inside a paragraph.

    WeasyPrint breaks a line after the run's first word if the words fit and only that space does not.
    """

    def space() -> Element:
        element = Element("span")
        element.text = " "
        return element

    def is_at_risk(text: str | None) -> bool:
        return bool(text and text.endswith(" ") and " " in text.strip())

    passages = [e for e in root.iter() if e.tag in _PASSAGES or e.get("class") in ("passage", "item")]
    for parent in {inner: None for passage in passages for inner in passage.iter() if len(inner)}:
        children = []
        if is_at_risk(parent.text):
            parent.text = (parent.text or "")[:-1]
            children.append(space())
        for child in parent:
            children.append(child)
            if is_at_risk(child.tail):
                child.tail = (child.tail or "")[:-1]
                children.append(space())
        parent[:] = children


def refuse(pages: list[Any]) -> None:
    """Raise if any text or image of WeasyPrint's pages is out of its place."""
    complaints = [
        f"page {number}: {complaint}"
        for number, page in enumerate(pages, 1)
        for complaint in _on_page(page._page_box)
    ]
    if complaints:
        raise PreregError(
            "The report would hide part of what it prints. Shorten or divide what is named here, "
            "and try it with `prereg pilot`:",
            list(dict.fromkeys(complaints))[:10],
        )


def _on_page(page: Any) -> Iterator[str]:
    from weasyprint.formatting_structure import boxes

    def inside(box: Any, rooms: tuple[_Room, ...], top: float, bottom: float) -> Iterator[str]:
        box = getattr(box, "_box", box)  # a list's marker stands behind a placeholder
        if isinstance(box, boxes.TableCellBox):
            edge = box.border_box_x()
            rooms = (*rooms, _Room(edge, edge + box.border_width(), "runs over a neighbouring cell"))
        is_text = isinstance(box, boxes.TextBox)
        if not is_text and not isinstance(box, boxes.ReplacedBox):
            for child in box.all_children():
                yield from inside(child, rooms, top, bottom)
            return
        if is_text and not box.text.strip():
            return
        what = f"“{_short(box.text)}”" if is_text else f"the image “{_short(box.element.get('alt', ''))}”"
        x, y = box.content_box_x(), box.content_box_y()
        for room in rooms:
            if x < room.left - _SLACK or x + box.width > room.right + _SLACK:
                yield f"{what} {room.complaint}"
                return
        # The box of a text is taller than its letters, and may stand out of a tight line.
        spare = box.height / 3 if is_text else _SLACK
        if y < top - spare or y + box.height > bottom + spare:
            yield f"{what} leaves the text block at its {'top' if y < top - spare else 'foot'}"

    left, top = page.content_box_x(), page.content_box_y()
    block = (_Room(left, left + page.width, "leaves the text block at its side"),)
    for part in page.children:
        if isinstance(part, boxes.MarginBox):  # the footer
            yield from inside(part, block, 0, page.margin_height())
        else:
            yield from inside(part, block, top, top + page.height)


def _short(text: str) -> str:
    return text.strip() if len(text) <= 80 else text[:80] + "…"
