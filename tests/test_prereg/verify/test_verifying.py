import json
import os
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import CHECK, SCRIPT, finished, make, new_key, prereg, rewrite, statement, write

from prereg.folder import keyring, store

FIRST, SECOND = "registration-001.json", "registration-002.json"


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    """Two registrations and two runs, another study by the same key, and that key's configuration folder."""
    base = tmp_path_factory.mktemp("honest")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(base / "config"))
        files = {"lib/helper.R": "x <- 1\n", "data.csv": "1\n", "résumé.py": "", ".gitignore": "scratch/\n"}
        folder = finished(base / "study", CHECK + '[files]\npublish_results = ["tables/"]', files=files)
        write(folder, {"study.py": SCRIPT + "# amended\n"})
        prereg("amend", folder, "-m", "A comment")
        prereg("run", folder)
        finished(base / "other", files={"other.py": ""})
    return base


@pytest.fixture
def study(honest, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(honest / "config"))
    shutil.copytree(honest / "other", tmp_path / "other")
    return shutil.copytree(honest / "study", tmp_path / "study")


def put(name, content="x"):
    return lambda d: write(d, {name: content})


def remove(*names):
    return lambda d: [(d / name).unlink() for name in names]


def link(name, target):
    return lambda d: ((d / name).rename(d.parent / "moved"), (d / name).symlink_to(target))


def copy(source, target):
    return lambda d: shutil.copy(d / source, d / target)


def swap(first, second):
    def change(d):
        a, b = ((d / "signatures" / name).read_bytes() for name in (first, second))
        write(d / "signatures", {first: b, second: a})

    return change


def edit(name, resign=False, drop=(), **fields):
    return lambda d: (
        remove(*(f"signatures/{later}" for later in drop))(d),
        rewrite(d, name, lambda s: s["predicate"].update(fields), resign),
    )


def resigned(name, change, drop=()):
    return lambda d: (remove(*(f"signatures/{later}" for later in drop))(d), rewrite(d, name, change, True))


def envelope(name, **fields):
    return lambda d: put(
        f"signatures/{name}", json.dumps(json.loads((d / "signatures" / name).read_text()) | fields)
    )(d)


RUN2 = ("run-002.start.json", "run-002.json")
ALTERATIONS = {
    "edited code": (put("study.py"), "changed: study.py"),
    "edited protocol": (put("protocol.toml"), "changed: protocol.toml"),
    "edited data": (put("data.csv"), "changed: data.csv"),
    "emptied file": (put("lib/helper.R", ""), "changed: lib/helper.R"),
    "line endings": (put("lib/helper.R", "x <- 1\r\n"), "only its line endings differ"),
    "added file": (put("lib/numpy.py"), "added: lib/numpy.py"),
    "added dot file": (put(".Rprofile"), "added: .Rprofile"),
    "added and self-ignored": (
        lambda d: write(d, {"new/.gitignore": "*", "new/x.py": ""}),
        "added: new/x.py",
    ),
    "hidden by a new pattern": (lambda d: write(d, {".gitignore": "x.py", "x.py": ""}), "added: x.py"),
    "disguised as an environment": (
        lambda d: write(d, {"lib/pyvenv.cfg": "", "lib/helper.R": ""}),
        "changed: lib/helper.R",
    ),
    "removed source": (remove("lib/helper.R"), "missing: lib/helper.R"),
    "removed protocol": (remove("protocol.toml"), "missing: protocol.toml"),
    "renamed source": (lambda d: (d / "study.py").rename(d / "Study.py"), "missing: study.py"),
    "file linked outside": (link("study.py", "../moved"), "changed: study.py (it is a link that leaves"),
    "folder linked outside": (link("lib", "../moved"), "missing: lib/helper.R"),
    "data made a pipe": (
        lambda d: (remove("data.csv")(d), os.mkfifo(d / "data.csv")),
        "changed: data.csv (it is not",
    ),
    "edited table": (put("results/tables/cover.csv"), "changed: results/tables/cover.csv"),
    "edited output": (put("results/seed.txt"), "changed: results/seed.txt"),
    "edited log": (put("results/logs/simulate.log"), "changed: results/logs/simulate.log"),
    "edited earlier result": (put("results/runs/001/seed.txt"), "changed: results/runs/001/seed.txt"),
    "removed table": (remove("results/tables/cover.csv"), "missing: results/tables/cover.csv"),
    "added table": (put("results/tables/more.csv"), "added: results/tables/more.csv"),
    "end record removed": (remove("signatures/run-002.json"), "cover.csv (no run record signs it)"),
    "start record removed": (
        remove("signatures/run-002.start.json"),
        "run-002.json follows a record that is missing",
    ),
    "first record removed": (remove(f"signatures/{FIRST}"), "run-001.start.json follows a record"),
    "first attempt removed": (
        remove("signatures/run-001.json", "signatures/run-001.start.json"),
        f"{SECOND} follows",
    ),
    "amendment removed": (remove(f"signatures/{SECOND}"), "run-002.start.json follows"),
    "all records removed": (lambda d: shutil.rmtree(d / "signatures"), "not registered"),
    "registrations swapped": (swap(FIRST, SECOND), f"holds the record {SECOND}"),
    "kinds swapped": (swap(*RUN2), "holds the record run-002"),
    "record repeated": (
        copy("signatures/run-002.json", "signatures/run-003.json"),
        "run-003.json holds the record",
    ),
    "another study's registration": (copy(f"../other/signatures/{FIRST}", "signatures"), "was replaced"),
    "another study's run": (copy("../other/signatures/run-001.json", "signatures"), "was replaced"),
    "seed edited": (edit(SECOND, seed="1"), f"{SECOND} has changed since it was signed"),
    "date edited": (edit(FIRST, signed_at="2020-01-01T00:00:00Z"), f"{FIRST} has changed"),
    "start edited": (edit(RUN2[0], number=1), "run-002.start.json has changed"),
    "outcome edited": (edit(RUN2[1], outcome="failed"), "run-002.json has changed"),
    "no signature": (envelope(RUN2[1], signatures=[]), "run-002.json is damaged"),
    "empty signature": (envelope(RUN2[1], signatures=[{"sig": ""}]), "run-002.json has changed"),
    "other payload type": (envelope(RUN2[1], payloadType="text/plain"), "run-002.json is damaged"),
    "truncated record": (put("signatures/run-002.json", '{"payl'), "run-002.json is damaged"),
    "nested record": (put("signatures/run-002.json", "[" * 100_000), "run-002.json is damaged"),
    "history signed anew": (edit(FIRST, True, title="Another"), "was replaced"),
    "amendment hidden": (edit(SECOND, True, RUN2, amendment=None), "misstates what it amends"),
    "earlier run denied": (
        resigned(SECOND, lambda s: s["predicate"]["amendment"].update(after_a_run_started=False), RUN2),
        "misstates what it amends",
    ),
    "change denied": (
        resigned(SECOND, lambda s: s["predicate"]["amendment"].update(changed=[]), RUN2),
        "misstates",
    ),
    "second root": (edit(SECOND, True, RUN2, previous=None), "forks the chain"),
    "seed misstated": (edit(SECOND, True, RUN2, seed="7"), "misstates its protocol's title or seed"),
    "protocol withheld": (edit(SECOND, True, RUN2, hash_only=["protocol.toml"]), "signs no protocol"),
    "run of another registration": (
        edit(RUN2[0], True, RUN2[1:], registration="0" * 64),
        "not for the newest",
    ),
    "end of another registration": (edit(RUN2[1], True, registration="0" * 64), "does not end its own run"),
    "table withheld": (edit(RUN2[1], True, hash_only=["results/tables/cover.csv"]), "withholds a table"),
    "failure called complete": (
        edit(RUN2[1], True, steps=[{"name": "simulate", "exit_code": 1, "seconds": 0}]),
        "calls a failed run complete",
    ),
    "other steps": (
        edit(RUN2[1], True, steps=[{"name": "x", "exit_code": 0, "seconds": 0}]),
        "did not run the protocol's",
    ),
    "path outside": (
        resigned(RUN2[1], lambda s: s["subject"][-1].update(name="results/../../x")),
        "not a plain path",
    ),
    "subject twice": (
        resigned(RUN2[1], lambda s: s["subject"].append(s["subject"][0])),
        "not a well-formed record",
    ),
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_study_is_refused_with_its_cause(study, name):
    alter, cause = ALTERATIONS[name]
    alter(study)
    assert "Verified" not in prereg("verify", study, expect=1, saying=cause).output
    assert json.loads(prereg("verify", study, "--json", expect=1).stdout)["verified"] is False


def test_any_flipped_bit_of_signed_content_is_caught(study):
    paths = sorted(
        p for p in study.rglob("*") if p.is_file() and p.stat().st_size and ".prereg" not in p.parts
    )
    paths.remove(study / "signatures/signer.pub")
    digests = [record.digest for record in store.load(study).records]

    @given(st.sampled_from(paths), st.integers(0, 10**6), st.integers(0, 7))
    def flipped(path, place, bit):
        original = path.read_bytes()
        content = bytearray(original)
        content[place % len(content)] ^= 1 << bit
        path.write_bytes(content)
        try:
            if path.parent.name == "signatures" and b'"keyid"' in original[: place % len(content) + 9]:
                return  # the key id is an unsigned hint, and base64 has spare bits
            prereg("verify", study, expect=1, saying=path.name)
        finally:
            path.write_bytes(original)

    flipped()
    assert [record.digest for record in store.load(study).records] == digests


VARIATIONS = {
    "litter and caches": lambda d: write(
        d, dict.fromkeys([".DS_Store", "results/.DS_Store", "lib/__pycache__/a.pyc"], "")
    ),
    "an environment": lambda d: write(d, {"mine/pyvenv.cfg": "", "mine/x.py": ""}),
    "ignored files": put("scratch/x.py"),
    "accents as a Mac writes them": lambda d: (d / "résumé.py").rename(
        d / unicodedata.normalize("NFD", "résumé.py")
    ),
    "no private files": lambda d: (
        remove("data.csv", "results/seed.txt")(d),
        shutil.rmtree(d / "results/runs"),
    ),
    "a respaced envelope": envelope(FIRST),
    "another signer.pub": put("signatures/signer.pub"),
    "read-only": lambda d: [path.chmod(path.stat().st_mode & 0o555) for path in d.rglob("*")],
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_an_honest_variation_verifies(study, name):
    VARIATIONS[name](study)
    prereg("verify", study, saying="Verified: registration 2 and the results of run 2")


def test_verify_prints_claims_findings_and_failures_from_the_signed_tables(study):
    found = json.loads(prereg("verify", study, "--json").stdout)
    assert [claim["id"] for claim in found["claims"] if claim["proved"]] == ["bytes_intact", "signer_trusted"]
    assert found["findings"] == [
        "The t interval covers: 95.1% ± 0.7%.",
        "The z interval undercovers: 88.0% ± 1.0% [F1].",
    ]
    assert found["failed_checks"] == [
        {
            "id": "cover",
            "title": "Intervals cover",
            "extent": "Fails in 1 of 2 (z).",
            "rule": "cover: cover >= 0.95 - 3 * cover_mcse",
        }
    ]
    prereg(
        "verify",
        study,
        saying=["signed by you", "self-dated", "2 attempts disclosed", "F1  “Intervals cover”"],
    )


def test_a_study_signed_again_with_another_key_is_not_trusted(study, tmp_path):
    author = (study / "signatures/signer.pub").rename(tmp_path / "author.pub")
    for folder in ("signatures", "results"):
        shutil.rmtree(study / folder)
    forger = new_key(tmp_path / "forger")
    prereg("sign", study, "--key", tmp_path / "forger")
    assert "Verified" not in prereg("verify", study, expect=3, saying=forger).output
    prereg("verify", study, "--signer", author, expect=1, saying=f"{FIRST} is signed by {forger}")
    prereg("run", study, expect=3)
    prereg("run", study, "--signer", author, expect=1)
    assert not (study / "results").exists()


def test_every_record_needs_a_trusted_key(study, tmp_path):
    (old,), new = keyring.own_fingerprints(), new_key(tmp_path / "new")
    prereg("amend", study, "-m", "The key was lost", "--key", tmp_path / "new")
    prereg("verify", study, expect=3)
    prereg("verify", study, "--signer", new, expect=1, saying=FIRST)
    prereg("verify", study, "--signer", new, "--signer", old, saying="continuity is unproved")
    write(tmp_path, {"both": f"# our authors\r\n\r\n{old}\r\nme@there {(tmp_path / 'new.pub').read_text()}"})
    prereg("verify", study, "--signer", tmp_path / "both")
    prereg("verify", study, "--signer", old[:20], expect=2, saying="not a whole fingerprint")
    prereg("verify", study, "--signer", study / "study.py", expect=2, saying="holds no Ed25519 public key")
    prereg("verify", study, "--signer", "", expect=2)


def test_a_pin_must_name_the_registration_behind_the_results(study):
    first, second = (record.digest for record in store.load(study).registrations)
    prereg("verify", study, "--registration", second.upper())
    prereg("verify", study, "--registration", first, expect=1, saying="You pinned registration 1")
    prereg("verify", study, "--registration", "0" * 64, expect=1, saying="No registration")
    prereg("verify", study, "--registration", second[:8], expect=2)


def test_tables_with_no_run_do_not_pass(tmp_path):
    prereg("sign", make(tmp_path))
    prereg("verify", tmp_path, saying="no result is vouched for")
    write(tmp_path, {"results/tables/cover.csv": "cover\n0.95\n"})
    prereg("verify", tmp_path, expect=1, saying="no run record signs it")


def test_a_newer_format_asks_for_an_upgrade(study):
    kind = statement(study, RUN2[1])["predicateType"].replace("v2", "v9")
    resigned(RUN2[1], lambda s: s.update(predicateType=kind))(study)
    prereg("verify", study, expect=2, saying="Upgrade the verifier")


def test_an_authors_text_cannot_drive_the_terminal(study):
    write(study, {"x.py": ""})
    prereg("amend", study, "-m", "x")
    text = "x\x1b[2J\n  yes  Pages compared"
    resigned("registration-003.json", lambda s: s["predicate"]["amendment"].update(reason=text))(study)
    output = prereg("verify", study).output
    assert "\x1b" not in output
    assert "\n  yes  Pages compared" not in output


def test_a_wrong_folder_is_bad_usage(tmp_path):
    for command in ("sign", "verify", "run", "report"):
        prereg(command, tmp_path / "nowhere", expect=2)
        prereg(command, tmp_path, expect=2, saying="protocol.toml")
    assert not any(tmp_path.iterdir())
