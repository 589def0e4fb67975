"""What an export holds. tests/manuscript gives the same files to LaTeX, pandoc, R and Quarto."""

import csv
import html
import io
import re
from pathlib import Path

import gallery
import pytest
import writing
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from studies import CHECK, SCRIPT, finished, prereg, rows, write

from prereg.errors import BadInput
from prereg.tables import Table, spreadsheet
from report import document
from report.export import contents, folder, formulas, keys, words


def lines(files, name):
    return list(csv.DictReader(io.StringIO(files[name].decode("utf-8-sig"))))


def keyed(*names):
    table = Table("t", "", ("method", "x"), tuple({"method": name, "x": "1"} for name in names))
    return [(each.key, each.former) for each in keys.of([table])]


def test_a_key_keeps_its_name_and_the_released_key_stays():
    assert keyed("Cox robust", "AR(1)", "5% β", "Cox/PH") == [
        ("t/Cox robust/x", "t/Coxrobust/x"),
        ("t/AR(1)/x", "t/AR(28)1(29)/x"),
        ("t/5<U+25> β/x", "t/5(25)(3b2)/x"),
        ("t/Cox/PH/x", ""),
    ]


def test_a_released_key_that_two_names_shared_stands_for_neither():
    assert keyed("Cox robust", "Coxrobust") == [("t/Cox robust/x", ""), ("t/Coxrobust/x", "")]
    assert keyed("a b c", "ab c") == [("t/a b c/x", ""), ("t/ab c/x", "")]


def test_names_that_a_typesetter_would_confuse_are_spelt_out():
    assert [key for key, _ in keyed("a--b", "a–b", "c", "c")] == [
        *("t/a<U+2D><U+2D>b/x", "t/a<U+2013>b/x"),
        *("t/c/x<row 3>", "t/c/x<row 4>"),
    ]


@given(
    st.lists(
        st.lists(st.sampled_from([*"a /%-'’\t", "<U+25>", "(25)"]), max_size=3).map("".join), max_size=30
    )
)
def test_no_two_numbers_share_a_key(names):
    every = [key for pair in keyed(*names) for key in pair if key]
    assert len(set(every)) == len(every) >= len(names)


@pytest.mark.slow
def test_a_long_table_is_exported_cell_by_cell_with_the_digits_of_the_page(tmp_path):
    example = gallery.Example({"n": range(20, 60)}, ["OLS", "Cox robust"], replications=20, fails=True)
    about = gallery.about(gallery.write_tables(example, tmp_path), template="{{ full_tables() }}")
    files, page = contents.of(about).files, document.compose(about).html
    assert '<tr class="lines">' in page
    printed = (
        "".join(html.unescape(re.sub("<[^>]*>", "", page)).split()).replace("\u2060", "").replace("−", "-")
    )
    numbers = {row["key"]: row for row in lines(files, "numbers.csv")}
    table = lines(files, "table-1.csv")
    assert len(table) == 80
    for row in table:
        number = numbers[f"performance/n={row['n']}/{row['method']}/bias"]
        assert (number["printed"].replace("−", "-"), number["printed_mcse"]) == (
            row["Bias"],
            row["Bias MCSE"],
        )
        assert number["declared_failures"] == row["Bias marks"]
        assert abs(float(number["value"]) - float(row["Bias"])) < float(number["mcse"])
        assert f"{row['Bias']}({row['Bias MCSE']}){row['Bias marks']}" in printed
    assert {row["Bias marks"] for row in table} == {"", "F1"}
    assert b"longtable" in files["table-1.tex"]
    assert "F1: the check “Fewer than one" in lines(files, "tables.csv")[0]["caption"]
    assert lines(files, "declared-failures.csv")[0]["label"] == "F1"


def test_the_authors_tables_and_figures_keep_their_numbers_and_say_whose_they_are(tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (40, 40)).save(picture, "PNG")
    template = """
| Name | Law |
|---|---|
| *first* | $\\beta_x$ |

: Laws, as in @fig-own. {#tbl-laws}

![Drawn.](results/a.png){#fig-own}

{{ table("perf", "Coverage.", keys=[("method", "Method")], columns=[("cover", "Share", ".1%")], id="c") }}

{{ figure("perf", "Dots.", kind="dots", x="cover", y="method") }}
"""
    study = writing.about(template, extra='[files]\npublish_results = ["a.png"]\n')
    files = contents.of(writing.after_a_run(study, tmp_path, {"results/a.png": picture.getvalue()})).files
    assert files["figure-1-fig-own.png"] == picture.getvalue()
    assert files["figure-2.pdf"].startswith(b"%PDF")
    assert lines(files, "figures.csv")[0]["caption"] == "Drawn. The author’s own drawing."
    assert lines(files, "tables.csv")[0]["caption"] == "Laws, as in Figure 1. Typed by the author"
    assert rb"\emph{first} & $\beta_x$" in files["table-1-tbl-laws.tex"]
    assert rb"| *first* | $\beta_x$ |" in files["table-1-tbl-laws.md"]
    assert lines(files, "table-2-c.csv")[0] == {"Method": "t", "Share": "87.3%", "Share MCSE": "1.0%"}
    lookup = {}
    exec(files["prereg_numbers.py"], lookup)
    found = [lookup[f"prereg_{what}"]("perf/t/cover") for what in ("value", "mcse", "number")]
    assert found == ["87.3%", "1.0%", 0.873]
    with pytest.raises(LookupError, match="no value for perf/x"):
        lookup["prereg_value"]("perf/x")


@pytest.mark.parametrize(
    "tex", [r"\input{a}", "^^5cinput{a}", "a}{", "a$ b", "a % b", "`r 1`", r"\text{a_b}"]
)
def test_a_formula_that_could_do_more_than_draw_is_text(tex):
    assert formulas.safe(tex) is None


@given(st.text("ab -", max_size=120), st.integers(1, 40))
def test_wrapping_loses_no_letter(text, width):
    wrapped = words.wrapped(words.read(text), width)
    assert "".join(map(words.plain, wrapped)).replace(" ", "") == text.replace(" ", "")
    assert max(map(words.length, wrapped)) <= 2 * max(width, 24) + 1


@pytest.mark.parametrize(
    ("text", "written"),
    [("=1+1", "'=1+1"), ("-0.5", "-0.5"), ("a;=b()", "a;'=b()"), ("a;-b()", "a;'-b()"), ("1;-2", "1;-2")],
)
def test_no_text_is_a_formula_in_a_spreadsheet(text, written):
    assert spreadsheet.inert(text) == written


def test_an_export_replaces_only_what_an_export_wrote(tmp_path):
    released = {"numbers.tex": "% Written by `prereg export`.", "figures.csv": "figure,caption\nfigure-9,A\n"}
    write(tmp_path, released | {"figure-9.pdf": "old", "tables.tex": "mine"})
    with pytest.raises(BadInput) as refusal:
        folder.write(tmp_path, {"numbers.tex": b"new", "tables.tex": b"new"})
    assert list(refusal.value.details) == ["tables.tex"]
    folder.write(tmp_path, {"numbers.tex": b"new", "table-1.md": b"new"})
    folder.write(tmp_path, {"numbers.tex": b"newer"})
    left = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert left == {"numbers.tex": "newer", "tables.tex": "mine"}


@pytest.mark.slow
def test_a_deviation_is_marked_in_every_format(tmp_path):
    study, out = finished(tmp_path / "study", CHECK), tmp_path / "out"
    write(study, {"study.py": SCRIPT.replace("0.88,0.01", "0.88,0.01\\nw,0.5,0.01")})
    prereg("amend", study, "-m", "A reviewer asked")
    prereg("run", study)
    prereg("export", study, "--to", out, saying="Tables: 1.")
    (label,) = (row["label"] for row in rows(out / "deviations.csv") if "“w”" in row["what"])
    number = rows(out / "numbers.csv")[-1]
    assert (number["key"], number["declared_failures"], number["deviations"]) == (
        "cover/w/cover",
        "F1",
        label,
    )
    for name in ("numbers.tex", "prereg_numbers.R", "table-1.tex", "table-1.md", "table-1.csv"):
        assert f"F1,{label}" in (out / name).read_text()
    assert f"{label}, method “w”" in rows(out / "tables.csv")[0]["caption"]


@pytest.mark.slow
def test_a_released_report_is_exported(tmp_path):
    released = Path(__file__).parents[1] / "released"
    prereg("export", released / "small.pdf", "--signer", released / "small.pub", "--to", tmp_path)
    assert rows(tmp_path / "numbers.csv")
    assert rows(tmp_path / "tables.csv")
