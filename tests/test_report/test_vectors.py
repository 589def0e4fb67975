"""Figures and formulas, as the tool draws them into a PDF and as WeasyPrint would."""

from datetime import UTC, datetime

import gallery
import pypdfium2
import pytest
from PIL import ImageChops

from report import document
from report.drawing import figures
from report.typesetting import mathematics, pdf, vectors

PLOTS = "".join(f"{{{{ plot('{kind}') }}}}" for kind in ("lollipop", "zip", "nested_loop", "heat"))
OPENING = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" viewBox="0 0 9 9">'


def printed(svg):
    html = '<html lang="en"><title>A</title><img src="asset:0.svg" alt="A" style="max-width: 100%">'
    page = pdf.Document(html, {"asset:0.svg": svg}, datetime.now(UTC), (), (), ())
    return pypdfium2.PdfDocument(pdf.write(page))[0].render(scale=2).to_pil().convert("RGB")


@pytest.mark.slow
def test_each_kind_of_picture_looks_as_weasyprint_would_draw_it(tmp_path, monkeypatch):
    about = gallery.about(
        gallery.write_tables(gallery.EXAMPLES["small"], tmp_path), template=PLOTS + "{{ standard_figures() }}"
    )
    pictures = [
        *document.compose(about).assets.values(),
        mathematics.formula(r"\frac{a}{\sqrt{b}} + \overline{y}", True).svg,
        figures.formula(r"\frac{a}{b}")[0],
    ]
    assert len(pictures) > 6
    assert all(map(vectors.of, pictures))
    ours = list(map(printed, pictures))
    monkeypatch.setattr(vectors, "of", lambda _: None)
    for own, theirs in zip(ours, map(printed, pictures), strict=True):
        assert own.convert("L").getextrema()[0] < 100
        differences = ImageChops.difference(own, theirs).convert("L").histogram()
        assert sum(differences[64:]) < 30  # pixels, at the ends of lines; one letter has more


@pytest.mark.parametrize(
    "content",
    [
        b'<circle r="4"/>',
        b'<path d="M 0 0 l 4 4"/>',
        b'<path d="M 0 0 L 4 4" opacity="0.5"/>',
        b"<text>a</text>",
    ],
)
def test_any_other_picture_is_left_to_weasyprint(content):
    assert vectors.of(OPENING + b'<path d="M 0 0 L 4 4"/></svg>')
    assert vectors.of(OPENING + content + b"</svg>") is None
