"""``[[author]]``: who wrote a study, and whose keys may run, amend and report it."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from prereg.protocol.sections import Section, Text

PUBLIC_KEY = r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}"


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
