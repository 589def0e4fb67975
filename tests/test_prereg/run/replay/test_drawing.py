"""What a sample of replications claims, put to simulated forgers on a simulated clock."""

import numpy as np
import pytest
from scipy import stats

from prereg.run.replay import sampling, statements
from prereg.run.replay.budget import Budget
from prereg.run.replay.drawing import Draws, Sampler
from prereg.run.replay.raw_rows import Suspect, Suspects


def audit(seed, costs, budget, suspects=(), calls=None, cores=2):
    """``costs`` has each campaign's seconds, as conditions by replications. Returns the sampler and all it asked for."""
    rng, now, asked = np.random.default_rng(seed), [0.0], []

    def ask(picks, due):
        asked.extend(picks)
        now[0] += sum(costs[name].flat[place] for name, place in picks) / cores

    draws = {name: Draws(name, *own.shape, rng) for name, own in costs.items()}
    sampler = Sampler(draws, suspects, budget, cores, rng, lambda: now[0])
    for names in calls or [list(costs)]:
        sampler.replay(names, ask)
    return sampler, asked


def wrongly_cleared(costs, forged, budget, audits):
    """The share of audits that meet no forged replication, and state a bound below the truth."""
    wrong = 0
    for seed in range(audits):
        sampler, asked = audit(seed, costs, budget)
        if not any(forged[name].flat[place] for name, place in asked):
            stated = max((d.sample.could_hide + 1) / d.size for d in sampler.draws.values())
            wrong += max(own.mean() for own in forged.values()) >= stated
    return wrong / audits


def forging(shape, count):
    """As few conditions as can hold them."""
    return (np.arange(np.prod(shape)) < count).reshape(shape)


EVEN = np.ones((4, 100))
SLOW_WHERE_FORGED = np.where(forging((4, 100), 12), 500.0, 1.0)
SKEWED = np.exp(np.random.default_rng(1).normal(0, 1.5, (4, 1))) * EVEN


@pytest.mark.parametrize(
    ("costs", "budget"), [(EVEN, 47), (SKEWED, 47 * SKEWED.mean()), (SLOW_WHERE_FORGED, 60)]
)
def test_the_bound_is_wrong_at_most_one_time_in_twenty(costs, budget):
    """Twelve forged among 400 is about the most that such a budget could wrongly rule out."""
    rate = wrongly_cleared({"a": costs}, {"a": forging((4, 100), 12)}, budget, 500)
    assert 0.01 < rate < 0.05 + 2 * (0.05 * 0.95 / 500) ** 0.5


def test_the_draws_of_one_from_each_condition_count_towards_the_bound():
    """Against them, a forger does best to spread out: here three in each of 100 conditions."""
    forged = np.tile(np.arange(100) < 3, (100, 1))
    assert 0.01 < wrongly_cleared({"a": np.ones((100, 100))}, {"a": forged}, 50, 500) < 0.07
    assert [sampling.enough(10**6, conditions) for conditions in (1, 200, 299)] == [298, 99, 0]


def test_a_forger_who_stalls_at_the_first_forged_request_gains_nothing():
    """The audit is taken to end just before that request, and to believe all that came until then."""
    forged, wrong = forging((10, 100), 30).ravel(), 0
    for seed in range(2000):
        draws = Draws("a", 10, 100, np.random.default_rng(seed))
        draws.is_done[draws.order[: forged[draws.order].argmax()]] = True
        wrong += draws.sample.could_hide < 30
    assert wrong / 2000 == pytest.approx(0.05, abs=0.015)


def test_answers_after_a_skipped_request_do_not_count():
    draws = Draws("a", 10, 100, np.random.default_rng(0))
    draws.is_done[:] = True
    draws.is_done[draws.order[7]] = False
    assert draws.sample.at_random == 7 + 10
    assert draws.sample.could_hide == 1


def test_a_large_cheap_campaign_does_not_shield_a_small_one():
    costs = {"decoy": np.full((2, 50_000), 0.01), "real": np.ones((4, 1000))}
    sampler, _ = audit(0, costs, 200)
    assert not sampler.is_short
    assert sampler.draws["real"].sample.could_hide < 40


def test_every_condition_comes_first_then_the_suspects_and_nothing_twice():
    suspects = Suspects([], [Suspect(-9, "a", 12_345)], [Suspect(0.5, "a", 77)])
    sampler, asked = audit(0, {"a": np.ones((3000, 10))}, 2000, [suspects])
    assert sorted(place // 10 for _, place in asked[:3000]) == list(range(3000))
    assert {("a", 12_345), ("a", 77)} <= set(asked[:3002])
    assert len(set(asked)) == len(asked)
    assert 1990 < sampler.used <= 2001


@pytest.mark.parametrize("seed", range(5))
def test_the_advised_budget_is_enough_and_the_budget_is_kept(seed):
    rng = np.random.default_rng(seed)
    costs = {
        "first": np.exp(rng.normal(0, 1, (200, 1))) * np.ones(500),
        "later": np.full((2, 500), 3.0),
    }
    calls = [["first"], ["later"]]
    short, _ = audit(seed, costs, 60, calls=calls)
    assert short.is_short
    assert short.used < 75
    short, _ = audit(seed, costs, 600, calls=calls)
    minutes = float(Budget(600).advice(short.sufficient_seconds()).strip("`").split()[1])
    enough, _ = audit(seed + 10, costs, 60 * minutes, calls=calls)
    assert not enough.is_short
    assert enough.used < 63 * minutes < 3000


def test_a_study_that_fits_is_replayed_whole():
    sampler, asked = audit(0, {"a": np.ones((6, 1000)), "b": np.ones((1, 7))}, 3100)
    assert len(asked) == 6007
    assert [d.sample.could_hide for d in sampler.draws.values()] == [0, 0]


@pytest.mark.parametrize("size", [1, 50, 100, 101, 2000, 10**8])
def test_the_bar_takes_the_fewest_draws_that_rule_out_one_in_a_hundred(size):
    draws, forged = sampling.enough(size, 0), -(-size // 100)
    missed = stats.hypergeom.pmf(0, size, forged, [draws - 1, draws])
    assert missed[0] > 0.05 - 1e-9
    assert missed[1] <= 0.05 + 1e-9
    assert draws <= 299


def test_the_stated_share_is_rounded_up():
    draws = Draws("a", 100, 10_000, np.random.default_rng(0))
    draws.is_done[draws.order[:3000]] = True
    assert draws.sample.could_hide == pytest.approx(10**6 * (1 - 0.05 ** (1 / 3000)), abs=3)
    assert statements.proves({"a": draws.sample}, {"a": (99, 100)}) == (
        "With 95% confidence, under 0.10% of the replications are forged.",
    )
