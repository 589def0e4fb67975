"""Which files a .gitignore leaves out, against git itself."""

import os
import random
import shutil
import string
import subprocess

import pytest
from studies import make, prereg, rewrite, subjects, write

from prereg import protocol
from prereg.folder import selection

needs_git = pytest.mark.skipif(not shutil.which("git") and "CI" not in os.environ, reason="needs git")
LEAVES = ["x.csv", "keep.csv", "x.py", " x", "!x", "#x", *(f"x{last}" for last in "1\t ]-!^[*")]
FOLDERS = ["", "a/", "b/", "a/b/", "a/a/", "a/x/"]
PIECES = [
    *("a", "b", "x", "x", "x", "1", ".csv", ".py", "keep", "*", "*", "?", "/", "/", "/**/", "/***/"),
    *(" ", "\t", "\\", "\\ ", "\\*", "\\!", "\\#", "!", "#", "[", "]", "-", "^", "\r", "\f"),
    *("[ab]", "[!a]", "[^1]", "[]]", "[!]]", "[a-]", "[x-a]", "[\\]]", "[ -/]", "[/x]", "[!^]", "[\\!^]"),
    *("[[:digit:]]", "[![:alpha:]]", "[[:punct:]x]", "[[:space:]]", "[[:nope:]]", "[[:alpha]", "[a-c-x]"),
]
WHOLE = [
    *("*", "**", "!*/", "a/", "/b", "a/*", "a/**", "a/**/", "**/a", "**/", "/**", "/*", "/*/", "*/*"),
    *("**/*/", "*.csv", "keep.csv", "a/b/", "**/b/*.py", "x.*", "**/x.py"),
]


def agree(folder):
    listed = subprocess.check_output(
        ["git", "-c", "core.ignorecase=false", "ls-files", "-zo", "--exclude-per-directory=.gitignore"],
        cwd=folder,
    )
    rule, listing = selection.choose(folder, protocol.Files())
    later = selection.apply(folder, rule, ())
    return (
        {*listing.paths, *listing.refused}
        == {*later.paths, *later.refused}
        == set(listed.decode().split("\0")[:-1])
    )


def repository(folder, names):
    subprocess.run(["git", "init", "-q", write(folder, dict.fromkeys(names, ""))], check=True)
    return folder


def random_line(rng):
    line = rng.choice(WHOLE) if rng.random() < 0.2 else "".join(rng.choices(PIECES, k=rng.randint(1, 4)))
    if rng.random() < 0.2:
        line = rng.choice(["x", "**/", "/", "a/"]) + line
    return rng.choice(["", "", "!"]) + line


@needs_git
def test_random_patterns_are_read_as_git_reads_them(tmp_path):
    rng = random.Random(1)
    repository(tmp_path, [folder + leaf for folder in FOLDERS for leaf in LEAVES])
    for _ in range(300):
        ignores = {
            name: "\n".join(random_line(rng) for _ in range(rng.randint(0, 6)))
            for name in (".gitignore", "a/.gitignore")
        }
        assert agree(write(tmp_path, ignores)), ignores


@needs_git
def test_every_class_and_every_line_that_git_tolerates(tmp_path):
    names = [f"x{c}y" for c in string.printable if c not in "/\n\v\f" and c not in string.ascii_uppercase]
    repository(tmp_path, [*names, "xZz", "data/a", "Icon\r"])
    classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit"
    lines = [f"x[{sign}[:{name}:]]?" for name in classes.split() for sign in ("", "!")]
    for line in [*lines, "data\\", "!", "data\t", "data  ", "Icon\r\r", "\ufeffdata\r", "data//", "[data"]:
        assert agree(write(tmp_path, {".gitignore": line + "\n"})), line


def test_the_protocols_patterns_are_gits_too_but_a_void_one_is_refused(tmp_path):
    files = {"draft1.py": "", "draft.py": "", ".gitignore": "data\\\n!\n"}
    prereg("sign", make(tmp_path / "a", '[files]\nexclude = ["draft[[:digit:]].py"]', files=files))
    assert subjects(tmp_path / "a") == {"protocol.toml", "study.py", "draft.py", ".gitignore"}
    prereg(
        "sign", make(tmp_path / "b", "[files]\nexclude = ['data\\']"), expect=2, saying="can match nothing"
    )


def test_patterns_signed_by_the_first_release_keep_their_meaning(tmp_path):
    """It signed lines as they were written, dropped a trailing tab, and knew no classes."""
    prereg("sign", make(tmp_path))
    written = {"": ["notes.txt\t", "x[![:digit:]]"]}
    rewrite(
        tmp_path,
        "registration-001.json",
        lambda statement: statement["predicate"]["selection"].update(gitignore=written),
        resign=True,
    )
    prereg("verify", write(tmp_path, {"notes.txt": ""}))
    prereg("verify", write(tmp_path, {"xa": ""}), expect=1, saying="added: xa")
