"""A full disk as a run ends, and two commands that write to one chain."""

import errno
import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from studies import PREREG, SCRIPT, make, prereg, wait_until, write

from prereg import atomic
from prereg.errors import PreregError
from prereg.evidence import records
from prereg.folder import keyring, store


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Signed, with a step that counts its starts in ../count, and a TMPDIR of its own."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    folder = make(tmp_path / "study", script=SCRIPT + f"open({str(tmp_path / 'count')!r}, 'a').write('x')")
    prereg("sign", folder)
    return folder


def run_on_a_full_disk(study, monkeypatch, full_at="seed.txt"):
    """The study is on another disk than TMPDIR, and that fills partway through one file."""
    copy, replace, add = shutil.copyfile, Path.replace, store.add

    def across(source, target):
        if source.is_relative_to(study) != Path(target).is_relative_to(study):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(source, target)

    def copy_some(source, target, **options):
        if Path(source).name == full_at:
            Path(target).write_text("2027")
            raise OSError(errno.ENOSPC, "No space left on device")
        return copy(source, target, **options)

    def add_some(root, record):
        if record.name == full_at:
            raise OSError(errno.ENOSPC, "No space left on device")
        add(root, record)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", across)
        patch.setattr(shutil, "copyfile", copy_some)
        patch.setattr(store, "add", add_some)
        prereg("run", study, expect=1, saying=["No space left on device", "Nothing is lost"])


@pytest.mark.parametrize("full_at", ["seed.txt", "run-001.json"])
@pytest.mark.parametrize("lost", ["the state folder", "TMPDIR"])
def test_after_a_full_disk_the_run_finishes_without_computing(study, monkeypatch, full_at, lost):
    run_on_a_full_disk(study, monkeypatch, full_at)
    run_on_a_full_disk(study, monkeypatch, full_at)
    if lost == "TMPDIR":
        monkeypatch.setattr(tempfile, "tempdir", str(study.parent))
    else:
        shutil.rmtree(study / ".prereg")
    prereg("run", study, saying="Run 1 is complete")
    assert (study / "results/seed.txt").read_text() == "20270102"
    assert (study.parent / "count").read_text() == "x"
    assert not os.listdir(study.parent / "tmp")
    prereg("verify", study, saying="results of run 1")


def test_a_waiting_output_that_was_edited_is_never_signed(study, monkeypatch):
    run_on_a_full_disk(study, monkeypatch)
    next(study.parent.glob("tmp/*/study/seed.txt")).write_text("edited")
    prereg("run", study, saying="Run 2 is complete")
    prereg("verify", study, saying="unfinished, complete")


def test_waiting_outputs_outlast_an_amendment(study, monkeypatch):
    run_on_a_full_disk(study, monkeypatch)
    prereg("amend", write(study, {"notes.txt": ""}), "-m", "Notes")
    prereg("run", study, saying="Run 2 is complete")
    assert (study / "results/runs/001/seed.txt").read_text() == "20270102"
    prereg("verify", study)


def rival(study, reason):
    """A start record to follow the last record, as a command on another machine would sign it."""
    chain = store.load(study)
    says = records.RunStart(
        number=len(chain.attempts) + 1,
        previous=chain.records[-1].digest,
        signer=chain.newest.predicate.signer,
        registration=chain.newest.digest,
        environment=chain.newest.predicate.environment.model_copy(update={"cpu": reason}),
    )
    return records.sign(says, chain.newest.files, keyring.signing_key(None, study))


def test_of_many_writers_without_a_lock_one_wins(study):
    together = threading.Barrier(6)

    def wins(record):
        together.wait()
        try:
            store.add(study, record)
        except PreregError as error:
            assert "added a record meanwhile" in str(error)  # noqa: PT017
            return False
        return True

    with ThreadPoolExecutor(6) as pool:
        for _ in range(10):
            rivals = [rival(study, str(number)) for number in range(6)]
            winners = [record for record, won in zip(rivals, pool.map(wins, rivals), strict=True) if won]
            assert [record.digest for record in winners] == [store.load(study).records[-1].digest]


def test_a_writer_that_died_with_a_claim_blocks_nobody(study):
    dead = rival(study, "dead")
    atomic.write(study / "signatures" / f".after-{dead.predicate.previous}" / dead.digest, dead.content)
    prereg("run", study, expect=1, saying="run this command again")
    prereg("run", study, saying="Run 2 is complete")
    assert not list(study.glob("signatures/.*"))


def test_a_run_keeps_its_lock_and_if_overtaken_its_outputs(tmp_path):
    study, go = tmp_path / "study", tmp_path / "go"
    script = f"import os, time\nprint('waiting')\nwhile not os.path.exists({str(go)!r}): time.sleep(0.02)\n"
    prereg("sign", make(study, script=script + SCRIPT))
    log = study / "results/logs/simulate.log"
    with subprocess.Popen([PREREG, "run", study], stderr=subprocess.PIPE, text=True) as runner:
        try:
            wait_until(lambda: log.exists() and log.read_text())
            shutil.rmtree(study / ".prereg")
            prereg("amend", study, "-m", "Meanwhile", expect=1, saying="Another prereg command is at work")
            store.add(study, rival(study, "elsewhere"))
        finally:
            go.touch()
        assert "stays unfinished" in runner.stderr.read()
    assert (study / "results/runs/001/seed.txt").read_text() == "20270102"
    prereg("verify", study, saying="unfinished, unfinished")
