"""Reading signed raw rows, and comparing replayed ones with them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prereg.run.replay import raw_rows
from prereg.run.replay.raw_rows import RawRows, Unusable
from prereg.run.replay.row_checks import RowCheck


def honest():
    keys = pd.MultiIndex.from_product([["c", "a", "b"], range(50), ["x", "y"]])
    rows = keys.to_frame(index=False, name=["condition", "replication", "method"])
    return rows.assign(failure=None, estimate=np.random.default_rng(0).normal(size=300))


@pytest.fixture(params=[16, 70, 1000])
def signed(request, tmp_path, monkeypatch):
    """Blocks are shorter than a condition, longer, and longer than the file."""
    monkeypatch.setattr(raw_rows, "BLOCK", request.param)

    def stored(rows):
        rows.to_parquet(tmp_path / "rows.parquet", index=False)
        raw = RawRows.open("toy", str(tmp_path / "rows.parquet"))
        return raw, *raw_rows.survey(raw, np.random.default_rng(0))

    return stored


def replayed(raw, rows, tolerance=1e-6):
    check = RowCheck(raw, tolerance)
    check.add(raw_rows.plain(pa.Table.from_pandas(rows, preserve_index=False)))
    check.settle()
    return check


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (lambda rows: rows.drop(101), "lack a method's row"),
        (lambda rows: rows.drop([102, 103]), "lack a replication"),
        (lambda rows: rows[:-2], "lack replications"),
        (lambda rows: pd.concat([rows[:8], rows[7:]]), "a row twice"),
        (lambda rows: pd.concat([rows, rows[:2]]), "out of its order"),
        (lambda rows: pd.concat([rows, rows[-2:].assign(replication=50)]), "lack a replication"),
        (lambda rows: pd.concat([rows, rows[-1:].assign(method="z")]), "lack a method's row"),
        (lambda rows: rows.assign(replication=rows.replication - 1), "lack a replication"),
        (lambda rows: rows.assign(replication=rows.replication * 10**15), "lack replications"),
        (lambda rows: rows[:0], "lack replications"),
        (lambda rows: rows.drop(columns="failure"), "not in the engine's form"),
        (lambda rows: rows.assign(estimate=[[1]] * 300), "not in the engine's form"),
    ],
)
def test_a_missing_doubled_or_extra_row_is_refused(signed, change, saying):
    with pytest.raises(Unusable, match=saying):
        signed(change(honest()))


def test_the_suspects_are_the_outlier_the_failed_and_the_one_with_other_rows(signed):
    rows = honest().assign(estimand="mean")
    rows.loc[150, "estimate"], rows.loc[21, ["failure", "estimate"]] = 1e300, ["ValueError: no", np.nan]
    rows.loc[241, ["failure", "estimate"]] = "ValueError: beside the added row", np.nan
    raw, methods, suspects = signed(pd.concat([rows[:241], rows[240:241].assign(estimand="sd"), rows[241:]]))
    assert (raw.conditions, raw.replications, methods) == (["c", "a", "b"], 50, {"x", "y"})
    assert min(suspects.influential).place == 75
    assert [one.place for one in suspects.failed] == [10, 120]
    assert [one.place for one in suspects.irregular] == [120]


@pytest.mark.parametrize(
    ("column", "value"), [("estimate", np.nan), ("estimate", np.inf), ("se", 0.3)], ids=str
)
def test_a_lone_gap_or_a_lone_number_is_a_suspect(signed, column, value):
    rows = honest().assign(se=np.nan)
    rows.loc[150, column] = value
    rows.loc[21, ["failure", "estimate"]] = "ValueError: no", np.nan
    assert [one.place for one in signed(rows)[2].irregular] == [75]


def test_a_wild_number_is_a_suspect_though_its_condition_has_a_wilder(signed):
    rows = honest()
    rows.loc[[150, 153], "estimate"] = 30, 10
    assert {75, 76} <= {one.place for one in sorted(signed(rows)[2].influential)[:20]}


def test_a_failure_of_a_rare_cause_does_not_hide_among_common_ones(tmp_path):
    keys = pd.MultiIndex.from_product([["a"], range(2000), ["x"]])
    rows = keys.to_frame(index=False, name=["condition", "replication", "method"])
    rows["failure"] = [f"ValueError: number {number}" for number in range(2000)]
    rows.loc[777, "failure"] = "NoInterval: made up"
    rows.to_parquet(tmp_path / "rows.parquet")
    raw = RawRows.open("toy", str(tmp_path / "rows.parquet"))
    for seed in range(20):
        failed = raw_rows.survey(raw, np.random.default_rng(seed))[1].failed
        assert 777 in [one.place for one in sorted(failed)[:20]]


def test_only_the_replications_that_differ_are_found(signed):
    forged = honest()
    forged.loc[31, "estimate"] += 1e-4
    forged.loc[140, "estimate"] = np.nan
    forged.loc[222, "failure"] = "ValueError: no"
    forged.loc[290, "estimate"] = np.inf
    raw, *_ = signed(forged)
    assert replayed(raw, honest().sample(frac=1, random_state=0).sort_values("method")).differing == {
        15,
        70,
        111,
        145,
    }
    assert replayed(raw, honest()[32:140]).differing == set()
    assert replayed(raw, honest()[40:47]).differing == {23}
    assert (
        replayed(raw, honest()[30:32])
        .difference()
        .describe()
        .startswith("replication 15 of c, y, estimate, was")
    )


def test_huge_numbers_in_failed_rows_do_not_widen_the_tolerance(signed):
    forged = honest()
    forged.loc[[0, 2, 4], ["failure", "estimate"]] = "ValueError: no", 1e300
    forged.loc[6, "estimate"] += 0.5
    assert replayed(signed(forged)[0], honest()[6:8]).differing == {3}


def test_last_digits_are_equal_and_the_tables_are_rebuilt_from_ours(signed):
    theirs = honest()
    theirs.loc[250, "estimate"] = 1e-12
    ours = theirs.assign(estimate=theirs.estimate + 1e-9)
    raw, *_ = signed(theirs)
    check = replayed(raw, ours[200:])
    assert not check.differing
    given = pa.concat_tables(check.for_rebuilding())["estimate"].to_pylist()
    assert given == [*theirs.estimate[:200], *ours.estimate[200:]]
    assert len(replayed(raw, ours, tolerance=0).differing) == 150
