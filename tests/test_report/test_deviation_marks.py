"""Deviations on the pages: their marks, page 1, and the table."""

import re

import pytest
from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup
from studies import CHECK, PROTOCOL, SCRIPT, finished, pages, prereg, write

from prereg.protocol import legibility
from prereg.protocol.authors import Author
from prereg.verify import verification
from report import document
from report.citing import passage_marks, subject

TEMPLATE = """\
<h2>Results</h2>
<p>{{ registered("aims") }}</p>
<p>The estimator is baised, as we feared.</p>
<p>The interval holds its level, at {{ cite("cover", "cover", method="t") }}.</p>
<p>The last is {{ cite("cover", "cover", method="z") }} for {{ setting("n") }} people. {{ check("cover") }}</p>
{{ table("cover", "No key is printed.", columns=[("cover", "Coverage")], where="method != 't'") }}
{{ figure("cover", "All of them.", kind="dots", x="cover", y="method") }}
"""


def amended(folder, template=TEMPLATE):
    study = finished(
        folder, CHECK + '[report]\ntemplate = "t.html"\n[study]\nn = 5\n', files={"t.html": TEMPLATE}
    )
    text = (study / "protocol.toml").read_text()
    for old, new in (
        ("0.93", "0.5"),
        ("0.95 - 3", "0.5 - 3"),
        ("n = 5", "n = 6"),
        ("seed =", 'aims = "Aims."\nseed ='),
    ):
        text = text.replace(old, new)
    script = SCRIPT.replace("0.88,0.01", "0.87,0.01\\nw,0.9,0.01") + "# 漢\n"
    write(study, {"protocol.toml": text, "t.html": template, "study.py": script})
    prereg("amend", study, "-m", "Typo")
    prereg("run", study)
    return study


def words(html):
    return Markup(re.sub("</(p|tr|td|h2|caption)>", " ", html)).striptags().replace("\u2060", "")


@pytest.mark.slow
def test_every_change_is_marked_where_it_is_printed(tmp_path):
    template = TEMPLATE.replace("baised", "biased").replace("holds its", "does not hold its")
    study = verification.verify(
        amended(tmp_path, template), verification.Expectations(verification.signers([]))
    )
    label = {row.what.split(" in ")[0]: row.label for row in study.past.deviations.rows}
    added, changed, passage = label["method “w”"], label["method “z”"], label["template “t.html”"]
    composed = document.compose(subject.of_run(study, *study.authors))
    body = words(composed.html.partition("<main>")[2].partition("</main>")[0])
    assert f"Aims. [{label['passage “aims”']}: added after results were known]" in body
    assert "as we feared. The interval" in body
    assert re.search(rf"does not hold its level, at [\d.]+ ± [\d.]+\.{passage} The last", body)
    assert re.search(rf"The last is [\d.]+ ± [\d.]+{changed} for 6{label['setting “study.n”']} people", body)
    assert f"[{label['check “cover”']}: changed after results were known] The check" in body
    assert re.search(rf"Coverage [\d.]+ \([\d.]+\){changed} [\d.]+ \([\d.]+\){added}", body)
    assert body.count(f"After results were known: {added}, method “w” in “cover” added; {changed},") == 2
    assert f"w [{added}]" in [
        t.get_text() for t in composed.illustrations[0].drawing._figure.axes[0].get_yticklabels()
    ]
    assert 'class="ruled"' not in composed.html


@pytest.mark.slow
def test_page_one_tells_the_original_rule_and_the_report_is_confirmed(tmp_path):
    study = amended(tmp_path)
    prereg("report", study)
    first, *rest = pages(study / "results/report.pdf")
    assert "1 check failed in an earlier run" in first
    assert "Its original rule says: “The z [D7] interval undercovers: 87.0% ± 1.0% [D7]" in first
    assert re.search(r"D\d+, method “w” in “cover” added; D\d+, method “z”", first)
    assert "a registered rule chose it" not in first
    assert re.search(r"\+\s+# <U\+6F22>", " ".join(rest))
    prereg(
        "audit",
        study / "results/report.pdf",
        "--out",
        tmp_path / "results/pilot/audit.json",
        saying="onfirmed",
    )


@pytest.mark.slow
def test_no_flood_of_changes_pushes_a_kind_of_notice_off_page_one(tmp_path):
    check = '[[check]]\nid = "c{0}"\ntitle = "{1}{0}"\ntable = "cover"\nrule = "cover > 0.99{2}"\n'
    flood = "".join(check.format(n, "WM " * 38, " and cover > 0" * 30) for n in range(12))
    study = finished(tmp_path, flood + CHECK)
    write(study, {"protocol.toml": f'earlier_runs = "{"WM " * 900}"\n' + PROTOCOL.replace("20270102", "7")})
    prereg("amend", study, "-m", "WM " * 900)
    prereg("run", study)
    prereg("report", study)
    first = pages(study / "results/report.pdf")[0]
    for told in (
        "13 checks failed in earlier runs",
        "The seed was changed",
        "Under its original rule, it fails",
        "Its original rule says",
        "The author’s statement",
        "12 checks were changed or removed",
    ):
        assert told in first


PAGE = "<h2>Bias</h2><p>Bias is <b>small</b>.</p><p>See the work of Morris (2019) on 0.3 of it.</p><caption>A new caption here.</caption>"


@pytest.mark.parametrize(
    ("passage", "found"),
    [
        ("Bias", ["Bias"]),
        ("2. Bias is small.", ["Bias is <b>small</b>."]),
        ("Bias is **small**.", ["Bias is <b>small</b>."]),
        (
            "See the work of @morris on {{ cite('a') }} of it.",
            ["See the work of Morris (2019) on 0.3 of it."],
        ),
        (
            "{% if x %}Never{% else %}See the work of{% endif %}",
            ["See the work of Morris (2019) on 0.3 of it."],
        ),
        ("{{ table('a', 'A new caption here.') }}", ["A new caption here."]),
        ("{{ plot('heat') }}", []),
    ],
)
def test_a_changed_passage_is_found_by_its_words_or_else_marks_the_whole_body(passage, found):
    pieces = passage_marks.blocks(PAGE)
    marks, lost = passage_marks.find(pieces, [(passage, ("D1",))])
    assert [pieces[place] for place in marks] == found
    assert lost == (set() if found else {"D1"})


def author_lines(*authors):
    frame = Environment(loader=FileSystemLoader(subject.TEMPLATES), autoescape=True)
    frame.filters["bounded"] = legibility.bounded
    listed = [Author(name=name, affiliation=place) for name, place in authors]
    html = frame.get_template("authors.html").render(authors=listed)
    return words(re.sub("<sup>(.*?)</sup>", r"^\1", html))


def test_letters_lead_from_each_author_to_an_affiliation():
    assert author_lines(("First", "Here"), ("Second", "Here")) == "By First, Second Here"
    authors = ("First", "Here"), ("Second", "<b>There"), ("Third", ""), ("First", "<b>There")
    assert author_lines(*authors) == "By First^a^,b, Second^b, Third ^aHere; ^b<b>There"
    crowded = author_lines(*((f"Author {n} " + "W" * 40, f"Place {n} " + "W" * 290) for n in range(200)))
    assert "and 197 more" in crowded
    assert len(crowded) < 420


@pytest.mark.slow
def test_a_whole_tables_mark_stands_once_in_a_finding_and_in_a_paragraph(tmp_path):
    finding = '[[finding]]\nid = "f"\ntable = "more"\ncase = [{ text = "From {a} to {b}." }]\n'
    template = "Both {{ cite('more', 'a') }} and {{ cite('more', 'b') }} count.\n\n{{ finding('f') }}"
    extra = finding + '[report]\ntemplate = "t.md"\n'
    script = SCRIPT + 'pathlib.Path("results/tables/more.csv").write_text("a,b\\n1,2\\n")\n'
    study = finished(tmp_path, extra, script, files={"t.md": template})
    write(study, {"study.py": script.replace("1,2", "3,4")})
    prereg("amend", study, "-m", "Other numbers")
    prereg("run", study)
    prereg("report", study)
    second = pages(study / "results/report.pdf")[1].replace("\u2060", "")
    assert re.search(r"Both 3 and 4 count\. ?D2 From 3 to 4\. ?D2", second)
