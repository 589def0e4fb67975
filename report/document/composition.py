"""The whole document. Its first page and its appendix are ours, so that no template can leave them out."""

from datetime import UTC, datetime
from functools import partial

from markupsafe import Markup

from prereg.evidence import beacon
from prereg.folder import environment
from prereg.protocol import legibility
from prereg.tables import digits, path_of, simulations
from prereg.tables.checks import Assessment
from prereg.verify import seeds
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.document import abstract, deviations, front, provenance, templating
from report.document.body import Body
from report.standard import overview
from report.standard.parts import REFERENCES_PLACE
from report.standard.sections import LEAD, LEAD_PLACE
from report.standard.study import Study
from report.typesetting.pdf import Document


def compose(subject: Subject, ledger: Ledger | None = None) -> Document:
    """An export brings its own ``ledger``, to learn the digits with which each number is printed."""
    ledger = ledger or Ledger(Assessment(subject.protocol, subject.tables), subject.study)
    assessment = ledger.assessment
    findings = [ledger.statement(s) for s in assessment.statements if s.finding.headline]
    body = Body(subject, ledger)
    simulated = Study(subject, ledger, body.floats)
    figure = overview.FirstFigure(simulated)
    text = body.render()
    before, _, after = text.partition(REFERENCES_PLACE)
    text = before + body.references() + after.replace(REFERENCES_PLACE, Markup())
    opening, rest = abstract.parted(text)
    design = overview.summary(subject, ledger, body.floats, simulated, with_aim=not opening)

    study = subject.study
    chain = study.chain if study else None
    run = chain.current_run if chain else None
    # The run's own date, so that one run always gives the same bytes.
    dated = run.predicate.signed_at if run else datetime.now(UTC).replace(microsecond=0)
    machine = chain.attempts[-1].start.predicate.environment if chain else None
    cited = {path_of(name) for name in ledger.tables}
    # An auditor has only the tables that travel, and must get the same page from them.
    travelling = {
        *ledger.tables,
        *subject.protocol.rests_on(subject.tables.names),
        *simulations.names(subject.tables),
    }
    unchecked = assessment.unchecked_among(travelling.__contains__)
    frame = templating.own(by_folder=provenance.by_folder)
    fill = partial(
        frame.get_template("frame.html").render,
        draft=subject.is_draft,
        origins=provenance.origins(run.predicate.steps, run.predicate.number, ledger) if run else [],
        without_rounding_noise=digits.without_rounding_noise,
        seed=subject.seed,
        seed_caveats=seeds.caveats(study) if study else [],
        signers=subject.signers,
        study=study,
        chain=chain,
        run=run,
        dated=dated,
        machine=machine,
        stamp=study.witnesses.stamps.get(chain.graded.digest)
        if study and chain and chain.attempts[-1].start.predicate.stamp
        else None,
        round_time=beacon.time_of(number)
        if chain and (number := chain.graded.predicate.beacon_round)
        else None,
        moved=environment.differences(chain.newest.predicate.environment, machine)
        if chain and machine
        else [],
        other_outputs={
            name: digest for name, digest in (run.files if run else {}).items() if name not in cited
        },
        assessment=assessment,
        ledger=ledger,
        authors=subject.protocol.authors,
        deviations=deviations.shown(subject, ledger),
    )

    def render(page: front.Front, main: Markup | None = None) -> str:
        """With no ``main``, the first page alone."""
        html = fill(front=page, body=main)
        # Whatever the text's way in. The tool writes its own special spaces as entities.
        return legibility.legible(html)

    whole = front.front(subject.protocol, assessment, unchecked, design, findings, opening)
    page = front.fitted(whole, figure.forms(), render, body.floats.assets)
    if page.abstract:
        text = rest
    if f'id="float-{LEAD}"' not in page.figure:
        text = text.replace(LEAD_PLACE, figure.markup, 1) if LEAD_PLACE in text else figure.markup + text
    return Document(
        render(page, text.replace(LEAD_PLACE, Markup())),
        body.floats.assets,
        dated,
        tuple(ledger.tables),
        tuple(body.unprinted),
        tuple(body.floats.illustrations),
        tuple(body.floats.tables),
        tuple(body.floats.pictures),
    )
