"""A template's abstract on page 1, the place of its references, and what page 1 says of earlier runs."""

import pytest
from studies import CHECK, finished, pages, prereg, write
from writing import COVER, about, after_a_run, refusals, words

from report import document

BIB = "@article{morris, author = {Morris, Tim}, title = {Simulations}, journal = {Statistics}, year = 2019}"
FAILING = '[[check]]\nid = "c{0}"\ntitle = "Covers {0}"\ntable = "perf"\nrule = "cover > 0.9"\n'


def parts(study, folder):
    """The words of page 1, and of the body."""
    front, _, rest = document.compose(after_a_run(study, folder)).html.partition("<main>")
    return words(front.partition("<body")[2]), words(rest.partition("</main>")[0])


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("body.md", f"# Abstract\n\nIt covers {COVER}.\n\n**Declared failures**\n\n# Methods\n\nMore."),
        (
            "body.html",
            f"<h2>Abstract</h2>\n<p>It covers {COVER}.</p>\n<p><b>Declared failures</b></p><h2>Methods</h2><p>More.</p>",
        ),
    ],
)
def test_an_abstract_stands_on_page_one_as_one_labelled_paragraph(name, template, tmp_path):
    study = about(template, name)
    front, body = parts(study, tmp_path)
    assert "Abstract, in the author’s words It covers 87.3% ± 1.0%. Declared failures " in front
    assert body == "Methods More."
    html = document.compose(after_a_run(study, tmp_path)).html
    assert html.partition('<div class="abstract">')[2].partition("</div>")[0].count("<p") == 2


def test_an_abstract_cannot_type_a_result():
    assert "bare figure" in refusals(about("# Abstract\n\nIt covers 87.3%."))


def test_a_table_ends_the_abstract(tmp_path):
    front, body = parts(about("# Abstract\n\nFirst.\n\n{{ whole_table('perf') }}\n\nLast."), tmp_path)
    assert "words First. Declared failures" in front
    assert body.startswith("Table 1.")
    assert body.endswith("Last.")


@pytest.mark.parametrize(("length", "failures"), [(1500, 1), (300, 55)])
def test_an_abstract_gives_way_to_the_tools_parts(length, failures, tmp_path):
    checks = "".join(FAILING.format(n) for n in range(failures))
    front, body = parts(about("# Abstract\n\n" + "argument " * length, extra=checks), tmp_path)
    assert "no room for the author’s abstract" in front
    assert "argument" not in front
    assert body.startswith("Abstract argument")


def test_a_supplement_can_follow_the_references(tmp_path):
    template = "See @morris.\n\n{{ references() }}\n\n\\newpage\n\n# Supplement\n\nMore."
    body = parts(about(template, bib=BIB), tmp_path)[1]
    assert body.index("References Morris") < body.index("Supplement More.")


@pytest.mark.slow
def test_page_one_marks_a_late_abstract_and_tells_of_earlier_runs(tmp_path):
    study = finished(tmp_path, CHECK)
    protocol = (study / "protocol.toml").read_text()
    late = f'earlier_runs = "Twice before."\n{protocol}[report]\ntemplate = "t.md"\n'
    write(study, {"protocol.toml": late, "t.md": "# Abstract\n\nAll is well."})
    prereg("amend", study, "-m", "A paper")
    prereg("run", study)
    prereg("report", study)
    first = pages(study / "results/report.pdf")[0]
    assert "the author tells of earlier runs: see below" in first
    assert "2 attempts on record" in first
    assert "besides any earlier runs that the author states below" in first
    assert "author’s words [D2: added after results were known] All is well." in first
