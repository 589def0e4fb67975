"""A reader with Chromium and the built page, and no network."""

import os
import shutil
from contextlib import contextmanager

from click.testing import CliRunner
from playwright.sync_api import sync_playwright
from studies import CHECKOUT

from prereg.cli import main

PAGE = CHECKOUT / "dist/verify.html"
TEXTS = ("signer", "registration", "auditor", "endorser", "challenger")
# Each field for a file, and the command's option for it.
FILES = {
    "plan": "--registration",
    "certificate": "--audit",
    "endorsement": "--endorsement",
    "root": "--tsa-root",
}
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, or name it in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


class Reader:
    def __init__(self, browser, file=PAGE, **settings):
        self.page = browser.new_context(offline=True, **settings).new_page()
        self.page.set_default_timeout(180_000)
        self.requests, self.errors = [], []
        self.page.context.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(file.as_uri())

    def check(self, report, **fields):
        """Fill in the form with texts and lists of files, and return the verdict's exit code; None if the page could reach none."""
        self.page.set_input_files("#report", [])
        for name in TEXTS:
            if self.page.input_value(f"#{name}") != fields.get(name, ""):
                if not self.page.is_visible(f"#{name}"):
                    self.page.click("#more summary")
                self.page.fill(f"#{name}", fields.get(name, ""))
        for name in FILES:
            if fields.get(name) or self.page.input_value(f"#{name}"):
                self.page.set_input_files(f"#{name}", fields.get(name, []))
        self.page.set_input_files("#report", report)
        return self.exit_code()

    def exit_code(self):
        self.page.wait_for_selector("#verdict[data-exit-code], #verdict details")
        code = self.page.get_attribute("#verdict", "data-exit-code")
        return code and int(code)

    def text(self, selector):
        return self.page.text_content(selector)


def command(report, **fields):
    """The exit code and the lines of `prereg verify`, given the same. Files are called by their names alone."""
    words, paths = ["verify", str(report)], [report]
    for name, given in fields.items():
        for value in given if name in FILES else given.split():
            words += [FILES.get(name, f"--{name}"), str(value)]
        paths += given if name in FILES else []
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    output = result.output
    for path in paths:
        output = output.replace(str(path), path.name)
    return result.exit_code, output.splitlines()
