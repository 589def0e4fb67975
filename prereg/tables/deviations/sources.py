"""Whether a changed file can have changed the results. No file is run here."""

import ast
import re
import warnings
from functools import lru_cache
from pathlib import PurePosixPath

from prereg.protocol import FILE
from prereg.tables.deviations.rows import Version

_DOCUMENTS = ("readme", "license", "licence", "news", "changelog", "citation", "authors")
_TYPESET = (".md", ".html", ".htm", ".j2", ".jinja", ".bib")
_LARGEST = 1 << 18  # characters, of a script whose comments are told from its code
_ENCODING = re.compile(r"(?m)^[ \t\f]*#.*?coding[:=][ \t]*(?!utf-?8\s)\S")  # another can make a comment code
_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`(?:\\.|[^`\\])*+`"""
# For each language: its strings and comments, and the forms of quoting that this reading would get wrong.
_READINGS = {
    ".r": (rf"""{_QUOTED}|%[^%\n]*%|(?P<comment>#[^\n]*)|["'`].*""", r"""\b[rR]["']-*[(\[{]"""),
    ".sh": (rf"""{_QUOTED}|(?P<comment>^[ \t]*#(?!!)[^\n]*)|["'`].*""", r"<<|\\\n[ \t]*#|\\['\"]"),
    ".jl": (r""""(?:\\.|[^"\\])*+"|(?P<comment>^[ \t]*#[^\n]*)|".*""", r"""#=|=#|\"\"\"|'"'|`"""),
}


def is_document(name: str) -> bool:
    """Whether a file is for people to read, by its name: a README, a licence, notes in Markdown."""
    path = PurePosixPath(name.lower())
    return path.suffix == ".md" or (path.stem in _DOCUMENTS and path.suffix in ("", ".txt", ".rst", ".cff"))


def may_be_prose(name: str) -> bool:
    return is_document(name) or name.lower().endswith(_TYPESET)


def is_prose(name: str, old: Version, new: Version) -> bool:
    """Whether it is a document, the template or the bibliography, and no code has its name."""
    typeset = {n for v in (old, new) if v.plan for n in (v.plan.report.template, v.plan.report.bibliography)}
    is_for_people = is_document(name) or (name in typeset and may_be_prose(name))
    return is_for_people and name not in old.named_in_code | new.named_in_code


def has_same_code(name: str, old: Version, new: Version) -> bool:
    """Whether the two texts of a script differ only in comments and layout."""
    before, after = old.text(name), new.text(name)
    if before is None or after is None or not (name in old.files and name in new.files):
        return False
    code = _code(name, before)
    return code is not None and code == _code(name, after)


def code_changed(old: Version, new: Version) -> bool:
    """Whether anything changed that steps compute with, but for the seed and the number of replications."""
    if not (old.plan and new.plan):
        return True
    if any(getattr(old.plan, key) != getattr(new.plan, key) for key in ("steps", "study", "challenge")):
        return True
    changed = (n for n in {*old.files, *new.files} - {FILE} if old.files.get(n) != new.files.get(n))
    return not all(is_prose(name, old, new) or has_same_code(name, old, new) for name in changed)


@lru_cache(256)
def _code(name: str, text: str) -> str | None:
    """A script without its comments; or None if they cannot be told for certain."""
    suffix, text = PurePosixPath(name.lower()).suffix, text.replace("\r\n", "\n")
    if len(text) > _LARGEST or "\r" in text or "\ufffd" in text:
        return None
    if suffix == ".py":
        return _python(text)
    if suffix not in _READINGS or re.search(_READINGS[suffix][1], text):
        return None

    def kept(found: re.Match[str]) -> str:
        return "" if found["comment"] else repr(found[0])  # a string's own lines are no layout

    lines = re.sub(_READINGS[suffix][0], kept, text, flags=re.DOTALL | re.MULTILINE).split("\n")
    return "\n".join(filter(None, (line.strip(" \t") if suffix == ".r" else line for line in lines)))


def _python(text: str) -> str | None:
    if _ENCODING.search("\n".join([*text.split("\n", 2)[:2], ""])):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        for node in () if re.search(r"__doc__|getdoc", text) else ast.walk(tree):
            if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
                del node.body[0]
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
