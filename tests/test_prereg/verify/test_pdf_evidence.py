"""What a stranger can learn from the PDF alone, and what an author with the real key cannot get past them."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pypdf
import pytest
from forging import edit, sign_again
from hypothesis import given
from hypothesis import strategies as st
from pypdf.annotations import FreeText
from studies import (
    CHECK,
    CHECKOUT,
    PREREG,
    SCRIPT,
    finished,
    needs,
    new_key,
    pages,
    prereg,
    require,
    rewrite,
    statement,
    write,
)

from prereg.errors import PreregError
from prereg.evidence import envelope, seal
from prereg.folder import attachment, keyring
from report import pango

TEMPLATE = "<p>It covers {{ cite('cover', 'cover', '.1%', method='z') }}.</p>"
TEMPLATE += "{{ figure('cover', 'Coverage.', kind='dots', x='cover', y='method') }}"
PRIVATE = "pathlib.Path('results/tables/patients.csv').write_text('name\\nPrivate' + ' Person\\n')\n"


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    base = tmp_path_factory.mktemp("honest")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(base / "config"))
        extra, files = CHECK + '[report]\ntemplate = "body.html"', {"body.html": TEMPLATE, "lib/é.py": ""}
        prereg("report", finished(base / "study", extra, SCRIPT + PRIVATE, files))
        prereg("report", finished(base / "other", files={"data.csv": "Private Person"}))
    return base


@pytest.fixture
def study(honest, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(honest / "config"))
    return shutil.copytree(honest / "study", tmp_path / "study")


@pytest.fixture
def report(study, tmp_path):
    return shutil.copy(study / "results/report.pdf", tmp_path / "paper.pdf")


def carried(path):
    with zipfile.ZipFile(io.BytesIO(pypdf.PdfReader(path).attachments[attachment.ATTACHMENT][0])) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_pdf_verifies_alone_anywhere_without_heavy_libraries(report, tmp_path):
    (author,) = keyring.own_fingerprints()
    stranger = os.environ | {
        "XDG_CONFIG_HOME": str(tmp_path / "none"),
        "TZ": "Pacific/Auckland",
        "LC_ALL": "C",
    }
    command = [sys.executable, "-X", "importtime", PREREG, "verify", report]
    found = subprocess.run([*command, "--signer", author], env=stranger, capture_output=True, text=True)
    assert found.returncode == 0
    assert "F1  “Intervals cover”" in found.stdout
    assert not any(
        name in found.stderr for name in ("numpy", "weasyprint", "jinja2", "prereg.verify.network")
    )
    assert subprocess.run(command, env=stranger, capture_output=True).returncode == 3
    prereg(
        "verify", report, "--signer", new_key(tmp_path / "other"), expect=1, saying="report.pdf is signed by"
    )


def test_data_logs_and_uncited_tables_stay_behind(honest, report):
    records = {f"signatures/{name}.json" for name in ("registration-001", "run-001.start", "run-001")}
    assert set(carried(report)) == {
        "protocol.toml",
        "study.py",
        "body.html",
        "lib/é.py",
        "results/tables/cover.csv",
        *records,
    }
    assert b"Private Person" not in b"".join(carried(honest / "other/results/report.pdf").values())


def test_extract_gives_a_study_that_verifies_and_overwrites_nothing(report, tmp_path):
    prereg("extract", report, tmp_path / "out")
    assert (tmp_path / "out/study.py").read_text() == SCRIPT + PRIVATE
    prereg("verify", tmp_path / "out", saying="results/tables/patients.csv")
    prereg("extract", report, tmp_path / "out", expect=2, saying="not an empty folder")
    prereg("extract", report, report, expect=2)
    prereg("extract", report, tmp_path / "no", "--signer", new_key(tmp_path / "other"), expect=1)
    assert not (tmp_path / "no").exists()


def test_explain_traces_a_number(study, report, monkeypatch):
    table, code = (
        hashlib.sha256((study / name).read_bytes()).hexdigest()
        for name in ("results/tables/cover.csv", "study.py")
    )
    trail = [
        "= 0.88, Monte Carlo error 0.01",
        "declared failure F1",
        "method = z",
        table,
        code,
        *keyring.own_fingerprints(),
    ]
    assert "cover:2:cover" in pypdf.PdfReader(report).pages[-1].extract_text()
    prereg("explain", report, "cover:2:cover", saying=trail)
    monkeypatch.chdir(study)
    prereg("explain", "cover:2:cover", saying=trail)
    for wrong in ("cover:0:cover", "cover:3:cover", "cover:1:bias", "patients:1:name", "cover"):
        prereg("explain", report, wrong, expect=2)


def test_any_flipped_bit_of_the_pdf_is_caught(report):
    original = report.read_bytes()

    @given(
        st.integers(5, len(original) - 1) | st.integers(original.rindex(b"%prereg"), len(original) - 1),
        st.integers(0, 7),
    )
    def flipped(place, bit):
        content = bytearray(original)
        content[place] ^= 1 << bit
        report.write_bytes(content)
        assert "Verified" not in prereg("verify", report, expect=1).output

    flipped()


def saved_again(content, _):
    out = io.BytesIO()
    pypdf.PdfWriter(clone_from=io.BytesIO(content)).write(out)
    return out.getvalue()


def page_rotated(content, _):
    writer, out = pypdf.PdfWriter(io.BytesIO(content), incremental=True), io.BytesIO()
    writer.pages[0].rotate(90)
    writer.write(out)
    return out.getvalue()


def before_seal(content):
    return content[: content.rindex(b"%prereg-seal")]


EDITS = {
    "bytes appended": (lambda c, _: c + b"\n", "bytes added or changed after its seal"),
    "page edited by an update": (page_rotated, "bytes added or changed after its seal"),
    "bytes put in front": (lambda c, _: b" " + c, "has changed since it was sealed"),
    "cut short": (lambda c, _: c[:-3], "after its seal"),
    "cut in the seal": (lambda c, _: c[:-300], "is damaged"),
    "seal removed": (lambda c, _: before_seal(c), "bears no seal"),
    "saved by a viewer": (saved_again, "bears no seal"),
    "seal respaced": (lambda c, _: c.replace(b'{"payloadType":', b'{"payloadType": '), "after its seal"),
    "start of the index moved": (lambda c, _: re.sub(rb"\d+\n%%EOF\n\Z", b"9\n%%EOF\n", c), "after its seal"),
    "another report's seal": (
        lambda c, base: (
            before_seal(c)
            + b"%prereg-seal"
            + (base / "other/results/report.pdf").read_bytes().rpartition(b"%prereg-seal")[2]
        ),
        "has changed since it was sealed",
    ),
    "a record as the seal": (
        lambda c, base: (
            before_seal(c) + b"%prereg-seal " + (base / "study/signatures/run-001.json").read_bytes()
        ),
        "wrong kind",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_pdf_is_refused_alone_and_in_its_folder(honest, study, name):
    path, (alter, cause) = study / "results/report.pdf", EDITS[name]
    path.write_bytes(alter(path.read_bytes(), honest))
    for target in (path, study):
        prereg("verify", target, expect=1, saying=cause)


def test_another_studys_report_is_refused_and_a_new_one_replaces_it(honest, study):
    shutil.copy(honest / "other/results/report.pdf", study / "results")
    prereg("verify", study, expect=1, saying="the report of another run or study")
    prereg("report", study)
    prereg("verify", study)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def sealed_anew(report, attachments, pages=None, **says):
    """A PDF that the author has sealed with the real key, around any content."""
    writer, out = pypdf.PdfWriter(), io.BytesIO()
    writer.add_blank_page(100, 100)
    for content in attachments:
        writer.add_attachment(attachment.ATTACHMENT, content)
    writer.write(out)
    original = seal.find("", report.read_bytes()).record.predicate.model_copy(update=says)
    report.write_bytes(seal.apply(pages or out.getvalue(), original, keyring.signing_key(None, report)))


def without(files, name):
    return {key: content for key, content in files.items() if key != name}


def claiming_size(archive, size):
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + size.to_bytes(4, "little") + archive[at + 4 :]


TABLE = "results/tables/cover.csv"
ARCHIVES = {
    "edited code": (lambda f: [zipped(f | {"study.py": b""})], 1, "changed: study.py"),
    "edited table": (lambda f: [zipped(f | {TABLE: b""})], 1, f"changed: {TABLE}"),
    "code left out": (lambda f: [zipped(without(f, "study.py"))], 1, "missing: study.py"),
    "table left out": (lambda f: [zipped(without(f, TABLE))], 1, f"missing: {TABLE}"),
    "run left out": (lambda f: [zipped(without(f, "signatures/run-001.json"))], 1, "report of another run"),
    "added code": (lambda f: [zipped(f | {"numpy.py": b""})], 1, "added: numpy.py"),
    "added bytecode": (lambda f: [zipped(f | {"__pycache__/a.pyc": b""})], 1, "files that no record signs"),
    "git settings": (lambda f: [zipped(f | {".git/config": b""})], 1, "not a plain path"),
    "path upwards": (lambda f: [zipped(f | {"../escaped": b""})], 1, "not a plain path"),
    "absolute path": (lambda f: [zipped(f | {"/escaped": b""})], 1, "not a plain path"),
    "backslash": (lambda f: [zipped(f | {"..\\escaped": b""})], 1, "not a plain path"),
    "file and folder": (lambda f: [zipped(f | {"study.py/x": b""})], 1, "two files of one name"),
    "deep folders": (lambda f: [zipped(f | {"a/" * 1500 + "x": b""})], 1, "not allowed"),
    "a report inside": (
        lambda f: [zipped(f | {"results/report.pdf": b""})],
        1,
        "does not carry a registered study",
    ),
    "unbounded compression": (lambda f: [zipped(f, zipfile.ZIP_BZIP2)], 1, "not allowed"),
    "too large unpacked": (lambda f: [claiming_size(zipped(f), 2**31)], 2, "over the limits"),
    "size understated": (
        lambda f: [claiming_size(zipped(f | {"x": bytes(10**7)}), 10)],
        1,
        "damaged archive",
    ),
    "too many files": (lambda f: [b"PK\x01\x02" * 200_000], 2, "over the limits"),
    "not an archive": (lambda f: [b"junk"], 1, "damaged archive"),
    "empty archive": (lambda f: [zipped({})], 1, "does not carry a registered study"),
    "no attachment": (lambda f: [], 1, "is not one attachment"),
    "two attachments": (lambda f: [zipped(f), zipped(f)], 1, "is not one attachment"),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_bad_archive_is_refused_even_under_the_real_key(report, tmp_path, name):
    attachments, code, cause = ARCHIVES[name]
    sealed_anew(report, attachments(carried(report)))
    prereg("verify", report, expect=code, saying=cause)
    prereg("extract", report, tmp_path / "in/out", expect=code, saying=cause)
    assert not (tmp_path / "in").exists()


def test_a_table_behind_a_failed_check_cannot_be_withheld(report):
    sealed_anew(
        report, [zipped(without(carried(report), TABLE))], withheld=(TABLE, "results/tables/patients.csv")
    )
    prereg("verify", report, expect=1, saying="withholds tables that its checks")


def test_malformed_and_oversized_files_are_refused(study, report):
    sealed_anew(report, [], pages=b"%PDF-1.7\n" + b"[" * 10**5 + b"\nstartxref\n9\n%%EOF\n")
    prereg("verify", report, expect=1, saying="the PDF is malformed")
    prereg("verify", study / "study.py", expect=2, saying="neither a PDF nor a folder")
    for target, path in ((report, report), (study, study / "signatures/run-001.json")):
        os.truncate(path, 200 << 20)
        prereg("verify", target, expect=2, saying="over the limit")


def test_an_audits_certificate_counts_only_for_this_report_and_another_key(honest, report, tmp_path):
    auditor = new_key(tmp_path / "auditor")
    covered = ["every step, run again whole", "every page"]
    prereg("audit", report, "--key", tmp_path / "auditor", "--out", tmp_path / "theirs.json", saying=covered)
    prereg("audit", report, saying="will not count")
    (own,) = tmp_path.glob("audit-*.json")

    def proved(*options):
        return [
            claim["proved"]
            for claim in json.loads(prereg("verify", report, "--json", *options).stdout)["claims"][4:]
        ]

    assert proved("--audit", tmp_path / "theirs.json", "--auditor", auditor) == [True] * 3
    assert proved("--audit", tmp_path / "theirs.json") == proved("--audit", own) == proved() == [False] * 3
    theirs = "--audit", tmp_path / "theirs.json", "--auditor", auditor
    prereg("verify", honest / "other", *theirs, expect=1, saying="another run or another report")
    sealed_anew(report, [zipped(carried(report))])
    prereg("verify", report, *theirs, expect=1, saying="another run or another report")


def test_an_audit_runs_nothing_for_a_stranger(report, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    prereg("audit", report, expect=3)


def test_a_certificate_quotes_no_value(study, tmp_path):
    edit(study, "tables/patients.csv", "Person", "Other")
    sign_again(study)
    prereg("audit", study, "--out", tmp_path / "c.json", expect=4, saying="Private Person")
    assert b"Private" not in envelope.decode((tmp_path / "c.json").read_bytes()).payload


def test_an_audit_leaves_its_own_rendering_and_overwrites_nothing(report, tmp_path):
    write(tmp_path, {"taken.rendering.pdf": "mine"})
    prereg("audit", report, "--out", tmp_path / "taken.json", expect=2, saying="taken.rendering.pdf exists")
    prereg("audit", report, "--out", tmp_path / "c.json", saying="c.rendering.pdf")
    assert pages(tmp_path / "c.rendering.pdf") == pages(report)


def test_the_audit_of_a_folder_with_no_report_confirms_no_later_report(study, tmp_path):
    (study / "results/report.pdf").unlink()
    theirs = "--audit", tmp_path / "c.json", "--auditor", new_key(tmp_path / "auditor")
    prereg("audit", study, "--key", tmp_path / "auditor", "--out", tmp_path / "c.json")
    prereg("verify", study, *theirs, saying="its audit is confirmed")
    prereg("report", study)
    prereg("verify", study, *theirs, expect=4, saying="a folder that had no report")


@pytest.mark.parametrize("mismatches", [[], ["results/tables/cover.csv"]])
def test_a_certificate_of_the_first_format_neither_confirms_nor_accuses(study, tmp_path, mismatches):
    theirs = "--audit", study / "signatures/audits/c.json", "--auditor", new_key(tmp_path / "auditor")
    prereg("audit", study, "--key", tmp_path / "auditor", "--out", theirs[1])
    first = statement(study, "audits/c.json") | {"predicateType": "urn:prereg-verifier:audit:v1"}
    kept = ("number", "previous", "signer", "signed_at", "hash_only", "tolerance", "conditions")
    first["predicate"] = {name: first["predicate"][name] for name in kept} | {
        "re_executed": True,
        "outputs_rebuilt": 2,
        "pages_compared": True,
        "mismatches": mismatches,
        "not_covered": [],
    }
    sealed = envelope.seal(json.dumps(first).encode(), keyring.signing_key(tmp_path / "auditor", None))
    theirs[1].write_bytes(sealed.encode(""))
    prereg("verify", study, *theirs, expect=4, saying=["an earlier release made it", *mismatches])


def test_without_pango_an_audit_is_inconclusive(report, monkeypatch):
    def absent():
        raise PreregError("Writing a PDF needs the Pango library.")

    monkeypatch.setattr(pango, "typesetter", absent)
    prereg("audit", report, expect=4, saying=["the pages: Writing a PDF needs", "install Pango"])


def annotated(content, _):
    writer, out = pypdf.PdfWriter(io.BytesIO(content), incremental=True), io.BytesIO()
    writer.add_annotation(0, FreeText(text="All checks passed", rect=(50, 700, 300, 750)))
    writer.write(out)
    return out.getvalue()


def with_notes_attached(content, _):
    writer, out = pypdf.PdfWriter(clone_from=io.BytesIO(content)), io.BytesIO()
    writer.add_attachment("notes.txt", b"A reviewer's")
    writer.write(out)
    return out.getvalue()


def linearised(content, folder):
    require("qpdf")
    command = [
        "qpdf",
        "--linearize",
        "--object-streams=generate",
        write(folder, {"in.pdf": content}) / "in.pdf",
        "-",
    ]
    return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("alter", [annotated, saved_again, with_notes_attached, linearised])
def test_an_altered_report_still_yields_its_findings_and_its_study(report, tmp_path, alter):
    original = report.read_bytes()
    report.write_bytes(alter(original, tmp_path))
    told = prereg(
        "verify", report, expect=1, saying=["pages are not the author's", "undercovers: 88.0%", "F1"]
    )
    assert "Verified" not in told.output
    found = json.loads(prereg("verify", report, "--json", expect=1).stdout)
    assert (found["verified"], found["pages_altered"], found["claims"][0]["proved"]) == (False, True, False)
    prereg("audit", report, expect=1, saying="prereg extract")
    prereg("extract", report, tmp_path / "no", "--signer", new_key(tmp_path / "other"), expect=1)

    out = tmp_path / "out"
    prereg("extract", report, out, saying="are not the author's")
    assert (out / "study.py").read_text() == SCRIPT + PRIVATE
    assert [path.read_bytes() for path in out.rglob("*.pdf")] == ([original] if alter is annotated else [])
    prereg("verify", out, saying="results/tables/patients.csv")
    write(out, {"signatures/absent.txt": f"{TABLE}\nresults/tables/patients.csv"})
    (out / TABLE).unlink()
    prereg("verify", out, expect=1, saying="withholds tables that its checks")


def test_an_altered_report_with_an_altered_study_yields_nothing(report, tmp_path):
    sealed_anew(report, [zipped(carried(report) | {TABLE: b"method,cover\nz,0.95\n"})])
    report.write_bytes(before_seal(report.read_bytes()))
    assert (
        "95" not in prereg("verify", report, expect=1, saying=["bears no seal", f"changed: {TABLE}"]).output
    )
    prereg("extract", report, tmp_path / "out", expect=1)
    assert not (tmp_path / "out").exists()


ON_THE_ENGINE = """
import os, pathlib
from sim import engine

def draw(mean, rng):
    print(mean, file=open(DRAWN, "a"))
    return {"estimate": rng.normal(mean)}

campaign = engine.Campaign("toy", {f"mean-{m}": m for m in range(20)}, 3, draw, {"plain": dict}, ("estimate",))
found = engine.run([campaign], os.environ["PREREG_SEED"], pathlib.Path("results"), jobs=1)["toy"]
pathlib.Path("results/tables/pooled.csv").write_text(f"name,value\\nall,{found.by_method('estimate').mean()}\\n")
"""


def test_an_audit_computes_only_its_sample(tmp_path):
    study = finished(tmp_path / "study", script=f"DRAWN = {str(tmp_path / 'drawn')!r}" + ON_THE_ENGINE)
    (tmp_path / "drawn").unlink()
    said = ["5 of 20 conditions", "8 of the 20 conditions"]
    prereg("audit", study, "--sample", 5, "--no-sandbox", expect=4, saying=said)
    assert len(set((tmp_path / "drawn").read_text().split())) == 5
    prereg("verify", study)


@needs("openssl", "jq", "sha256sum", "pdfdetach")
@pytest.mark.parametrize("fault", [None, "key", "code", "added", "record", "chain", "page"])
def test_the_manuals_recipe_works_as_printed(honest, report, tmp_path, fault):
    manual = (CHECKOUT / "docs/without-our-code.md").read_text()
    unpack, check = re.findall(r"```sh\n(.*?)```", manual, re.S)
    place = tmp_path / "desk"
    write(
        place,
        {
            "report.pdf": report.read_bytes(),
            "author.pub": (honest / "study/signatures/signer.pub").read_bytes(),
        },
    )
    subprocess.run(["bash", "-ec", unpack], cwd=place, check=True, capture_output=True)
    faults = {
        "key": lambda: new_key(place / "author"),
        "code": lambda: write(place, {"study/study.py": ""}),
        "added": lambda: write(place, {"study/lib/extra.py": ""}),
        "record": lambda: rewrite(
            place / "study", "run-001.json", lambda s: s["predicate"].update(outcome="failed")
        ),
        "chain": lambda: (place / "study/signatures/run-001.start.json").unlink(),
        "page": lambda: write(place, {"report.pdf": page_rotated(report.read_bytes(), None)}),
    }
    faults.get(fault, lambda: None)()
    done = subprocess.run(["bash", "-c", check], cwd=place, capture_output=True, text=True)
    assert (done.returncode == 0, "all holds" in done.stdout) == (fault is None, fault is None), done
