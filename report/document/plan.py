"""The pages of a plan: what a study promises, with no result."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from markupsafe import Markup, escape

from prereg import rules
from prereg.evidence import beacon, seal
from prereg.folder.pilot_log import LoggedPilot
from prereg.protocol import Protocol, legibility, sentences
from prereg.protocol.questions import QUESTIONS
from prereg.tables import Tables
from prereg.tables.checks import Assessment
from prereg.verify import seeds
from prereg.verify.verification import Verified
from report.citing import subject
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.document import deviations, templating
from report.document.body import Body
from report.typesetting.pdf import Document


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
    study: Verified | None = None  # None for a draft
    signers: tuple[str, ...] = ()  # the fingerprints that a reader must name


def compose(planned: Planned) -> Document:
    protocol, chain = planned.protocol, planned.study.chain if planned.study else None
    frame = templating.own(spelt=rules.spelt, sentence=_sentence, literal=_literal)
    body = _answers(planned)
    round_number = protocol.promised_seed[1]
    html = frame.get_template("plan.html").render(
        **vars(planned),
        chain=chain,
        amendments=_amendments(planned),
        keyword="" if chain else seal.DRAFT,
        authors=protocol.authors,
        answers=body.render(),
        references=body.references(),
        unanswered=[question for question in QUESTIONS if not protocol.ademp[question.key]],
        questions=QUESTIONS,
        round_time=beacon.time_of(round_number) if round_number else None,
        seed_caveat=seeds.UNREAD if seeds.is_unread(protocol, planned.paths, planned.hash_only) else "",
        settings=list(_settings(protocol.study)),
    )
    return Document(legibility.legible(html), body.floats.assets, planned.dated, (), (), ())


def _answers(planned: Planned) -> Body:
    """The answers are printed as a report prints them, under a template of ours that asks the questions."""
    protocol, lines = planned.protocol, []
    answered = (question for question in QUESTIONS if protocol.ademp[question.key])
    for part, questions in groupby(answered, lambda question: question.part):
        lines.append(f"<h2>{part}</h2>")
        lines += [f"<h3>{q.text}</h3><p>{{{{ registered({q.key!r}) }}}}</p>" for q in questions]
    plain = protocol.model_copy(update={"report": protocol.report.model_copy(update={"template": None})})
    works = subject.signed_text(protocol.report.bibliography, planned.paths, planned.files)
    about = Subject(plain, "", "".join(lines), Tables({}, {}), None, bibliography=works)
    return Body(about, Ledger(Assessment(plain, about.tables)))


def _amendments(planned: Planned) -> list[deviations.Amendment]:
    """What each one changed. What earlier runs gave is left to the report."""
    about = Subject(planned.protocol, "", "", Tables({}, {}), planned.study)
    shown = deviations.shown(about, Ledger(Assessment(about.protocol, about.tables), planned.study))
    return shown.amendments if shown else []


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
