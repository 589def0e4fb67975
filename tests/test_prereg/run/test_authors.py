"""Several authors, each with a key and a copy of their own."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from studies import CHECK, PROTOCOL, make, needs, new_key, pages, prereg, wait_until, write

from prereg import protocol
from prereg.errors import BadInput, PreregError
from prereg.evidence import keys, primitives
from prereg.folder import agent, keyring, store
from prereg.run import joining

GATED = "import pathlib\nfrom prereg import gate\ngate.admit(pathlib.Path())\n"
KEY = keys.line_of(bytes(32))


@dataclass
class Person:
    home: Path

    def __call__(self, *arguments, **expected):
        with mock.patch.dict(os.environ, XDG_CONFIG_HOME=str(self.home / "config")):
            return prereg(*arguments, **expected)

    @property
    def study(self):
        return self.home / "study"

    @property
    def entry(self):
        return f'[[author]]\nname = "{self.home.name}"\n{self("key").stdout}'

    @property
    def fingerprint(self):
        return self("key").stdout.split()[-1]


@pytest.fixture
def authors(tmp_path):
    """Two, each with a copy of a study that the first has signed."""
    first, second = Person(tmp_path / "First Author"), Person(tmp_path / "Second Author")
    first("sign", make(first.study, CHECK + first.entry + second.entry), saying=second.fingerprint)
    shutil.copytree(first.study, second.study)
    return first, second


def listed(text):
    return protocol.parse(f'{PROTOCOL}[[author]]\nname = "First Author"\n{text}'.encode()).authors[0]


@pytest.mark.parametrize("orcid", ["0000-0002-1825-0097", "0000-0002-1694-233X"])  # ORCID's own examples
def test_an_orcid_is_taken_only_with_its_check_digit(orcid):
    assert listed(f'orcid = "https://orcid.org/{orcid.lower()}"').orcid == orcid
    for place in (place for place, character in enumerate(orcid) if character != "-"):
        with pytest.raises(BadInput, match="check digit"):
            listed(f'orcid = "{orcid[:place]}{"4" if orcid[place] == "5" else "5"}{orcid[place + 1 :]}"')


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f'key = "{keys.fingerprint(KEY)}"', "prereg key"),
        (f'key = "{KEY[:-1]}"', "whole public key"),
        (f'key = "{KEY}\\n{KEY}"', "one whole public key"),
        (f'key = "{KEY}"\n[[author]]\nname = "Second Author"\nkey = "{KEY} comment"', "the same key"),
        ('orcid = "1825-0097"', "four groups"),
        (f'affiliation = "{"x" * 301}"', "at most 300"),
    ],
)
def test_a_mistake_in_an_author_is_named(text, told):
    with pytest.raises(BadInput, match=told):
        listed(text)


def test_a_name_may_not_speak_as_the_tool(tmp_path):
    make(tmp_path, '[[author]]\nname = "No declared failures"')
    prereg("sign", tmp_path, expect=2, saying="author[1].name")


def test_a_key_is_printed_without_its_passphrase(tmp_path):
    printed = new_key(tmp_path / "id", b"secret")
    told = prereg("key", "--key", tmp_path / "id", saying=printed).stdout
    assert keys.fingerprint(tomllib.loads(told)["key"]) == printed


def test_being_named_does_not_make_a_strangers_code_trusted(authors):
    first, second = authors
    second("run", second.study, expect=3, saying=first.fingerprint)
    assert not (second.study / "results").exists()


def test_a_stranger_who_names_themselves_gains_nothing(authors, tmp_path):
    first, stranger = authors[0], Person(tmp_path / "Stranger")
    write(first.study, {"protocol.toml": PROTOCOL + first.entry + stranger.entry})
    stranger("amend", first.study, "-m", "Add me", saying="does not name your key")
    first("run", first.study, expect=3, saying=stranger.fingerprint)
    first("verify", first.study, "--signer", first.fingerprint, expect=1, saying=stranger.fingerprint)


def test_only_a_runner_who_is_not_listed_is_told_that_readers_need_their_key(authors, tmp_path):
    (first, second), stranger = authors, Person(tmp_path / "Stranger")
    trusting = ("--signer", first.fingerprint)
    stranger("run", first.study, *trusting, saying=f"readers must now give {stranger.fingerprint}")
    assert "readers must" not in second("run", second.study, *trusting).output


def test_a_co_author_is_trusted_until_removed_or_revoked(authors, tmp_path):
    first, second = authors
    named = ("verify", second.study, "--signer", first.fingerprint)
    write(second.study, {"protocol.toml": PROTOCOL + first.entry})
    assert "does not name your key" not in second("amend", second.study, "-m", "I leave").output
    first("verify", second.study, saying="and by co-authors whom the registrations name")
    prereg(*named)
    write(tmp_path, {"revoked": f"@revoked * {second.fingerprint}\n"})
    prereg(*named, "--signer", tmp_path / "revoked", expect=1, saying="registration-002.json")
    write(second.study, {"more.py": ""})
    second("amend", second.study, "-m", "I am back")
    prereg(*named, expect=1, saying="registration-003.json")


@pytest.mark.slow
def test_a_co_author_amends_runs_and_reports_under_the_first_fingerprint(authors):
    first, second = authors
    named, report = ("--signer", first.fingerprint), second.study / "results/report.pdf"
    write(second.study, {"study.py": GATED + (second.study / "study.py").read_text()})
    second("amend", second.study, "-m", "Pass the gate")
    for command in ("plan", "run", "report"):
        second(command, second.study, *named)
    prereg("verify", report, *named, "--registration", report.with_name("plan.pdf"))
    prereg("verify", report, "--signer", second.fingerprint, expect=1)
    first("verify", report)
    for pdf in (report, report.with_name("plan.pdf")):
        front = pages(pdf)[0].replace(" ", "")
        assert "FirstAuthor,SecondAuthor" in front
        assert (first.fingerprint in front, second.fingerprint in front) == (True, False)


def both_ran(first, second):
    first("run", first.study)
    second("run", second.study, "--signer", first.fingerprint)


def discloses_both(first, second):
    document = json.loads(first("verify", first.study, "--json").output)
    assert [(run["key"], run["outcome"]) for run in document["other_runs"]] == [
        (second.fingerprint, "complete")
    ]
    assert document["attempts"][0]["outcome"] == "complete"
    assert document["amendments"][-1]["after_a_run_started"]
    assert "after results were known" in first("verify", first.study).output


def test_a_run_in_another_copy_counts_as_results_that_were_known(authors):
    first, second = authors
    second("run", second.study, "--signer", first.fingerprint)
    write(first.study, {"more.py": ""})
    first("amend", first.study, "-m", "More", saying="before any run")
    shutil.copytree(second.study, first.study, dirs_exist_ok=True)
    first("verify", first.study, expect=1, saying=["forks the chain", "prereg join"])
    first("join", "--into", first.study, "-m", "We went on apart", saying="after a run had started")
    chain = store.load(first.study)
    assert len(chain.attempts) + len(chain.other_runs) == 1
    assert list(map(chain.results_were_known, chain.registrations[1:])) in ([True], [True, True])
    first("verify", first.study)
    first("join", second.study, "--into", first.study, "-m", "Again", expect=2, saying="nothing to join")


def test_a_join_that_is_interrupted_drops_no_record_and_can_be_finished(authors, monkeypatch):
    first, second = authors
    for person in authors:
        write(person.study, {f"{person.home.name}.py": ""})
        person("amend", person.study, "-m", "My own file")
    theirs = store.load(second.study).newest
    write(first.study, {"signatures/registration-002 (copy).json": theirs.content})
    first("verify", first.study, expect=1, saying="prereg join")
    with monkeypatch.context() as patch:
        patch.setattr(joining, "_is_for", mock.Mock(side_effect=KeyboardInterrupt))
        write(first.study, {"signatures/registration-002.tsr": "a stamp of the other copy's"})
        first("join", "--into", first.study, "-m", "Both amended", expect=1, saying="Interrupted")
    first("join", "--into", first.study, "-m", "Both amended", saying="nothing was signed")
    assert [record.digest for record in store.load(first.study).joined] == [theirs.digest]
    first("verify", first.study)
    assert not any(map(store.load(first.study).results_were_known, store.load(first.study).registrations))


def test_two_studies_are_not_joined_and_nothing_is_changed(authors, tmp_path):
    first, _ = authors
    first("sign", make(tmp_path / "other"))
    before = store.contents(first.study)
    first("join", tmp_path / "other", "--into", first.study, "-m", "x", expect=2, saying="two studies")
    first("join", tmp_path, "--into", first.study, "-m", "x", expect=2, saying="has no signatures")
    assert store.contents(first.study) == before


@pytest.mark.slow
def test_two_runs_are_joined_from_two_folders_and_the_report_shows_both(authors):
    first, second = authors
    both_ran(first, second)
    theirs = store.contents(second.study)
    first("join", second.study, "--into", first.study, "-m", "We both ran it", saying="1 more attempt")
    assert store.contents(second.study) == theirs
    second("join", first.study, "--into", second.study, "-m", "x", expect=2, saying="Go on in that copy")
    for command in ("run", "report"):
        first(command, first.study)
    discloses_both(first, second)
    first("verify", first.study / "results/report.pdf", saying="1 more attempt disclosed from another copy")
    assert "another copy" in pages(first.study / "results/report.pdf")[0]
    (first.study / "signatures/registration-002.json").unlink()
    first("verify", first.study, expect=1, saying="follows a record that is missing")


@pytest.mark.slow
@needs("git")
@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_two_runs_are_joined_from_a_conflict_in_git(authors, style):
    first, second = authors

    def git(person, *words, check=True):
        settings = [
            "-c",
            "user.name=A",
            "-c",
            "user.email=a@example.org",
            "-c",
            f"merge.conflictStyle={style}",
        ]
        variables = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(
            ["git", *settings, *words], cwd=person.study, env=variables, check=check, capture_output=True
        )

    def commit(person):
        git(person, "add", "-A")
        git(person, "commit", "-m", "Work")

    git(first, "init")
    commit(first)
    shutil.copytree(first.study / ".git", second.study / ".git")
    both_ran(first, second)
    commit(first)
    commit(second)
    git(first, "pull", "--no-rebase", second.study, check=False)
    first("run", first.study, expect=1, saying=["conflict from git", "prereg join"])
    first("join", "--into", first.study, "-m", "We both ran it")
    first("run", first.study)
    discloses_both(first, second)
    commit(first)
    git(second, "pull", "--ff-only", first.study)
    second("verify", second.study, "--signer", first.fingerprint, saying="1 more attempt")


@pytest.fixture
def ssh_agent(monkeypatch):
    """One of the test's own. A socket's path must be short, so it is not under tmp_path."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(socket.exists)
                monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
                yield process
            finally:
                process.terminate()


def added(path):
    printed = new_key(path)
    path.chmod(0o600)
    subprocess.run(["ssh-add", "-q", path], check=True)
    return printed


@needs("ssh-agent", "ssh-add")
def test_the_agent_signs_a_study_when_only_the_public_key_is_here(ssh_agent, tmp_path):
    added(tmp_path / "another")
    printed, key = added(tmp_path / "id"), ("--key", tmp_path / "id.pub")
    (tmp_path / "id").unlink()
    prereg("sign", make(tmp_path / "study"), *key, saying=printed)
    prereg("run", tmp_path / "study", *key)
    prereg("verify", tmp_path / "study", "--signer", printed, saying="the results of run 1")
    subprocess.run(["ssh-add", "-q", "-D"], check=True)
    prereg("verify", tmp_path / "study", *key, expect=2, saying="no ssh-agent here holds")


@needs("ssh-agent", "ssh-add")
def test_the_agent_gives_the_keys_own_signature_or_a_reason(ssh_agent, tmp_path):
    added(tmp_path / "id")
    held, own = (keyring.signing_key(tmp_path / name, None) for name in ("id.pub", "id"))
    for message in (b"a record", bytes(agent.LARGEST)):
        assert held.sign(message) == own.sign(message)
    with pytest.raises(PreregError, match="at most 256 KB"):
        held.sign(bytes(agent.LARGEST + 1))
    ssh_agent.terminate()
    ssh_agent.wait()
    with pytest.raises(PreregError, match="ssh-agent did not sign"):
        held.sign(b"a record")


@needs("ssh-agent", "ssh-add", "ssh-keygen")
def test_a_passphrase_is_asked_for_only_when_the_agent_cannot_sign(ssh_agent, tmp_path, monkeypatch):
    added(tmp_path / "id")
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "secret", "-f", tmp_path / "id"], check=True)
    asked = mock.Mock(return_value=b"secret")
    monkeypatch.setattr(keyring, "_passphrase", asked)
    key = keyring.signing_key(tmp_path / "id", None)
    for message, times in ((b"small", 0), (bytes(1 << 20), 1), (bytes(1 << 19), 1)):
        assert primitives.ed25519_holds(key.public_key().public_bytes_raw(), key.sign(message), message)
        assert asked.call_count == times
