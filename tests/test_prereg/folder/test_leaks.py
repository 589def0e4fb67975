"""Secrets in files that travel. Every value here is made up, and opens nothing."""

import hashlib

import pytest
from studies import CHECKOUT, make, new_key, prereg, statement, write

from prereg.folder import leaks, manifest

HEX = hashlib.sha256(b"made up").hexdigest()
LEAKS = [
    ("a.py", f"DB = 'postgresql://user:{HEX[:20]}@db.example/records'"),
    ("a.py", "DB = 'mysql://user:Sun!shine$9@db.example/records'"),
    ("a.py", "connect(user='me', password='sunshine')"),
    ("a.py", 'DB_PASSWORD: str = "Summer 2024!"'),
    ("a.py", 'os.environ["PGPASSWORD"] = "hunter22"'),
    ("a.py", f'settings = {{"api_key": "{HEX[:24]}"}}'),
    ("a.py", f'aws_secret_access_key = "{HEX[:40]}"'),
    ("a.py", f'client("AKIA{HEX[:16].upper()}")'),
    ("a.py", 'connect("host=db user=me password=hunter22")'),
    ("a.py", f'get("https://data.example/rows?api_key={HEX[:32]}&n=1")'),
    ("a.R", 'password <- "hunter22"'),
    ("a.R", 'odbcDriverConnect("DSN=trial;UID=me;PWD=hunter22;")'),
    ("a.R", f'redcap_read(uri, token = "{HEX[:32].upper()}")'),
    ("a.R", 'setwd("C:\\\\Users\\\\ann\\\\study")'),
    ("a.R", 'read.csv("C:/Users/ann/a.csv")'),
    (".Rprofile", f'Sys.setenv(GITHUB_PAT = "ghp_{HEX[:36]}")'),
    ("a.sh", "export PGPASSWORD=hunter22"),
    ("a.sh", "cd /gpfs/home/ann/study"),
    ("a.sas", "libname db odbc user=me password=hunter22;"),
    ("requirements.txt", f"--extra-index-url https://user:{HEX[:20]}@packages.example/simple"),
    ("requirements.txt", f"git+https://{HEX[:40]}@code.example/a/b.git"),
    ("requirements.txt", "tool @ file:///Users/ann/tool"),
    ("environment.yml", "prefix: /home/ann/miniconda3/envs/sim"),
]
HARMLESS = f"""\
seed = "{HEX}"; digest = "sha256:{HEX}"
numpy==2.2.0 --hash=sha256:{HEX}
tool @ git+https://code.example/a/b.git@{HEX[:40]}
tool @ git+ssh://git@code.example/a/b.git
six @ file:///home/conda/feedstock_root/build_artifacts/six_1620240208055/work
"Hash": "{HEX[:32]}", "URL": "https://lab.example/home/ann/tool", "Repository": "https://lab.example:8080/a@b"
password = os.environ["DB_PASSWORD"]; password = getpass("Password: "); password = None
connect(host="db", password=password, token=token)
password <- Sys.getenv("PASSWORD"); pwd <- getwd(); pwd <- "results"; pwd = "/scratch/run1"
url = f"postgresql://{{user}}:{{password}}@db/records"; "https://me:${{TOKEN}}@db"; "db://%s:%s@host"
paste0("host=db password=", password, " port=", port)
example = "postgresql://user:password@host/db"; password = "<yours>"; password = "********"
password_file = "secret.txt"; password = "DB_PASSWORD"; {{"password": "Enter your password"}}
secret = "treatment_arm"; token = "bootstrap"; file_pat = "run_[0-9]+"; api_key = ""
APACHEIIScore = "ASIAGLKVTRESNPQWDFHM"; folder = "data/home/visits"; home = "~/data"
"""


@pytest.mark.parametrize(("name", "line"), LEAKS, ids=range(len(LEAKS)))
def test_a_leak_is_found_on_its_line_unless_it_is_allowed(name, line):
    text = f"# İstanbul\n\n{line}\n{line}  # pragma: allowlist secret\n{line}"
    for encoded in (text.encode(), text.replace("\n", "\r\n").encode("utf-16")):
        assert [leak.line for leak in leaks.scan(name, encoded)] == [3, 5]


def test_ordinary_code_and_lock_files_raise_no_alarm():
    assert leaks.scan("a.py", HARMLESS.encode()) == []
    assert leaks.scan("a.sh", b'PGPASSWORD=$PASS psql\nPASSWORD="$(cat f)"\nOLDPWD=$PWD\nPASSWORD=$1') == []
    assert "uv.lock" in manifest.build(CHECKOUT).files


def test_a_private_key_is_found_anywhere(tmp_path):
    new_key(tmp_path / "id")
    found = leaks.scan("log.txt", b"0\n" * 600_000 + (tmp_path / "id").read_bytes())
    assert [str(leak) for leak in found] == ["log.txt:600001: it holds a private key"]


def test_sign_amend_and_pilot_name_the_line_and_never_the_secret(tmp_path):
    leaking = {"db.R": '\npassword <- "hunter22"', "environment.yml": "prefix: /home/hunter22/env"}
    for command in (["sign"], ["pilot"], ["amend", "-m", "why"]):
        if "amend" in command:
            prereg("sign", write(tmp_path, dict.fromkeys(leaking, "")))
        folder = make(tmp_path, files=leaking)
        refusal = prereg(*command, folder, expect=2, saying=["db.R:2", "environment.yml:1", leaks.ALLOW])
        assert "hunter22" not in refusal.output


def test_only_what_travels_is_scanned_and_a_profile_travels(tmp_path):
    secret = 'password <- "hunter22"'
    files = {"private.R": secret, "notes.txt": secret, ".Rprofile": secret, "renv/settings.json": "{}"}
    inputs = '[files]\ninputs = ["private.R"]\n'
    refusal = prereg("sign", make(tmp_path, inputs, files=files), expect=2, saying=".Rprofile:1")
    assert refusal.output.count("it holds") == 1
    prereg("sign", make(tmp_path, inputs + "# pragma: allowlist secret .Rprofile:2\n"), expect=2)
    prereg("sign", make(tmp_path, inputs + "# pragma: allowlist secret .Rprofile:1\n"))
    assert statement(tmp_path)["predicate"]["hash_only"] == ["notes.txt", "private.R"]
