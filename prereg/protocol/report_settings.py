"""``[report]``: how the report is written."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from prereg import rules
from prereg.protocol.sections import Section, Text

_MOST_DECIMALS = 8


class LeadFigure(Section):
    """``[report.figure]``: the first page's figure. What is left out, the tool's rule chooses."""

    show: bool = True
    simulation: str | None = None
    estimand: str | None = None
    measures: Annotated[tuple[Text, ...], Field(max_length=3)] = ()
    x: Text | None = None
    panels: Annotated[tuple[Text, ...], Field(max_length=2)] | None = None
    where: str = "True"

    @field_validator("where")
    @classmethod
    def _reads_no_result(cls, where: str) -> str:
        if results := sorted(rules.columns(where) & {"value", "mcse", "lower", "upper", "method", "measure"}):
            raise ValueError(f"it may choose conditions by their factors only, and not by {results[0]}")
        return where


class Report(Section):
    template: str | None = None
    subtitle: str = ""
    names: dict[str, str] = Field(default_factory=dict)
    bibliography: str | None = None
    decimals: int | dict[str, int] = Field(default_factory=dict)  # of every column, or by measure or column
    figure: LeadFigure | None = None
    effect: Text | None = None  # the factor that sets a test's effect

    @field_validator("decimals", mode="before")
    @classmethod
    def _whole_numbers(cls, given: Any) -> Any:
        for places in given.values() if isinstance(given, dict) else [given]:
            if type(places) is not int or not 0 <= places <= _MOST_DECIMALS:
                raise ValueError(
                    f"write a whole number from 0 to {_MOST_DECIMALS}, or one for each measure or column, as in {{ cover = 3 }}"
                )
        return given

    @field_validator("figure", mode="before")
    @classmethod
    def _true_or_false(cls, given: Any) -> Any:
        return {"show": given} if isinstance(given, bool) else given
