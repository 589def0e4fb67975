"""The passages of a report's template, and which amendments changed each. No template is run here."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from prereg.tables.deviations import differences, spelling

CODE = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)
# Only what is surely a comment. Code, a formula or a tag inside one could mean that it is printed after all.
_COMMENT = r"\{#[\s-][^{}$`]*#\}|<!--\s[^<>{}$`]*-->"
_LOGIC = re.compile(r"\{%.*?(?:%\}|\Z)|<!--|-->|#\}")
_RAW = re.compile(r"\{%[-+\s]*raw")
# Between passages: a block's tag, an empty line, or the start of a heading in Markdown.
_BREAK = r"</?(?:p|li|ul|ol|h[1-6])>|\n[ \t]*\r?\n|^#{1,6}[ \t]"
# These also start one, but stay a part of it: they may print, as does the sign or the number that opens a line.
ITEM = r"^[ \t]{0,12}(?:[-*+]|\d{1,3}[.)])[ \t]"
_OPENING = rf"</?(?:p|li|ul|ol|h[1-6])\b[^<>]{{1,80}}>|{ITEM}"
_PIECE = re.compile(
    f"(?P<comment>{_COMMENT})|{CODE.pattern}|(?P<break>{_BREAK})|(?P<opening>{_OPENING})",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Passage:
    text: str
    uncorrected: str  # as it stood before any spelling correction
    changed_in: tuple[int, ...] = ()  # the registrations that changed it with results known


def split(template: str) -> list[str]:
    """Its paragraphs, headings and items, without comments and with single spaces."""
    parts: list[list[str]] = [[]]
    end, prints_comments = 0, bool(_RAW.search(template))
    for piece in _PIECE.finditer(template):
        parts[-1].append(template[end : piece.start()])
        end = piece.end()
        if piece["break"] and piece["break"].startswith("#"):  # a heading ends with its line
            parts.append(["\0"])
        elif piece["break"]:
            parts.append([])
        elif piece["opening"]:
            parts.append([piece[0]])
        elif prints_comments or not piece["comment"]:
            parts[-1].append(piece[0])
    parts[-1].append(template[end:])
    texts = ("".join(part) for part in parts)
    lines = (one for text in texts for one in (text[1:].split("\n", 1) if text[:1] == "\0" else [text]))
    return [text for line in lines if (text := " ".join(line.split()))]


def logic(template: str) -> list[str]:
    """What can change whether and how any passage prints: statements such as ``{% if %}``, and comments' ends."""
    return [found for passage in split(template) for found in _LOGIC.findall(passage)]


def unchanged(template: str) -> list[Passage]:
    return [Passage(text, text) for text in split(template)]


@dataclass(frozen=True)
class Revision:
    passages: list[Passage]
    before: list[str]  # the passages that gave way
    after: list[str]  # and those that came
    corrections: list[tuple[str, str]]


def revise(old: list[Passage], template: str, registration: int, names: Collection[str]) -> Revision:
    """Follow the passages into the template as a registration has it."""
    texts, revision, done = split(template), Revision([], [], [], []), 0
    for gone, come in differences.stretches([passage.text for passage in old], texts):
        revision.passages.extend(old[done : gone.start])
        done = gone.stop
        replaced = [old[place] for place in gone]
        for place in come:
            text = texts[place]
            for earlier in replaced[:20]:
                pairs = _corrections(earlier.text, text, names)
                if pairs is not None and _corrections(earlier.uncorrected, text, names) is not None:
                    revision.passages.append(replace(earlier, text=text))
                    revision.corrections.extend(pairs)
                    replaced.remove(earlier)
                    break
            else:
                revision.passages.append(Passage(text, text, (registration,)))
                revision.after.append(text)
        revision.before.extend(passage.text for passage in replaced)
    revision.passages.extend(old[done:])
    return revision


def _corrections(before: str, after: str, names: Collection[str]) -> list[tuple[str, str]] | None:
    if CODE.findall(before) != CODE.findall(after):
        return None
    return spelling.corrections(before, after, names)
