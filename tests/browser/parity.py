"""The page says what the command says: of every PDF that the other tests verified, and of odd signatures."""

import json

import pytest
from browser.reader import FILES, command
from edwards import KEYS
from forging import edit, sign_again
from py_arkworks_bls12381 import G1Point
from stamping import Authority
from studies import CHECK, CHECKOUT, PROTOCOL, finished, make, new_key, prereg, write

from prereg.evidence import beacon, envelope, keys, seal, stamps
from prereg.folder import keyring, store

RECORDED = sorted(CHECKOUT.glob("build/pdfs/*/*/case.json"))
LEFT_OPEN = ("Dated by a third party", "Seed unpredictable")

# Every text that the page shows about a study, apart from the transcript.
SHOWN = """() => {
  for (let more; (more = document.querySelector("#verdict .more button, #study > :not(#files) .more button")); ) more.click();
  return [...document.querySelectorAll("#verdict, #study:not([hidden]) > :not([hidden]):not(#files)")]
    .map((part) => part.textContent).join("");
}"""


def squeezed(text):
    return "".join(text.split())


def assert_alike(reader, report, **fields):
    code, printed = command(report, **fields)
    assert reader.check(report, **fields) == code, reader.text("#verdict")
    transcript = reader.text("#transcript").splitlines()
    assert len(transcript) == len(printed)
    for here, there in zip(transcript, printed, strict=True):
        if "not checked here" in here:
            assert any(f"no   {title}" in here and f"no   {title}" in there for title in LEFT_OPEN)
        else:
            assert here == there

    shown, lines = squeezed(reader.page.evaluate(SHOWN)), reader.text("#transcript").splitlines()
    if reader.page.is_visible("#study") and code:  # the page has its own words for the closing error
        lines = lines[: max(place for place, line in enumerate(lines) if not line.startswith(" "))]
    for line in lines:
        if line != "Findings:" and line != "Declared failures:":
            wanted = line.strip().removeprefix("- ")
            assert squeezed(wanted.removeprefix("no ") if "not checked here" in line else wanted) in shown
    return code


def test_the_altered_pdfs_were_recorded():
    tests = {json.loads(path.read_text())["test"].partition("[")[0] for path in RECORDED}
    assert "test_a_bad_archive_is_refused_even_under_the_real_key" in tests, "Run `make test` first."


@pytest.mark.parametrize("case", RECORDED, ids=lambda path: json.loads(path.read_text())["test"])
def test_a_pdf_of_the_test_suite(reader, case):
    files = {field: sorted(case.parent.glob(f"{field}-*")) for field in FILES}
    (report,) = case.parent.glob("report-*")
    assert_alike(reader, report, **json.loads(case.read_text())["texts"], **files)


@pytest.mark.parametrize(
    "name",
    ["signatures/reference/report", *(f"tests/released/{name}" for name in ("first", "second", "small"))],
)
def test_a_released_report_with_its_key_with_none_and_with_another(reader, name):
    report = CHECKOUT / f"{name}.pdf"
    public = report.with_name("signer.pub") if "reference" in name else report.with_suffix(".pub")
    signers = " ".join(map(keys.fingerprint, public.read_text().splitlines()))
    assert assert_alike(reader, report, signer=signers) == 0
    assert assert_alike(reader, report) == 3
    assert assert_alike(reader, report, signer="SHA256:" + "A" * 43) == 1


@pytest.mark.parametrize("name", KEYS)
def test_a_seal_with_an_odd_signature(reader, tmp_path, name):
    key, holds = KEYS[name]
    sealed = seal.find("", (CHECKOUT / "tests/released/small.pdf").read_bytes())
    line = envelope.decode(sealed.record.content)
    payload = line.payload.replace(sealed.record.predicate.signer.encode(), keys.public_line(key).encode())
    closing = envelope.seal(payload, key).encode(keys.fingerprint(keys.public_line(key)))
    write(tmp_path, {"odd.pdf": sealed.pages + seal._closing(sealed.pages, closing)})
    assert assert_alike(reader, tmp_path / "odd.pdf") == (3 if holds else 1)


def promising(folder, number):
    protocol = PROTOCOL.replace('"20270102"', f'{{ beacon = "quicknet", round = {number} }}')
    prereg("sign", write(make(folder), {"protocol.toml": protocol}))
    return folder


def negated(signature):
    return bytes((-G1Point.from_compressed_bytes(signature)).to_compressed_bytes())


ROUNDS = {
    "the beacon's": lambda signature: signature,
    "negated": negated,
    "the point at infinity": lambda _: b"\xc0" + bytes(47),
    "outside the group": lambda _: b"\x80" + bytes(47),
    "not marked as compressed": lambda signature: bytes([signature[0] & 0x7F]) + signature[1:],
    "cut short": lambda signature: signature[:-1],
}


@pytest.mark.parametrize("name", ROUNDS)
def test_a_round_of_the_beacon(reader, reference, tmp_path, monkeypatch, name):
    real = json.loads((reference / "beacon/quicknet.json").read_text())["rounds"][1]
    signature = ROUNDS[name](bytes.fromhex(real["signature"]))
    study = promising(tmp_path / "study", real["round"])
    write(tmp_path, {"round.json": beacon.stored(real["round"], signature)})
    with monkeypatch.context() as author:  # whose own copy of the tool accepts anything
        author.setattr(beacon.primitives, "bls_holds", lambda *_: True)
        prereg("run", study, "--beacon", tmp_path / "round.json")
        prereg("report", study)
    (signer,) = keyring.own_fingerprints()
    code = assert_alike(reader, study / "results/report.pdf", signer=signer)
    assert code == (0 if name == "the beacon's" else 1)


@pytest.mark.parametrize("fault", [None, "for other bytes", "cut short"])
def test_a_time_stamp_is_refused_alike_and_counts_only_under_a_trusted_root(
    reader, tmp_path, monkeypatch, fault
):
    authority, study = Authority(tmp_path / "authority"), make(tmp_path / "study")
    prereg("sign", study)
    digest = store.load(study).newest.digest
    good = authority.stamp(digest)
    stamp = {None: good, "for other bytes": authority.stamp("ab" * 32), "cut short": good[:-9]}[fault]
    write(study, {"signatures/registration-001.tsr": stamp})
    with monkeypatch.context() as author:
        judge = stamps.judge
        author.setattr(stamps, "judge", lambda _, message, trusted: judge(good, message, trusted))
        prereg("run", study)
        prereg("report", study)
    (signer,) = keyring.own_fingerprints()
    assert assert_alike(reader, study / "results/report.pdf", signer=signer) == (1 if fault else 0)
    if not fault:
        assert "could not confirm who signed" in reader.text("#verdict")
        assert reader.text("#grades li:has-text('Dated by') .answer") == "not checked here"
        assert reader.text("#grades li:has-text('Seed unpredictable') .answer") == "no"
        assert_alike(reader, study / "results/report.pdf", signer=signer, root=[authority.root])
        assert reader.text("#grades li:has-text('Dated by') .answer") == "yes"


@pytest.mark.parametrize(("verdict", "code"), [("contradicted", 1), ("inconclusive", 4)])
def test_an_audit_that_does_not_confirm(reader, tmp_path, verdict, code):
    study, auditor = finished(tmp_path / "study", CHECK), new_key(tmp_path / "auditor")
    if verdict == "contradicted":
        edit(study, "tables/cover.csv", "0.88", "0.95")
        sign_again(study, report=False)
    certificate, (signer,) = tmp_path / "c.json", keyring.own_fingerprints()
    options = "--signer", signer, "--key", tmp_path / "auditor", "--out", certificate
    prereg("audit", study, *options, expect=1 if verdict == "contradicted" else 0)
    prereg("report", study)  # after the audit, which therefore did not see its pages
    given = {"signer": signer, "auditor": auditor, "certificate": [certificate]}
    assert assert_alike(reader, study / "results/report.pdf", **given) == code
    assert verdict in reader.text("#verdict h2")
    assert reader.page.get_attribute("#verdict", "class") != "good"
