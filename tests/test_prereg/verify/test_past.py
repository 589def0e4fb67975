"""A study's history on disk: what is kept, what travels, and what follows when it is altered or taken away."""

import gzip
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from studies import CHECK, PROTOCOL, SCRIPT, finished, make, prereg, rewrite, write

from prereg import protocol
from prereg.errors import BrokenEvidence
from prereg.folder import pilot_log, store
from prereg.verify import past, verification

RELEASED = Path(__file__).parents[2] / "released"
STRICT = "cover >= 0.95 - 3 * cover_mcse"


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def kept(study, text):
    return study / "signatures/history" / sha(text)


def amend(study, old="", new="", run=True, **files):
    text = (study / "protocol.toml").read_text()
    assert old in text
    write(study, {"protocol.toml": text.replace(old, new, 1), **files})
    prereg("amend", study, "-m", "Typo")
    if run:
        prereg("run", study)


def told(target, *options):
    return json.loads(prereg("verify", target, "--json", *options).stdout)


def carried(study):
    return set(
        verification.verify(study, verification.Expectations(verification.signers([]))).past.files.values()
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A check failed; then it was loosened, and the code changed."""
    folder = tmp_path_factory.mktemp("amended")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        study = finished(folder / "study", CHECK, files={"same.py": "# stays\n"})
        amend(study, STRICT, "cover >= 0.5", **{"study.py": SCRIPT.replace("0.88", "0.89")})
    return folder


@pytest.fixture
def study(original, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(original / "config"))
    return Path(shutil.copytree(original / "study", tmp_path / "study"))


def test_verify_prints_the_table_and_the_failure_that_was_amended_away(study):
    shutil.rmtree(study / "results/runs")
    saying = [
        "Amended in registration 2, after results were known: “Typo”",
        f"  D1   changed: check “cover”\n         from  rule: {STRICT}\n         to    rule: cover >= 0.5\n",
        "D3   changed: method “z”",
        "In run 1, the check “Intervals cover” failed. Fails in 1 of 2 (z).",
        "Under its original rule, it fails in 1 of 2 (z [D3]).",
        "The z [D3] interval undercovers",
    ]
    prereg("verify", study, saying=saying)


def test_a_pin_on_an_earlier_registration_is_refused_with_what_changed_since(study):
    chain, plan = store.load(study), protocol.parse((study / "protocol.toml").read_bytes())
    with pytest.raises(BrokenEvidence, match="You pinned registration 1") as refusal:
        past.check_pin(study, chain, plan, chain.registrations[0].digest)
    assert refusal.value.details[:3] == (
        "Since registration 1: 3 changes of substance, 3 made when results were or may have been known.",
        "Amended in registration 2, after results were known: “Typo”",
        "  D1   changed: check “cover”",
    )
    assert "Under its original rule, it fails" in str(refusal.value)
    past.check_pin(study, chain, plan, chain.newest.digest)


def test_amendments_are_accepted_only_from_a_pin_of_this_study_and_up_to_the_newest(study):
    first, newest = (record.digest for record in store.load(study).registrations)
    prereg("verify", study, "--registration", first, "--accept", newest, saying="D1   changed")
    prereg("verify", study, "--registration", first, "--accept", first, expect=1, saying=f"--accept {newest}")
    for pin, accepted in (("0" * 64, newest), (first, "0" * 64), (first, "")):
        prereg(
            "verify", study, "--registration", pin, "--accept", accepted, expect=1, saying="No registration"
        )
    prereg("verify", study, "--accept", newest, expect=2, saying="Name that plan")


@pytest.mark.parametrize(("code", "label"), [("# see 'README.md'", ""), ("open('README.md')", "D1")])
def test_a_readme_has_a_label_only_if_code_may_read_it(tmp_path, code, label):
    study = finished(tmp_path, files={"README.md": "Teh study", "more.py": code})
    amend(study, run=False, **{"README.md": "The study"})
    assert [row["label"] for row in told(study)["deviations"]] == [label]


def test_code_that_changed_after_a_run_was_left_unfinished_is_told(tmp_path):
    study = finished(tmp_path, CHECK)
    (study / "signatures/run-001.json").unlink()
    shutil.rmtree(study / "results")
    amend(study, **{"study.py": SCRIPT.replace("0.88", "0.95")})
    assert told(study)["deviation_notices"][0].startswith("Run 1 did not finish, and the code")


def test_withheld_history_cannot_be_blamed_on_format_v1(tmp_path):
    def as_v1(signed):
        signed["predicateType"] = signed["predicateType"].replace(":v2", ":v1")

    prereg("sign", make(tmp_path))
    rewrite(tmp_path, "registration-001.json", as_v1, resign=True)
    amend(tmp_path, "Coverage", "Power", run=False)
    kept(tmp_path, PROTOCOL).unlink()
    assert told(tmp_path)["deviations"][0]["note"] == "Its earlier text is missing or withheld."


def test_an_earlier_registration_cannot_vouch_for_a_key_that_its_protocol_does_not_list(tmp_path):
    def with_key(signed):
        signed["predicate"]["authors"] = [signed["predicate"]["signer"]]

    prereg("sign", make(tmp_path))
    rewrite(tmp_path, "registration-001.json", with_key, resign=True)
    amend(tmp_path, "Coverage", "Power", run=False)
    prereg("verify", tmp_path, expect=1, saying="registration-001.json misstates its protocol's authors")


def test_only_what_differs_from_the_present_files_travels(study):
    table = (study / "results/runs/001/tables/cover.csv").read_bytes()
    assert carried(study) == {(PROTOCOL + CHECK).encode(), SCRIPT.encode(), table}


def test_an_altered_earlier_file_is_refused(study):
    kept(study, PROTOCOL + CHECK).write_text(PROTOCOL)
    prereg("verify", study, expect=1, saying="is not the earlier file that was signed")


def test_an_earlier_registration_that_misstates_its_seed_is_refused(tmp_path):
    prereg("sign", make(tmp_path))
    rewrite(
        tmp_path, "registration-001.json", lambda signed: signed["predicate"].update(seed="7"), resign=True
    )
    amend(tmp_path, "20270102", "7", run=False)
    prereg(
        "verify", tmp_path, expect=1, saying="registration-001.json misstates its protocol's title or seed"
    )


def test_without_its_history_everything_is_marked(study):
    shutil.rmtree(study / "signatures/history")
    shutil.rmtree(study / "results/runs")
    document = told(study)
    assert document["findings"]
    assert all(finding.startswith("[D1: may have changed") for finding in document["findings"])
    assert all(finding.endswith("[D3].") for finding in document["findings"])
    (notice,) = document["deviation_notices"]
    assert notice.startswith("An earlier protocol is missing or withheld [D1]. So any check")


def test_without_an_earlier_table_its_check_and_numbers_are_marked(study):
    kept(study, (study / "results/runs/001/tables/cover.csv").read_text()).unlink()
    shutil.rmtree(study / "results/runs")
    document = told(study)
    assert "a check may have failed then" in document["deviation_notices"][0]
    assert all(finding.endswith("[D3].") for finding in document["findings"])


def test_what_does_not_fit_in_a_report_counts_as_missing(study, monkeypatch):
    monkeypatch.setattr(past, "ROOM_FOR_TABLES", 10)
    assert "Tables of an earlier run are missing" in told(study)["deviation_notices"][0]
    assert len(carried(study)) == 2


@pytest.mark.parametrize(
    ("files", "after"),
    [
        ('inputs = ["secret.py"]', {"secret.py": "x = 2\n"}),
        ('exclude = ["secret.py"]', {}),
        ('inputs = ["data/"]', {"secret.py": None, "data/moved.py": "x = 'hush'\n"}),
        ("", {".gitignore": "secret.py\n"}),
    ],
)
def test_a_file_that_becomes_private_is_no_longer_kept(tmp_path, files, after):
    prereg("sign", make(tmp_path, files={"secret.py": "x = 'hush'\n"}))
    if after.get("secret.py", "") is None:
        (tmp_path / "secret.py").unlink()
    amend(tmp_path, "[[step]]", f"[files]\n{files}\n[[step]]", False, **{n: t for n, t in after.items() if t})
    assert b"hush" not in everything_kept(tmp_path) + b"".join(carried(tmp_path))


def everything_kept(study):
    paths = list((study / "signatures/history").iterdir())
    return b"".join(gzip.decompress(p.read_bytes()) if p.suffix else p.read_bytes() for p in paths)


@pytest.mark.slow
def test_text_that_was_withdrawn_is_not_recovered_from_an_old_report(tmp_path):
    prereg("report", finished(tmp_path, files={"slip.py": "hush = 1\n"}))
    amend(tmp_path, run=False, **{"slip.py": ""})
    kept(tmp_path, "hush = 1\n").unlink()
    amend(tmp_path, "Coverage", "Power", run=False)
    assert b"hush" not in everything_kept(tmp_path)


@pytest.mark.slow
def test_a_change_made_while_another_copy_ran_is_marked(tmp_path):
    prereg("sign", ours := make(tmp_path / "ours", CHECK))
    prereg("run", theirs := shutil.copytree(ours, tmp_path / "theirs"))
    amend(ours, "0.93", "0.5")
    prereg("join", theirs, "--into", ours, "-m", "Both ran")
    document = told(ours)
    assert (document["deviations"][0]["label"], document["deviations"][0]["results_known"]) == (
        "D1",
        "possibly",
    )
    assert document["deviation_notices"][0].startswith("Another attempt was made in another copy")


def test_a_hash_only_file_is_never_kept(tmp_path):
    prereg("sign", make(tmp_path, files={"data.csv": "hush\n"}))
    amend(tmp_path, run=False, **{"data.csv": "hush again\n"})
    assert b"hush" not in everything_kept(tmp_path)
    assert [row["before"] for row in told(tmp_path)["deviations"]] == [
        f"SHA-256 {sha('hush' + chr(10))[:12]} (text not published)"
    ]


def test_a_table_that_becomes_private_neither_stays_nor_travels(tmp_path):
    listed = 'publish_results = ["tables/cover.csv"]\n'
    study = finished(tmp_path, f"[files]\n{listed}{CHECK}", files={"data.csv": "private\n"})
    table = (study / "results/tables/cover.csv").read_bytes()
    assert table in everything_kept(study)
    amend(study, listed + CHECK, "")
    assert table not in everything_kept(study) + b"".join(carried(study))
    assert "Tables of an earlier run are missing or withheld" in told(study)["deviation_notices"][0]


def test_a_failed_run_makes_results_possibly_known(tmp_path):
    prereg("sign", make(tmp_path, CHECK, "raise SystemExit(1)"))
    prereg("run", tmp_path, expect=1)
    amend(tmp_path, "0.93", "0.5", **{"study.py": SCRIPT})
    assert told(tmp_path)["findings"][0].startswith("[D1: changed after results may have been known]")


def test_a_pilots_seed_is_told_even_with_no_log(tmp_path):
    prereg("sign", make(tmp_path))
    amend(tmp_path, "20270102", pilot_log.seed_for(protocol.parse(PROTOCOL.encode())), run=False)
    document = told(tmp_path)
    assert document["deviations"][0]["results_known"] == "possibly"
    assert document["deviation_notices"][1].startswith("The seed is a pilot’s")


def test_no_step_can_read_an_earlier_runs_tables(study):
    spy = "\nassert not list(pathlib.Path('signatures').glob('history/*'))"
    amend(study, **{"study.py": SCRIPT + spy})


@pytest.mark.slow
def test_rules_that_were_written_after_a_pilot_gave_the_results_are_marked(tmp_path):
    prereg("pilot", make(tmp_path), "--once")
    assert told(finished(tmp_path, CHECK))["findings"][0].startswith("[D1: added after results may have been")


@pytest.mark.slow
def test_a_report_a_plan_and_an_extracted_copy_tell_what_the_folder_does(study, tmp_path):
    """Even of a rule whose table the report would no longer carry."""
    amend(
        study,
        CHECK.replace(STRICT, "cover >= 0.5"),
        '[report]\ntemplate = "t.html"',
        **{"t.html": "<p>Hi</p>"},
    )
    prereg("report", study)
    prereg("plan", study)
    ours, theirs = told(study), told(study / "results/report.pdf")
    assert any(
        "Its original rule says: “The t interval covers" in notice for notice in ours["deviation_notices"]
    )
    assert (ours["deviations"], ours["deviation_notices"]) == (
        theirs["deviations"],
        theirs["deviation_notices"],
    )
    assert told(study / "results/plan.pdf")["deviations"][0] == ours["deviations"][0]

    prereg("extract", study / "results/report.pdf", tmp_path / "copy")
    amend(tmp_path / "copy", "Coverage", "Power", False, **{"same.py": "# goes\n"})
    assert b"# stays\n" in carried(tmp_path / "copy")
    assert all(row["change"] != "unknown" for row in told(tmp_path / "copy")["deviations"])


@pytest.mark.parametrize("has_report", [True, False])
def test_a_v1_folder_is_amended_with_the_text_that_its_report_carries(tmp_path, has_report):
    signer, study = ("--signer", RELEASED / "small.pub"), tmp_path / "study"
    prereg("extract", RELEASED / "small.pdf", study, *signer)
    if not has_report:
        (study / "results/report.pdf").unlink()
    amend(study, 'title = "', 'title = "Not ', run=False)
    document = told(study, "--signer", study / "signatures/signer.pub")
    last = [row for row in document["deviations"] if row["kind"] in ("passage", "protocol")][-1]
    if has_report:
        assert (last["what"], last["change"]) == ("passage “title”", "changed")
    else:
        assert "format v1 kept no copy" in document["deviation_notices"][0]
