"""Follows docs/tutorial.md: saves its files, types its commands, and compares what they print with the page.

After rewording a message, put the fresh output on the page, and read the difference:

    REWRITE_TUTORIAL=1 .venv/bin/pytest tests/test_tutorial.py; git diff docs/tutorial.md

A file is a code block after the words "Save this as `NAME`:". A command is a line that starts with "$ " in a
``console`` block. It must succeed, unless the next command is ``echo $?``.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PAGE = CHECKOUT / "docs/tutorial.md"
BLOCK = re.compile(
    r"Save this as `(?P<name>[^`]+)`:\n\n```\w+\n(?P<content>.*?)^```|^```console\n(?P<session>.*?)^```",
    re.S | re.M,
)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)  # and the lines that it prints
IDENTIFIERS = (r"SHA256:[A-Za-z0-9+/]{43}", r"\b[0-9a-f]{64}\b")  # fingerprints, digests
# Dates, durations, and the kind of sandbox that this machine has.
VARYING = re.compile(
    r"(?m)\d{4}-\d\d-\d\d \d\d:\d\d UTC|\b\d+ (?:s|minutes)\b|^Time: .*|^Sandbox: (?!none).*"
)


class Terminal:
    """A shell that keeps its folder, its exported variables and its last exit code between commands."""

    def __init__(self, folder):
        self.state = folder / "shell-state"
        self.state.write_text("")
        self.start = folder
        self.printed = ""

    def type(self, command):
        script = f"""source "$0"
            {command}
            code=$?
            {{ export -p; printf 'cd %q\\n(exit %d)\\n' "$PWD" $code; }} > "$0"
            exit $code"""
        done = subprocess.run(
            ["bash", "-c", script, self.state],
            cwd=self.start,
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.printed += done.stdout
        return done

    def save(self, name, content):
        Path(self.type("pwd").stdout.strip(), name).write_text(content, encoding="utf-8")


def translate(text, source, target):
    """The text, with the nth distinct fingerprint or digest of ``source`` replaced by the nth of ``target``.

    Masking them would hide a page that shows the author's key where the editor's belongs.
    """
    for pattern in IDENTIFIERS:
        old, new = (dict.fromkeys(re.findall(pattern, whole)) for whole in (source, target))
        for one, other in zip(old, new, strict=False):
            text = text.replace(one, other)
    return text


def follow(page, terminal):
    """The page as it would be with today's output. It keeps its own identifiers, which its picture shows too."""

    def play(block):
        if block["name"]:
            terminal.save(block["name"], block["content"])
            return block[0]
        session = ""
        for match in COMMAND.finditer(block["session"]):
            command, shown = match.groups()
            done = terminal.type(translate(command, page, terminal.printed))
            may_fail = block["session"].startswith("$ echo $?\n", match.end())
            assert done.returncode == 0 or may_fail, f"{command}\n{done.stdout}"
            fresh = translate(done.stdout, terminal.printed, page)
            is_same = VARYING.sub("…", fresh) == VARYING.sub("…", shown)
            session += f"$ {command}\n{shown if is_same else fresh}"
        return f"```console\n{session}```"

    return BLOCK.sub(play, page)


def test_the_commands_print_what_the_page_shows(tmp_path):
    page = PAGE.read_text(encoding="utf-8")
    fresh = follow(page, Terminal(tmp_path))
    assert (tmp_path / "editor/audit.json").is_file()
    if os.environ.get("REWRITE_TUTORIAL"):
        PAGE.write_text(fresh, encoding="utf-8")
    assert fresh == PAGE.read_text(encoding="utf-8"), "REWRITE_TUTORIAL=1 puts the fresh output on the page."


def test_the_readme_quotes_the_tutorials_output():
    (session,) = re.findall(r"```console\n(.*?)```", (CHECKOUT / "README.md").read_text("utf-8"), re.S)
    quoted = {line for line in session.splitlines() if not line.startswith(("$ ", "…"))}
    assert quoted
    assert quoted <= set(PAGE.read_text(encoding="utf-8").splitlines())
