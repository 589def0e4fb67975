"""Some of a campaign's methods, seen as a campaign of their own.

One set of trials can then answer the same questions under several codings or matching rules, at the cost of
only the fits that differ.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sim.engine import Replications, Results

Summarise = Callable[[Any, Replications], Mapping[str, float]]


@dataclass(frozen=True)
class View:
    """``roles`` gives the method that stands under each name. ``summary`` adds what needs them together."""

    roles: Mapping[str, str]
    summary: Summarise | None = None


@dataclass(frozen=True)
class WithViews:
    """A campaign's summary, and each view's own in the columns ``VIEW:name``."""

    whole: Summarise
    views: Mapping[str, View]

    def __call__(self, condition: Any, replications: Replications) -> Mapping[str, float]:
        row, outputs = dict(self.whole(condition, replications)), dict(replications.outputs)
        for name, view in self.views.items():
            if view.summary:
                places = [replications.methods.index(method) for method in view.roles.values()]
                seen = {output: values[:, places] for output, values in outputs.items()}
                own = view.summary(condition, replace(replications, methods=tuple(view.roles), outputs=seen))
                row |= {f"{name}:{column}": value for column, value in own.items()}
        return row


def viewed(results: Results, name: str) -> Results:
    """The table that the campaign would have, were its methods those of the view."""
    campaign = results.campaign
    assert isinstance(campaign.summarise, WithViews)
    roles = campaign.summarise.views[name].roles
    prefixes = {f"{method}.": f"{role}." for role, method in roles.items()} | {f"{name}:": ""}
    sources = {"condition": "condition"} | {
        new + column.removeprefix(old): column
        for old, new in prefixes.items()
        for column in results.rows[0]
        if column.startswith(old)
    }
    return Results(
        replace(campaign, methods={role: campaign.methods[method] for role, method in roles.items()}),
        [{column: row[source] for column, source in sources.items()} for row in results.rows],
    )
