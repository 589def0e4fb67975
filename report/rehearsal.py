"""Trying a study's report before there is any result, so that a mistake in it costs no run.

The template is read, not rendered, since its loops and branches depend on the results. Each call whose arguments
are written out is made for real, against no tables: all that it can refuse without them, it refuses now. Whether
a table will have a column or a row, or a step will draw its figure, only a pilot can show.
"""

import html
import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

from jinja2 import TemplateError, meta, nodes
from markupsafe import Markup

from prereg import rules
from prereg.errors import BadInput
from prereg.folder.manifest import Manifest
from prereg.protocol import sentences
from prereg.tables import NoSuchTable
from prereg.tables.checks import Assessment
from report.citing import subject
from report.citing.ledger import Ledger
from report.citing.numerals import HELD, BareFigure
from report.citing.prose import INLINE_TAGS, Prose, as_typed
from report.document import templating
from report.document.body import Body
from report.document.markdown import Markdown
from report.document.templating import sandbox
from report.drawing import figures, fonts

_CITING = ("cite", "table", "figure")  # their first argument is a table, which then travels
_OF_THE_PROTOCOL = ("finding", "check", "setting")  # these need no table to know their argument
_WITH_OWN_IDS = ("plot", "lead_figure", "standard_figures", "main_table", "failure_summary", "full_tables")
# What is left of \theta, \frac, \rho or \nu once TOML has read its first two characters as an escape.
_EATEN = re.compile(
    r"\t(heta|au|imes|ext|ilde|frac|o\b|op\b)|[\f\r][a-z]|(?<=[$^_({ ])\n(u|e|eq|abla|otin)\b"
)
_UNKNOWN = object()


def rehearse(study: Manifest) -> set[str]:
    """Refuse what ``report`` would, and return the tables that the template cites by name."""
    about = subject.before_any_run(study)
    _require_letters(study.text + html.unescape(about.template))
    return rehearse_text(about)


def rehearse_text(about: subject.Subject) -> set[str]:
    """The same for the answers, the findings, the bibliography and the template."""
    body = _body(about)
    if about.bibliography and not body.bibliography.entries:
        raise BadInput(
            f"{body.bibliography.name} has no BibTeX entry. Export it again, as BibTeX or biblatex."
        )
    if mistakes := [*_in_answers(about, body), *_in_findings(about, body)]:
        raise BadInput("The report could not print these parts of the protocol. Correct them:", mistakes[:20])
    rehearsal, name = _Rehearsal(about), about.protocol.report.template
    if name is not None and (mistakes := rehearsal.mistakes()):
        raise BadInput(f"The report would refuse the template {name}. Correct these:", mistakes[:20])
    _require_letters((body.references() + rehearsal.body.references()).unescape())
    return rehearsal.cited


def _body(about: subject.Subject) -> Body:
    return Body(about, Ledger(Assessment(about.protocol, about.tables)))


def _require_letters(text: str) -> None:
    if lacking := fonts.lacking_in(text):
        raise BadInput("The report could not print these. Write them another way:", lacking[:10])


def _in_answers(about: subject.Subject, body: Body) -> Iterator[str]:
    for key, answer in about.protocol.ademp.items():
        if "$" in answer and (eaten := _EATEN.search(answer)):
            yield (
                f"{key}: between double quotes, TOML reads the backslash in {repr(eaten[0])[1:-1]} as its own; "
                "put the answer between three single quotes (''')"
            )
        text = Markdown(answer, body.surroundings)
        _require_letters(text.blocks().unescape())
        yield from (f"{key}, line {line}: {fault}" for line, fault in text.faults)


def _in_findings(about: subject.Subject, body: Body) -> Iterator[str]:
    for finding in about.protocol.findings:
        text = " ".join([finding.if_no_rows or "", *(case.text for case in finding.cases)])
        for level in sentences.INTERVAL_LEVEL.finditer(text):
            if any(body.prose.design.faults(level[0])):
                yield f"the finding {finding.id!r}: {level[0]} is not a value of the protocol; give the intervals' own level"


class _Rehearsal:
    def __init__(self, about: subject.Subject) -> None:
        self.cited: set[str] = set()
        self.body = _body(about)
        self._about = about
        self._ids: set[object] = set()

    def mistakes(self) -> list[str]:
        faults = sorted(set(self._faults()))
        return [f"line {line}: {fault}" for line, fault in faults] or self._when_run()

    @cached_property
    def _context(self) -> dict[str, Any]:
        return self.body.context()

    def _faults(self) -> Iterator[tuple[int, str]]:
        environment, template = sandbox(), self._about.template
        for line, written in enumerate(template.split("\n"), 1):
            if as_typed(text := html.unescape(written)) != text:
                yield line, "it holds characters of private use; remove them"
        try:
            template = templating.guarded(template) if self._about.is_markdown else template
            environment.compile(template)
        except TemplateError as error:
            yield getattr(error, "lineno", 1), str(error.message)
            return
        tree = environment.parse(template)
        unknown = meta.find_undeclared_variables(tree) - self._context.keys()
        bound = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        bound |= {macro.name for macro in tree.find_all(nodes.Macro)}
        tested = {
            node.node.name
            for node in tree.find_all((nodes.Test, nodes.Filter))
            if isinstance(node.node, nodes.Name)
        }
        for name in tree.find_all(nodes.Name):
            if name.name in unknown - bound - tested:
                yield name.lineno, f"there is no function or variable {name.name!r}"
        for node in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
            yield node.lineno, "a template cannot read another"

        text, lines = _outline(template, self.body.prose.hold(Markup()))
        faults, references = self._in_markdown(text) if self._about.is_markdown else (self._in_html(text), [])
        yield from ((lines[min(line, len(lines)) - 1], fault) for line, fault in faults)
        calls = [
            c
            for c in tree.find_all(nodes.Call)
            if isinstance(c.node, nodes.Name) and c.node.name not in bound
        ]
        for call in sorted(calls, key=lambda call: _called(call) == "ref"):  # once every id is known
            try:
                self._try(call)
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                yield call.lineno, f"{_called(call)}(): {error}"
        for id in references:
            if not self._is_known(id):
                line = template.count("\n", 0, template.find(f"@{id}")) + 1
                yield line, f"no table or figure has the id {id!r}"

    def _in_markdown(self, outline: str) -> tuple[list[tuple[int, str]], list[str]]:
        """Its faults, and the ids that it refers to."""
        text = Markdown(templating.unguarded(outline), self.body.surroundings, self.body.prose)
        references = re.findall("<!--(.*?)-->", text.blocks())
        return [(line, str(fault)) for line, fault in text.faults], list(map(html.unescape, references))

    def _in_html(self, outline: str) -> list[tuple[int, str]]:
        """Each tag is tried alone, since branches and loops may put them in any order."""
        faults, words, line = [], "", 1
        for part in re.finditer(r"(?s)<!--.*?(?:-->|\Z)|</?([a-zA-Z]\w*)[^<>]*>|.[^<]*", as_typed(outline)):
            if part[1] and HELD not in part[0]:
                try:
                    Prose().html(part[0])
                except ValueError as error:
                    faults.append((line, str(error)))
            if part[1] or part[0].startswith("<!--"):
                words += " " if part[1] and part[1].lower() not in INLINE_TAGS else ""
                words += "\n" * part[0].count("\n")
            else:
                words += html.unescape(part[0])
            line += part[0].count("\n")
        typed = islice(self.body.prose.design.faults(words), 100)
        return faults + [(words.count("\n", 0, at) + 1, str(fault)) for at, fault in typed]

    def _when_run(self) -> list[str]:
        """Numerals and ids that only the template's loops and variables bring, with functions that print nothing."""
        body, faults = _body(self._about), []

        def silent(name: str, *arguments: Any, **options: Any) -> str:
            if name in _OF_THE_PROTOCOL:
                try:
                    self._context[name](*arguments, **options)
                except ValueError as error:
                    faults.append(f"{name}(): {error}")
            return body.prose.hold(Markup())

        context = {
            name: partial(silent, name) if callable(value) else value for name, value in self._context.items()
        }
        try:
            body.page(context)
        except BareFigure as error:
            faults.append(str(error))
        except (
            TemplateError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            pass  # it may need the run's tables
        return [f"from a loop or a variable: {fault}" for fault in dict.fromkeys(faults)]

    @property
    def _own_ids(self) -> set[str]:
        """Those of Markdown's tables and figures."""
        floats = self.body.floats
        return {each.id for each in floats.pictures if each.id} | {
            each.id for each in floats.tables if each.id
        }

    def _is_known(self, id: object) -> bool:
        return bool({_UNKNOWN, id} & (self._ids | self._own_ids))

    def _try(self, call: nodes.Call) -> None:
        name = _called(call)
        function = self._context.get(name)
        if not callable(function) or call.dyn_args or call.dyn_kwargs:
            self._ids |= {_UNKNOWN} if callable(function) else set()
            return
        arguments, options = [_value(a) for a in call.args], {k.key: _value(k.value) for k in call.kwargs}
        given = inspect.signature(function).bind(*arguments, **options).arguments
        # These parts make ids of their own.
        self._ids.add(
            given.get("id", _UNKNOWN if name in _WITH_OWN_IDS else None)
            if name not in ("ref", "check", "finding")
            else None
        )
        if name not in ("ref", "check", "finding") and given.get("id") in self._own_ids:
            raise ValueError(f"two tables or figures have the id {given['id']!r}")
        if name == "ref" and not self._is_known(given["id"]) and given["id"] is not _UNKNOWN:
            raise ValueError(f"no table or figure has the id {given['id']!r}")
        if name in _CITING and isinstance(arguments[0] if arguments else given["name"], str):
            self.cited.add(arguments[0] if arguments else given["name"])
        for check, value in _checks(given, self.body.prose):
            if value is not _UNKNOWN:
                check(value)
        if _UNKNOWN not in (*arguments, *options.values()):
            try:
                function(*arguments, **options)
            except NoSuchTable:
                return


def _checks(given: dict[str, Any], prose: Prose) -> Iterator[tuple[Callable[[Any], object], Any]]:
    """What the functions check only once they have their table."""
    words, plot = prose.text, given.get("plot", {})
    yield rules.parse, given.get("where", "True")
    yield sentences.check_format, given.get("format", "")
    yield from (
        (words, text) for text in (given.get("caption", ""), plot.get("x_label", ""), plot.get("y_label", ""))
    )
    if "plot" in given and _UNKNOWN not in plot.values():
        yield lambda options: figures.Plot(**options), plot
    for group in ("keys", "columns") if "columns" in given else ():
        for _, heading, *formats in () if given.get(group) is _UNKNOWN else given.get(group, ()):
            yield words, heading
            yield from ((sentences.check_format, spec) for spec in formats)


def _outline(template: str, token: str) -> tuple[str, list[int]]:
    """The template's own text, every branch once, with a token for each expression; and the number of each line."""
    text, lines, is_new_line = [], [], True
    for line, kind, value in sandbox().lex(template):
        if kind == "data" or kind == "variable_begin":
            for offset, part in enumerate(
                re.findall(r"[^\n]*\n|[^\n]+", value) if kind == "data" else [token]
            ):
                if is_new_line:
                    lines.append(line + offset)
                text.append(part)
                is_new_line = part.endswith("\n")
        elif kind == "name" and value in ("else", "elif") and not is_new_line:
            text.append(" ")
    return "".join(text), lines or [1]


def _called(call: nodes.Call) -> str:
    return str(getattr(call.node, "name", ""))


def _value(node: nodes.Expr) -> Any:
    try:
        return node.as_const(nodes.EvalContext(sandbox()))
    except nodes.Impossible:
        return _UNKNOWN
