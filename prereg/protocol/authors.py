"""``[[author]]``: who may run, amend and report a study."""

from prereg.protocol.sections import Section, Text


class Author(Section):
    name: Text
    affiliation: str = ""
    orcid: str | None = None
    key: str | None = None
