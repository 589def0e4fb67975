"""What an audit reads from a study's source. Each finding softens a verdict, so ordinary code must give none."""

import pytest
from studies import PROTOCOL, write

from prereg import protocol
from prereg.folder.environment import Change
from prereg.run.replay.machines import Code

ORDINARY = """
import random, time
from sim import simulate
began, max_time = time.time(), 5
rng = random.Random(1)
if random.random() < 0.5: open("b", "w")
print(time.time() - began)
"""


def code(folder, script, name="study.py"):
    return Code(protocol.parse(PROTOCOL.encode()), {name: str(write(folder, {name: script}) / name)})


def test_ordinary_code_has_no_excuse(tmp_path):
    ordinary = code(tmp_path, ORDINARY)
    assert not any((ordinary.has_time_limit, ordinary.may_leave_traces, ordinary.has_checkpoints))
    assert ordinary.unrecorded() == []
    assert ordinary.decisive([Change("weasyprint", "1", "2"), Change("scipy", "1", "2")]) == []


@pytest.mark.parametrize(
    "line",
    [
        "while time.monotonic() < deadline: improve()",
        "if (Sys.time() - began > 5) break",
        "R.utils::withTimeout(fit(), timeout = 5)",
        "setTimeLimit(elapsed = 5)",
        "milp(c, options={'time_limit': 5})",
        "signal.alarm(5)",
    ],
)
def test_a_limit_of_time_is_seen(tmp_path, line):
    assert code(tmp_path, line).has_time_limit


@pytest.mark.parametrize(
    "line",
    [
        "    global count",
        "n <<- n + 1",
        "open(log, 'a')",
        "rows.to_csv(log, mode='a')",
        "cat(x, append = TRUE)",
    ],
)
def test_what_a_replication_may_leave_behind_is_seen(tmp_path, line):
    assert code(tmp_path, line).may_leave_traces


@pytest.mark.parametrize("line", ["np.random.default_rng().random()", "random.Random()", "set.seed(NULL)"])
def test_a_generator_with_no_seed_is_seen(tmp_path, line):
    assert "a seed from the clock or the system" in code(tmp_path, line).unrecorded()[0].name


def test_a_package_brings_in_all_that_it_needs(tmp_path):
    changes = [
        Change(name, "1", "2")
        for name in ("numpy", "click", "R package Matrix", "R package lattice", "R package MASS")
    ]
    assert code(tmp_path, "import statsmodels.api").decisive(changes) == ["numpy"]
    needs = {"lme4": ["Matrix"], "Matrix": ["lattice", "lme4"], "other": ["MASS"]}
    assert code(tmp_path, "library(lme4)", "study.R").decisive(changes, needs) == [
        "R package Matrix",
        "R package lattice",
    ]
