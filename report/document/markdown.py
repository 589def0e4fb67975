"""An author's Markdown as markup. Every tag is written here, and every word of the author's is escaped."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from markdown_it.rules_block.table import escapedSplit
from markdown_it.tree import SyntaxTreeNode as Node
from markupsafe import Markup, escape

from prereg.protocol.legibility import STAND_IN, legible
from report.citing.bibliography import Bibliography, Work
from report.citing.numerals import HELD
from report.citing.prose import Prose, as_typed
from report.document import markdown_syntax as syntax
from report.typesetting import mathematics
from report.typesetting.floats import Floats

MOST_COLUMNS, MOST_ROWS = 12, 1000
_DEEPEST_LIST = 6
_FORMULA = re.compile("\ue005([0-9]+)\ue006")
_ID = r"#(?P<id>[\w:.-]+)"
_FIGURE_OPTIONS = re.compile(
    rf"\s*+(\{{\s*+({_ID})?\s*+(width=[\"“”]?(?P<width>[1-9]\d|100)%[\"“”]?)?\s*\}})?\s*"
)
_CAPTION = re.compile(rf"(?s)(?:Table)?:\s++(?P<words>.*?)(?:\{{{_ID}\}})?")
_LOCATOR = re.compile(
    r"""(?ix)
    (?: ^[\s,]* \d+ (?:[-–]\d+)?
      | (?: \b (?:pp?|pages?|ch|chap|chapters?|sec|sections?|eqs?|equations?|figs?|figures?|tables?|vol|theorem|lemma
                |appendix|part|algorithm) \.? | § ) \s* [A-Z]? \d+ (?: (?:[-–.]|,\s*|\s+and\s+) \d+ )*
    ) (?! [\d%] | [.,]\d )"""
)
_BLOCK = re.compile(r"<(div|figure|table|section|p|h\d|ul|ol)\b")
T = TypeVar("T")


@dataclass(frozen=True)
class Surroundings:
    """What Markdown can call on. ``picture`` takes a file's name, a caption, an id and a width in per cent."""

    floats: Floats
    bibliography: Bibliography
    picture: Callable[[str, Markup, str | None, int], Markup]


@dataclass(frozen=True)
class _Formula:
    written: str
    tex: str
    is_display: bool


class Markdown:
    """One text: a template's output, which has its ``prose``, or else one of the protocol's answers.

    Mistakes are gathered in ``faults``, each with its line, so that the author learns of them all at once.
    """

    def __init__(self, text: str, around: Surroundings, prose: Prose | None = None) -> None:
        self.faults: list[tuple[int, ValueError]] = []
        self._around, self._prose = around, prose
        self._formulas: list[_Formula] = []
        text = re.sub("[\ue005\ue006]", STAND_IN, re.sub(r"\r\n?", "\n", text))
        self._lines = syntax.FORMULA_OR_LITERAL.sub(self._set_aside, text).split("\n")
        self._numbers = [1]  # in the text as it was written, of each of those lines
        for line in self._lines:
            self._numbers.append(self._numbers[-1] + 1 + self._restored(line).count("\n"))
        self._line = 1
        self._typed = ""  # the words of the paragraph at hand
        self._parser = syntax.parser(prose is not None)
        self._root = Node(self._parser.parse("\n".join(self._lines)))
        self._top = min((node.tag for node in self._root.children if node.type == "heading"), default="h1")

    @property
    def is_one_paragraph(self) -> bool:
        blocks = self._root.children
        return [block.type for block in blocks] == ["paragraph"] and not _has_image(blocks[0])

    def blocks(self) -> Markup:
        return self._blocks(self._root.children)

    def words(self) -> Markup:
        """The content of a text that ``is_one_paragraph``."""
        return self._words(self._root.children[0].children[0].children)

    def _set_aside(self, match: re.Match[str]) -> str:
        if (tex := syntax.tex_of(match)) is None:
            return match[0]
        self._formulas.append(_Formula(match[0], tex, any(match.group(*syntax.DISPLAYED))))
        return f"\ue005{len(self._formulas) - 1}\ue006"

    def _restored(self, text: str) -> str:
        return _FORMULA.sub(lambda found: self._formula_at(found[1]).written, text)

    def _formula_at(self, place: str) -> _Formula:
        is_known = len(place) < 10 and int(place) < len(self._formulas)  # a character reference can forge one
        return self._formulas[int(place)] if is_known else _Formula(STAND_IN, "?", False)

    def _fault(self, complaint: str | ValueError) -> Markup:
        error = ValueError(complaint) if isinstance(complaint, str) else complaint
        self.faults.append((self._line + self._typed.count("\n"), error))
        return Markup()

    def _tried(self, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except ValueError as error:
            self._fault(error)
            return None

    def _blocks(self, nodes: Sequence[Node]) -> Markup:
        captions: dict[Node, Node] = {}
        for table in (node for node in nodes if node.type == "table"):
            for beside in (table.next_sibling, table.previous_sibling):
                if beside and _caption(beside) and beside not in captions.values():
                    captions.setdefault(table, beside)
        placed = set(captions.values())
        return Markup().join(self._block(node, captions.get(node)) for node in nodes if node not in placed)

    def _block(self, node: Node, caption: Node | None) -> Markup:
        self._move_to(node)
        if node.type == "table":
            return self._table(node, caption)
        if node.type == "fence":
            return self._listing(node.content)
        if node.type.endswith("_list"):
            return self._list(node)
        inline = node.children[0]
        if node.type == "heading":
            level = min(4, 2 + int(node.tag[1]) - int(self._top[1])) if self._prose else 4
            title = self._parsed(re.sub(r"\{[#.-][^{}]*\}$", "", inline.content).strip())
            return Markup("<h{0}>{1}</h{0}>").format(max(2, level), self._words(title))
        if self._prose and inline.content in ("\\newpage", "\\pagebreak"):
            return Markup('<p class="new-page"></p>')
        if _has_image(node):
            return self._figure(inline.children)
        words = self._words(inline.children)
        is_bare = node.hidden or _BLOCK.match(words)
        return words if is_bare else Markup("<p>{}</p>").format(words)

    def _move_to(self, node: Node) -> None:
        self._line, self._typed = self._numbers[node.map[0]] if node.map else self._line, ""

    def _listing(self, code: str) -> Markup:
        lines = []
        for line in code.expandtabs(4).splitlines():
            indent = min(40, len(line) - len(line.lstrip()))
            lines.append(
                Markup('<code style="padding-left: {}ch">{}</code>').format(
                    indent, self._plain(self._restored(line.strip()))
                )
            )
            self._typed += "\n"
        self._line += 1  # past the fence
        self._check_numerals()
        return Markup('<p class="code">{}</p>').format(Markup("<br>").join(lines))

    def _list(self, node: Node) -> Markup:
        if node.level >= 2 * _DEEPEST_LIST:
            return self._fault(f"lists are nested over {_DEEPEST_LIST} deep; flatten them")
        typed = [int(item.info or 1) for item in node.children]
        if set(typed) == {1} or typed == list(range(1, len(typed) + 1)):
            items = [Markup("<li>{}</li>").format(self._blocks(item.children)) for item in node.children]
            return Markup('<{0} class="written">{1}</{0}>').format(node.tag, Markup().join(items))
        items = []  # these numbers do not count the items, as in "2000. That gives…", so they stay as they were typed
        for item in node.children:
            self._move_to(item)
            number = self._words(self._parsed(item.info + item.markup))
            items.append(Markup('<div class="item">{} {}</div>').format(number, self._blocks(item.children)))
        return Markup().join(items)

    def _table(self, node: Node, caption: Node | None) -> Markup:
        lines = [row for part in node.children for row in part.children]
        if len(lines) > MOST_ROWS or len(lines[0].children) > MOST_COLUMNS:
            return self._fault(
                f"a table holds {MOST_COLUMNS} columns and {MOST_ROWS:,} rows at most; divide it"
            )
        rows = []
        for line in lines:
            self._move_to(line)
            written = self._lines[line.map[0]].strip().strip("|") if line.map else ""
            if len(escapedSplit(written)) > len(line.children):
                self._fault(
                    "this row has more cells than the table has headings; write \\| for the sign itself"
                )
            rows.append([self._words(cell.children[0].children) for cell in line.children])
        sides = [str(cell.attrs.get("style", "left")).rpartition(":")[2] for cell in lines[0].children]
        words, id = None, None
        if caption and (told := _caption(caption)):
            self._move_to(caption)
            words, id = self._words(self._parsed(told["words"].strip())), told["id"]
        return self._tried(lambda: self._around.floats.written_table(words, rows, sides, id)) or Markup()

    def _figure(self, nodes: Sequence[Node]) -> Markup:
        image, *rest = nodes
        options = _FIGURE_OPTIONS.fullmatch(
            "".join(node.content if node.type == "text" else "!" for node in rest)
        )
        if not options:
            return self._fault(
                "a figure needs a paragraph of its own, as ![Caption](results/a.png){#id width=60%}"
            )
        name = self._parser.normalizeLinkText(str(image.attrs["src"]))
        caption, width = self._words(image.children), int(options["width"] or 100)
        return self._tried(lambda: self._around.picture(name, caption, options["id"], width)) or Markup()

    def _parsed(self, text: str) -> list[Node]:
        return Node(self._parser.parseInline(text)).children[0].children

    def _words(self, nodes: Sequence[Node]) -> Markup:
        words = self._inline(nodes)
        self._check_numerals()
        return words

    def _check_numerals(self) -> None:
        """A paragraph is judged whole, so that no markup can make one numeral out of two."""
        typed, self._typed = as_typed(self._typed), ""
        for at, complaint in islice(self._prose.design.faults(typed), 100) if self._prose else ():
            self.faults.append((self._line + typed.count("\n", 0, at), complaint))

    def _inline(self, nodes: Sequence[Node]) -> Markup:
        return Markup().join(map(self._piece, nodes))

    def _piece(self, node: Node) -> Markup:
        if node.type in ("em", "strong"):
            return Markup("<{0}>{1}</{0}>").format(node.tag, self._inline(node.children))
        if node.type in ("softbreak", "hardbreak"):
            self._typed += "\n"
            return Markup(" " if node.type == "softbreak" else "<br>")
        if node.type == "code_inline":
            return Markup("<code>{}</code>").format(self._plain(self._restored(node.content)))
        if node.type == "address":  # printed, and never followed
            words = self._inline(self._parsed(node.meta["words"]))
            self._typed += " … "
            address = Markup("<code>{}</code>").format(legible(self._restored(node.meta["address"])))
            return Markup("{} ({})").format(words, address) if words else address
        if node.type == "citation":
            self._typed += "("
            return Markup("({})").format(
                Markup("; ").join(self._cited(**item) for item in node.meta["items"])
            )
        if node.type == "citation_in_text":
            return self._cited_in_text(node)
        if node.type == "image":
            return self._fault("a figure needs a paragraph of its own")
        return self._text(node.content)

    def _text(self, text: str) -> Markup:
        if self._prose:
            text = text.replace("---", "—").replace("--", "–")
        return Markup().join(
            self._formula(self._formula_at(piece)) if place % 2 else self._plain(piece)
            for place, piece in enumerate(_FORMULA.split(text))
        )

    def _plain(self, text: str) -> Markup:
        prose = self._prose
        words = self._tried(lambda: prose.filled(text)) if prose else escape(legible(text))
        self._typed += text
        return words or Markup()

    def _formula(self, written: _Formula) -> Markup:
        drawn = self._tried(lambda: mathematics.formula(written.tex, written.is_display))
        if (
            drawn
            and self._prose
            and (fault := self._prose.design.fault_in_formula(drawn.symbols, written.tex))
        ):
            self._fault(fault)
        self._typed += HELD + "\n" * written.written.count("\n")
        if not drawn:
            return Markup()
        image = Markup(
            '<img class="formula" src="{}" alt="{}" style="width: {:.3f}em; vertical-align: {:.3f}em">'
        )
        image = image.format(
            self._around.floats.asset(drawn.svg), legible(written.tex), drawn.width, -drawn.depth
        )
        return Markup('<span class="equation">{}</span>').format(image) if written.is_display else image

    def _cited(self, key: str, after: str, before: str, year_only: str) -> Markup:
        opening = self._text(before)
        work = self._work(key)
        words = "" if not work else work.year if year_only else f"{work.authors}, {work.year}"
        return opening + _linked(work, words) + self._after(after)

    def _cited_in_text(self, node: Node) -> Markup:
        key, after = node.meta["key"], node.meta["after"]
        if self._prose and re.match("(fig|tbl)[-:]", key) and key not in self._around.bibliography.entries:
            self._typed += "…"
            return self._around.floats.reference(key) + self._text(node.content.removeprefix(f"@{key}"))
        if self._around.bibliography.name is None:
            return self._text(node.content)
        work = self._work(key)
        if not work:
            return Markup()
        return Markup("{} ({}{})").format(
            work.authors, _linked(work, work.year), self._after(after and f", {after}")
        )

    def _work(self, key: str) -> Work | None:
        self._typed += " … "
        return self._tried(lambda: self._around.bibliography.cite(key))

    def _after(self, text: str) -> Markup:
        """What follows a citation's key. A page or a section there is no result."""
        start = len(self._typed)
        words = self._text(text)
        self._typed = self._typed[:start] + _LOCATOR.sub(" … ", self._typed[start:]) + ")"
        return words


def _linked(work: Work | None, words: str) -> Markup:
    return Markup('<a href="#{}">{}</a>').format(work.anchor, words) if work else Markup()


def _has_image(paragraph: Node) -> bool:
    return [node.type for node in paragraph.children[0].children[:1]] == ["image"]


def _caption(node: Node) -> re.Match[str] | None:
    return _CAPTION.fullmatch(node.children[0].content) if node.type == "paragraph" else None
