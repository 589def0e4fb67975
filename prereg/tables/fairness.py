"""What a protocol may not say, because a reader could take it for the tool's words or for a result.

These rules hold at signing. A protocol that is already signed is never refused: its text is neutralised where
it is printed, by ``legibility``, ``names`` and ``crowding``.
"""

import re
from collections.abc import Iterator

from prereg.errors import BadInput
from prereg.protocol import FILE, Protocol, crowding, legibility, sentences
from prereg.tables import names


def require_fair(protocol: Protocol) -> None:
    """Refuse a protocol whose text a report could not print as it was written."""
    if faults := [f"{key}: {fault}" for key, fault in _faults(protocol) if fault]:
        raise BadInput(f"{FILE} has text that could mislead a reader. Correct these keys:", faults)


def _faults(protocol: Protocol) -> Iterator[tuple[str, str | None]]:
    yield "title", _on_first_page(protocol.title, legibility.LONGEST_TITLE)
    yield "report.subtitle", _on_first_page(protocol.report.subtitle, legibility.LONGEST_TITLE)
    for key, text in (protocol.ademp | {"earlier_runs": protocol.earlier_runs}).items():
        yield key, _hidden(text) or _marked(text)
    for word, name in protocol.report.names.items():
        yield f"report.names.{word}", names.fault(word, name)
    for number, check in enumerate(protocol.checks, 1):
        yield f"check[{number}].title", _on_first_page(check.title, legibility.LONGEST_CHECK_TITLE)
        yield (
            f"check[{number}].consequence",
            _on_first_page(check.consequence, legibility.LONGEST_CONSEQUENCE),
        )
    for number, finding in enumerate(protocol.findings, 1):
        for place, case in enumerate(finding.cases, 1):
            yield f"finding[{number}].case[{place}].text", _in_sentence(case.text)
        yield f"finding[{number}].if_no_rows", _in_sentence(finding.if_no_rows or "")


def _hidden(text: str) -> str | None:
    if character := legibility.hidden_character(text):
        return f"it holds {character}, which hides, reorders or overprints text; remove that character"
    return None


def _marked(text: str) -> str | None:
    if names.unmarked(text) != text:
        return "[D1] and [exploratory] are marks of the tool's; write them without square brackets"
    return None


def _borrowed(text: str) -> str | None:
    if phrase := legibility.tool_phrase(text):
        return f"“{phrase}” is how the tool itself speaks; reword it"
    return None


def _on_first_page(text: str, most: int) -> str | None:
    if (length := len(legibility.legible(text).strip())) > most:
        return f"it has {length} characters; shorten it to {most}"
    return _hidden(text) or _borrowed(text)


def _in_sentence(text: str) -> str | None:
    parts = sentences.parse(text)
    # Only a slot with a format is sure to be a number. Any other may be a word, as in "{method}-based".
    line = "".join(p if isinstance(p, str) else crowding.NUMBER if p.format else "\0" for p in parts)
    has_sign = re.search(r"(?<![\w\0])[-−+]\0|\0\s*±", line)
    line = line.replace("\0", "word")
    if fault := _hidden(text) or _borrowed(line):
        return fault
    if has_sign or any(crowding.crowded(line)):
        return (
            "a sign, ±, a label or another number stands against a cited number, and would read as part of it; "
            "put a word between them. The tool prints a number's own sign and error"
        )
    return None
