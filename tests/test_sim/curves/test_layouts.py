import gzip

import openpyxl
import pytest
from studies import prereg

from prereg.errors import BadInput
from sim.curves.reconstruct import reconstruct

# Ten patients an arm, none censored before time 8.
A = [(0, 1), (1, 0.9), (2, 0.7), (3, 0.6), (5, 0.5), (6, 0.3), (8, 0.3)]
B = [(0, 1), (2.5, 0.9), (4.5, 0.8), (7, 0.7), (8, 0.7)]
EVENTS = {"Placebo": [1, 2, 2, 3, 5, 6, 6], "Drug 10": [2.5, 4.5, 7]}
PAIRS = [(*a, *b) for a, b in zip(A, [*B, ("", ""), ("", "")], strict=True)]
EXPORT = [("Placebo", "", "Drug 10", ""), ("X", "Y", "X", "Y"), *PAIRS]
TIMES = sorted(dict(A + B))
PRINTED = "Months,0,4,8\nPlacebo,10,6,3\nDrug 10,10,9,7\n"


def text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def rebuild(tmp_path):
    def run(curves=EXPORT, table=PRINTED, arms=EVENTS):
        (tmp_path / "curves.csv").write_text(text(curves))
        (tmp_path / "risk.txt").write_bytes(gzip.compress(table.encode()))
        trial = reconstruct(dict.fromkeys(arms, tmp_path / "curves.csv"), tmp_path / "risk.txt")
        assert [len(arm.patients.time) for arm in trial.arms.values()] == [10] * len(arms)
        return {name: sorted(arm.patients.time[arm.patients.event]) for name, arm in trial.arms.items()}

    return run


@pytest.mark.parametrize(
    "curves",
    [
        EXPORT,
        [EXPORT[0], *PAIRS],
        [("arm", "time", "survival"), *(("Placebo", *a) for a in A), *(("drug 10", *b) for b in B)],
        [("x", *EVENTS), *((t, dict(A).get(t, ""), dict(B).get(t, "")) for t in TIMES)],
    ],
)
def test_all_curves_in_one_file_go_by_name_and_not_by_order(rebuild, curves):
    assert rebuild(curves, arms=list(EVENTS)[::-1]) == EVENTS


@pytest.mark.parametrize(
    "table",
    [
        ",0,4,8\nDrug 10,10,9,7\nplacebo,10,6,3\n",
        "Time (months)  0  4  8\nNo. at risk\nPlacebo  10 (0)  6 (0)  3 (0)\nDrug 10  10 (0)  9 (0)  7 (0)\n",
        "Number at risk\nPlacebo: 10 6 3\nDrug 10: 10 9 7\n0 4 8\n",
        "No. at risk\t0\t4\t8\t12\nPlacebo\t10\t6\t3\t–\nDrug 10\t10\t9\t7\n",
        "Monate;0;4,0;8\nPlacebo;10;6;3\nDrug 10;10;9;7\nOther;50;40;30\n",
    ],
)
def test_a_risk_table_as_journals_print_it(rebuild, table):
    assert rebuild(table=table) == EVENTS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"table": PRINTED.replace("Placebo", "Control")}, "no row for 'Placebo'; its rows are 'Control'"),
        ({"table": PRINTED + "Placebo,0,4,7\n"}, "lines 2 and 4 are both rows of 'Placebo'"),
        ({"table": PRINTED.replace("6,3", "6,3,1")}, "line 2 has 4 numbers at risk for 3 times"),
        ({"table": PRINTED.replace("6,3", "b,3")}, "line 2: 'b' is not a number of patients"),
        ({"table": PRINTED.replace("0,4,8", "0,four,8")}, "a row for each arm, but no row of times"),
        ({"curves": EXPORT[1:]}, "with the arm's name in the row above"),
        ({"curves": [("one", "", "two", ""), *EXPORT[1:]]}, "'one', 'two', and none of them named 'Placebo'"),
        ({"curves": [("time", *EVENTS), (0, 10, 10), (4, 6, 9)]}, "holds no survival curve"),
    ],
)
def test_what_is_unclear_is_refused(rebuild, given, message):
    with pytest.raises(BadInput, match=message):
        rebuild(**given)


def test_one_workbook_holds_it_all_and_is_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    book = openpyxl.Workbook()
    for name, rows in {"curves": EXPORT, "risk": [line.split(",") for line in PRINTED.splitlines()]}.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save("trial.xlsx")
    given = [*(f"--arm={arm}=trial.xlsx::curves" for arm in EVENTS), "--at-risk", "trial.xlsx::risk"]
    prereg("reconstruct", *given, "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text().count(",1,Placebo") == 7
    prereg("reconstruct", *given, "--out", "trial.xlsx", expect=2, saying="would overwrite trial.xlsx")
