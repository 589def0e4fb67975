"""A package: what it holds, what becomes of it on its way, and what its author could put in it."""

import hashlib
import io
import json
import shutil
import struct
import subprocess
import sys
import unicodedata
import warnings
import zipfile
from pathlib import Path

import pytest
import yaml
from studies import CHECK, PROTOCOL, finished, needs_r, new_key, prereg, write

from prereg.evidence import records
from prereg.evidence.records import PackageSeal
from prereg.folder import keyring, package_zip, store

CONTENTS, NUMBERS = "prereg-package.json", "tables-and-figures/numbers.csv"
TITLE = '<script>alert(1)</script> "x": #y'
AUTHOR = '[[author]]\nname = "First Author"\norcid = "0000-0002-1825-0097"\n'
ACCENTED = "modèle.py"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A packaged study, and the author's configuration beside it."""
    home = tmp_path_factory.mktemp("packaged")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        text = PROTOCOL.replace('"Coverage of the t interval"', json.dumps(TITLE)) + CHECK + AUTHOR
        finished(home / "study", files={"protocol.toml": text, "LICENSE": "Our terms.", ACCENTED: "x = 1\n"})
        prereg("package", home / "study", saying="Its licence is a copy of LICENSE")
    return home


@pytest.fixture
def package(home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    return home / "study/study.zip"


@pytest.fixture
def study(package, tmp_path):
    return shutil.copytree(package.parent, tmp_path / "study")


def contents(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, entries):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        warnings.catch_warnings(action="ignore"),
    ):
        for name, content in entries.items() if isinstance(entries, dict) else entries:
            archive.writestr(name, content)
    return path


def signed_again(path, inside, key=None, **fields):
    """As one who holds a key could make it."""
    old, key = (
        records.read_as(PackageSeal, "", inside[CONTENTS]),
        keyring.signing_key(key, path.parent / "none"),
    )
    listed = {
        name: hashlib.sha256(content).hexdigest() for name, content in inside.items() if name != CONTENTS
    }
    return zipped(
        path, inside | {CONTENTS: records.sign(old.predicate.model_copy(update=fields), listed, key).content}
    )


def test_it_holds_the_study_and_leaves_the_study_as_it_was(package, study, tmp_path):
    inside = contents(package)
    assert inside["report.pdf"] == (study / "results/report.pdf").read_bytes()
    assert inside["LICENCE.txt"] == b"Our terms."
    for name in ("study.py", "protocol.toml", "results/tables/cover.csv", "signatures/run-001.json"):
        assert inside[f"study/{name}"] == (study / name).read_bytes()
    assert b"0.951" in inside[NUMBERS]
    seconds = store.load(study).current_run.predicate.steps[0].seconds
    for words in (
        f"{seconds:.1f} seconds in run 1",
        "First Author",
        "CPython 3.",
        "numpy=",
        "Seed: 20270102",
    ):
        assert words in inside["README.txt"].decode()

    prereg("verify", study)
    prereg("sign", study, saying="Already registered")
    prereg("package", study, "--to", tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == package.read_bytes()


def test_it_replaces_only_a_package_and_never_joins_the_results(study):
    write(study.parent, {"data.zip": b"mine"})
    prereg("package", study, "--to", study.parent / "data.zip", expect=2, saying="is not a package")
    prereg("package", study, "--to", study / "results/x.zip", expect=2, saying="would break")
    prereg("package", study, "--to", study / "x.tar", expect=2, saying="ends in .zip")
    zipped(study / "other.zip", {"x": b""})
    prereg("verify", study, expect=1, saying="added: other.zip")


def test_a_file_that_changes_while_it_is_written_leaves_no_package(tmp_path):
    write(tmp_path, {"rows": b"new"})
    with pytest.raises(Exception, match="changed after it was verified"):
        package_zip.write(tmp_path / "x.zip", {"rows": package_zip.Member(tmp_path / "rows", "0" * 64)})
    assert [path.name for path in tmp_path.iterdir()] == ["rows"]


def test_a_stranger_verifies_explains_and_extracts_it(package, tmp_path, monkeypatch):
    (author,) = keyring.own_fingerprints()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    prereg("verify", package, expect=3)
    prereg(
        "verify", package, "--signer", new_key(tmp_path / "other"), expect=1, saying="not signed by the key"
    )
    prereg("verify", package, "--signer", author, saying=["yes  Package intact", "no   Package compared"])
    prereg("explain", package, "cover:1:cover", "--signer", author, saying="0.951")
    prereg("extract", package, tmp_path / "out", "--signer", author)
    prereg("verify", tmp_path / "out", "--signer", author)
    assert (tmp_path / "out/results/plan.pdf").read_bytes() == contents(package)["plan.pdf"]


def test_no_file_can_be_altered_dropped_or_doubled(package, tmp_path):
    inside = contents(package)
    for name, content in inside.items():
        others = {other: inside[other] for other in inside if other != name}
        for entries in (inside | {name: content + b" "}, others, [*inside.items(), (name, content)]):
            told = prereg("verify", zipped(tmp_path / "x.zip", entries), expect=1).output
            assert name in told
            assert "Verified" not in told


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        "study/x.pyc",
        "study/results/raw/x.parquet",
        "__MACOSX/x.py",
        "../x",
        "/x",
        "..\\x",
        ".git/config",
    ],
)
def test_no_file_can_be_added(package, tmp_path, name):
    prereg(
        "verify", zipped(tmp_path / "x.zip", contents(package) | {name: b"x"}), expect=1, saying="The package"
    )


def test_it_may_be_unzipped_and_zipped_again(package, tmp_path):
    inside, expected = contents(package), prereg("verify", package, "--json").output
    on_a_mac = {"Files/": b"", "__MACOSX/Files/._report.pdf": b"x", "Files/.DS_Store": b"x"}
    on_a_mac |= {unicodedata.normalize("NFD", f"Files/{name}"): inside[name] for name in reversed(inside)}
    on_windows = {f"a/b/{name}".replace("/", "\\"): content for name, content in inside.items()}
    for entries in (on_a_mac, on_windows):
        assert prereg("verify", zipped(tmp_path / "x.zip", entries), "--json").output == expected
    prereg(
        "verify", zipped(tmp_path / "x.zip", on_a_mac | {"README.txt": b"x"}), expect=1, saying="README.txt"
    )

    folder = write(tmp_path / "unzipped", inside)
    assert prereg("verify", folder, "--json").output == expected
    prereg("verify", folder / "study")
    prereg("verify", write(folder, {"study/study.py": "x"}), expect=1, saying="changed: study/study.py")


def test_what_another_program_would_unpack_otherwise_is_refused(package, tmp_path):
    inside, path = contents(package), tmp_path / "x.zip"
    others = [(name, content) for name, content in inside.items() if name != NUMBERS]
    link, renamed = zipfile.ZipInfo(NUMBERS), zipfile.ZipInfo(NUMBERS)
    link.external_attr = 0o120777 << 16
    renamed.extra = struct.pack("<HHBI", 0x7075, 6, 1, 0) + b"x"
    for entry, told in ((link, "as a link"), (renamed, "two names")):
        prereg("verify", zipped(path, [*others, (entry, inside[NUMBERS])]), expect=1, saying=told)

    with zipfile.ZipFile(zipped(path, inside), "a") as archive:
        archive.writestr("README.txt.new", b"unlisted")
        archive.filelist.pop()
    prereg("verify", path, expect=1, saying="does not account for")
    shorter = bytearray(package.read_bytes())
    shorter[18] ^= 1  # the packed size, in the first file's own header
    path.write_bytes(shorter)
    prereg("verify", path, expect=1, saying="does not account for")

    with zipfile.ZipFile(zipped(path, others), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(NUMBERS, inside[NUMBERS] + b"a further row")
        entry = archive.filelist[-1]
        entry.file_size, entry.CRC = len(inside[NUMBERS]), zipfile.crc32(inside[NUMBERS])
        archive.fp.seek(entry.header_offset)
        archive.fp.write(entry.FileHeader())
    prereg("verify", path, expect=1, saying="damaged")


def test_a_bomb_a_stump_and_another_zip_are_refused(package, tmp_path):
    with zipfile.ZipFile(zipped(tmp_path / "x.zip", contents(package)), "a") as archive:
        archive.writestr("bomb", b"")
        archive.filelist[-1].file_size = 2_000_000_000
    prereg("verify", tmp_path / "x.zip", expect=2, saying="over the limits")
    write(tmp_path, {"x.zip": package.read_bytes()[:-100]})
    prereg("verify", tmp_path / "x.zip", expect=1, saying="damaged")
    prereg("verify", zipped(tmp_path / "x.zip", {"a": b""}), expect=2, saying="not a package")


def test_its_author_cannot_sign_a_copy_that_the_report_does_not_carry(package, tmp_path):
    inside, path = contents(package), tmp_path / "x.zip"
    prereg("verify", signed_again(path, inside))
    for change, told in [
        ({"study/study.py": b"nicer code"}, "study/study.py"),
        ({"study/helper.py": b""}, "study/helper.py"),
        ({"study/results/raw/x.parquet": b""}, "results/raw/x.parquet"),
        ({"plan.pdf": inside["report.pdf"]}, "not of one study"),
        ({"report.pdf": inside["report.pdf"] + b" "}, "In the package, report.pdf"),
    ]:
        prereg("verify", signed_again(path, inside | change), expect=1, saying=told)


def test_nobody_else_can_sign_its_list(package, tmp_path):
    (author,), _ = keyring.own_fingerprints(), new_key(tmp_path / "key")
    signer = " ".join((tmp_path / "key.pub").read_text().split()[:2])
    path = signed_again(
        tmp_path / "x.zip", contents(package) | {NUMBERS: b""}, tmp_path / "key", signer=signer
    )
    prereg("verify", path, expect=3)
    prereg("verify", path, "--signer", author, expect=1, saying="not signed by the key")


def audited(target, folder, expect=0, saying=()):
    """Returns the options with which to verify it."""
    (author,), auditor = keyring.own_fingerprints(), new_key(folder.with_suffix(".key"))
    forms = (
        "--out",
        folder / "audit.json",
        "--html",
        folder / "audit.html",
        "--codecheck",
        folder / "codecheck.yml",
    )
    prereg(
        "audit",
        target,
        "--signer",
        author,
        "--key",
        folder.with_suffix(".key"),
        *forms,
        expect=expect,
        saying=saying,
    )
    return "--audit", folder / "audit.json", "--auditor", auditor


@pytest.mark.slow
def test_an_audit_makes_the_loose_files_again_and_confirms_only_that_package(package, tmp_path):
    inside = contents(package)
    options = audited(
        package, tmp_path / "honest", saying=["files made again, and equal", "pages of plan.pdf"]
    )
    prereg("verify", package, *options, saying="yes  Package compared")
    prereg("verify", package.parent / "results/report.pdf", *options)

    page = (tmp_path / "honest/audit.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<strong>Confirmed</strong>" in page
    checked = yaml.safe_load((tmp_path / "honest/codecheck.yml").read_text())
    author = {"name": "First Author", "ORCID": "0000-0002-1825-0097"}
    assert checked["paper"] == {"title": TITLE, "authors": [author], "reference": None}
    assert (checked["codechecker"], checked["report"], checked["certificate"]) == (
        [{"name": None}],
        None,
        None,
    )
    assert (
        {"study/results/tables/cover.csv", NUMBERS}
        <= {one["file"] for one in checked["manifest"]}
        <= set(inside)
    )

    change = {NUMBERS: inside[NUMBERS].replace(b"0.88", b"0.95"), "README.txt": b"All is well."}
    forged = signed_again(tmp_path / "x.zip", inside | change | {"tables-and-figures/table-9.csv": b"1"})
    prereg("verify", forged, *options, expect=4, saying=["no   Package compared", "not of this package"])
    options = audited(forged, tmp_path / "forged", expect=1, saying=[*change, "table-9.csv"])
    prereg("verify", forged, *options, expect=1, saying="no   Package compared")
    assert "<strong>Contradicted</strong>" in (tmp_path / "forged/audit.html").read_text()

    elsewhere = signed_again(tmp_path / "x.zip", inside | change, product="0" * 64)
    audited(elsewhere, tmp_path / "elsewhere", expect=4, saying="other software made them")


def simulated(folder, language):
    prereg("init", folder, "--example", language)
    text = (folder / "protocol.toml").read_text().replace("replications = 2000", "replications = 8")
    write(folder, {"protocol.toml": text})
    prereg("sign", folder)
    prereg("run", folder, "--jobs", 1)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", pytest.param("r", marks=needs_r)])
def test_the_readme_computes_one_replication_from_rows_that_only_the_package_has(
    language, tmp_path, monkeypatch
):
    import pandas as pd

    monkeypatch.setattr("prereg.verify.carrying.LARGEST_WITH_ROWS", 0)
    study = simulated(tmp_path / "study", language)
    prereg("package", study, saying="A licence. The study has none")
    inside = contents(study / "study.zip")
    readme = inside["README.txt"].decode()
    assert "no licence" in readme
    assert not [name for name in inside if name.startswith("LICEN")]

    part = readme.partition("To compute one replication")[2].partition("The conditions are listed")[0]
    commands = "\n".join(line for line in part.splitlines() if line.startswith("  "))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("R_LIBS", str(write(tmp_path / "library", {"none": ""})))
    folder = write(tmp_path / "unzipped", inside)
    printed = subprocess.run(
        ["sh", "-ec", commands], cwd=folder, capture_output=True, text=True, check=True
    ).stdout
    rows = pd.read_parquet(io.BytesIO(inside["study/results/raw/simulation.parquet"]))
    numbers = [float(word) for word in printed.split() if word.lstrip("-").replace(".", "", 1).isdigit()]
    for estimate in rows[(rows.condition == rows.condition[0]) & (rows.replication == 0)].estimate:
        assert pytest.approx(estimate, abs=1e-5) in numbers
    if language == "python":
        audited(folder, tmp_path / "audit", saying="48 of 48 replications")


@pytest.mark.slow
def test_a_private_input_keeps_back_the_raw_rows_and_itself(tmp_path):
    write(tmp_path, {"terms.md": "Our terms."})
    prereg("init", study := tmp_path / "study")
    text = (study / "protocol.toml").read_text().replace("replications = 2000", "replications = 4")
    write(study, {"protocol.toml": text, "patients.csv": "id\nSECRET\n"})
    prereg("sign", study)
    prereg("run", study, "--jobs", 1)
    prereg("package", study, "--licence", tmp_path / "terms.md", saying="patients.csv")
    inside = contents(study / "study.zip")
    assert inside["LICENCE.md"] == b"Our terms."
    assert not [name for name, content in inside.items() if "/raw/" in name or b"SECRET" in content]
    assert "These inputs are private" in inside["README.txt"].decode()
    prereg("verify", study / "study.zip")


@pytest.mark.slow
def test_a_run_time_is_that_of_the_run_which_did_the_work(tmp_path):
    study = simulated(tmp_path / "study", "python")
    text = (study / "protocol.toml").read_text()
    for change in (text.replace("= 8", "= 10"), text.replace("= 8", "= 10").replace("three 95%", "3 95%")):
        prereg("amend", write(study, {"protocol.toml": change}), "-m", "A change")
        prereg("run", study, "--jobs", 1)
    prereg("package", study)
    first, second, third = (attempt.end.predicate.steps[0] for attempt in store.load(study).attempts)
    assert third.kept_from == 2
    readme = " ".join(contents(study / "study.zip")["README.txt"].decode().split())
    assert f"{first.seconds:.1f} seconds in run 1, with --jobs 1; that run computed 144 of the 180" in readme
    assert f"{second.seconds:.1f} seconds in run 2, with --jobs 1; that run computed 36 of the 180" in readme
    assert "in run 3" not in readme
