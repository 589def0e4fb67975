"""``[report]``: how the report is written."""

from pydantic import Field

from prereg.protocol.sections import Section


class Report(Section):
    template: str | None = None
    subtitle: str = ""
    names: dict[str, str] = Field(default_factory=dict)
    bibliography: str | None = None
