"""The blind challenge: who must have signed what, and the mechanisms that a challenger may write."""

import base64
import hashlib
import shutil
import tomllib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
import tomli_w
from scipy import special, stats
from studies import CHECKOUT, make, new_key, pages, prereg, rewrite, write

from prereg.evidence import challenge, keys, records
from prereg.folder import keyring, store
from sim.study.model import sealed_mechanisms, study_settings
from sim.study.model.pipelines import Pipeline, Trial

EXAMPLE = (CHECKOUT / "docs/challenge/mechanisms.toml").read_bytes()
PLAN = study_settings.read(tomllib.loads((CHECKOUT / "protocol.toml").read_text())["study"])
SCRIPT = "import os, shutil; shutil.copy(os.environ['PREREG_CHALLENGE'], 'seen.toml')"
BLIND = "yes  Blind challenge: blind, on the challenger's word"


@pytest.fixture
def parties(tmp_path):
    """A sealed challenge, and a registered study that promises it."""
    key, file = tmp_path / "challenger", write(tmp_path, {"m.toml": EXAMPLE}) / "m.toml"
    fingerprint = new_key(key)
    promise = "\n".join(prereg("challenge", "seal", file, "--key", key).stdout.splitlines()[-2:])
    study = make(tmp_path / "study", promise, SCRIPT)
    prereg("sign", study)
    return SimpleNamespace(
        study=study,
        file=file,
        key=key,
        given=("--challenge", tmp_path / "m.reveal.json"),
        named=("--challenger", fingerprint),
        sealed=records.read("", (tmp_path / "m.commitment.json").read_bytes()),
        reveal=lambda **expected: prereg("challenge", "reveal", file, study, "--key", key, **expected),
    )


def test_a_challenge_is_blind_only_on_the_word_of_a_challenger_whom_the_auditor_names(parties, tmp_path):
    study = parties.study
    assert hashlib.sha256(EXAMPLE).hexdigest() not in parties.sealed.files.values()
    prereg("run", study, expect=1, saying="promises a challenge")
    parties.reveal()
    prereg("verify", study, *parties.named, saying="no   Blind challenge: no results")
    prereg("run", study, *parties.given)
    assert (study / "results/seen.toml").read_bytes() == EXAMPLE
    prereg("report", study)
    report = study / "results/report.pdf"
    assert "Blind challenge that command will say" in pages(report)[0]
    prereg("verify", report, *parties.named, saying=BLIND)
    prereg("audit", report, saying="Confirmed")
    for named in ((), ("--challenger", new_key(tmp_path / "other"))):
        prereg("verify", report, *named, saying="no   Blind challenge: the challenge is signed by SHA256")
    shutil.rmtree(study / "signatures/inputs")
    prereg("verify", study, expect=1, saying="is missing")


def test_the_author_cannot_be_the_challenger(parties):
    write(parties.study, {"more.txt": ""})
    prereg("amend", parties.study, "-m", "More", "--key", parties.key)
    parties.reveal()
    prereg("run", parties.study, *parties.given, "--key", parties.key)
    prereg(
        "verify",
        parties.study,
        *parties.named,
        "--key",
        parties.key,
        saying="no   Blind challenge: the challenge is signed by the author",
    )


@pytest.mark.parametrize("was_run", [False, True])
def test_a_pipeline_amended_after_the_reveal_is_not_blind(parties, was_run):
    study = parties.study
    parties.reveal()
    if was_run:
        prereg("run", study, *parties.given)
    prereg("amend", write(study, {"study.py": SCRIPT + "  # tuned"}), "-m", "Tune")
    parties.given[1].rename(kept := parties.file.with_name("kept.json"))
    parties.reveal(expect=1, saying="cannot be blind for another")
    if was_run:  # even a second reveal does not help, once a run has had the first
        again = challenge.reveal(
            EXAMPLE, parties.sealed, store.load(study).newest.digest, keyring.signing_key(parties.key, None)
        )
        kept.write_bytes(again.record.content)
    prereg("run", study, "--challenge", kept)
    prereg(
        "verify",
        study,
        *parties.named,
        saying="no   Blind challenge: it was revealed to another registration",
    )


def test_a_mechanism_changed_after_sealing_does_not_run(parties, tmp_path):
    changed = EXAMPLE.replace(b"-0.7", b"-0.8")
    parties.file.write_bytes(changed)
    parties.reveal(expect=1, saying="has changed since it was sealed")

    key, frozen = keyring.signing_key(parties.key, None), store.load(parties.study).newest.digest
    honest, author = (
        challenge.reveal(EXAMPLE, parties.sealed, frozen, key).record,
        keyring.signing_key(None, None),
    )
    resealed = challenge.seal(changed, key)
    forgeries = {
        "changed after it was sealed": records.sign(
            honest.predicate.model_copy(update={"content": base64.b64encode(changed).decode()}),
            honest.files,
            key,
        ),
        "not signed by the key that sealed": records.sign(
            honest.predicate.model_copy(update={"signer": keys.public_line(author)}), honest.files, author
        ),
        "carries another commitment": records.sign(
            honest.predicate.model_copy(update={"commitment": resealed.content.decode()}), honest.files, key
        ),
        "opens another commitment": challenge.reveal(changed, resealed, frozen, key).record,
    }
    for saying, forged in forgeries.items():
        parties.given[1].write_bytes(forged.content)
        prereg("run", parties.study, *parties.given, expect=1, saying=saying)


def test_a_run_that_leaves_the_promised_challenge_out_does_not_verify(parties):
    parties.reveal()
    prereg("run", parties.study, *parties.given)
    (parties.study / "signatures/run-001.json").unlink()
    shutil.rmtree(parties.study / "results")
    rewrite(parties.study, "run-001.start.json", lambda s: s["predicate"].update(inputs={}), resign=True)
    prereg("verify", parties.study, expect=1, saying="does not name the challenge that the protocol promises")


SOUND = {"size": 500, "baseline": -2.3, "effect": -0.5, "hazard": [{"coef": 0.3, "x": ["age"]}]}


def as_file(**changes):
    return tomli_w.dumps({"title": "Test", "mechanism": {"one": SOUND | changes}}).encode()


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"treatment": [{"coef": 4.0, "x": ["age"]}]}, "chance of one arm is under 5%"),
        ({"baseline": -8}, "the share with an observed event is 0."),
        ({"hazzard": []}, "did you mean 'hazard'"),
        ({"hazard": [{"coef": "__import__('os')"}]}, "hazard[1].coef"),
        ({"hazard": [{"coef": 1, "x": ["weight"]}]}, "there is no variable 'weight'"),
        ({"hazard": [{"coef": 0.01, "x": ["age"]}] * 15}, "from 1 to 14 terms"),
        ({"covariates": {"ipi": {"distribution": "normal", "parameters": [0, 1]}}}, "ipi must stay binary"),
        (
            {"covariates": {"burden": {"distribution": "normal", "parameters": [0, 1]}}},
            "must stay above zero",
        ),
        ({"covariates": {"age": {"distribution": "gamma", "parameters": [-1, 1]}}}, "impossible"),
        (
            {"dependence": {"pairs": [["age", "ipi", 0.9], ["age", "stage", 0.9], ["ipi", "stage", -0.9]]}},
            "no distribution",
        ),
    ],
)
def test_an_unsound_challenge_is_not_sealed(tmp_path, changes, saying):
    prereg(
        "challenge",
        "seal",
        write(tmp_path, {"m.toml": as_file(**changes)}) / "m.toml",
        expect=2,
        saying=saying,
    )
    assert not (tmp_path / "m.commitment.json").exists()


def test_the_flagship_checks_the_files_that_are_meant_for_it(tmp_path):
    file = write(tmp_path, {"m.toml": as_file(baseline=-8), "slip.toml": EXAMPLE + b"size = = 1"}) / "m.toml"
    prereg("challenge", "seal", tmp_path / "slip.toml", expect=2, saying="line")
    prereg("challenge", "seal", file, expect=2, saying=["no fair test", "--protocol"])
    prereg(
        "challenge", "seal", file, "--protocol", CHECKOUT / "protocol.toml", expect=2, saying="no fair test"
    )
    released = CHECKOUT / "tests/released"
    prereg("extract", released / "second.pdf", tmp_path / "second", "--signer", released / "second.pub")
    earlier = tmp_path / "second/protocol.toml"
    prereg("challenge", "seal", file, "--protocol", earlier, expect=2, saying="no fair test")
    other = make(tmp_path / "other") / "protocol.toml"
    prereg("challenge", "seal", file, "--protocol", other, saying=["not checked", "Sealed"])


def test_the_generator_draws_what_a_challenger_declares():
    """Each declared distribution, dependence and coefficient is recovered from one large trial."""
    content = as_file(
        censoring=0.3,
        dependence={"pairs": [["age", "burden", -0.3], ["duration", "u", 0.5]]},
        covariates={
            "age": {"distribution": "gamma", "parameters": [20, 3], "centre": 60, "scale": 10},
            "burden": {"distribution": "lognormal", "parameters": [2, 0.5]},
            "ipi": {"probability": 0.1, "centre": 0},
        },
        hidden={"u": {"distribution": "normal", "parameters": [0, 1]}},
        treatment=[{"coef": 1, "x": ["u"]}],
        hazard=[{"coef": 0.3, "x": ["age"]}, {"coef": -0.4, "x": ["age"], "treated": True}],
        loss=[
            {"coef": 0.5, "x": ["age"]},
            {"coef": -0.6, "treated": True, "time": {"shape": "step", "months": 6}},
        ],
    )
    world = replace(sealed_mechanisms.read(content, PLAN)[1]["one"], size=30_000)
    cohort, people = world.draw(np.random.default_rng(0))
    assert cohort.schema.names == tuple(PLAN.covariates)
    age, burden, duration, _, ipi, *_ = cohort.covariates
    assert stats.kstest(age, stats.gamma(20, scale=3).cdf).pvalue > 0.001
    assert stats.kstest(burden, stats.norm(2, 0.5).cdf).pvalue > 0.001
    assert ipi.mean() == pytest.approx(0.1, abs=0.006)
    hidden = special.logit(people.propensity)
    for pair, tau in (((age, burden), -0.3), ((duration, hidden), 0.5), ((age, hidden), 0)):
        assert stats.kendalltau(*pair).statistic == pytest.approx(tau, abs=0.015)

    patient, period = np.nonzero(np.arange(12) < cohort.periods_at_risk[:, None])
    z, a, last = (
        (age[patient] - 60) / 10,
        cohort.treatment[patient],
        period == cohort.periods_at_risk[patient] - 1,
    )
    died = last & cohort.event[patient]
    exposed = ~died & (period < 11)
    for outcome, columns, truth in (
        (died, np.column_stack([z**0, a, z, a * z]), [-2.3, -0.5, 0.3, -0.4]),
        (
            last[exposed],
            np.column_stack([z**0, z, a * (period >= 3)])[exposed],
            [special.logit(1 - 0.7 ** (1 / 12)), 0.5, -0.6],
        ),
    ):
        fit = sm.Logit(outcome, columns).fit(disp=0)
        assert np.all(np.abs(fit.params - truth) < 3.5 * fit.bse)


def test_the_oracle_is_unbiased_where_the_effect_of_treatment_varies():
    hazard = [
        {"coef": 0.5, "x": ["burden"]},
        {"coef": -0.8, "x": ["burden"], "treated": True},
        {"coef": -1.0, "treated": True, "time": {"shape": "periods", "values": [1, 1, 1, *[0] * 9]}},
    ]
    content = as_file(size=5000, hazard=hazard, treatment=[{"coef": 0.8, "x": ["burden"]}])
    world, rng = sealed_mechanisms.read(content, PLAN)[1]["one"], np.random.default_rng(0)
    fits = [Pipeline("oracle")(Trial(PLAN.pipelines, world, rng)) for _ in range(100)]
    errors = np.array([one["estimate"] for one in fits]) - world.truth(rng, 16)["truth"]
    assert abs(errors.mean()) < 3.5 * stats.sem(errors)
    assert np.mean([one["se"] for one in fits]) == pytest.approx(errors.std(), rel=0.25)


def test_sealing_the_same_mechanisms_again_does_not_make_them_new():
    assert challenge.parts(EXAMPLE) & challenge.parts(
        EXAMPLE.replace(b"waning", b"fresh").replace(b"400", b"401")
    )
    assert not challenge.parts(EXAMPLE) & challenge.parts(as_file())


def test_a_step_that_runs_a_file_outside_the_study_is_not_blind(parties):
    outside = write(parties.file.parent, {"pipeline.py": SCRIPT}) / "pipeline.py"
    plan = parties.study / "protocol.toml"
    plan.write_text(plan.read_text().replace("study.py", str(outside)))
    prereg("amend", parties.study, "-m", "Share the pipeline")
    parties.reveal()
    prereg("run", parties.study, *parties.given)
    prereg(
        "verify", parties.study, *parties.named, saying="no   Blind challenge: a step names a file outside"
    )
