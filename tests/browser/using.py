"""The page in a reader's hands: the form, the keyboard, a phone, and studies that are hostile or huge."""

import base64
import gzip
import re
import shutil
import socket
import zipfile

import pytest
from browser.reader import PAGE, Reader, command
from playwright.sync_api import expect
from studies import CHECK, SCRIPT, finished, make, new_key, prereg, write

from prereg.folder import keyring, store

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
LARGE = """
rows = (f"{n},m{n % 7},{n / 8}\\n" for n in range(150_000))
pathlib.Path("results/tables/large.csv").write_text("id,method,value\\n" + "".join(rows))
pathlib.Path("results/tables/odd.csv").write_text("<i>name</i>,n\\n" + MARKUP + ",1\\n")
""".replace("MARKUP", repr(MARKUP))
CITED = "<p>{{ cite('large', 'value', '.1f', id=1) }} {{ cite('odd', 'n', '.0f') }}</p>"
FILES = {
    "body.html": CITED,
    "<b>name.py": f"# {MARKUP}\n# \u202eevil\n",
    "long.py": "x = 1; " * 400_000,
    "blank.txt": "\n" * 5_000_000,
    "picture.png": b"\x89PNG\0",
}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """The study's folder, its report and its key."""
    base = tmp_path_factory.mktemp("author")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(base / "config"))
        extra = CHECK.replace("Intervals cover", MARKUP)
        extra += '[files]\npublish = ["*"]\n[report]\ntemplate = "body.html"'
        study = finished(base / "study", extra, SCRIPT + LARGE, FILES)
        prereg("report", study)
        (key,) = keyring.own_fingerprints()
    return study, study / "results/report.pdf", key


def open_file(reader, name):
    reader.page.get_by_role("button", name=name, exact=True).click()
    expect(reader.page.locator("#viewer-place")).not_to_have_text("Reading…")


def test_the_policy_allows_no_address_of_any_kind():
    policy = re.search(r'Content-Security-Policy" content="([^"]+)"', PAGE.read_text())[1]
    sources = {source for rule in policy.split("; ") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {s for s in sources if not s.startswith("'sha256-")} == {"'none'", "'wasm-unsafe-eval'", "blob:"}


def test_neither_the_page_nor_its_worker_can_connect(browser):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        send = f"""() => new Promise((resolve) => {{
          const request = new XMLHttpRequest();
          request.onloadend = resolve;
          request.timeout = 5000;
          request.open("GET", "http://127.0.0.1:{listener.getsockname()[1]}/");
          request.send();
        }})"""
        page = browser.new_page()
        with page.expect_worker() as started:
            page.goto(PAGE.as_uri())
        page.evaluate(send)
        started.value.evaluate(send)
        page.close()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_runtime_that_does_not_start_gives_no_verdict(browser, author, tmp_path):
    junk = base64.b64encode(gzip.compress(b"no WebAssembly")).decode()
    write(tmp_path, {"verify.html": re.sub(r'(?<=id="embedded-wasm">)[^<]+', junk, PAGE.read_text())})
    reader = Reader(browser, tmp_path / "verify.html")
    assert reader.check(author[1], signer=author[2]) is None
    assert "No verdict" in reader.text("#verdict")
    reader.page.context.close()


def test_a_verdict_never_outlives_what_it_was_given_for(reader, author):
    _, report, key = author
    assert reader.check(report) == 3
    assert "anyone could have signed it" in reader.text("#verdict")
    reader.page.fill("#signer", f" “{key}”. ")
    assert reader.exit_code() == 0
    reader.page.fill("#signer", key[:-1])
    assert reader.exit_code() == 2
    assert not reader.page.is_visible("#study")
    reader.page.fill("#signer", key)
    reader.page.press("#signer", "Enter")
    reader.page.fill("#signer", "SHA256:" + "A" * 43)  # while the right key is being tried
    assert reader.exit_code() == 1
    reader.page.set_input_files("#report", [])
    assert reader.page.get_attribute("#verdict", "data-exit-code") is None


@pytest.mark.parametrize("typed", ["my password", "...", "/given/report/report.pdf", "SHA256:", "ab" * 32])
def test_what_is_no_fingerprint_is_bad_input(reader, author, typed):
    assert reader.check(author[1], signer=typed) == 2
    assert "fingerprint" in reader.text("#verdict")


def test_a_pinned_registration_and_a_certificate_count(reader, author, tmp_path):
    study, report, key = author
    assert reader.check(report, signer=key, registration=store.load(study).newest.digest) == 0
    assert reader.check(report, signer=key, registration="ab" * 32) == 1
    auditor = new_key(tmp_path / "auditor")
    prereg("audit", report, "--signer", key, "--key", tmp_path / "auditor", "--out", tmp_path / "c.json")
    assert reader.check(report, certificate=[tmp_path / "c.json"], signer=key, auditor=auditor) == 0
    assert "its audit is confirmed" in reader.text("#verdict h2")
    reader.page.click("#clear")
    assert reader.exit_code() == 0
    assert "audit" not in reader.text("#verdict h2")


def test_a_dropped_file_is_checked_whatever_its_name(reader, author, tmp_path):
    assert reader.check(write(tmp_path, {"empty.pdf": ""}) / "empty.pdf") == 2
    dropped = reader.page.evaluate_handle(
        """(content) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], "<b>é 報告 (1)"));
          return transfer;
        }""",
        base64.b64encode(author[1].read_bytes()).decode(),
    )
    reader.page.dispatch_event("h1", "drop", {"dataTransfer": dropped})
    assert reader.exit_code() == 3


def test_a_studys_text_stays_text(reader, author):
    reader.check(author[1])
    assert "fail 1 of" in reader.text("#verdict")
    assert MARKUP in reader.text("#failures")
    for name in ("odd", "<b>name.py"):
        open_file(reader, name)
        assert MARKUP in reader.text("#viewer-content")
        assert reader.page.locator("main img, main b, main i").count() == 0
    assert "# \\u202eevil" in reader.text("#viewer-content")


def test_large_files_are_filtered_and_shown_a_page_at_a_time(reader, author):
    page, place = reader.page, reader.page.locator("#viewer-place")
    reader.check(author[1])
    open_file(reader, "large")
    expect(place).to_have_text("150,000 rows. Page 1 of 1,500.")
    page.fill("#row-filter", "method=M3 14999")
    wanted = [n for n in range(150_000) if n % 7 == 3 and "14999" in f"{n},{n / 8}"]
    expect(place).to_have_text(f"{len(wanted)} of 150,000 rows match.")
    assert page.locator("#viewer tbody td:nth-of-type(1)").all_text_contents() == list(map(str, wanted))
    open_file(reader, "long.py")
    page.click("#next")
    expect(place).to_contain_text("Page 2 of")
    assert len(reader.text("#viewer-content")) < 200_000
    for name in ("picture.png", "blank.txt"):
        open_file(reader, name)
        expect(place).to_contain_text("is not text, or is too large")


def test_by_keyboard_alone_on_a_phone(browser, author):
    _, report, key = author
    reader = Reader(browser, viewport={"width": 320, "height": 640})
    page, keys = reader.page, reader.page.keyboard
    keys.press("Tab")
    with page.expect_file_chooser() as chooser:
        keys.press("Space")
    chooser.value.set_files(report)
    keys.press("Tab")
    keys.type(key)
    keys.press("Enter")
    assert reader.exit_code() == 0
    expect(page.locator("#verdict h2")).to_be_in_viewport()
    for _ in range(3):  # past the search field and the heading, to the first table
        keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("#viewer-name")).to_be_focused()
    expect(page.locator("#viewer-content")).to_contain_text("0.951")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.context.close()


def test_a_plan_and_the_report_that_was_amended_after_it(reader, tmp_path):
    study = make(tmp_path / "study", CHECK)
    prereg("sign", study)
    prereg("plan", study)
    shutil.copy(next(study.rglob("plan.pdf")), tmp_path)
    prereg("run", study)
    write(study, {"protocol.toml": (study / "protocol.toml").read_text().replace("0.95 - 3", "0.85 - 3")})
    prereg("amend", study, "-m", "The rule was too strict")
    prereg("run", study)
    prereg("report", study)
    (key,), report = keyring.own_fingerprints(), study / "results/report.pdf"

    assert reader.check(tmp_path / "plan.pdf", signer=key) == 0
    assert "It vouches for no result" in reader.text("#verdict")
    assert not reader.page.is_visible("#findings")
    assert reader.check(report, signer=key) == 0
    assert "was amended" in reader.text("#verdict")
    for words in ("The rule was too strict", "D1", "0.95 - 3", "0.85 - 3"):
        assert words in reader.text("#deviations")
    pinned = {"signer": key, "plan": [tmp_path / "plan.pdf"]}
    assert reader.check(report, **pinned) == command(report, **pinned)[0] == 1


def test_a_package_gets_the_verdict_of_the_command(reader, tmp_path):
    study = finished(tmp_path / "study", CHECK)
    prereg("package", study)
    (key,) = keyring.own_fingerprints()
    assert reader.check(study / "study.zip", signer=key) == 0
    assert "Package intact" in reader.page.inner_text("body")
    with zipfile.ZipFile(study / "study.zip", "a") as archive:
        archive.writestr("notes.txt", "added")
    assert reader.check(study / "study.zip", signer=key) == 1
    assert "added: notes.txt" in reader.page.inner_text("body")
