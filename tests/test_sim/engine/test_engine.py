import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from prereg.errors import BadInput
from sim import engine


def draw(mean, rng):
    return rng.normal(mean, size=5)


def average(data):
    return {"estimate": data.mean()}


def fragile(data):
    if data[0] > 1:
        raise ZeroDivisionError("too large")
    return {"estimate": math.nan if data[0] < -1 else data.mean()}


CAMPAIGN = engine.Campaign(
    "toy", {"a": 0, "b": 1}, 95, draw, {"mean": average, "fragile": fragile}, ("estimate",), chunk=10
)


def run(folder, campaign=CAMPAIGN, seed="1", **options):
    found = engine.run([campaign], seed, folder, **options)[campaign.name]
    raw, table = folder / f"raw/{campaign.name}.parquet", folder / f"tables/by_condition/{campaign.name}.csv"
    rows = pd.read_parquet(raw)
    estimate = rows["estimate"].to_numpy().reshape(-1, campaign.replications, len(campaign.methods))
    return SimpleNamespace(
        found=found, rows=rows, estimate=estimate, bytes=raw.read_bytes() + table.read_bytes()
    )


def test_the_schedule_changes_no_byte(tmp_path):
    expected = run(tmp_path / "one").bytes
    assert run(tmp_path / "two", jobs=2).bytes == expected
    with ThreadPoolExecutor(3) as threads:
        assert run(tmp_path / "threads", executor=threads).bytes == expected


def test_a_replication_depends_only_on_its_address(tmp_path):
    whole = run(tmp_path).estimate
    part = run(tmp_path, replace(CAMPAIGN, conditions={"b": 1}, replications=30, chunk=7)).estimate
    np.testing.assert_array_equal(part[0], whole[1, :30])
    assert whole[1, 17, 0] == draw(1, engine.generator("1", "toy", "b", 17)).mean()
    np.testing.assert_array_equal(run(tmp_path, replace(CAMPAIGN, name="twin", stream="toy")).estimate, whole)


def test_neighbouring_seeds_and_addresses_share_no_stream():
    addresses = [
        (seed, name, number) for seed in ("1", "2", "11") for name in ("a", "a1") for number in range(50)
    ]
    draws = np.concatenate([engine.generator(*address).random(20) for address in addresses])
    assert len(set(draws)) == len(draws)


def test_failures_are_counted_by_method_and_cause_and_never_redrawn(tmp_path):
    results = run(tmp_path)
    first = np.array(
        [
            [draw(m, engine.generator("1", "toy", c, r))[0] for r in range(95)]
            for c, m in CAMPAIGN.conditions.items()
        ]
    )
    assert results.found.failures() == {
        "mean": {},
        "fragile": {"ZeroDivisionError": (first > 1).sum(), "NotFinite": (first < -1).sum()},
    }
    estimate = results.estimate
    np.testing.assert_array_equal(estimate[..., 1], np.where(np.abs(first) > 1, np.nan, estimate[..., 0]))
    np.testing.assert_allclose(results.found.by_method("estimate"), np.nanmean(estimate, axis=1))
    assert "ZeroDivisionError: too large" in set(results.rows["failure"])


def test_a_failed_draw_fails_every_method_but_a_full_machine_stops_the_run(tmp_path):
    def raising(error):
        def generate(condition, rng):
            raise error

        return replace(CAMPAIGN, generate=generate)

    assert run(tmp_path, raising(KeyError())).found.failures() == {
        "mean": {"KeyError": 190},
        "fragile": {"KeyError": 190},
    }
    with pytest.raises(MemoryError):
        run(tmp_path, raising(MemoryError()))


def test_in_a_step_a_table_that_could_not_be_read_is_refused_by_its_first_row(tmp_path, monkeypatch):
    monkeypatch.setenv("PREREG_FOLDER", str(tmp_path))
    calls = []
    counted = replace(CAMPAIGN, generate=lambda mean, rng: calls.append(1) or draw(mean, rng), replications=2)
    with pytest.raises(BadInput, match="200,001 rows"):
        run(tmp_path, replace(counted, conditions=dict.fromkeys(map(str, range(200_000)), 0)))
    assert not calls
    wide = dict.fromkeys(map(str, range(5000)), 0.0)
    with pytest.raises(BadInput, match="cells, over the limit"):
        run(
            tmp_path,
            replace(counted, conditions=dict.fromkeys(map(str, range(1000)), 0), summarise=lambda *_: wide),
        )
    assert len(calls) == 2


def test_a_resume_recomputes_only_what_is_missing_or_damaged(tmp_path):
    calls = []
    counted = replace(
        CAMPAIGN, generate=lambda mean, rng: calls.append(1) or draw(mean, rng), replications=90
    )
    expected = run(tmp_path, counted, checkpoints=tmp_path / "kept").bytes
    gone, cut, flipped, misplaced, source, *_ = sorted((tmp_path / "kept").iterdir())
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:40])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x01")
    misplaced.write_bytes(source.read_bytes())
    calls.clear()
    assert run(tmp_path, counted, checkpoints=tmp_path / "kept").bytes == expected
    assert len(calls) == 40
    assert run(tmp_path, counted, "2", checkpoints=tmp_path / "kept").bytes != expected
