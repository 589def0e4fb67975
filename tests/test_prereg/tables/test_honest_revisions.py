"""After an ordinary revision, each mark stands on what changed, and each thing is told once."""

import pytest
from amending import FIRST, Study
from studies import PROTOCOL

from prereg.tables import Cell
from report.citing.reference_marks import ChangedReferences

RECODED = {"study.py": "2"}
HEAD = "condition,n,errors,method,measure,value,mcse,lower,upper,value_note,target,reference\n"


def performance(sizes=(10, 20), methods="tz", value=lambda n, errors: 0.95):
    return HEAD + "".join(
        f'"n={n}, errors={errors}",{n},{errors},{method},cover,{value(n, errors)},0.01,,,,0.95,\n'
        for n in sizes
        for errors in ("normal", "heavy")
        for method in methods
    )


def revised(folder, **changes):
    study = Study(folder, PROTOCOL).run(performance=performance())
    return study.amend(**RECODED).run(performance=performance(**changes))


def test_a_new_method_marks_neither_its_reference_nor_its_factors(tmp_path):
    study = revised(tmp_path, methods="tzw")
    paired = 'condition,n,method,reference,measure,value,mcse\n"n=10, errors=normal",10,w,t,cover,0.1,0.01\n'
    table = (
        study.run(performance=performance(methods="tzw"), differences=paired).runs[-1].tables["differences"]
    )
    marked = [column for column in table.columns if study.found.marks.of_cell(Cell(table, 0, column))]
    assert marked == ["method", "value", "mcse"]


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"sizes": (10, 20, 40)}, "D2, 2 conditions with “n = 40” added"),
        ({"sizes": (10,)}, "D2, 2 conditions with “n = 20” removed"),
        (
            {"value": lambda n, errors: 0.95 if (n, errors) == (10, "normal") else 0.9},
            "D2, 3 conditions with “n = 20 or errors = heavy” changed",
        ),
        (
            {"value": lambda n, errors: 0.95 if (n == 10) == (errors == "normal") else 0.9},
            "D2, conditions “n=10, errors=heavy”, “n=20, errors=normal” changed",
        ),
    ],
)
def test_conditions_are_named_by_the_levels_that_only_they_have(tmp_path, changes, told):
    assert revised(tmp_path, **changes).found.rows[-1].told == told


def test_a_level_is_marked_only_if_it_is_new_and_else_the_sentence_is(tmp_path):
    finding = """
[[finding]]
id = "f"
table = "performance"
where = "n == 40 and errors == 'heavy' and method == 't'"
case = [{ text = "It holds with {errors} errors." }]

[[finding]]
id = "g"
table = "performance"
where = "n == 40 and errors == 'heavy' and method == 't'"
case = [{ text = "It holds with {errors} errors and {n} people." }]
"""
    study = Study(tmp_path, PROTOCOL + finding).run(performance=performance())
    study.amend(**RECODED).run(performance=performance(sizes=(10, 20, 40)))
    assert study.findings == [
        "It holds with heavy errors. [D2]",
        "It holds with heavy errors and 40 [D2] people.",
    ]


def test_changed_results_are_shown_by_one_example_with_enough_digits(tmp_path):
    row = revised(tmp_path, value=lambda n, errors: 0.950041234).found.rows[-1]
    assert row.note == "The results differ. One example is “coverage” of “t” in “n=10, errors=normal”:"
    assert (row.before, row.after) == ("0.95", "0.95004")


def test_a_failure_that_page_one_declares_is_not_also_an_earlier_one(tmp_path):
    study = Study(tmp_path).run().amend(**RECODED).run(size="method,size\nt,0.28\nz,0.3\n")
    assert study.notices == []
    study.amend(**{"study.py": "3"}).run(
        size="method,size\nt,0.055\nz,0.3\n"
    )  # it still fails, but not for t
    assert study.notices == [
        "In runs 1 and 2, the check “The test is not liberal” failed. In run 1: Fails in 1 of 1. The rule: size: size <= 0.06"
    ]


def test_a_finding_that_came_out_otherwise_is_told_once_with_all_its_runs(tmp_path):
    study = Study(tmp_path)
    for number, size in enumerate((0.04, 0.045, 0.04, 0.055, 0.04)):
        study.run(size=f"method,size\nt,{size}\n").amend(**{"study.py": f"x = {number}"})
    assert study.run(size="method,size\nt,0.056\n").notices == [
        "A finding came out otherwise in runs 1 to 3 and 5. Run 1 said: “The t test holds its level: 4.0%.”"
    ]


def test_a_new_template_is_one_change_and_only_later_edits_mark_passages(tmp_path):
    named = '[report]\ntemplate = "paper.md"\n[[step]]'
    study = Study(tmp_path).run().amend("[[step]]", named, **{"paper.md": "# Aims\n\nFirst.\n\nSecond.\n"})
    assert (study.rows, study.found.passages) == ([("D1", "added", "template “paper.md”")], [])
    assert study.found.marks.of("template", "logic") == ("D1",)
    study.amend(**{"paper.md": "# Aims\n\nFirst.\n\nAnother.\n"})
    assert study.found.passages == [("Another.", ("D2",))]


def test_a_picture_has_the_marks_of_the_changes_after_which_its_bytes_differed(tmp_path):
    study = Study(tmp_path).run(pictures={"a.png": "1", "b.png": "1"})
    study.amend("0.06", "0.07", **RECODED).run(pictures={"a.png": "2", "b.png": "1"})
    study.amend(**{"study.py": "3"}).run(pictures={"a.png": "3", "b.png": "1"}, size="method,size\nt,0.2\n")
    marks = study.found.marks
    assert [marks.rows[label].what for label in marks.of_picture("a.png")] == [
        "file “study.py”",
        "method “t” in “size”",
    ]
    assert marks.of_picture("b.png") == ()


def test_only_a_changed_reference_is_marked_even_if_it_was_away_meanwhile(tmp_path):
    entry = "@book{{{}, author = {{First Author}}, year = {}}}\n".format
    study = Study(
        tmp_path,
        FIRST + '[report]\nbibliography = "r.bib"\n',
        **{"r.bib": entry("a", 2001) + entry("b", 2002)},
    )
    study.run().amend(**{"r.bib": entry("a", 2001) + entry("c", 2003)})
    study.amend(**{"r.bib": entry("a", 2001) + entry("b", 2020) + entry("c", 2003)})
    changed = ChangedReferences(study.versions, study.found.marks)
    assert [changed.of(key) for key in "abc"] == [set(), {"D2"}, set()]
    del study.texts[study.versions[0].files["r.bib"]]
    assert ChangedReferences(study.versions, study.found.marks).of("a") == {"D1"}
