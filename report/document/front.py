"""What goes on the first page. It is measured, so that no text of the author's can push the failures off it.

The figure is drawn for the room that is left. If that is too little, these give way in turn: its panels, for one
row of them; the last findings, which continue overleaf; the figure, which the results then have; the size of the
type; and the last failures, which the appendix lists. An abstract stays only if the page, in the smaller type, then
holds all the failures and changes, and three findings.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from markupsafe import Markup

from prereg.errors import PreregError
from prereg.protocol import Protocol, legibility
from prereg.tables.checks import Assessment
from report import pango
from report.standard.overview import Form
from report.typesetting import pdf

_HEIGHT, _DENSE_HEIGHT = (
    752,
    772,
)  # points: the first page's text block in voices.css, less a little for rounding
_NOTICE = 30  # points, for the sentence that says how many failures are left to the appendix
_MOST_FAILURES = 80  # more never fit
_CONTINUED = 16  # points, for the sentence that says how many findings are overleaf
_FEWEST_FINDINGS = 3  # these stay, even if the figure must then go
_LONGEST_DETAIL = 240  # of a rule, or of where it failed; the appendix has both whole
_IMAGE = re.compile(r'<img [^>]*?src="asset:[^"]*"[^>]*>')
_ONE_LONG_PAGE = "<style>@page { size: 210mm 200000mm } @page :first { margin-top: 0 !important }</style>"


@dataclass(frozen=True)
class Failure:
    title: str
    rule: str
    extent: str
    consequence: str


@dataclass(frozen=True)
class Front:
    title: str
    subtitle: str
    failures: list[Failure]  # the first ones, as many as fit
    unchecked: list[str]
    varying: list[str]
    design: list[tuple[str, Markup]]
    findings: list[Markup]
    abstract: str = ""
    has_abstract_overleaf: bool = False
    is_dense: bool = False  # in smaller type
    findings_overleaf: tuple[Markup, ...] = ()
    figure: str = ""
    figure_room: float = 0  # points, for its image

    @property
    def height(self) -> float:
        return _DENSE_HEIGHT if self.is_dense else _HEIGHT


def front(
    protocol: Protocol,
    assessment: Assessment,
    unchecked: list[str],
    design: list[tuple[str, Markup]],
    findings: list[Markup],
    abstract: str,
) -> Front:
    """All the text that the first page would hold if it had room."""
    failures = [
        Failure(
            legibility.quoted(outcome.check.title),
            legibility.bounded(outcome.rule, _LONGEST_DETAIL),
            legibility.bounded(assessment.extent(outcome), _LONGEST_DETAIL),
            legibility.quoted(outcome.check.consequence) if outcome.check.consequence else "",
        )
        for outcome in assessment.failures[:_MOST_FAILURES]
    ]
    return Front(
        legibility.bounded(protocol.title, legibility.LONGEST_TITLE),
        legibility.bounded(protocol.report.subtitle, legibility.LONGEST_TITLE),
        failures,
        unchecked,
        [entry.label for entry in protocol.varying],
        design,
        findings,
        abstract,
        is_dense=bool(abstract),
    )


def fitted(
    whole: Front, forms: Iterable[Form], render: Callable[[Front], str], assets: Mapping[str, bytes]
) -> Front:
    """As much as the page has room for. ``forms`` are the figure's, largest first; ``render`` gives the page's HTML."""
    measured = cache(lambda html: _tops(html, assets))
    if whole.abstract and (bare := measured(render(whole))) and not _holds_abstract(whole, bare):
        whole = replace(whole, abstract="", has_abstract_overleaf=True)
    form, tops = None, None
    for form in forms:
        without_image = Markup(_IMAGE.sub("", form.markup, count=1))
        tops = measured(render(replace(whole, figure=without_image)))
        if tops is None:
            return replace(whole, figure=form.markup, figure_room=form.height)
        if whole.height - tops["end-of-front"] >= form.least_height:
            return _with_figure(whole, form, whole.height - tops["end-of-front"])
    if form and tops and (cut := _fewer_findings(whole, tops, form.least_height, _FEWEST_FINDINGS)):
        return _with_figure(cut[0], form, cut[1])
    if len(whole.failures) < 2 and len(whole.findings) < 2:
        return whole
    tops = measured(render(whole))
    if tops is None or tops["end-of-front"] <= whole.height:
        return whole
    if cut := _fewer_findings(whole, tops, 0, 1):
        return cut[0]
    if not whole.is_dense:
        return fitted(replace(whole, is_dense=True), (), render, assets)
    count, excess = len(whole.failures), tops["end-of-notices"] - whole.height
    if excess > 0 and count:
        limit = tops["end-of-failures"] - excess - _NOTICE
        count = max([1, *(n for n in range(1, count) if tops[f"failure-{n + 1}"] <= limit)])
    return replace(whole, failures=whole.failures[:count])


def _holds_abstract(page: Front, tops: Mapping[str, float]) -> bool:
    return tops["end-of-front"] <= page.height or bool(_fewer_findings(page, tops, 0, _FEWEST_FINDINGS))


def _with_figure(page: Front, form: Form, room: float) -> Front:
    room = math.floor(room)
    return replace(page, figure=form.within(room), figure_room=room)


def _fewer_findings(
    page: Front, tops: Mapping[str, float], needed: float, fewest: int
) -> tuple[Front, float] | None:
    """The page with the most findings that leave so many points free, and the points that are then free."""
    for count in range(len(page.findings) - 1, fewest - 1, -1):
        saved = tops["end-of-findings"] - tops[f"finding-{count + 1}"] - _CONTINUED
        if (free := page.height - tops["end-of-front"] + saved) >= needed:
            kept, rest = page.findings[:count], tuple(page.findings[count:])
            return replace(page, findings=kept, findings_overleaf=rest), free
    return None


def _tops(html: str, assets: Mapping[str, bytes]) -> dict[str, float] | None:
    """How far down each element with an id stands, in points, on a page with no end.

    None without Pango: no PDF can then be written, and an export needs no page.
    """
    try:
        pango.typesetter()
    except PreregError:
        return None
    first, *_ = pdf.laid_out(html + _ONE_LONG_PAGE, assets).pages
    return {name: 0.75 * place[1] for name, place in first.anchors.items()}
