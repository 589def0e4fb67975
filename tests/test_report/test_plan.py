"""A plan: its pages, its seal, and what others can do with it."""

import json
import shutil

import pytest
from studies import CHECK, PROTOCOL, make, new_key, pages, prereg, write

from prereg.evidence import seal
from prereg.folder import keyring, store
from prereg.folder.selection import EARLIER
from prereg.protocol.questions import QUESTIONS

ANSWERS = "".join(f'{q.key} = "The answer on {q.key.replace("_", " ")}."\n' for q in QUESTIONS)
AUTHOR = '[[author]]\nname = "First Author"\naffiliation = "An Institute"\norcid = "0000-0002-1825-0097"\n'
PUBLIC = '[files]\npublish_results = ["tables/cover.csv"]\n'


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """A signed study with its plan, and the author's configuration beside it."""
    home = tmp_path_factory.mktemp("planned")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        files = {
            "protocol.toml": ANSWERS + PROTOCOL + CHECK + AUTHOR + PUBLIC,
            "patients.csv": "id\nSECRET\n",
        }
        prereg("sign", make(home / "study", files=files))
        prereg("plan", home / "study", saying="Before you run, deposit it")
    return home


@pytest.fixture
def study(planned, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(planned / "config"))
    return shutil.copytree(planned / "study", tmp_path / "study")


@pytest.fixture
def plan(study, tmp_path):
    """As it was deposited."""
    return shutil.copy(study / "results/plan.pdf", tmp_path / "deposited.pdf")


def test_a_plan_prints_all_that_was_promised_and_says_on_every_page_what_it_is(study, plan):
    printed, registration = pages(plan), store.load(study).newest
    assert all("A plan. It holds no results." in page for page in printed)
    for words in ("This is not a report", "First Author", "20270102", "ADEMP-PreReg", "no run recorded"):
        assert words in printed[0]
    text = "".join(printed).replace(" ", "")
    expected = [f"{q.text}The answer on {q.key.replace('_', ' ')}." for q in QUESTIONS]
    expected += ["cover >= 0.95 - 3 * cover_mcse", "interval covers", "interval undercovers"]
    expected += ["0000-0002-1825-0097", registration.digest, *registration.files.values()]
    assert [words for words in expected if words.replace(" ", "") not in text] == []


def test_a_stranger_verifies_and_unpacks_a_plan(study, plan, tmp_path, monkeypatch):
    (author,) = keyring.own_fingerprints()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    prereg("verify", plan, expect=3)
    prereg("verify", plan, "--signer", new_key(tmp_path / "other"), expect=1)
    prereg("verify", plan, "--signer", author, saying="Verified: the plan of registration 1, made before any")
    document = json.loads(prereg("verify", plan, "--signer", author, "--json").output)
    assert (document["has_results"], document["report"], bool(document["plan"])) == (False, None, True)
    prereg("extract", plan, tmp_path / "out", "--signer", author)
    assert (tmp_path / "out/study.py").read_bytes() == (study / "study.py").read_bytes()
    assert not (tmp_path / "out/patients.csv").exists()
    prereg("verify", tmp_path / "out", "--signer", author, "--registration", plan)
    prereg("explain", plan, "cover:1:cover", "--signer", author, expect=2, saying="is a plan")


def test_an_altered_plan_neither_verifies_nor_pins(study, plan):
    plan.write_bytes(plan.read_bytes().replace(b"%PDF-1.4", b"%PDF-1.5", 1))
    assert "Verified" not in prereg("verify", plan, expect=1).output
    prereg("verify", study, "--registration", plan, expect=2, saying="pins nothing")


def test_a_plan_under_a_strangers_seal_pins_nothing(study, plan, tmp_path):
    new_key(tmp_path / "stranger")
    sealed = seal.find("", plan.read_bytes())
    signer = {"signer": keyring.public_line_of(tmp_path / "stranger")}
    key = keyring.signing_key(tmp_path / "stranger", None)
    plan.write_bytes(seal.apply(sealed.pages, sealed.record.predicate.model_copy(update=signer), key))
    prereg("verify", study, "--registration", plan, expect=3)


def test_an_endorsement_counts_only_for_a_named_key_and_the_very_bytes(study, plan, tmp_path):
    before, editor = plan.read_bytes(), new_key(tmp_path / "editor")
    prereg("endorse", plan, "--key", tmp_path / "editor", "-m", "Accepted in principle", saying=editor)
    assert plan.read_bytes() == before
    assert "ndorse" not in prereg("verify", plan).output
    granted = f"yes  Plan endorsed: by {editor}, self-dated"
    prereg("verify", plan, "--endorser", editor, saying=[granted, "“Accepted in principle”"])
    prereg("verify", study, "--registration", plan, "--endorser", editor, saying=granted)
    prereg("verify", study, "--endorser", editor, saying="no   Report endorsed")
    prereg("verify", plan, "--endorser", new_key(tmp_path / "other"), saying="no   Plan endorsed")

    plan.write_bytes(before + b"% a note")
    prereg("verify", plan, "--endorser", editor, expect=1, saying="no   Plan endorsed")
    plan.write_bytes(before)

    (endorsement,) = tmp_path.glob("*.endorsement.json")
    prereg("verify", plan, "--endorsement", endorsement, expect=2, saying="Add --endorser")
    sealed = seal.find("", before)
    other_pages = sealed.pages.replace(b"%PDF-1.4", b"%PDF-1.5", 1)
    plan.write_bytes(seal.apply(other_pages, sealed.record.predicate, keyring.signing_key(None, None)))
    prereg("verify", plan, "--endorser", editor, saying="no   Plan endorsed")
    prereg(
        "verify", plan, "--endorser", editor, "--endorsement", endorsement, expect=1, saying="another file"
    )


@pytest.mark.slow
def test_pages_that_misstate_the_registration_are_found_by_comparing_them(study, plan, monkeypatch):
    prereg("plan", "--compare", plan, saying="every page")
    own = study / "results/plan.pdf"
    with monkeypatch.context() as patch:
        patch.setattr("prereg.rules.spelt", lambda rule: rule.replace("3 * cover_mcse", "cover_mcse"))
        prereg("plan", study)
        false = shutil.copy(own, plan.with_name("false.pdf"))
        patch.setattr("report.typesetting.toolchain.versions", dict)
        prereg("plan", study)
    prereg("verify", false)
    prereg("plan", "--compare", false, expect=1, saying="do not say what its registration does")
    prereg("plan", "--compare", own, expect=4, saying="not confirmed")


def test_nobody_endorses_what_they_have_not_verified(plan, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "editor"))
    prereg("endorse", plan, expect=3, saying="--signer")
    prereg("endorse", tmp_path, expect=2, saying="is not a file")
    assert not list(tmp_path.glob("*.json"))


@pytest.mark.slow
def test_a_plan_lasts_through_the_run_and_pins_the_report(study, plan):
    own, report = study / "results/plan.pdf", study / "results/report.pdf"
    prereg("plan", study)
    assert own.read_bytes() == plan.read_bytes()
    prereg("endorse", own, saying="signatures/endorsements")
    for command in ("run", "report", "verify", "plan"):
        prereg(command, study)
    assert own.read_bytes() == plan.read_bytes()
    prereg("verify", report, "--registration", plan)
    prereg("verify", plan, "--registration", report, expect=2, saying="is a report")

    own.unlink()
    prereg("plan", study, saying="A run had started")
    assert "made after a run of this study had started" in pages(own)[0]
    prereg("verify", own, saying="made after a run had started")
    shutil.copy(plan, report)
    prereg("verify", study, expect=1, saying="the report of another run")


@pytest.mark.slow
def test_a_changed_study_gets_a_draft_and_keeps_its_sealed_plan(study, plan):
    own = study / "results/plan.pdf"
    prereg("run", study)
    write(study, {"more.py": ""})
    prereg("plan", study, saying=["as a draft", "added: more.py", "is kept as"])
    assert all("DRAFT of a plan, made after a run had started" in page for page in pages(own))
    prereg("verify", own, expect=1, saying="is the draft of a plan")
    prereg("amend", study, "-m", "One more file")
    prereg("plan", study, saying="A run had started")
    assert "more.py" in pages(own)[-1].partition("One more file")[2].partition("Steps")[0]
    (kept,) = (study / "results" / EARLIER).glob("plan-*.pdf")
    assert kept.read_bytes() == plan.read_bytes()
    prereg("verify", own, "--registration", own, saying="the plan of registration 2, made after a run")
    prereg("extract", own, study.with_name("out"))
    prereg("verify", study.with_name("out"))
    prereg("run", study)
    prereg("verify", study, "--registration", own)
    prereg(
        "verify",
        study,
        "--registration",
        plan,
        expect=1,
        saying=["You pinned registration 1", "Since registration 1: "],
    )
