"""The pages of a plan: what a study promises, with no result."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from prereg import rules
from prereg.evidence import beacon
from prereg.evidence.chain import Chain
from prereg.folder.pilot_log import LoggedPilot
from prereg.protocol import Protocol, legibility, sentences
from prereg.protocol.questions import QUESTIONS
from prereg.tables import Tables
from prereg.tables.checks import Assessment
from report.citing.ledger import Ledger
from report.citing.subject import TEMPLATES, Subject
from report.document.body import Body
from report.typesetting.pdf import Document

DRAFT = "prereg-draft-plan"  # a draft's keyword, by which it is known from a file that must be kept


@dataclass(frozen=True)
class Planned:
    """All that the pages depend on. For a signed study it comes from the records and the signed files alone."""

    protocol: Protocol
    files: Mapping[str, str]  # their hashes
    paths: Mapping[str, str]
    hash_only: tuple[str, ...]
    pilots: list[LoggedPilot] | None  # None if the registration does not say, as in format v1
    dated: datetime
    has_run: bool  # whether results may have been known when the plan was made
    chain: Chain | None = None  # None for a draft
    signers: tuple[str, ...] = ()  # the fingerprints that a reader must name


def compose(planned: Planned) -> Document:
    protocol = planned.protocol
    frame = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    frame.filters |= {
        "quoted": legibility.quoted,
        "bounded": legibility.bounded,
        "spelt": rules.spelt,
        "sentence": _sentence,
        "literal": _literal,
    }
    body = _answers(planned)
    round_number = protocol.promised_seed[1]
    html = frame.get_template("plan.html").render(
        **vars(planned),
        keyword="" if planned.chain else DRAFT,
        authors=protocol.authors,
        answers=body.render(),
        references=body.references(),
        unanswered=[question for question in QUESTIONS if not protocol.ademp[question.key]],
        questions=QUESTIONS,
        round_time=beacon.time_of(round_number) if round_number else None,
        settings=list(_settings(protocol.study)),
    )
    return Document(legibility.legible(html), body.floats.assets, planned.dated, (), (), ())


def _answers(planned: Planned) -> Body:
    """The answers are printed as a report prints them, under a template of ours that asks the questions."""
    protocol, lines, part = planned.protocol, [], None
    for question in QUESTIONS:
        if protocol.ademp[question.key]:
            if question.part != part:
                lines.append(f"<h2>{(part := question.part)}</h2>")
            lines.append(f"<h3>{question.text}</h3><p>{{{{ registered({question.key!r}) }}}}</p>")
    plain = protocol.model_copy(update={"report": protocol.report.model_copy(update={"template": None})})
    about = Subject(plain, "", "".join(lines), Tables({}, {}), None)
    return Body(about, Ledger(Assessment(plain, about.tables)))


def _sentence(text: str) -> Markup:
    """A finding's sentence, with a blank for each cell that it would print."""
    return Markup().join(
        escape(part) if isinstance(part, str) else Markup('<span class="blank">{}</span>').format(part.column)
        for part in sentences.parse(text)
    )


def _literal(value: object) -> str:
    """In ASCII, since signing does not ask that a command or a setting can be typeset."""
    return legibility.bounded(json.dumps(value, default=str), 400)


def _settings(table: Mapping[str, Any], within: str = "") -> Iterator[str]:
    for key, value in table.items():
        name = within + _literal(key).strip('"')
        if isinstance(value, dict):
            yield from _settings(value, f"{name}.")
        else:
            yield f"{name} = {_literal(value)}"
