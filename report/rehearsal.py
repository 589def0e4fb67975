"""Trying a study's report before there is any result, so that a mistake in it costs no run.

The template is read, not rendered, since its loops and branches depend on the results. Each call whose arguments
are written out is made for real, against no tables: all that it can refuse without them, it refuses now. Whether
a table will have a column or a row, only a pilot can show.
"""

import html
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import TemplateError, meta, nodes

from prereg import rules
from prereg.errors import BadInput
from prereg.folder.manifest import Manifest
from prereg.protocol import sentences
from prereg.tables import NoSuchTable
from prereg.tables.checks import Assessment
from report.citing import subject
from report.citing.ledger import Ledger
from report.citing.prose import Prose
from report.document.body import Body, sandbox
from report.drawing import figures, fonts

_CITING = ("cite", "table", "figure")  # their first argument is a table, which then travels
_UNKNOWN = object()


def rehearse(study: Manifest) -> set[str]:
    """Refuse what ``report`` would, and return the tables that the template cites by name."""
    about = subject.before_any_run(study)
    if lacking := fonts.lacking_in(study.text + html.unescape(about.template)):
        raise BadInput("The report could not print these. Write them another way:", lacking[:10])
    if study.protocol.report.template is None:
        return set()
    rehearsal = _Rehearsal(Body(about, Ledger(Assessment(about.protocol, about.tables))).context())
    if faults := sorted(set(rehearsal.faults(about.template))):
        raise BadInput(
            f"The report would refuse the template {study.protocol.report.template}. Correct these:",
            [f"line {line}: {fault}" for line, fault in faults[:20]],
        )
    return rehearsal.cited


class _Rehearsal:
    def __init__(self, context: dict[str, Any]) -> None:
        self.cited: set[str] = set()
        self._context = context
        self._ids: set[object] = set()

    def faults(self, template: str) -> Iterator[tuple[int, str]]:
        environment = sandbox()
        try:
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

        yield from _in_prose(list(tree.find_all(nodes.TemplateData)))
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

    def _try(self, call: nodes.Call) -> None:
        name = _called(call)
        function = self._context.get(name)
        if not callable(function) or call.dyn_args or call.dyn_kwargs:
            self._ids |= {_UNKNOWN} if callable(function) else set()
            return
        arguments, options = [_value(a) for a in call.args], {k.key: _value(k.value) for k in call.kwargs}
        given = inspect.signature(function).bind(*arguments, **options).arguments
        # A plot that is given no id makes its own.
        self._ids.add(
            given.get("id", _UNKNOWN if name == "plot" else None)
            if name not in ("ref", "check", "finding")
            else None
        )
        if name == "ref" and not self._ids & {_UNKNOWN, given["id"]} and given["id"] is not _UNKNOWN:
            raise ValueError(f"no table or figure has the id {given['id']!r}")
        if name in _CITING and isinstance(arguments[0] if arguments else given["name"], str):
            self.cited.add(arguments[0] if arguments else given["name"])
        for check, value in _checks(given):
            if value is not _UNKNOWN:
                check(value)
        if _UNKNOWN not in (*arguments, *options.values()):
            try:
                function(*arguments, **options)
            except NoSuchTable:
                return


def _checks(given: dict[str, Any]) -> Iterator[tuple[Callable[[Any], object], Any]]:
    """What the functions check only once they have their table."""
    words, plot = Prose().text, given.get("plot", {})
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


def _in_prose(pieces: list[nodes.TemplateData]) -> Iterator[tuple[int, str]]:
    """Each tag and each line of words is tried alone, since branches and loops may put them in any order."""
    for piece in pieces:
        for part in re.finditer(r"(?s)<!--.*?(-->|\Z)|<[^<>]*>?|[^<\n]+", piece.data):
            is_cut = re.fullmatch(r"<[^>]*", part[0]) or (
                part.start() == 0 and ">" in part[0] and "<" not in part[0]
            )
            try:
                if not is_cut:  # by an expression inside a tag
                    Prose().html(part[0])
            except ValueError as error:
                yield piece.lineno + piece.data.count("\n", 0, part.start()), str(error)


def _called(call: nodes.Call) -> str:
    return str(getattr(call.node, "name", ""))


def _value(node: nodes.Expr) -> Any:
    try:
        return node.as_const(nodes.EvalContext(sandbox()))
    except nodes.Impossible:
        return _UNKNOWN
