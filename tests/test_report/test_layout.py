"""Nothing in a report is clipped, and its bytes owe nothing to the machine's fonts."""

import hashlib
import io
import itertools
import os
import pickle
import re
import subprocess
import sys
import tempfile
import tomllib
from datetime import UTC, datetime

import pypdf
import pypdfium2
import pytest
from fontTools.ttLib import TTFont
from matplotlib.backends.backend_agg import FigureCanvasAgg
from studies import PROTOCOL, pages

from prereg.errors import PreregError
from prereg.protocol import Protocol
from prereg.tables import Tables, digits
from report import document
from report.citing import subject
from report.drawing import figures, fonts
from report.typesetting import pdf
from sim.simulation import standard_tables

STANDARD = (subject.TEMPLATES / "default.html").read_text(encoding="utf-8")
MEASURES = ("bias", "empse", "mse", "relprec", "modelse", "relerror", "cover", "becover", "power")
WORD = "Donaudampfschifffahrtsgesellschaftskapitaenswitwenrentenversicherung"
LONG = "inverse probability weighting with stabilised weights, trimmed at both extreme centiles"


def about(folder, template=STANDARD, title="A study"):
    paths = {f"results/tables/{path.name}": path for path in folder.glob("*.csv")}
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}
    protocol = Protocol.model_validate(
        tomllib.loads(PROTOCOL) | {"title": title, "report": {"figure": False}}
    )
    return subject.Subject(protocol, "1", template, Tables(paths, digests), None)


def simulated(folder, factors, methods, words=""):
    """The standard tables of a design whose last method diverges."""
    cells = []
    for place, (levels, method) in enumerate(
        itertools.product(itertools.product(*factors.values()), methods)
    ):
        size = 1.79e18 if method == methods[-1] else 0.01 * (1 + place % 7)
        numbers = {"nsim": 990, "nsim_mcse": 0, "intervals": 990, "zipped": 2}
        for name in MEASURES:
            value = 0.95 - place % 5 / 50 if name in standard_tables.SHARES else -size
            numbers |= {name: value, f"{name}_mcse": abs(value) / 80}
        numbers |= {"zip0.lower": -size, "zip0.upper": size, "zip1.lower": size, "zip1.upper": 2 * size}
        told = words if method == methods[-1] else ""
        cells.append(
            standard_tables.MethodResult(
                dict(zip(factors, levels, strict=True)), method, numbers, 1000, told, {"bias": told}
            )
        )
    standard_tables.write(folder, cells, 0.95, methods[0])
    return folder


def printed(composed):
    """The text of the pages, once PDFium too finds every letter between the margins."""
    content = pdf.write(composed)
    for page in pypdfium2.PdfDocument(content):
        letters = page.get_textpage()
        for place in range(letters.count_rects()):
            left, _, right, _ = letters.get_rect(place)
            assert 57 < left <= right < 538
    return " ".join(pages(io.BytesIO(content))).replace("\u200b", "")


@pytest.mark.parametrize(
    ("raw", "error", "spec", "shown"),
    [
        ("1.7912e18", 2.2e16, "", "1.79e18 ± 2e16"),
        ("-1.79e+18", None, "", "−1.79e18"),
        ("1790000000000000000", None, ".2f", "1.79e18"),
        ("1.7912e18", 2.2e16, "+.3f", "+1.79e18 ± 2e16"),
        ("1e300", 0.0, "", "1e300 ± 0"),
        ("9.1e-08", 2e-9, "", "9.1e−08 ± 2e−09"),
        ("-9.1e-08", 2e-9, ".3f", "−9.1e−08 ± 2e−09"),
        ("9.1e-08", 1.4e-9, ".1%", "9.10e−06% ± 1.4e−07%"),
        ("-0.0004", 0.00012, ".2f", "−0.00040 ± 0.0001"),
        ("-0.0004", None, ".2f", "−0.00040"),
        ("-0.0004", 0.05, ".2f", "0.00 ± 0.05"),
        ("0.95", 3e-17, "", "0.95 ± 0"),
        ("0.95", 3e-12, "", "0.95 ± 3e−12"),
        ("0.95", 3e-12, ".2f", "0.95 ± 3e−12"),
        ("0.951", 0.007, "", "0.9510 ± 0.0070"),
        ("0.951", 0.0003, ".1%", "95.1% ± 0.03%"),
        ("12345678901", None, ",.0f", "12,345,678,901"),
    ],
)
def test_digits(raw, error, spec, shown):
    told = digits.value_text(raw, float(raw), error, spec)
    assert told + ("" if error is None else f" ± {digits.error_text(float(raw), error, spec)}") == shown


@pytest.mark.parametrize("spec", ["", ".0f", "+.3f", ".1%", ",.2f", "%"])
def test_at_any_scale_the_digits_read_back_as_the_number(spec):
    def read(text):
        return float(re.sub("[,%]", "", text.replace("−", "-"))) / (100 if "%" in text else 1)

    powers = (-300, *range(-12, 20), 300)
    for value, error in itertools.product(
        (-3.217 * 10.0**p for p in powers), (9.6 * 10.0**p for p in powers)
    ):
        shown, its_error = (
            digits.value_text(repr(value), value, error, spec),
            digits.error_text(value, error, spec),
        )
        assert len(shown + its_error) < 42
        assert read(its_error) == pytest.approx(error, rel=0.5, abs=1e-14 * abs(value))
        assert abs(read(shown) - value) <= max(error, abs(value) / 2)


def test_each_factor_has_a_column_and_a_constant_one_is_stated_once(tmp_path):
    factors = {
        "sample_size": ["20", "200"],
        "error_distribution": ["standard normal", "shifted exponential"],
        "missingness_mechanism": ["completely at random"],
        "correlation_structure": ["exchangeable", "autoregressive"],
    }
    template = "{{ failure_counts() }}{{ measures('All.', ['bias', 'empse', 'mse', 'modelse', 'cover']) }}"
    text = printed(document.compose(about(simulated(tmp_path, factors, ["mean", "diverging"]), template)))
    assert text.count("completely at random") == 1
    assert text.count("−1.79e18 (2e16)") == 8 * 4
    assert "Part 2 of 2" in text
    assert "sample_size=" not in text


@pytest.mark.parametrize(
    ("factors", "methods"),
    [
        ({"n": ["20"]}, [f"{LONG[:35]} {n}" for n in range(20)]),
        ({f"{WORD}_{n}": [WORD, LONG][: 1 + n % 7 // 6] for n in range(8)}, [WORD * 2, LONG]),
    ],
)
def test_no_figure_cuts_off_a_label(tmp_path, factors, methods):
    template = "{% for kind in ('lollipop', 'nested_loop', 'heat') %}{{ plot(kind, 'bias') }}{% endfor %}"
    composed = document.compose(about(simulated(tmp_path, factors, methods), template))
    for drawing in (each.drawing for each in composed.illustrations):
        with figures.styled():
            ink = drawing._figure.get_tightbbox(FigureCanvasAgg(drawing._figure).get_renderer())
        width, height = re.search(r'viewBox="0 0 (\S+) (\S+)"', drawing.svg.decode()).groups()
        assert 72 * ink.width <= float(width) < 490
        assert 72 * ink.height <= float(height) < 610
        assert "…" not in drawing.svg.decode()


def test_eight_factors_with_long_names_go_by_number(tmp_path):
    factors = {f"{WORD}_{n}": [WORD, LONG] for n in range(8)}
    cells = [
        standard_tables.MethodResult(
            {f: levels[n] for f, levels in factors.items()}, WORD, {"nsim": 9}, 10, LONG + WORD * 3, {}
        )
        for n in range(2)
    ]
    standard_tables.write(
        tmp_path,
        [
            standard_tables.MethodResult(c.factors, c.method, {"nsim": 9, "nsim_mcse": 0}, 10, c.causes, {})
            for c in cells
        ],
        0.95,
        None,
    )
    text = printed(document.compose(about(tmp_path, "{{ failure_counts() }}")))
    assert "The conditions, by number" in text
    assert text.replace(" ", "").count(LONG.replace(" ", "")) == 8 + 2


def test_a_method_that_diverges_does_not_flatten_the_others(tmp_path):
    study = about(
        simulated(tmp_path, {"n": ["20", "200"]}, ["mean", "diverging"]), "{{ plot('lollipop', 'bias') }}"
    )
    (figure,) = document.compose(study).illustrations
    (axes,) = figure.drawing._figure.axes
    assert axes.get_xlim()[0] < -1.79e18
    (small, _), (zero, _), (huge, _) = axes.transData.transform([(-0.03, 0), (0, 0), (-1.79e18, 0)])
    assert zero - small > (zero - huge) / 20 > 0
    assert "Beyond ±0.1 the scale is logarithmic" in figure.caption


@pytest.mark.parametrize(
    "call",
    [
        "whole_table('wide')",
        "table('wide', 'All.', keys=[('id', 'Id')], columns=[COLUMNS])",
        "table('wide', 'All.', keys=[COLUMNS], columns=[('id', 'Id')])",
        "table('wide', 'All.', across='id', columns=[COLUMNS])",
    ],
)
def test_a_wide_table_is_divided_and_keeps_every_number(tmp_path, call):
    names = [letter * 3 for letter in "abcdefghijklmnop"]
    rows = [[f"-{1000 + 16 * row + place}.125" for place in range(16)] for row in range(2)]
    lines = [["id", *names], [WORD, *rows[0]], [LONG.replace(",", ""), *rows[1]]]
    (tmp_path / "wide.csv").write_text("\n".join(map(",".join, lines)))
    call = call.replace("COLUMNS", ", ".join(f"('{name}', '{name}', '.3f')" for name in names))
    text = printed(document.compose(about(tmp_path, f"{{{{ {call} }}}}")))
    assert "Part 2 of" in text
    for number in rows[0] + rows[1]:
        assert text.count(number.replace("-", "−")[: 5 if "whole" in call else None]) == 1


@pytest.mark.parametrize(
    ("html", "message"),
    [
        (
            f"<p style='white-space: nowrap'>{LONG * 3}</p>",
            "page 1: “inverse.*leaves the text block at its side",
        ),
        (
            "<table style='table-layout: fixed; width: 40pt'><td>123456789.5</td><td>x</td></table>",
            "“123456789.5” runs over a neighbouring cell",
        ),
        ("<img src='asset:0.svg' alt='A tower' style='height: 2000px'>", "image “A tower” leaves.*its foot"),
    ],
)
def test_overflow_is_an_error_that_names_it(html, message):
    tower = b"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 1 100'/>"
    page = f"<body style='font-family: Text'>{html}"
    with pytest.raises(PreregError, match=message):
        pdf.write(pdf.Document(page, {"asset:0.svg": tower}, datetime.now(UTC), (), (), ()))


@pytest.mark.parametrize(
    "template",
    [
        "<p><b>漢</b></p>",
        "{{ figure('t', '', kind='points', x='x', y='x', x_label='漢') }}",
        "{{ formula('\\\\text{漢}') }}",
    ],
)
def test_a_character_that_no_font_has_is_named(tmp_path, template):
    (tmp_path / "t.csv").write_text("x\n1\n")
    with pytest.raises(PreregError, match=r"“漢” \(U\+6F22"):
        pdf.write(document.compose(about(tmp_path, template)))


def test_another_machine_gives_the_same_bytes_and_keeps_no_file(tmp_path, monkeypatch):
    letters = "𝛽 𝜃 𝔼 ≤ ∑ Nguyễn Łódź βῆτα Жб"  # noqa: RUF001
    (tmp_path / "t.csv").write_text(f"name,x\n{letters},1234.5\n", encoding="utf-8")
    template = (
        f"<p>{letters} <b>{letters} <i>{letters}</i></b> <i>{letters}</i> <code>{letters}</code></p>"
        "{{ figure('t', 'Letters.', kind='dots', x='x', y='name', panel='name') }}{{ formula('\\\\beta') }}"
    )
    (tmp_path / "subject").write_bytes(pickle.dumps(about(tmp_path, template, letters)))
    script = (
        "import dataclasses, datetime, pickle, re, sys\nfrom report import document\nfrom report.typesetting import pdf\n"
        "made = document.compose(pickle.load(open(sys.argv[1], 'rb')))\n"
        "html = re.sub('<meta name=.dcterms.*?>|<p class=.byline.*?</p>', '', made.html)\n"
        "dated = datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC)\n"
        "content = pdf.write(dataclasses.replace(made, html=html, dated=dated))\n"
    )
    for name in ("scratch", "share/fonts", "matplotlib"):
        (tmp_path / name).mkdir(parents=True)
    for name in (fonts.REGULAR, fonts.BOLD, fonts.ITALIC):  # our own names, with other metrics
        font = TTFont(fonts.FOLDER / f"{name}.ttf")
        font["head"].unitsPerEm = 700
        font["head"].fontRevision += 1
        font.save(tmp_path / f"share/fonts/{name}.ttf")
    (tmp_path / "matplotlib/matplotlibrc").write_text(
        "font.size: 20\nfont.family: cursive\ntext.hinting: force_autohint\n"
    )
    rules = "<match><edit name='family' mode='assign' binding='strong'><string>DejaVu Sans</string></edit></match>"
    others = f"<dir>{tmp_path}/share/fonts</dir><cachedir>{tmp_path}/cache</cachedir>{rules}"

    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "subject")])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    here = {}
    exec(
        script.replace("open(sys.argv[1], 'rb')", "source"),
        {"source": io.BytesIO((tmp_path / "subject").read_bytes())},
        here,
    )
    for configuration in ("", others):
        (tmp_path / "fonts.conf").write_text(f"<fontconfig>{configuration}</fontconfig>")
        machine = {
            "FONTCONFIG_FILE": str(tmp_path / "fonts.conf"),
            "XDG_DATA_HOME": str(tmp_path / "share"),
            "MPLCONFIGDIR": str(tmp_path / "matplotlib"),
            "TMPDIR": str(tmp_path / "scratch"),
            "TZ": "Asia/Tokyo",
            "LC_ALL": "sr_RS.UTF-8",
            "LANGUAGE": "sr",
        }
        command = [sys.executable, "-c", script + "sys.stdout.buffer.write(content)", tmp_path / "subject"]
        there = subprocess.run(command, env=os.environ | machine, capture_output=True)
        assert there.returncode == 0, there.stderr.decode()
        assert there.stdout == here["content"]
        assert b"ugly" not in there.stderr
    assert not list((tmp_path / "scratch").iterdir())
    used = {
        font["/BaseFont"].partition("+")[2]
        for page in pypdf.PdfReader(io.BytesIO(here["content"])).pages
        for font in (each.get_object() for each in page["/Resources"]["/Font"].values())
    }
    assert {"STIXGeneral", "STIXGeneral-Bold", "STIXGeneral-Italic", "DejaVu-Sans-Mono"} <= used
    assert all(name.startswith(("STIXGeneral", "DejaVu")) for name in used)


def test_a_line_is_full_even_if_its_words_fit_and_their_last_space_does_not():
    words = "We wrote both the mechanisms and the pipelines."
    html = "".join(
        f'<p style="font: 10pt Text; width: {width / 2}pt">{words} <i>More</i> follows.</p>'
        for width in range(380, 420)
    )
    pages = pdf.laid_out(f'<html lang="en"><body>{html}', {}).pages
    texts = [
        box.text.strip() for page in pages for box in page._page_box.descendants() if hasattr(box, "text")
    ]
    assert words in texts
    assert "We" not in texts


def test_a_mark_stays_whole_and_with_its_number():
    style = (subject.TEMPLATES / "style.css").read_text()
    mark = '<span class="mark">&#8288;<a>F5</a></span>'
    html = "".join(
        f'<p style="width: {width / 2}pt"><span>Its error is no more than <a class="number">0.80</a>{mark} months.</span></p>'
        for width in range(240, 282)
    )
    pages = pdf.laid_out(f'<html lang="en"><style>{style}</style><body>{html}', {}).pages
    lines = [
        "".join(getattr(box, "text", "") for box in line.descendants())
        for page in pages
        for line in page._page_box.descendants()
        if type(line).__name__ == "LineBox"
    ]
    assert sum("0.80\u2060F5" in line for line in lines) == 42
