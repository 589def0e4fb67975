"""The Markdown that an author writes: CommonMark's, with pandoc's tables, formulas and citations.

It leaves out whatever would change the meaning of plain text. So ``2*x + 3*y``, ``df$x``, ``$5``, ``x[i](t)``,
``<b>`` and an indented line all print as they were typed.
"""

import re
from functools import cache

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from report.citing.bibliography import KEY

# Formulas are found before anything else is read, since TeX is full of Markdown's and Jinja's signs.
FORMULA_OR_LITERAL = re.compile(
    r"""(?sx)
      \$\$ (?P<display> (?:\\.|[^\\$]|\$(?!\$))++ ) \$\$
    | (?<![\w)\]]) \\\[ (?P<bracketed> (?:\\[^\[\]]|[^\\])++ ) \\\]
    | (?P<environment> \\begin\{(?P<name>(?:align|equation|gather)\*?)\} (?:(?!\\begin\{(?P=name)\}).)*? \\end\{(?P=name)\} )
    | \\\( (?P<parenthesised> (?:\\[^()]|[^\\])++ ) \\\)
    | (?: (?<![\w)\]$])\$ | \$(?=[_^]) | (?<=\b_)\$ ) (?!\s) (?P<inline> (?:\\.|[^\\$\n]|\n(?![ \t]*\n))++ ) (?<!\s)\$
      (?! \d | (?!(?:th|s)\b)[^\W_] )
    | \\. | ```.*?``` | `[^`\n]*`
    """
)
DISPLAYED = ("display", "bracketed", "environment")

CITED = re.compile(rf"(?s)(?P<before>.*?)(?<![\w\\])(?P<year_only>-)?@(?P<key>{KEY})(?P<after>.*)")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_IN_TEXT = re.compile(rf"(?<!\w)@(?P<key>{KEY})(?: ?\[(?P<after>[^\[\]@]*)\](?!\())?")
_ADDRESS = r"(?P<address>https?://(?:[^\s()<>]|\([^\s()<>]*\))+)"
_LINKS = (
    re.compile(rf"\[(?P<words>[^\[\]]+)\]\({_ADDRESS}\)"),
    re.compile(rf"(?P<words>)<{_ADDRESS}>"),
)


def tex_of(match: re.Match[str]) -> str | None:
    """The formula that ``FORMULA_OR_LITERAL`` found, if it found one."""
    return next(filter(None, match.group(*DISPLAYED, "parenthesised", "inline")), None)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A figure's name is judged where it is placed, with a word to the author."""
        return True


@cache
def parser(is_template: bool) -> MarkdownIt:
    markdown = _Parser("zero", {"typographer": is_template, "maxNesting": 100})
    markdown.enable(["table", "fence", "list", "heading", "newline", "escape", "backticks", "emphasis"])
    markdown.enable(["image", "entity", "smartquotes", *(["lheading"] if is_template else [])])
    markdown.block.ruler.at("list", _list, {"alt": ["paragraph", "reference", "blockquote"]})
    if not is_template:
        markdown.block.ruler.at("heading", _heading, {"alt": ["paragraph", "reference", "blockquote"]})
    markdown.inline.ruler.at("emphasis", _emphasis)
    for rule in (_link, _citation):
        markdown.inline.ruler.before("image", rule.__name__, rule)
    return markdown


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] : state.eMarks[number]].strip()


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line that starts with a sign in the middle of a sentence goes on with a sum, and starts no list."""
    interrupts = silent and state.parentType == "paragraph" and state.listIndent < 0
    if interrupts and not _line(state, start - 1).rstrip("*_").endswith((":", ".")):
        return False
    return rules_block.list_block(state, start, end, silent)


def _heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """In "# of events", the sign is a word."""
    return not re.match("# [a-z]", _line(state, start)) and rules_block.heading(state, start, end, silent)


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Emphasis opens only at the start of a word, and closes only at its end. Any other star is a product."""
    start, earlier = state.pos, len(state.delimiters)
    if not rules_inline.emphasis.tokenize(state, silent):
        return False
    before, after = state.src[max(0, start - 1) : start], state.src[state.pos : state.pos + 1]
    for delimiter in state.delimiters[earlier:]:
        delimiter.open &= not re.match(r"[^\W_]|[)\]}^]", before)
        delimiter.close &= not re.match(r"[^\W_]|\(", after)
    return True


def _found(state: StateInline, silent: bool, kind: str, end: int, **meta: object) -> bool:
    if not silent:
        token = state.push(kind, "", 0)
        token.content, token.meta = state.src[state.pos : end], meta
    state.pos = end
    return True


def _link(state: StateInline, silent: bool) -> bool:
    for pattern in _LINKS:
        if link := pattern.match(state.src, state.pos, state.posMax):
            return _found(state, silent, "address", link.end(), **link.groupdict())
    return False


def _citation(state: StateInline, silent: bool) -> bool:
    if cited := _IN_TEXT.match(state.src, state.pos, state.posMax):
        return _found(state, silent, "citation_in_text", cited.end(), **cited.groupdict(""))
    brackets = _BRACKETS.match(state.src, state.pos, state.posMax)
    items = [CITED.fullmatch(item.strip()) for item in brackets[1].split(";")] if brackets else []
    if brackets and all(items):
        return _found(state, silent, "citation", brackets.end(), items=[i.groupdict("") for i in items if i])
    return False
