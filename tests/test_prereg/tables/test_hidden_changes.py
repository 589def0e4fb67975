"""Changes that an author might try to hide from the table of deviations, and harmless ones that look like them."""

import json
import math

import numpy as np
import pytest
from amending import FIRST, Study
from revisions import edit, outcomes, revised
from studies import PROTOCOL, prereg, write

from prereg.tables import Cell
from prereg.tables.deviations import cells

SIZED = "replications = 1000\n" + PROTOCOL
RECODED = {"study.py": "2"}


def simulation(n=1000, target=0.95, reference="t", failed=0, paired=0.01, measure="cover", **covers):
    """The standard tables of one condition, with the coverage of each method."""
    covers = {"t": 0.95, "z": 0.9} | covers
    performance = "condition,method,measure,value,mcse,lower,upper,value_note,target,reference\n"
    failures, differences = (
        "condition,method,attempted,failed,causes\n",
        "condition,method,reference,measure,value,mcse\n",
    )
    for method, cover in covers.items():
        performance += f"a,{method},nsim,{n},,,,,,\n"
        performance += f"a,{method},{measure},{cover},{math.sqrt(cover * (1 - cover) / n)},,,,{target},\n"
        performance += f"a,{method},relprec,{cover - covers[reference]},0,,,,0,{reference}\n"
        failures += f"a,{method},{n},{failed if method == 'z' else 0},\n"
        differences += f"a,{method},{reference},cover,{paired},0.01\n" if method != reference else ""
    return {"performance": performance, "failures": failures, "differences": differences}


def begun(folder, text=SIZED, **files):
    return Study(folder, text, **files).run(**simulation())


def marked(study):
    return [method for method in "tzw" if study.found.marks.of_word(method)]


@pytest.mark.parametrize(
    ("after", "methods"),
    [
        (simulation(target=0.9), ["t", "z"]),
        (simulation(failed=3), ["z"]),
        (simulation(paired=0.2), ["z"]),
        (simulation(t=0.96, paired=0.2), ["t"]),  # z's comparisons change only since its reference has
        (simulation(w=0.9), ["w"]),
        (simulation(reference="z"), []),
    ],
)
def test_every_number_of_the_standard_tables_is_compared(tmp_path, after, methods):
    assert marked(begun(tmp_path).amend(**RECODED).run(**after)) == methods


def test_a_true_row_does_not_cover_for_a_false_copy_of_it(tmp_path):
    tables = simulation()
    tables["performance"] = tables["performance"].replace(
        "a,z,cover,", "a,z,cover,0.95,0.01,,,,0.95,\na,z,cover,"
    )
    assert marked(begun(tmp_path).amend(**RECODED).run(**tables)) == ["z"]


def test_a_new_reference_marks_the_comparisons(tmp_path):
    study = begun(tmp_path).amend(**RECODED).run(**simulation(reference="z"))
    assert study.rows[1] == ("D2", "changed", "reference method")
    assert study.found.marks.of_cell(Cell(study.runs[-1].tables["differences"], 0, "value")) == ("D2",)


def test_a_dropped_measure_is_told_and_an_added_one_marked(tmp_path):
    study = begun(tmp_path).amend(**RECODED).run(**simulation(measure="becover"))
    assert study.notices == ["Dropped after results were known [D2]: measure “cover”."]
    assert study.found.marks.of_cell(Cell(study.runs[-1].tables["performance"], 1, "value")) == ("D3",)


def test_a_method_cannot_be_tuned_while_it_is_registered_as_varying_for_a_while(tmp_path):
    varying = """[[varying]]\ntable = "performance"\nwhere = "method == 'z'"\ncolumns = ["value"]\n"""
    study = begun(tmp_path).amend("[[step]]", varying + "[[step]]").run(**simulation())
    study.amend(**RECODED).run(**simulation(z=0.95)).amend(varying, "").run(**simulation(z=0.95))
    assert marked(study) == ["z"]


def test_a_script_cannot_pass_for_the_template(tmp_path):
    study = begun(tmp_path, SIZED + '[report]\ntemplate = "study.py"\n', **{"study.py": "x = {# a\n1\n#}\n}"})
    study.amend("= 1000", "= 1001", **{"study.py": "x = {# a\n2\n#}\n}"}).run(**simulation(1001, z=0.92))
    assert "z" in marked(study)
    assert ("D2", "changed", "file “study.py”") in study.rows


@pytest.mark.parametrize(("old", "new", "n"), [("= 1000", "= 2000", 2000), ("20270102", "7", 1000)])
def test_new_code_cannot_hide_behind_more_replications_or_another_seed(tmp_path, old, new, n):
    study = begun(tmp_path).amend(old, new, **RECODED).run(**simulation(n, t=0.94, z=0.905, w=0.9))
    assert marked(study) == ["t", "z", "w"]
    assert study.found.rows[-1].told == "D4, methods “t”, “z” may have changed"


@pytest.mark.parametrize(("n", "change"), [(1000, "changed"), (2000, "unknown")])
def test_a_false_claim_of_reuse_removes_no_mark(tmp_path, n, change):
    """z is tuned by half a Monte Carlo error, while the signed record says that run 1 computed it."""

    def script(tables, reused):
        files = {f"results/tables/{name}.csv": text for name, text in tables.items()}
        claim = json.dumps(["simulation", "z", {1: reused}, n - reused])
        return (
            f"import os, pathlib\nfor name, text in {files!r}.items(): pathlib.Path(name).write_text(text)\n"
            f"pathlib.Path(os.environ['PREREG_ORIGINS']).write_text({claim!r})"
        )

    prereg("sign", write(tmp_path, {"protocol.toml": SIZED, "study.py": script(simulation(), 0)}))
    prereg("run", tmp_path)
    edit(tmp_path, "protocol.toml", "= 1000", f"= {n}")
    revised(tmp_path, {"study.py": script(simulation(n, z=0.905), 1000)})
    claimed = {"campaign": "simulation", "method": "z", "run": 1, "replications": 1000}
    assert claimed in outcomes(tmp_path)[0]["origins"]
    row = json.loads(prereg("verify", tmp_path, "--json").stdout)["deviations"][-1]
    assert (row["change"], row["results_known"]) == (change, "yes")
    assert row["label"]
    assert "“z”" in row["what"]


def test_in_two_amendments_only_the_new_method_is_marked(tmp_path):
    study = begun(tmp_path).amend(**RECODED).run(**simulation(w=0.9))
    assert marked(study.amend("= 1000", "= 2000").run(**simulation(2000, z=0.905, w=0.91))) == ["w"]


@pytest.mark.parametrize(("z", "methods"), [(0.93, []), (0.999, ["z"])])
def test_a_new_seed_explains_only_what_chance_can(tmp_path, z, methods):
    assert marked(begun(tmp_path).amend("20270102", "7").run(**simulation(z=z))) == methods


def test_chance_is_not_taken_for_a_change_even_in_rare_or_skewed_estimates():
    def results(estimates):
        error = estimates.std(ddof=1) / math.sqrt(len(estimates))
        return {"nsim": str(len(estimates)), "bias": str(estimates.mean()), "bias mcse": str(error)}

    rng = np.random.default_rng(1)
    for _ in range(200):
        for draws in (
            rng.lognormal(0, 2, 10_100),
            rng.binomial(1, 0.01, 10_100),
            rng.standard_cauchy(10_100),
        ):
            small = results(draws[:100])
            assert cells.beyond_chance(small, results(draws), is_same_seed=True) is None
            assert cells.beyond_chance(small, results(draws[100:]), is_same_seed=False) is None


def test_prose_comments_and_authors_mark_nothing_even_with_more_replications(tmp_path):
    study = begun(tmp_path, **{"README.md": "Teh", "study.py": "1  # teh"})
    study.amend("= 1000", "= 2000", **{"README.md": "The", "study.py": "1  # the"})
    study.amend("[[step]]", '[[author]]\nname = "Second Author"\n[[step]]').run(**simulation(2000, z=0.905))
    assert study.rows == [
        ("D1", "changed", "setting “replications”"),
        ("", "changed", "file “README.md”"),
        ("", "layout", "file “study.py”"),
        ("", "added", "author “Second Author”"),
    ]


@pytest.mark.parametrize(
    ("name", "before", "after", "is_quiet"),
    [
        (
            "a.py",
            'def f():\n    "Teh mean."\n    return (1,\n 2)',
            'def f():\n    "The mean."\n    return 1, 2',
            True,
        ),
        ("a.py", '"0.05"\nlevel = float(__doc__)', '"0.3"\nlevel = float(__doc__)', False),
        ("a.py", 'level = """\n#0.05\n"""', 'level = """\n#0.3\n"""', False),
        ("a.py", "\nlevel = 1\n", "# coding: raw_unicode_escape\nlevel = 1\n#\\u000alevel = 2", False),
        ("a.R", "x <- 1  # it's teh mean\ny <- 2", "# Now\nx <- 1\n\n  y <- 2 # it's", True),
        ("a.R", 'x <- "# 0.05"', 'x <- "# 0.3"', False),
        ("a.R", 'x <- "\n#a\n"', 'x <- "\n\n#a\n"', False),
        ("a.R", "x <- a %#% 1", "x <- a %#% 2", False),
        ("a.R", 'x <- r"(")#")"; y <- r"(")"; 1 # a', 'x <- r"(")#")"; y <- r"(")"; 2 # a', False),
        ("a.sh", "# teh\nrun", "# the\nrun", True),
        ("a.sh", "#!/bin/sh\nrun", "#!/bin/other\nrun", False),
        ("a.jl", "# a\nx = 1\n# b", "#= a\nx = 1\n# =#", False),
    ],
)
def test_only_what_is_surely_a_comment_is_quiet(tmp_path, name, before, after, is_quiet):
    study = Study(tmp_path, **{name: before}).run().amend(**{name: after})
    assert study.rows[0][:2] == (("", "layout") if is_quiet else ("D1", "changed"))


def test_no_flood_of_comments_takes_a_changed_scripts_row(tmp_path):
    names = [f"a{n}.py" for n in range(40)]
    study = Study(tmp_path, **dict.fromkeys(names, "")).run().amend(**dict.fromkeys(names, "#"), **RECODED)
    assert [row for row in study.rows if row[0]] == [("D1", "changed", "file “study.py”")]


def test_small_changes_do_not_crowd_out_the_latest_mark(tmp_path):
    study = Study(tmp_path, FIRST).run()
    for digits in range(5):
        study.amend("0.05" + "1" * digits, "0.05" + "1" * (digits + 1))
    assert study.found.marks.of("finding", "level") == ("D1", "D2", "D3", "D5")
