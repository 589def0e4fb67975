"""Every relative link in the README and the manual leads to a file, and to a heading that the file has."""

import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and numbered where a heading is repeated."""
    made, parsed = set(), tokens(page)
    for opening, heading in pairwise(parsed):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            anchor = first = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            repeats = 0
            while anchor in made:
                repeats += 1
                anchor = f"{first}-{repeats}"
            made.add(anchor)
    return made


def resolves(link, page):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = page.parent / unquote(address.path) if address.path else page
    if address.fragment and target.suffix == ".md" and target.is_file():
        return unquote(address.fragment) in anchors(target)
    return target.exists()


def broken_links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    links = (child.attrGet("href") or child.attrGet("src") for child in inline)
    return [link for link in links if link and not resolves(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What `sign` does, once\n\n# Again\n\n# Again\n\n```sh\n# comment [code](ignored.md)\n```\n\n"
        "[a](#what-sign-does-once) [b](page.md#again-1) [c](#comment) [![d](gone.png)](gone.md#again)\n"
    )
    assert broken_links(page) == ["#comment", "gone.md#again", "gone.png"]
