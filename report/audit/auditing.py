"""An audit: replay the study, render its report again, and sign the verdict."""

import hashlib
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput, PreregError
from prereg.evidence import keys, records, seal, trust_rules
from prereg.evidence.records import Certificate, Record
from prereg.evidence.seal import REPORT
from prereg.folder import attachment, environment, keyring
from prereg.folder.environment import TOOL, UNRECORDED, Change
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.protocol import FILE
from prereg.run.execution import Resources
from prereg.run.replay.budget import Budget
from prereg.run.replay.examination import Reproduction
from prereg.run.replay.judgement import Judgement, Reason
from prereg.run.replay.reproduction import reproduce
from prereg.run.replay.stage import Isolation
from prereg.step import Watcher
from prereg.tables import names_among
from prereg.tables.checks import Assessment
from prereg.verify import published
from prereg.verify.packages import is_package
from prereg.verify.verification import Expectations, Verified
from report.audit import certificates, packages
from report.citing import subject
from report.typesetting import pdf, toolchain

_ANY_PAGE = "anything on any page"
_TIPPED = Reason(
    "the results agree but for last digits, and those digits decide it",
    "a change within the tolerance, chosen to tip it",
    "audit where the environment is the author's",
)


@dataclass(frozen=True)
class AuditOptions:
    budget: Budget
    tolerance: float
    resources: Resources
    key: Path | None
    out: Path | None
    isolation: Isolation = field(default_factory=Isolation)
    page: Path | None = None  # where to write the certificate as HTML too
    codecheck: Path | None = None


@dataclass(frozen=True)
class Audit:
    certificate: Record[Certificate]
    path: Path
    rendering: Path | None
    by_the_author: bool
    results: Reproduction
    judgement: Judgement  # of the results and the pages together


@dataclass
class _Pages:
    judgement: Judgement = field(default_factory=Judgement)
    changes: list[Change] = field(default_factory=list)  # between the author's typesetting and ours
    fresh: bytes | None = None
    unprinted: tuple[str, ...] = ()  # tables that the template asks for, and the report leaves out


def audit(target: Path, expected: Expectations, options: AuditOptions, watch: Watcher) -> Audit:
    with published.opened(target, expected) as study:
        study.require_trust()
        run, key = study.run, keyring.signing_key(options.key, study.root)
        folder = options.out.parent if options.out else _home(target)
        _require_new(options)
        files.require_writable(folder, "Name another place for the certificate with --out.")

        with _interruptible():
            pages = _compare_pages(study)  # before the author's code has run on this machine
            loose = packages.compare(study)
        results = reproduce(
            study, options.budget, options.tolerance, options.resources, options.isolation, watch
        )
        _require_same_digits(study, results)
        _require_every_table(study, results, pages)
        judged = results.judgement.joined(pages.judgement).joined(loose.judgement)
        verdict = trust_rules.verdict(judged.contradictions, judged.doubts)
        predicate = Certificate(
            number=run.predicate.number,
            previous=run.digest,
            signer=keys.public_line(key),
            verdict=verdict,
            tolerance=options.tolerance,
            conditions=results.sampled,
            outputs_equal=len(results.equal),
            results_confirmed=results.judgement.is_clean,
            pages_confirmed=study.report is not None and pages.judgement.is_clean,
            contradictions=tuple(judged.contradictions),
            doubts=judged.doubts,
            varying=tuple(entry.label for entry in study.protocol.varying),
            environments=()
            if verdict == "confirmed"
            else tuple(dict.fromkeys(results.changes + pages.changes + loose.changes)),
            samples=results.samples,
            proves=results.proves,
            cannot_see=results.cannot_see + loose.cannot_see,
            remade=tuple(loose.equal),
            seconds=results.seconds,
            confinement=results.confinement,
        )
        about = {REPORT: study.report.digest} if study.report else {FILE: study.chain.newest.files[FILE]}
        if study.package:
            about[study.package.seal.name] = hashlib.sha256(study.package.seal.content).hexdigest()
        certificate = records.sign(predicate, about, key)
        path = options.out or folder / f"audit-{certificate.digest[:12]}.json"
        atomic.write(path, certificate.content)
        if pages.fresh:
            atomic.write(_beside(path), pages.fresh)
        rendering = _beside(path) if pages.fresh else None
        by_an_author = certificate.fingerprint in {*study.authors, *study.chain.named_keys}
        audited = certificates.Audited(
            certificate,
            path.name,
            study.protocol.title,
            study.protocol.authors,
            study.chain.graded.digest,
            study.chain.keys_to_name(study.report.seal.fingerprint if study.report else None),
            study.package is not None,
            by_an_author,
            [name for name in results.equal if name in study.results.paths],
        )
        for place, form in ((options.page, certificates.page), (options.codecheck, certificates.codecheck)):
            if place:
                atomic.write(place, form(audited))
        return Audit(certificate, path, rendering, by_an_author, results, judged)


def _require_new(options: AuditOptions) -> None:
    """Before the long work, refuse to overwrite a file, or to write two to one place."""
    rendering = _beside(options.out) if options.out else None
    named = [path for path in (options.out, rendering, options.page, options.codecheck) if path]
    if len({path.resolve() for path in named}) < len(named):
        raise BadInput("Two forms of the certificate are given one file. Name a file for each.")
    for path in named:
        if path.exists():
            raise BadInput(f"{path} exists. Name a new file for the certificate.")
        files.require_writable(path.parent, "Name another place for the certificate.")


@contextmanager
def _interruptible() -> Iterator[None]:
    """WeasyPrint may swallow an interrupt, and leave out a figure. That must end the audit, and accuse nobody."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    usual = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt


def _home(target: Path) -> Path:
    """Beside a PDF or a package, unless that would add a file to a study."""
    if target.is_dir() and not is_package(target):
        return target / SIGNATURES / "audits"
    study = next(
        (p for p in target.resolve().parents if (p / FILE).exists() and (p / SIGNATURES).is_dir()), None
    )
    return (
        study / SIGNATURES / "audits" if study else (target.resolve() if target.is_dir() else target).parent
    )


def _beside(certificate: Path) -> Path:
    return certificate.with_name(f"{certificate.name.removesuffix('.json')}.rendering.pdf")


def _compare_pages(study: Verified) -> _Pages:
    compared = _Pages()
    if study.report is None:
        return compared
    try:
        ours = toolchain.versions()
    except PreregError as error:
        compared.judgement.doubt(
            "the pages", Reason("they cannot be typeset here", _ANY_PAGE, "install Pango"), error.message
        )
        return compared
    from report import document
    from report.audit import pages

    predicate = study.report.seal.predicate
    compared.changes = environment.changes({TOOL: predicate.product}, {TOOL: environment.product_digest()})
    if predicate.typesetting is None:
        compared.changes.append(Change("typesetting", UNRECORDED, f"WeasyPrint {ours['weasyprint']}"))
    else:
        compared.changes += environment.changes(predicate.typesetting, ours)

    theirs = files.read_signed(study.root / RESULTS / REPORT, study.report.digest, seal.LARGEST)
    try:
        composed = document.compose(subject.of_run(study, study.report.seal.fingerprint))
        compared.fresh, compared.unprinted = (
            pdf.write(composed, attachment.attachment(theirs)),
            composed.unprinted,
        )
        difference = pages.compare(seal.find(REPORT, theirs).pages, compared.fresh)
    except Exception as error:  # the template is the author's, and can fail in any way
        difference = pages.PageDifference(
            f"it cannot be rendered again from its own template and tables ({error})",
            isinstance(error, PreregError),
        )
    if difference:
        _blame_pages(compared, difference.description, difference.is_visible)
    return compared


def _blame_pages(pages: _Pages, description: str, is_visible: bool) -> None:
    if is_visible and not pages.changes:
        pages.judgement.contradictions[REPORT] = description
        return
    why, remedy = "they are not quite those of a fresh rendering", "read the fresh rendering in their place"
    if pages.changes:
        why += f", and other software laid them out ({', '.join(change.name for change in pages.changes)})"
        remedy += ", or audit with the author's versions"
    pages.judgement.doubt("the pages", Reason(why, _ANY_PAGE, remedy), description)


def _require_every_table(study: Verified, results: Reproduction, pages: _Pages) -> None:
    """Only the replay can tell whether a table that the report leaves out is really too long, or not a standard one."""
    withheld = names_among(study.report.seal.predicate.withheld) if study.report else []
    if hidden := sorted(
        results.printable.intersection(pages.unprinted) | results.standard.intersection(withheld)
    ):
        _blame_pages(
            pages, f"it leaves out tables that it should print or carry: {', '.join(hidden)}", is_visible=True
        )


def _require_same_digits(study: Verified, results: Reproduction) -> None:
    """A change within the tolerance could still tip a rule, or a digit that is printed."""
    if not results.rounded:
        return
    from report import document

    signed = subject.of_run(study, study.run.fingerprint)
    rebuilt = replace(signed, tables=signed.tables.with_values_of(results.rounded))
    theirs, ours = (Assessment(study.protocol, about.tables).decisions() for about in (signed, rebuilt))
    tipped = [what for what in theirs if theirs[what] != ours[what]]
    try:
        first, second = document.compose(signed), document.compose(rebuilt)
        is_same = first.html == second.html and all(
            map(_same_drawing, first.assets.values(), second.assets.values())
        )
    except PreregError:
        is_same = False
    for part in tipped or ([] if is_same else ["a number that the report prints"]):
        results.judgement.doubt(part, _TIPPED)


def _same_drawing(first: bytes, second: bytes) -> bool:
    """Two SVG files, to a hundredth of a point. Their own ids are hashes of unrounded coordinates."""
    a, b = (
        re.split(rb"(-?\d+(?:\.\d+)?)", re.sub(rb"\b[pm][0-9a-f]{10}\b", b"", svg)) for svg in (first, second)
    )
    numbers = zip(a[1::2], b[1::2], strict=False)
    return a[::2] == b[::2] and all(abs(float(x) - float(y)) < 0.01 for x, y in numbers)
