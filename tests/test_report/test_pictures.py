"""A figure that a step drew."""

import hashlib
import io
import subprocess

import pytest
from PIL import Image
from studies import needs
from writing import about, after_a_run, body, refusals, words

from prereg.errors import PreregError
from report.drawing import fonts
from report.typesetting import rasterising

PUBLISHED = '[files]\npublish_results = ["a.*"]\n'
RED, WHITE = (255, 0, 0), (255, 255, 255)


def svg(inside):
    space = 'xmlns="http://www.w3.org/2000/svg" xmlns:x="http://www.w3.org/1999/xlink"'
    return f'<svg {space} width="300pt" height="30pt" viewBox="0 0 20 2">{inside}</svg>'.encode()


def saved(kind, size=(200, 20), **options):
    """Red on its left half."""
    image, out = Image.new("RGB", size, WHITE), io.BytesIO()
    image.paste(RED, (0, 0, size[0] // 2, size[1]))
    image.save(out, kind, **options)
    return out.getvalue()


@pytest.mark.parametrize(
    ("kind", "content"),
    [("png", saved("PNG")), ("pdf", saved("PDF")), ("svg", svg('<path d="M-99-99H10V99H-99z" fill="red"/>'))],
    ids=["png", "pdf", "svg"],
)
def test_a_figure_is_placed_as_pixels_with_its_label_and_hash(tmp_path, kind, content):
    study = about(f"@fig-a\n\n![Of $x$.](results/a.{kind}){{#fig-a width=50%}}", extra=PUBLISHED)
    assert refusals(study) == ""
    built = body(after_a_run(study, tmp_path, {f"results/a.{kind}": content}))
    assert words(built.render()) == (
        "Figure 1 The author’s own drawing: prereg did not draw it from the tables "
        f"Figure 1. Of |x|. results/a.{kind} {hashlib.sha256(content).hexdigest()}"
    )
    image = Image.open(io.BytesIO(built.floats.assets["asset:1.png"]))
    assert image.width / image.height == pytest.approx(10, rel=0.01)
    for share, colour in ((0.25, RED), (0.75, WHITE)):
        assert image.getpixel((image.width * share, image.height // 2)) == pytest.approx(colour, abs=3)
    assert [(each.output, each.caption) for each in built.floats.pictures] == [
        (f"results/a.{kind}", "Of $x$.")
    ]


@pytest.mark.parametrize(
    "name",
    ["a.png", "/results/a.png", "results/../a.png", "results/pilot/a.png", "results/a.csv", "file:a.png"],
)
def test_only_an_output_is_a_figure(name):
    assert "no figure of the study" in refusals(about(f"![A]({name})", extra=PUBLISHED))


def test_a_figure_travels_only_if_the_protocol_says_so():
    assert 'publish_results = ["b.png"]' in refusals(about("![B](results/b.png)", extra=PUBLISHED))


def test_a_figure_that_varies_says_so():
    study = about("![A.](results/a.png)", extra=PUBLISHED + '[[varying]]\nfile = "*.png"\n')
    assert "A. Registered as varying by run, and not audited." in words(body(study).render())


@pytest.mark.parametrize("template", ["![A](results/a.png)", "{{ registered('aims') }}"])
def test_a_figure_that_the_run_did_not_make_stops_the_report(tmp_path, template):
    study = about(template, aims="![A](results/a.png)", extra=PUBLISHED)
    with pytest.raises(PreregError, match=r"the run did not make results/a\.png"):
        body(after_a_run(study, tmp_path)).render()


def test_a_file_of_another_kind_is_refused(tmp_path):
    study = after_a_run(about("![A](results/a.png)", extra=PUBLISHED), tmp_path, {"results/a.png": svg("")})
    with pytest.raises(PreregError, match="cannot be read as PNG"):
        body(study).render()


@pytest.mark.parametrize(
    "inside",
    [
        '<image href="{}" width="20" height="2"/>',
        '<image x:href="file://{}" width="20" height="2"/>',
        '<filter id="f"><feImage href="{}"/></filter>',
        '<use href="{}#a"/>',
        '<image href="data:image/svg+xml;base64,AAAA"/>',
        '<image href="#/..{}" width="20" height="2"/>',
        '<image href="data:image/png;base64,iVBORw0KGgo/../..{}" width="20" height="2"/>',
    ],
)
def test_an_svg_cannot_name_a_file(tmp_path, inside):
    (tmp_path / "own.png").write_bytes(saved("PNG"))
    with pytest.raises(rasterising.Refusal, match="outside itself"):
        rasterising.from_svg(svg(inside.format(tmp_path / "own.png")), str(fonts.FOLDER))


def test_text_in_an_unknown_font_is_still_drawn():
    drawn = rasterising.from_svg(
        svg('<text y="2" font-size="2" font-family="Arial">Bias</text>'), str(fonts.FOLDER)
    )
    assert drawn.getbbox()


def test_sizes_are_bounded():
    out = io.BytesIO()
    Image.new("1", (7000, 7000)).save(out, "PNG")
    with pytest.raises(rasterising.Refusal, match="pixels"):
        rasterising.from_png(out.getvalue())
    with pytest.raises(rasterising.Refusal, match="entities"):
        rasterising.from_svg(b'<!DOCTYPE svg [<!ENTITY a "b">]>' + svg("&a;"), "")


def test_a_pdf_of_two_pages_is_refused(tmp_path):
    two = saved("PDF", save_all=True, append_images=[Image.new("RGB", (9, 9))])
    study = after_a_run(about("![A](results/a.pdf)", extra=PUBLISHED), tmp_path, {"results/a.pdf": two})
    with pytest.raises(PreregError, match="2 pages"):
        body(study).render()


@pytest.mark.slow
@needs("Rscript")
@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_rs_devices_give_their_points_and_words(tmp_path, kind):
    script = (
        f'{kind}("a.{kind}"); plot(0, pch = 15, cex = 9, col = "red", axes = FALSE, main = "Bias"); dev.off()'
    )
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True, capture_output=True)
    made = {f"results/a.{kind}": (tmp_path / f"a.{kind}").read_bytes()}
    built = body(after_a_run(about(f"![A](results/a.{kind})", extra=PUBLISHED), tmp_path, made))
    built.render()
    image = Image.open(io.BytesIO(built.floats.assets["asset:0.png"]))
    assert image.getpixel((image.width * 0.53, image.height * 0.48)) == RED
    assert image.crop((0, 0, image.width, image.height // 9)).convert("L").getextrema()[0] < 50  # the title
