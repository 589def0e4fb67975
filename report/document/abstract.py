"""A template's abstract: the paragraphs under its heading "Abstract", which page 1 prints if it has room."""

import re

from markupsafe import Markup

# The body's markup is the tool's own, so its form is known. A paragraph that holds a table or a figure is none.
_PARAGRAPH = re.compile(
    r'\s*<p(?: class="display")?>((?:(?!<(?:p|div|table|figure|h\d)\b).)*?)</p>', re.DOTALL
)
_HEADING = r'<h2>\s*(?i:abstract)\s*(?P<mark><span class="mark">(?:(?!</span>).)*</span>)?</h2>'
_SECTION = re.compile(rf"{_HEADING}(?P<paragraphs>(?:{_PARAGRAPH.pattern})+)", re.DOTALL)


def parted(body: Markup) -> tuple[Markup, Markup]:
    """The abstract, which is empty if there is none, and the body without it.

    Its paragraphs run on as one, so that none of its lines can pass for a heading of the tool's.
    """
    section = _SECTION.search(body)
    if not section:
        return Markup(), body
    words = " ".join(_PARAGRAPH.findall(section["paragraphs"])).replace("<br>", " ")
    return Markup(words + (section["mark"] or "")), body[: section.start()] + body[section.end() :]
