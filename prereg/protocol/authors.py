"""``[[author]]``: who wrote a study, and whose keys may run, amend and report it."""

import base64
import hashlib
import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

from prereg.errors import BadInput
from prereg.protocol import legibility
from prereg.protocol.sections import Section, Text

PUBLIC_KEY = r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}"


def fingerprint(line: str) -> str:
    """What ``ssh-keygen -l`` prints."""
    digest = hashlib.sha256(base64.b64decode(line.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def _orcid(text: str) -> str:
    """The bare iD. Its last character is a check digit, by ISO 7064 MOD 11-2."""
    bare = re.sub(r"^(https?://)?(www\.)?orcid\.org/", "", text.strip()).upper()
    if not re.fullmatch(r"([0-9]{4}-){3}[0-9]{3}[0-9X]", bare):
        raise ValueError("write the ORCID iD as four groups of four digits, with hyphens between them")
    total = 0
    for digit in bare[:-1].replace("-", ""):
        total = (total + int(digit)) * 2
    if bare[-1] != "0123456789X"[(12 - total % 11) % 11]:
        raise ValueError(f"{bare} is mistyped, since its check digit does not fit; copy it from orcid.org")
    return bare


def _key(text: str) -> str:
    """The key without the comment that a .pub file has after it."""
    key = " ".join(text.split()[:2])
    if not re.fullmatch(PUBLIC_KEY, key) or len(text.strip().splitlines()) > 1:
        raise ValueError(
            'write one whole public key, which begins "ssh-ed25519 AAAA"; its owner prints it with `prereg key`'
        )
    return key


class Author(Section):
    name: Annotated[Text, Field(max_length=100)]
    affiliation: str = Field(default="", max_length=300)
    orcid: Annotated[str, AfterValidator(_orcid)] | None = None
    key: Annotated[str, AfterValidator(_key)] | None = None

    @property
    def fingerprint(self) -> str | None:
        return fingerprint(self.key) if self.key else None


def require_fair(authors: Iterable[Author]) -> None:
    """At signing, refuse a name or an affiliation that page 1 could not print as it was written."""
    faults = [
        f"author[{number}].{key}: remove {fault}"
        for number, author in enumerate(authors, 1)
        for key, text in (("name", author.name), ("affiliation", author.affiliation))
        if (fault := legibility.hidden_character(text) or legibility.tool_phrase(text))
    ]
    if faults:
        raise BadInput("protocol.toml has text that could mislead a reader. Correct these keys:", faults)
