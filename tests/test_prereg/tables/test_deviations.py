"""The table of deviations, on studies that are held in memory but for their tables."""

from dataclasses import replace

import pytest
from amending import FIRST, Study
from studies import PROTOCOL

from prereg import protocol
from prereg.errors import BadInput
from prereg.tables import Cell
from prereg.tables.deviations import differences, spelling
from prereg.tables.fairness import require_fair


def test_a_loosened_rule_is_marked_and_its_original_is_told(tmp_path):
    study = Study(tmp_path).run().amend("0.05", "0.30").run()
    assert [row.as_dict() for row in study.found.rows] == [
        {
            "label": "D1",
            "registration": 2,
            "kind": "finding",
            "what": "finding “level”",
            "change": "changed",
            "note": "",
            "before": "case 1 when: size <= 0.05",
            "after": "case 1 when: size <= 0.3",
            "reason": "Typo",
            "results_known": "yes",
        }
    ]
    assert study.findings == ["[D1: changed after results were known] The t test holds its level: 28.0%."]
    assert study.notices == [
        "The finding “level” was changed [D1]. Its original rule says: “The t test is baised: 28.0%.”"
    ]


def test_a_change_before_any_run_is_listed_and_not_marked(tmp_path):
    study = Study(tmp_path).amend("0.05", "0.30").run()
    assert study.rows == [("", "changed", "finding “level”")]
    assert study.findings == ["The t test holds its level: 28.0%."]
    assert not study.notices


def test_the_original_rule_is_the_last_one_before_results(tmp_path):
    study = Study(tmp_path).amend("0.06", "0.07").run().amend("0.07", "0.5").run()
    assert [notice[-12:] for notice in study.notices] == ["size <= 0.07"] * 2
    assert "Under its original rule, it fails in 1 of 1" in study.notices[1]
    assert study.assessed.outcomes[0].rule == "[D1: changed after results were known] size: size <= 0.5"


def test_a_later_rule_is_not_called_the_original_when_that_is_missing(tmp_path):
    study = Study(tmp_path).run().amend("0.05", "0.29").amend("0.29", "0.30").run()
    study.versions[0] = replace(study.versions[0], plan=None)
    assert "Its earliest rule at hand says: “The t test holds" in study.notices[-1]


def test_a_change_that_was_undone_stays_marked(tmp_path):
    study = Study(tmp_path).run().amend("0.05", "0.30").run().amend("0.30", "0.05").run()
    assert study.findings[0].startswith("[D1,D2: changed after results were known]")


def test_a_renamed_check_is_one_removed_and_one_added(tmp_path):
    study = Study(tmp_path).run().amend('id = "size"', 'id = "other"').amend("0.06", "0.5").run()
    assert [row[1:] for row in study.rows[:2]] == [("removed", "check “size”"), ("added", "check “other”")]
    assert "was removed [D1]. Under its original rule, it fails" in study.notices[1]
    assert study.assessed.outcomes[0].rule.startswith("[D2,D3:")


def test_a_check_that_other_code_made_pass_is_told_as_failed(tmp_path):
    study = Study(tmp_path).run().amend(**{"study.py": "2"}).run(size="method,size\nt,0.04\n")
    assert study.notices == [
        "In run 1, the check “The test is not liberal” failed. Fails in 1 of 1. The rule: size: size <= 0.06",
        "A finding came out otherwise in run 1: “The t test is baised: 28.0%.”",
    ]
    assert study.findings == ["The t [D2] test holds its level: 4.0% [D2]."]
    assert (study.found.rows[1].before, study.found.rows[1].after) == (
        "0.28",
        "0.04",
    )


def test_a_run_that_broke_off_counts_by_the_tables_that_it_left(tmp_path):
    good = {"size": "method,size\nt,0.04\n"}
    assert "In run 1, the check" in Study(tmp_path).run(False).run(**good).notices[0]
    resumed = Study(tmp_path).run(False, other="x\n1\n").run(**good)
    assert not resumed.notices
    assert not resumed.rows


def test_a_spelling_correction_is_quiet(tmp_path):
    study = Study(tmp_path).run().amend("baised", "biased").amend("size <= 0.06", "(size<=.06)").run()
    assert study.rows == [("", "spelling", "finding “level”"), ("", "layout", "protocol.toml")]
    assert study.findings == ["The t test is biased: 28.0%."]
    assert not study.notices


def test_a_change_to_comments_is_quiet(tmp_path):
    study = Study(tmp_path).run().amend(**{"study.py": "# why\n\n1"}).amend(**{"study.py": "# why\r2\n1"})
    assert [row[:2] for row in study.rows] == [("", "layout"), ("D1", "changed")]


def test_corrections_cannot_add_up_to_another_word(tmp_path):
    study = Study(tmp_path).run().amend("baised", "baiseed").amend("baiseed", "baiseeed").run()
    assert [row[:2] for row in study.rows] == [("", "spelling"), ("D1", "changed")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("It is baised.", "It is biased"),
        ("teh mean", "the mean"),
        ("of the the mean", "of the mean"),
        ("It fials in {n} cases", "It  fails in {n} cases."),
        ("the covrage, estimatte", "The coverage, estimate"),
        ("We summarize", "We summarise"),
        ("centered behavior, modeled", "centred behaviour, modelled"),
        ("We recieve covarage", "We receive coverage"),
        ("a neccesary occurance", "a necessary occurrence"),
        ("heteroskedastic non-parametric", "heteroscedastic nonparametric"),
        ("It is is biased", "It is biased"),
        ("With {condition} the mean fails", "With {condition}, the mean\nfails"),
    ],
)
def test_these_are_spelling(before, after):
    assert spelling.corrections(before, after) is not None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("It holds", "It fails"),
        ("It fails", "It falls"),
        ("It is biased", "It is not biased"),
        ("It is biased", "It is unbiased"),
        ("It is typical", "It is atypical"),
        ("It is not valid", "It is now valid"),
        ("It can cover", "It can't cover"),
        ("At 0.05", "At 0.50"),
        ("At 0.05", "At -0.05"),
        ("Under 1,000", "Under 1.000"),
        ("One sixth", "One sixty"),
        ("a < b", "a > b"),
        ("The RMSE", "The RMST"),
        ("Method A", "Method B"),
        ("Its {lower}", "Its {lowes}"),
        ("No method covers", "No, method covers"),
        ("t beats z", "z beats t"),
        ("The ridge wins", "The ridges wins"),
        ("It is unable", "It is usable"),
        ("It is liberal", "It is literal"),
        ("The inferior bound", "The interior bound"),
        ("The Wald bootstrap", "The Wild bootstrap"),
        ("The microaverage", "The macroaverage"),
        ("It is ununiform", "It is uniform"),
        ("It is not not valid", "It is not valid"),
        ("Methods which fail", "Methods, which fail"),
        ("See @morris", "See @moriss"),
        (r"It is $\varphi$", r"It is $\varpi$"),
    ],
)
def test_these_are_not(before, after):
    assert spelling.corrections(before, after, {"ridge"}) is None


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("seed =", "replications = 50\nseed =", "setting “replications”"),
        ("seed =", 'aims = "Others"\nseed =', "passage “aims”"),
        ("Coverage", "Power", "passage “title”"),
        ('"20270102"', '"7"', "seed"),
        ('"study.py"', '"study.py", "--easy"', "step “simulate”"),
        ("[[check]]", "[study.deep]\nn = [1, 2]\n[[check]]", "setting “study.deep.n”"),
        ("[[check]]", '[report.names]\nt = "Student"\n[[check]]', "name of “t”"),
        ("[[check]]", '[[varying]]\nfile = "x"\n[[check]]', "setting “varying”"),
        ("[[check]]", '[files]\npublish = ["x"]\n[[check]]', "setting “files.publish”"),
        ("case = [", "headline = false\ncase = [", "finding “level”"),
    ],
)
def test_every_kind_of_key_has_its_row(tmp_path, old, new, what):
    study = Study(tmp_path).run().amend(old, new).run()
    assert [(label, named) for label, _, named in study.rows] == [("D1", what)]


def grid(changed=(), conditions="ab", methods="tz"):
    lines = (f"{c},{m},{2 if c in changed or m in changed else 1}\n" for c in conditions for m in methods)
    return "condition,method,size\n" + "".join(lines)


@pytest.mark.parametrize(
    ("after", "rows"),
    [
        (grid(methods="tzw"), [("added", "method “w”")]),
        (grid(methods="t"), [("removed", "method “z”")]),
        (grid(conditions="bc"), [("removed", "condition “a”"), ("added", "condition “c”")]),
        (grid("z"), [("changed", "method “z”")]),
        (grid("b"), [("changed", "condition “b”")]),
        (grid("tz"), [("changed", "methods “t”, “z”")]),
        (grid().replace("b,z,1\n", ""), [("changed", "method “z”")]),
        (grid().replace(",1\n", ",1.0000000001\n"), []),
    ],
)
def test_methods_and_conditions_are_told_from_the_tables(tmp_path, after, rows):
    study = Study(tmp_path).run(size=grid()).amend(**{"study.py": "2"}).run(size=after)
    assert [(change, what.removesuffix(" in “size”")) for _, change, what in study.rows[1:]] == rows


def test_only_the_added_method_is_marked(tmp_path):
    study = Study(tmp_path).run(size=grid()).amend(**{"study.py": "2"}).run(size=grid(methods="tzw"))
    marks, size = study.found.marks, study.runs[-1].tables["size"]
    assert [marks.of_cell(Cell(size, row, "size")) for row in range(3)] == [(), (), ("D2",)]


def test_a_new_seed_changes_no_method_and_hides_none(tmp_path):
    def redrawn(**files):
        return Study(tmp_path).run(size=grid()).amend("20270102", "7", **files).run(size=grid("tz"))

    assert redrawn().rows == [("D1", "changed", "seed")]
    assert redrawn(**{"study.py": "2"}).found.marks.of_word("t") == ("D3",)


def test_a_table_cannot_be_declared_varying_to_hide_its_change(tmp_path):
    varying = '[[varying]]\ntable = "size"\ncolumns = ["size"]\n'
    late = (
        Study(tmp_path, PROTOCOL).run(size=grid()).amend("[[step]]", varying + "[[step]]").run(size=grid("z"))
    )
    assert late.found.marks.of_word("z") == ("D2",)
    assert not Study(tmp_path, PROTOCOL + varying).run(size=grid()).amend().run(size=grid("z")).rows


def test_a_templates_changed_passages_are_followed(tmp_path):
    text = "<h2>Reslts</h2>\n<p>It is baised.</p>\n<p>It holds, at {{ cite('a') }}.</p>\n\n# Notes\nNone."
    study = Study(tmp_path, FIRST + '[report]\ntemplate = "t.html"', **{"t.html": text}).run()
    study.amend(**{"t.html": (text := text.replace("baised", "biased"))})
    study.amend(**{"t.html": (text := text.replace("'a'", "'b'").replace("Notes", "Proofs"))})
    study.amend(**{"t.html": text.replace("Reslts", "Results").replace("at {{", "at\n{# why #}{{")}).run()
    assert [row[:2] for row in study.rows] == [("", "spelling"), ("D1", "changed"), ("", "spelling")]
    assert study.found.passages == [("It holds, at {{ cite('b') }}.", ("D1",)), ("Proofs", ("D1",))]


@pytest.mark.parametrize(
    "text",
    [
        "# A {#a}\n\nIt holds. {# b #}",
        "{% raw %}{# holds #}{% endraw %}",
        "$ {# $ It holds. $ #} $",
        "<!--> holds -->",
        "If n <p it holds, as it does if n> 2.",
    ],
)
def test_nothing_that_prints_passes_for_a_comment(tmp_path, text):
    study = Study(tmp_path, FIRST + '[report]\ntemplate = "t.md"', **{"t.md": text}).run()
    assert study.amend(**{"t.md": text.replace("holds", "fails")}).rows == [
        ("D1", "changed", "template “t.md”")
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [("$$a\n+ b$$", "$$a\n- b$$"), ("It is valid from\n100. So", "It is valid from\n10. So")],
)
def test_a_sign_or_a_number_that_opens_a_line_counts(tmp_path, before, after):
    study = Study(tmp_path, FIRST + '[report]\ntemplate = "t.md"', **{"t.md": before}).run()
    assert study.amend(**{"t.md": after}).rows == [("D1", "changed", "template “t.md”")]


def test_an_exploratory_finding_says_so(tmp_path):
    study = Study(tmp_path, FIRST.replace("case = [", "exploratory = true\ncase = [")).run()
    assert study.findings == ["[exploratory] The t test is baised: 28.0%."]


def test_a_statement_of_earlier_runs_is_told_even_once_removed(tmp_path):
    said = 'earlier_runs = "Twice."\n'
    study = Study(tmp_path, said + PROTOCOL)
    assert study.notices == ["The author’s statement of earlier runs: “Twice.”"]
    assert "removed the author’s statement of earlier runs: “Twice.”" in study.amend(said, "").notices[0]


def test_an_author_cannot_write_a_mark(tmp_path):
    assert "The t (D1) test" in Study(tmp_path).run(size="method,size\nt [D1],0.01\n").findings[0]
    with pytest.raises(BadInput, match="could mislead"):
        require_fair(protocol.parse(f'aims = "So [D1: changed]"\n{PROTOCOL}'.encode()))


def test_excerpts_show_every_difference_in_a_long_text():
    words = [f"w{n}" for n in range(400)]
    changed = [{100: "not", 300: "never"}.get(n, word) for n, word in enumerate(words)]
    assert differences.excerpts(" ".join(words), " ".join(changed))[1] == (
        "… w96 w97 w98 w99 not w101 w102 w103 w104 … w296 w297 w298 w299 never w301 w302 w303 w304 …"
    )


def test_what_an_original_rule_says_has_the_marks_of_its_words_and_numbers(tmp_path):
    rule = 'rule = "size <= 0.06"\n'
    marking = rule + 'marks = [{ table = "size", columns = ["size"], match = ["method"] }]\n'
    study = Study(tmp_path, FIRST.replace(rule, marking)).run(size="method,size\nt,0.04\n")
    study.amend("size <= 0.05", "size <= 0.3").run(size="method,size\nt,0.04\nw,0.28\n")
    assert study.notices == [
        "The finding “level” was changed [D1]. Its original rule says: "
        "“The w [D2] test is baised: 28.0% [F1] [D2]. The t test holds its level: 4.0%.”"
    ]
