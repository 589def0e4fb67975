"""A reader with Chromium and the built page, and no network."""

import os
import shutil
from contextlib import chdir, contextmanager

from click.testing import CliRunner
from playwright.sync_api import sync_playwright
from studies import CHECKOUT

from prereg.cli import main

PAGE = CHECKOUT / "dist/verify.html"
TEXTS = ("signer", "registration", "auditor", "challenger")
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
    def __init__(self, browser, **settings):
        self.page = browser.new_context(offline=True, **settings).new_page()
        self.page.set_default_timeout(180_000)
        self.requests, self.errors = [], []
        self.page.context.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(PAGE.as_uri())

    def check(self, report, certificate=None, **fields):
        """Fill in the form, and return the verdict's exit code; None if the page could reach none."""
        self.page.set_input_files("#report", [])
        for name in TEXTS:
            if self.page.input_value(f"#{name}") != fields.get(name, ""):
                if not self.page.is_visible(f"#{name}"):
                    self.page.click("#more summary")
                self.page.fill(f"#{name}", fields.get(name, ""))
        self.page.set_input_files("#certificate", certificate or [])
        self.page.set_input_files("#report", report)
        return self.exit_code()

    def exit_code(self):
        self.page.wait_for_selector("#verdict[data-exit-code], #verdict details")
        code = self.page.get_attribute("#verdict", "data-exit-code")
        return code and int(code)

    def text(self, selector):
        return self.page.text_content(selector)


def command(report, certificate=None, **fields):
    """The exit code and the output of `prereg verify`, given the same."""
    words = ["verify", report.name, *(["--audit", str(certificate)] if certificate else [])]
    for name, typed in fields.items():
        for value in typed.split():
            words += [f"--{name}", value]
    with chdir(report.parent):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
    return result.exit_code, result.output.rstrip("\n")
