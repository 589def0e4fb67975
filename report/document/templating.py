"""Jinja, for the tool's pages and a study's template. In Markdown it is kept away from TeX, and from pandoc's ``{#id}``."""

import re
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from prereg.protocol import legibility
from report.citing.subject import TEMPLATES
from report.document.markdown_syntax import FORMULA_OR_LITERAL, tex_of

_BRACE = "\ue007"  # stands for a brace that is not Jinja's, while the template runs
_PIECE = re.compile(
    FORMULA_OR_LITERAL.pattern
    + r"""
    | ^[ \t]* (?P<alone> \{% (?:(?!%\}).)*+ ) (?<![-+]) %\} [ \t]*\n
    | \{\{ .*? (?:\}\}|\Z) | \{% .*? (?:%\}|\Z)
    | (?P<comment> <!-- .*? (?:-->|\Z) )
    | (?P<id> \{\# (?= [\w:.-]+ (?:[ ][^{}\#\n]*)? \} ) )
    | \{\# .*? (?:\#\}|\Z)
    """,
    re.MULTILINE,
)
_CALL = re.compile(r"\{\{-?\s*(cite|setting|label|ref)\(|(?<![a-zA-Z}^_])\{\{\s[^{}]*\s\}\}")


def own(**filters: Callable[..., Any]) -> Environment:
    """For the tool's own templates, which can quote and shorten an author's text."""
    frame = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    frame.filters |= {"quoted": legibility.quoted, "bounded": legibility.bounded, **filters}
    return frame


def sandbox(is_markdown: bool = False) -> ImmutableSandboxedEnvironment:
    """Markdown is escaped afterwards, as it is read."""
    return ImmutableSandboxedEnvironment(autoescape=not is_markdown, undefined=StrictUndefined)


def guarded(markdown: str) -> str:
    """A template in Markdown as Jinja should read it, with the same numbers of lines."""
    markdown = re.sub(r"\r\n?", "\n", markdown)
    if re.match(r"---\n\w[\w-]*:", markdown):
        raise TemplateSyntaxError(
            "a template takes no YAML header; the title and authors are the protocol's", 1
        )
    return _PIECE.sub(_guard, markdown)


def unguarded(rendered: str) -> str:
    return rendered.replace(_BRACE, "{")


def _guard(piece: re.Match[str]) -> str:
    if tex := tex_of(piece):
        if _CALL.search(tex):
            raise TemplateSyntaxError(
                "{{ }} cannot print inside a formula; close the formula first, as in $n$ = {{ setting('n') }}",
                piece.string.count("\n", 0, piece.start()) + 1,
            )
        return piece[0].replace("{", _BRACE)
    if piece["alone"]:  # it leaves no empty line, which would end a table
        return piece["alone"] + "\n%}"
    if piece["comment"]:
        if not piece[0].endswith("-->"):
            raise TemplateSyntaxError(
                "this comment has no end", piece.string.count("\n", 0, piece.start()) + 1
            )
        return "{# " + "\n" * piece[0].count("\n") + " #}"
    return _BRACE + "#" if piece["id"] else piece[0]
