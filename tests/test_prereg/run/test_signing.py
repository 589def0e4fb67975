import base64
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import unicodedata

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
from studies import PREREG, PROTOCOL, finished, make, needs, new_key, prereg, statement, subjects, write

from prereg.folder import keyring


def test_signing_twice_changes_nothing_and_a_change_points_to_amend(tmp_path):
    make(tmp_path)
    prereg("sign", tmp_path, saying="leaves these sections empty: aims")
    first = (tmp_path / "signatures/registration-001.json").read_bytes()
    prereg("sign", tmp_path, saying="Already registered")
    write(tmp_path, {"more.py": ""})
    prereg("sign", tmp_path, expect=1, saying=["prereg amend", "added: more.py"])
    assert [path.read_bytes() for path in (tmp_path / "signatures").glob("*.json")] == [first]


def test_an_amendment_gives_its_reason_its_files_and_its_timing(tmp_path):
    finished(tmp_path, files={"old.py": ""})
    prereg("amend", tmp_path, "-m", "none", expect=2, saying="nothing to amend")
    (tmp_path / "old.py").rename(tmp_path / "new.py")
    write(tmp_path, {"protocol.toml": PROTOCOL + "\n"})
    prereg("amend", tmp_path, "-m", " ", expect=2, saying="needs a reason")
    for unprintable in ("a \x1b[0m", "caf\udce9"):
        prereg("amend", tmp_path, "-m", unprintable, expect=2, saying="control character")
    prereg("amend", tmp_path, "-m", "A better name")
    assert statement(tmp_path, "registration-002.json")["predicate"]["amendment"] == {
        "reason": "A better name",
        "changed": ["protocol.toml"],
        "added": ["new.py"],
        "removed": ["old.py"],
        "after_a_run_started": True,
    }
    prereg(
        "verify",
        tmp_path,
        saying=["registration 2 supersedes it", "after results were known: “A better name”"],
    )
    prereg("report", tmp_path, expect=1, saying="no complete run")


def test_what_is_left_out_is_shown_and_not_signed(tmp_path):
    unsigned = [
        ".git/HEAD",
        ".env",
        ".Renviron",
        ".RData",
        "a/.DS_Store",
        "__pycache__/x.pyc",
        "results/old.csv",
    ]
    unsigned += ["env/pyvenv.cfg", "env/lib/x.py", "renv/library/x", "data/big.csv", "notes/draft.md"]
    signed = {".gitignore": "data/\n", "a/results/kept.csv": "", ".Rprofile": ""}
    make(tmp_path, '[files]\nexclude = ["notes/"]', files=dict.fromkeys(unsigned, "") | signed)
    shown = [".env (secret)", "data/ (ignored by .gitignore)", "env/ (environment)", "inputs = "]
    prereg("sign", tmp_path, saying=shown)
    assert subjects(tmp_path) == {"protocol.toml", "study.py", *signed}


def test_ignored_data_can_be_an_input_and_stays_private(tmp_path):
    files = {
        ".gitignore": "data/",
        "data/a.csv": "1",
        "data/.env": "",
        "data/x.py": "",
        "b.csv": "",
        "c.csv": "",
    }
    make(tmp_path, '[files]\ninputs = ["data/"]\npublish = ["c.csv", "data/"]', files=files | {"n.ipynb": ""})
    prereg("sign", tmp_path)
    assert "data/.env" not in subjects(tmp_path)
    private = [".gitignore", "b.csv", "data/a.csv", "data/x.py", "n.ipynb"]
    assert statement(tmp_path)["predicate"]["hash_only"] == private
    shutil.rmtree(tmp_path / "data")
    prereg("verify", tmp_path, saying=["2 absent, not checked", "data/a.csv"])
    prereg("run", tmp_path, expect=1, saying=["needs every signed file", "data/a.csv"])


REFUSALS = {
    "id: it holds a private key": lambda d: new_key(d / "id"),
    "cloud.json: it holds a private key": lambda d: (
        new_key(d.parent / "id")
        and write(d, {"cloud.json": json.dumps({"key": (d.parent / "id").read_text()})})
    ),
    "out: it is a link that leaves the study": lambda d: (d / "out").symlink_to(d.parent),
    "gone: it is a link to nothing": lambda d: (d / "gone").symlink_to("nowhere"),
    "loop: it is a link to a folder that contains it": lambda d: (d / "loop").symlink_to("."),
    "Study.py: its name differs only by letter case from study.py": lambda d: write(d, {"Study.py": ""}),
    "A: its name differs only by letter case from a": lambda d: write(d, {"a/x": "", "A/y": ""}),
    "different Unicode forms": lambda d: write(
        d, {unicodedata.normalize(form, "é.py"): "" for form in ("NFC", "NFD")}
    ),
    "big.csv: it is a Git LFS pointer": lambda d: write(
        d, {"big.csv": "version https://git-lfs.github.com/spec/v1\n"}
    ),
    "lib: it is an empty submodule": lambda d: write(d, {".gitmodules": '[submodule "lib"]\n\tpath = lib\n'}),
    "pipe: it is not a regular file": lambda d: os.mkfifo(d / "pipe"),
    "holds a control character": lambda d: write(d, {"two\nlines": ""}),
    "d.csv: it is declared under [files] inputs": lambda d: make(d, '[files]\ninputs = ["d.csv"]'),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that tells such names apart")
@pytest.mark.parametrize("cause", REFUSALS)
def test_sign_refuses_by_name(tmp_path, cause):
    folder = make(tmp_path / "study")
    REFUSALS[cause](folder)
    prereg("sign", folder, expect=2, saying=cause)
    assert not (folder / "signatures").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROTOCOL.replace("title", "titel"), "unknown key 'titel'; did you mean 'title'?"),
        (PROTOCOL.replace("command", "comand"), "step[1]: unknown key 'comand'; did you mean 'command'?"),
        (PROTOCOL.replace('["python", "study.py"]', '"python study.py"'), "write a list of words"),
        (PROTOCOL.replace('"20270102"', "1.5"), "write a whole number"),
        (PROTOCOL.replace("simulate", "../x"), "step[1].name"),
        (PROTOCOL + PROTOCOL[PROTOCOL.index("[[") :], "more than one step is called 'simulate'"),
        ("title = ", "not valid TOML"),
        ("a = " + "[" * 5000, "protocol.toml"),
        (PROTOCOL.encode("utf-16"), "not UTF-8"),
        (PROTOCOL + '[[check]]\nid="a"\ntitle="a"\ntable="a"\nrule="open(1)"', "check[1].rule: the rule"),
        (PROTOCOL + '[[finding]]\nid="a"\ntable="a"\ncase=[{text="It is 0.95."}]', "no typed number"),
    ],
    ids=range(11),
)
def test_a_mistake_in_the_protocol_is_named(tmp_path, text, message):
    prereg("sign", write(tmp_path, {"protocol.toml": text}), expect=2, saying=message)


def test_a_protocol_saved_on_windows_is_read_and_signed_as_it_is(tmp_path):
    write(
        tmp_path,
        {"protocol.toml": "\ufeff" + PROTOCOL.replace("\n", "\r\n").replace('"20270102"', "20270102")},
    )
    prereg("sign", tmp_path)
    assert statement(tmp_path)["predicate"]["seed"] == "20270102"
    prereg("verify", tmp_path)


def test_the_default_key_is_private_and_never_inside_a_study(tmp_path, monkeypatch):
    prereg("sign", make(tmp_path / "a"))
    assert keyring.default_path().stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "b/config"))
    prereg("sign", make(tmp_path / "b"), expect=2, saying="inside the study")
    assert not (tmp_path / "b/config").exists()


@needs("ssh-keygen")
def test_an_authors_own_ssh_key_signs(tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "id"], check=True)
    printed = subprocess.check_output(["ssh-keygen", "-lf", tmp_path / "id.pub"], text=True).split()[1]
    folder = make(tmp_path / "study")
    prereg("sign", folder, "--key", tmp_path / "id", saying=printed)
    prereg("run", folder, "--key", tmp_path / "id")
    prereg("verify", folder, "--signer", printed)
    prereg("sign", make(tmp_path / "other"), "--key", tmp_path / "id.pub", expect=2, saying="is a public key")
    assert not keyring.default_path().exists()


def test_a_passphrase_needs_a_terminal(tmp_path):
    new_key(tmp_path / "id", b"secret")
    prereg("sign", make(tmp_path / "study"), "--key", tmp_path / "id", expect=2, saying="has a passphrase")


def test_records_name_no_person_or_place_and_securesystemslib_accepts_them(tmp_path):
    new_key(tmp_path / "id")
    folder = make(tmp_path / "study", script="raise SystemExit('a private complaint')")
    prereg("sign", folder, "--key", tmp_path / "id")
    prereg("run", folder, "--key", tmp_path / "id", expect=1)
    public = base64.b64decode((tmp_path / "id.pub").read_text().split()[1])[-32:]
    records = list((folder / "signatures").glob("*.json"))
    assert len(records) == 3
    for path in records:
        sealed = Envelope.from_dict(json.loads(path.read_text()))
        key = SSlibKey(next(iter(sealed.signatures)), "ed25519", "ed25519", {"public": public.hex()})
        assert sealed.verify([key], 1)
        text = sealed.payload.decode() + (folder / "signatures/signer.pub").read_text()
        for private in (
            str(tmp_path),
            sys.prefix,
            "someone@",
            "complaint",
            f'"{getpass.getuser()}"',
            f'"{socket.gethostname()}"',
        ):
            assert private not in text


def test_an_envelope_in_url_safe_base64_verifies_but_a_seal_keeps_its_one_form(tmp_path):
    def url_safe(content):
        document = json.loads(content)
        for holder, field in ((document, "payload"), (document["signatures"][0], "sig")):
            holder[field] = base64.urlsafe_b64encode(base64.b64decode(holder[field])).decode().rstrip("=")
        return json.dumps(document, separators=(",", ":")).encode()

    prereg("report", finished(tmp_path, "[files]\nexclude = ['??????>>>>>>']"))
    path, report = tmp_path / "signatures/registration-001.json", tmp_path / "results/report.pdf"
    path.write_bytes(url_safe(path.read_bytes()))
    assert {"-", "_"} <= set(json.loads(path.read_text())["payload"])
    prereg("verify", tmp_path)
    line = report.read_bytes().rpartition(b"%prereg-seal ")[2].splitlines()[0]
    report.write_bytes(report.read_bytes().replace(line, url_safe(line)))
    prereg("verify", report, expect=1, saying="changed after its seal")


def test_help_loads_no_heavy_library():
    found = subprocess.run(
        [sys.executable, "-X", "importtime", PREREG, "--help"], capture_output=True, text=True
    )
    assert all(command in found.stdout for command in ("sign", "verify", "report", "pilot"))
    assert not any(library in found.stderr for library in ("numpy", "pydantic", "weasyprint"))


@pytest.mark.parametrize(
    "words",
    [
        ("run", "--jobs", 1, "--jobs=2"),
        ("amend", "-m", "One", "--message", "Two"),
        ("summarise", "x.csv", "--estimate", "a", "--estimate", "b"),
        ("challenge", "seal", "x.toml", "--key", "a", "--key", "b"),
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(words):
    prereg(*words, expect=2, saying="is given more than once")


def test_an_empty_output_folder_is_there_for_the_pilot_the_run_and_the_audit(tmp_path):
    (make(tmp_path, script="open('output/x.csv', 'w').write('a')") / "output").mkdir()
    for command in ("pilot", "sign", "run", "report"):
        prereg(command, tmp_path)
    assert (tmp_path / "results/output/x.csv").read_text() == "a"
    prereg("audit", tmp_path / "results/report.pdf", saying="Confirmed")
