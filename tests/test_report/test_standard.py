"""The standard report: which figures a design gets, what they show, and what the first page keeps."""

import csv
import io
import re
from dataclasses import replace
from itertools import product
from statistics import fmean, median_low
from types import SimpleNamespace

import gallery
import pypdf
import pytest
from gallery import EXAMPLES, Example, about
from markupsafe import Markup
from pydantic import ValidationError
from studies import pages

from prereg.evidence.records.runs import Origin, StepOutcome
from prereg.protocol.report_settings import LeadFigure
from prereg.tables import simulations
from prereg.tables.checks import Assessment
from prereg.tables.deviations.marks import Marks
from report import document
from report.citing.ledger import Ledger
from report.document import provenance
from report.standard import choice, scales
from report.standard.design import Design
from report.standard.points import Point, Points
from report.standard.study import Study
from report.typesetting import pdf
from report.typesetting.floats import Floats

THREE = Example(
    {"n": [50, 200], "rho": [0.1, 0.2, 0.3], "errors": list("abcdefg")}, ["a", "b", "c"], replications=20
)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Writes an example's tables once."""
    folders = {}

    def written(example):
        if (key := repr(example)) not in folders:
            folders[key] = gallery.write_tables(example, tmp_path_factory.mktemp("tables"))
        return folders[key]

    return written


def design(folder):
    return Design.of(simulations.sets(about(folder).tables)[""].by_estimand()[0])


def charts(folder, **asked):
    own = design(folder)
    first = choice.lead(own, LeadFigure(**asked))
    return [first, *choice.others(own, first, own.measures)]


def told(chart):
    first = chart.panels[0]
    return " ".join(
        [*chart.measures, "on", first.x, *first.fixed, *["paired"] * chart.is_paired, *chart.scope]
    )


def text(html):
    return " ".join(Markup(html).striptags().replace("\u2060", "").split())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two", ["bias empse cover on n"]),
        ("one", ["bias empse cover on method"]),
        ("small", ["bias cover on n errors", "empse on n errors"]),
        ("test", ["reject on shift n", "reject on n shift"]),
        ("outputs", ["auc slope on n predictors", "auc slope on n predictors paired"]),
    ],
)
def test_each_kind_of_study_gets_its_figures(tables, name, expected):
    assert [told(chart) for chart in charts(tables(EXAMPLES[name]))] == expected


def test_factors_that_are_drawn_at_random_each_get_an_axis(tables):
    example = Example({"n": range(20, 70), "p": range(50)}, ["a"], replications=3, is_crossed=False)
    first, second = charts(tables(example))
    assert not first.shows_each_condition
    assert {panel.x for panel in second.panels} == {"n", "p"}


def test_no_result_changes_the_choice(tables):
    broken = replace(THREE, diverges=True, fails=True)
    assert [c.rows for c in charts(tables(THREE))] == [c.rows for c in charts(tables(broken))]


def test_a_level_is_never_averaged_with_a_power(tables):
    factors = dict.fromkeys("nabcd", (1, 2)) | {"e": [0, 1], "shift": [0, 0.5]}
    for chart in charts(tables(Example(factors, ["t"], {"": "test"}, 5))):
        for panel in chart.panels:
            assert panel.x == "shift" or "shift" in {**panel.fixed, **chart.scope}


@pytest.mark.parametrize(
    ("factors", "named", "expected"),
    [
        ({"rho": [0, 0.3, 0.6], "share_missing": [0, 0.2]}, None, None),
        ({"rho": [0, 0.3, 0.6], "slope": [0, 1]}, None, ("slope", "0")),
        ({"rho": [0, 0.3]}, "rho", ("rho", "0")),
        ({"gamma": [0, 1], "effect": [0.5]}, None, None),
        ({"gamma": [0, 1], "random_effect_sd": [0, 1, 2]}, None, ("gamma", "0")),
        ({"gamma": [0, 1], "hazard_ratio": [0.7, 1]}, None, ("hazard_ratio", "1")),
        ({"scenario": ["null", "weak"]}, None, ("scenario", "null")),
    ],
)
def test_a_zero_that_is_no_effect_is_not_taken_for_one(tables, factors, named, expected):
    own = replace(design(tables(Example(factors, ["a"], {"": "outputs"}, 3))), named_effect=named)
    assert (own.effect and (own.effect, own.null(own.effect))) == expected


@pytest.mark.parametrize("asked", [{}, {"x": "n", "panels": ()}, {"x": "n", "panels": ("a",)}])
def test_no_first_figure_averages_a_level_with_a_power(tables, asked):
    example = Example({"n": [9, 20], "a": [1, 2], "b": [1, 2], "shift": [0, 1]}, ["t"], {"": "test"}, 5)
    first, *_ = charts(tables(example), **asked)
    for chart in (first, *choice.in_brief(first)):
        assert {tuple(panel.fixed["shift"]) for panel in chart.panels} == {("0",), ("1",)}


def test_the_ranges_are_those_of_the_table(tables):
    folder = tables(THREE)
    study = about(folder, "[report]\nfigure = false\ndecimals = 5", "{{ main_table() }}")
    (table,) = document.compose(study).tables
    with (folder / "performance.csv").open() as file:
        rows = list(csv.DictReader(file))
    for line, key in zip(table.rows, product(("bias", "empse", "cover"), "abc"), strict=True):
        values = [float(row["value"]) for row in rows if (row["measure"], row["method"]) == key]
        printed = [float(text(cell).split()[0].replace("−", "-")) for cell in line[2:]]
        assert printed == pytest.approx([42, min(values), median_low(values), max(values)], abs=6e-6)


def test_failures_that_estimands_share_are_printed_once(tables):
    example = Example({"n": [9, 20]}, ["a", "b"], {"ATE": "estimate", "ATT": "estimate"}, 20, fails=True)
    template = "{{ failure_summary('', 'ATT') }}{{ failure_summary('', 'ATE') }}"
    composed = document.compose(about(tables(example), "[report]\nfigure = false", template))
    assert len(composed.tables) == 1
    assert "The failures are the same in number and cause as in Table 1." in text(composed.html)


def test_a_template_can_count_the_conditions(tables):
    study = about(
        tables(THREE), "[report]\nfigure = false", "<p>In {{ count('conditions') }} conditions.</p>"
    )
    assert "In 42 conditions." in text(document.compose(study).html)


def test_a_mean_carries_the_errors_the_range_and_the_marks_of_its_conditions(tables):
    folder = tables(replace(THREE, diverges=True, fails=True))
    (chart, *_), study = charts(folder, measures=("bias",), x="rho", panels=()), about(folder)
    (panel,) = Points(Ledger(Assessment(study.protocol, study.tables)), study.tables["performance"], chart).of
    with (folder / "performance.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["measure"], row["rho"]) == ("bias", "0.2")]
    for method in "abc":
        point, own = panel[method][1], [row for row in rows if row["method"] == method]
        values = [float(row["value"]) for row in own]
        assert (point.conditions, point.least, point.most) == (14, min(values), max(values))
        assert point.value == pytest.approx(fmean(values))
        assert point.upper - point.value == pytest.approx(
            1.96 * fmean(float(r["mcse"]) for r in own), rel=1e-4
        )
        assert point.marks == ({1} if method == "b" else set())


def test_only_the_points_of_a_late_condition_are_starred(tables):
    folder = tables(EXAMPLES["two"])
    (chart,), study = charts(folder), about(folder)
    ledger = Ledger(Assessment(study.protocol, study.tables))
    ledger.assessment.disclose(Marks([SimpleNamespace(label="D2", targets=[("condition", "n=200")])]))
    early, late = Points(ledger, study.tables["performance"], chart).of[0]["mean"].values()
    assert (early.notes, late.notes) == (set(), {"they rest on a condition that was added or changed"})


def test_a_diverging_method_is_named_and_flattens_no_other(tables):
    study = about(tables(replace(THREE, diverges=True, fails=True)), template="")
    (figure,) = document.compose(study).illustrations
    assert "in bias, c reaches 5e18" in figure.caption
    assert "mean over 3 conditions, which differ in rho" in figure.caption
    assert "Hollow points depend on a declared failure" in figure.caption
    low, high = figure.drawing._figure.axes[0].get_ylim()
    assert -1 < low < 0 < high < 1


@pytest.mark.parametrize(
    ("sizes", "held"),
    [([0.1, 1e18, 1e30], [0.1]), ([1e-17, 1e-17, 0.1], [1e-17, 1e-17, 0.1]), ([0.003, 0.5], [0.003, 0.5])],
)
def test_only_what_diverges_leaves_the_scale(sizes, held):
    points = [Point(x, x - min(x, 0.01), x + min(x, 0.01), x, x, 1, frozenset(), frozenset()) for x in sizes]
    assert list(filter(scales.scale(points, points, 0, "").holds, sizes)) == held


def test_a_figure_and_a_table_need_no_caption(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n")
    template = "{{ figure('t', '', kind='points', x='x', y='y') }}{{ table('t', '', columns=[('x', '')]) }}"
    printed = " ".join(pages(io.BytesIO(pdf.write(document.compose(about(tmp_path, template=template))))))
    assert re.search(r"Figure.1\. t\.csv.*Table.1\. t\.csv", printed)


def test_a_small_study_has_one_figure_and_names_its_estimand_in_every_caption(tables):
    composed = document.compose(about(tables(EXAMPLES["two"])))
    front = composed.html.partition("<main>")[0]
    assert len(composed.illustrations) == front.count("<figure") == 1
    assert "2, from n (20, 200); 200 replications of each." in text(front)
    captions = re.findall(r"<(?:fig)?caption>(.*?)</(?:fig)?caption>", composed.html)
    assert len(captions) == 4
    assert all("Estimand: “The average treatment effect.”" in caption for caption in captions)


def test_no_heading_is_empty(tmp_path):
    html = document.compose(about(tmp_path)).html
    assert "Results" not in re.findall(r"<h2[^>]*>(.*?)</h2>", html)
    assert not re.search(r"</h3>\s*<(h[23]|/main|/section)|</h2>\s*<(h2|/main|/section)", html)


@pytest.mark.parametrize(
    ("settings", "caption"),
    [
        ("template = 'own.html'", None),
        ("figure = false", None),
        (
            "template = 'own.html'\nfigure = true",
            "Bias and coverage, against n, by method and errors. Estimand",
        ),
        (
            "figure = { measures = ['mse'], x = 'errors', where = 'n == 10' }",
            "Mean squared error, against errors, by method. Only conditions where “n == 10”. The author registered",
        ),
        ("figure = { x = 'size' }", "registered figure, since the tables have no varying factor “size”"),
    ],
)
def test_an_author_may_register_the_figure(tables, settings, caption):
    drawn = document.compose(about(tables(EXAMPLES["small"]), f"[report]\n{settings}", "")).illustrations
    assert [caption in figure.caption for figure in drawn] == ([True] if caption else [])


def test_the_figure_cannot_choose_its_conditions_by_their_results():
    with pytest.raises(ValidationError, match="by their factors only"):
        LeadFigure(where="value > 0.94")


def test_the_figure_gives_way_before_any_failure(tables):
    check = "[[check]]\nid = 'c{}'\ntitle = 'Never'\ntable = 'failures'\nrule = 'failed < 0'\n"
    study = about(
        tables(EXAMPLES["two"]), "".join(map(check.format, range(18))), "<p>Before.</p>{{ lead_figure() }}"
    )
    first, second, *_ = pages(io.BytesIO(pdf.write(document.compose(study))))
    assert first.count("Not met") == 18
    assert "Figure" not in first
    assert re.search(r"Before\..*Figure.1", second)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failures", "findings", "label", "is_continued"),
    [
        (3, 4, "Figure 1. Bias", False),
        (11, 4, "Figure 1 in brief.", False),
        (3, 40, "Figure 1 in brief.", True),
    ],
)
def test_the_figure_is_made_for_the_room_on_the_first_page(tables, failures, findings, label, is_continued):
    check = "[[check]]\nid = 'c{}'\ntitle = 'Never'\ntable = 'failures'\nrule = 'failed < 0'\n"
    finding = (
        "[[finding]]\nid = 'f{}'\ntable = 'performance'\ncase = [{{ text = 'It covers {{value}}.' }}]\n"
        "where = \"measure == 'cover' and n == 10 and errors == 'normal' and method == 'OLS'\"\n"
    )
    extra = "".join([*map(check.format, range(failures)), *map(finding.format, range(findings))])
    study = about(tables(EXAMPLES["small"]), extra, "{{ standard_figures() }}")
    first, second, *_ = (" ".join(p.split()) for p in pages(io.BytesIO(pdf.write(document.compose(study)))))
    assert first.count("Not met") == failures + 1
    assert label in first
    assert "follows in [brackets]" in first  # its last words
    assert first.count("It covers") + second.count("It covers") == findings
    assert (f"{second.count('It covers')} more findings follow" in first) == is_continued
    assert bool(re.search(r"Figure 1 shows.*Figure 1\. Bias", second)) == ("brief" in label)


def test_a_long_table_is_printed_whole_with_its_marks(tables):
    folder = tables(Example({"n": range(10, 135)}, ["a", "b"], replications=20, fails=True))
    study = about(folder, "[report]\nfigure = false\ndecimals = { bias = 4 }", "{{ measures('', ['bias']) }}")
    printed = " ".join(pages(io.BytesIO(pdf.write(document.compose(study))))).replace("\u2060", "")
    lines = re.findall(r"(\d+) ([ab]) (\S+) \((\S+)\) ?(F1)?", printed.replace("−", "-"))
    with (folder / "performance.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["measure"] == "bias"]
    assert len(lines) == len(rows) == 250
    for (n, method, value, error, mark), row in zip(lines, rows, strict=True):
        assert (n, method) == (row["n"], row["method"])
        assert [float(value), float(error)] == pytest.approx(
            [float(row["value"]), float(row["mcse"])], abs=5e-5
        )
        assert bool(mark) == (method == "b" and int(n) % 4 == 2)


def test_a_third_is_short_and_a_shared_caveat_is_stated_once(tmp_path):
    gallery.write_tables(Example({"rho": [1 / 3, 0.5]}, ["a"], replications=5), tmp_path)
    (tmp_path / "timing.csv").write_text(
        "condition,method,seconds,seconds_mcse\nrho=0.3333333333,a,0.1,0.01\nrho=0.5,a,0.2,0.01\n"
    )
    study = about(tmp_path, "[report]\nfigure = false\n[[varying]]\ntable = 'timing'", "{{ timing() }}")
    lines = text(
        document.compose(study).html.partition("<tbody>")[2].partition("</main>")[0].replace("<td", " <td")
    )
    assert lines == "0.3333 a 0.100 (0.010) 0.5 a 0.200 (0.010)"


def test_the_appendix_says_which_run_computed_what(tmp_path):
    study = about(tmp_path)
    ledger = Ledger(Assessment(study.protocol, study.tables))
    made = [
        Origin(campaign="simulation", method=m, run=n, replications=1200) for m, n in (("t", 1), ("z", 3))
    ]
    kept = StepOutcome(name="prepare", exit_code=0, seconds=0, kept_from=2)
    mixed = StepOutcome(name="simulate", exit_code=0, seconds=1, origins=tuple(made))
    assert provenance.origins([kept, mixed], 3, ledger) == [
        ("prepare", "Its outputs were kept from run 2."),
        (
            "simulate",
            "It ran in run 3. Replications from run 1: 1,200 of “t”. Replications from run 3: 1,200 of “z”.",
        ),
    ]
    assert provenance.origins([mixed.model_copy(update={"origins": (made[1],)})], 3, ledger) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["one", "test", "diverging", "twenty", "long", "scattered"])
def test_the_gallery_is_typeset_with_its_figure_on_the_first_page(tables, name):
    content = pdf.write(document.compose(about(tables(EXAMPLES[name]))))
    assert re.search(r"Figure.1\.", pypdf.PdfReader(io.BytesIO(content)).pages[0].extract_text())


def test_the_titles_of_panels_break_alike(tmp_path):
    example = gallery.Example({"n": [10, 20], "errors": ["t", "exponential"]}, ["a", "b"], replications=20)
    subject = about(gallery.write_tables(example, tmp_path))
    ledger = Ledger(Assessment(subject.protocol, subject.tables))
    naming = Study(subject, ledger, Floats(ledger)).simulation("").naming
    titles = [naming.told({"n": ["10"], "errors": [level]}, 80) for level in ("t", "exponential")]
    assert titles == ["n = 10\nerrors = t", "n = 10\nerrors = exponential"]
