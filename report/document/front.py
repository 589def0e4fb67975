"""What goes on the first page. It is measured, so that no text of the author's can push the failures off it.

The figure gives way first: it shrinks a little, and then moves to the results. After it go the last failures,
which the appendix lists. The findings and the grades may run on to a second page.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from markupsafe import Markup

from prereg.errors import PreregError
from prereg.protocol import Protocol, legibility
from prereg.tables.checks import Assessment
from report import pango
from report.drawing import fonts
from report.typesetting import widths

_HEIGHT = 724  # points: the text block of style.css, less a little for rounding
_NOTICE = 30  # points, for the sentence that says how many failures are left to the appendix
_MOST_FAILURES = 30  # more never fit
_SMALLEST = 0.85  # the figure's share of its full size
_LONGEST_DETAIL = 240  # of a rule, or of where it failed; the appendix has both whole
_IMAGE = re.compile(r'<img [^>]*?src="(asset:[^"]*)"[^>]*>')
_ONE_LONG_PAGE = "<style>@page { size: 210mm 200000mm; margin-top: 0 }</style>"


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
    figure: Markup
    figure_scale: float = 1


def front(
    protocol: Protocol,
    assessment: Assessment,
    unchecked: list[str],
    design: list[tuple[str, Markup]],
    figure: Markup,
) -> Front:
    """All that the first page would hold if it had room."""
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
        figure,
    )


def fitted(whole: Front, render: Callable[[Front], str], assets: Mapping[str, bytes]) -> Front:
    """As much as the page has room for. ``render`` gives the page's HTML."""
    if not whole.figure and len(whole.failures) < 2:
        return whole
    picture = _IMAGE.search(whole.figure)
    tops = _tops(render(whole).replace(picture[0], "") if picture else render(whole), assets)
    if tops is None:
        return whole
    count, excess = len(whole.failures), tops["end-of-notices"] - _HEIGHT
    if excess > 0 and count:
        limit = tops["end-of-failures"] - excess - _NOTICE
        count = max([1, *(n for n in range(1, count) if tops[f"failure-{n + 1}"] <= limit)])
    page = replace(whole, failures=whole.failures[:count])
    if picture and (size := re.search(rb'viewBox="0 0 ([\d.]+) ([\d.]+)"', assets[picture[1]])):
        scale = (_HEIGHT - tops["end-of-front"]) / (widths.PAGE * float(size[2]) / float(size[1]))
        if scale >= _SMALLEST:
            return replace(page, figure_scale=min(1, int(20 * scale) / 20))
    return replace(page, figure=Markup())


def _tops(html: str, assets: Mapping[str, bytes]) -> dict[str, float] | None:
    """How far down each element with an id stands, in points, on a page with no end.

    None without Pango: no PDF can then be written, and an export needs no page.
    """
    try:
        weasyprint = pango.typesetter()
    except PreregError:
        return None

    def inlined(image: re.Match[str]) -> str:
        return image[0].replace(
            image[1], f"data:image/svg+xml;base64,{b64encode(assets[image[1]]).decode()}", 1
        )

    fetcher = weasyprint.urls.URLFetcher(allowed_protocols={"data"})
    source = weasyprint.HTML(string=_IMAGE.sub(inlined, html) + _ONE_LONG_PAGE, url_fetcher=fetcher)
    first, *_ = source.render(font_config=fonts.for_pages()).pages
    return {name: 0.75 * place[1] for name, place in first.anchors.items()}
