import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import CHECK, PROTOCOL, write

from prereg import protocol, rules
from prereg.errors import BrokenEvidence
from prereg.tables import Cell, Tables
from prereg.tables.checks import Assessment


def tables(folder, text):
    name = "results/tables/cover.csv"
    write(folder, {name: text})
    return Tables({name: folder / name}, {name: hashlib.sha256((folder / name).read_bytes()).hexdigest()})


def assess(folder, text, extra=CHECK):
    return Assessment(protocol.parse((PROTOCOL + extra).encode()), tables(folder, text))


@given(
    st.sampled_from(
        ["abs(a - b) <= 2 * c", "a < b <= c", "not a > 0 or b == c", "a in (1, 2) and -b != c / 4"]
    ),
    st.fixed_dictionaries(dict.fromkeys("abc", st.integers(-3, 3))),
)
def test_rules_mean_what_python_means(rule, values):
    assert rules.holds(rule, {name: str(value) for name, value in values.items()}) == eval(rule, {}, values)


@pytest.mark.parametrize(
    "rule", ["a.b", "a[0]", "a ** 9", "print(a)", "abs(a, a)", "lambda: 1", "a if a else a", "a =", "-" * 600]
)
def test_a_rule_cannot_be_a_program(rule):
    with pytest.raises(rules.RuleError):
        rules.parse(rule)


@pytest.mark.parametrize("value", ["", "NA", "nan", "inf", "0,95"])
@pytest.mark.parametrize("rule", ["a > 0", "not a > 0", "a != 1", "a == a"])
def test_a_missing_value_is_never_quietly_true(rule, value):
    with pytest.raises(rules.RuleError):
        rules.holds(rule, {"a": value})


@pytest.mark.parametrize(
    ("text", "extent"),
    [
        ("method,cover,cover_mcse\nt,,0.01\n", "Fails in 1 of 1 (t)"),
        ("method,cover,cover_mcse\nt,1,1\n,,\n", "Fails in 1 of 2"),
        ("method,cover,cover_mcse\n", "no row of the table cover is selected"),
        ("method,cover\nt,0.95\n", "has no column 'cover_mcse'"),
        ("method;cover;cover_mcse\nt;0,95;0,01\n", "separated by semicolons"),
        ("method,cover,cover_mcse\nt,0.95\n", "row 1 of the table cover has 2 values"),
        ("cover,cover\n1,2\n", "names each column once"),
    ],
)
def test_a_check_that_cannot_be_evaluated_fails(tmp_path, text, extent):
    found = assess(tmp_path, text)
    assert extent in found.extent(found.failures[0])


def test_a_mistyped_mark_fails_its_check(tmp_path):
    found = assess(tmp_path, "method,cover,cover_mcse\nt,0.95,0.01\n", CHECK.replace('["cover"]', '["covr"]'))
    assert "no column 'covr'" in found.extent(found.failures[0])


def test_a_table_as_r_writes_it_is_read(tmp_path):
    found = assess(tmp_path, '\ufeff"","method","cover","cover_mcse"\r\n"1","t",0.95,7e-03 \r\n\r\n  \r\n')
    assert not found.failures
    assert found.plain(found.statements[0]) == "The t interval covers: 95.0% ± 0.7%."


@pytest.mark.parametrize(
    ("row", "spec", "shown"),
    [
        ("0.21468,0.0041", "", ("0.2147", "0.0041")),
        ("-0.00004,0.00002", "+.3f", ("−4.0e−05", "2e−05")),
        ("-1.5,", ".2f", ("−1.50", None)),
        ("0.5,0.00004", ".1%", ("50.0%", "0.004%")),
        ("123456789012345678901,", "", ("123456789012345678901", None)),
        ("0.000012345678,", "", ("1.235e−05", None)),
        (",", ".2f", ("n/a", None)),
    ],
)
def test_numbers_print_with_their_errors(tmp_path, row, spec, shown):
    cell = Cell(tables(tmp_path, f"x,x_mcse\n{row}\n")["cover"], 0, "x")
    assert (cell.text(spec), cell.error_text(spec)) == shown


def test_a_table_swapped_after_verification_is_not_read(tmp_path):
    found = tables(tmp_path, "x\n1\n")
    write(tmp_path, {"results/tables/cover.csv": "x\n2\n"})
    with pytest.raises(BrokenEvidence, match="changed after it was verified"):
        found["cover"]


def test_text_and_numbers_may_share_a_list_and_an_empty_cell_passes_no_check():
    assert not rules.holds("n not in (100, 'all')", {"n": "100"})
    assert rules.holds("note == ''", {"note": ""})
    assert rules.selects("status != 'failed'", {"status": ""})
    with pytest.raises(rules.RuleError, match="missing"):
        rules.holds("status != 'failed'", {"status": ""})


def test_a_huge_table_is_refused_before_it_is_parsed(tmp_path):
    found = assess(tmp_path, "method,cover,cover_mcse\n" + "t,1,1\n" * 200_001)
    assert "over the limits" in found.extent(found.failures[0])


def test_a_check_names_whole_conditions_and_the_measures_that_there_are(tmp_path):
    table = 'condition,measure,value\n"n=1, p=2",mse,1\n"n=3, p=2",mse,1\n'
    check = '[[check]]\nid="{0}"\ntitle="T"\ntable="cover"\nwhere="measure == \'{0}\'"\nrule="value < 1"\nby=["condition"]\n'
    assessed = assess(tmp_path, table, check.format("mse") + check.format("rmse"))
    assert [assessed.extent(outcome) for outcome in assessed.outcomes] == [
        "Fails in 2 of 2 (n=1, p=2 and n=3, p=2).",
        "Could not be evaluated: no row of the table cover is selected; its measures are “mse”.",
    ]


@pytest.mark.parametrize(
    "rule",
    ["a > 0 and b > 0 and c > 0 and not d", "(a > 0 or b > 0) and c > 0", "a or (b and c) or not (d or e)"],
)
def test_a_rule_is_printed_with_the_brackets_that_it_needs(rule):
    assert rules.spelt(f" {rule}  # a comment") == rule
