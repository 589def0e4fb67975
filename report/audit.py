"""An audit: replay the study, render its report again, and sign what was found."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic, environment, files, keys, published, records, replay, seal, trust, workspace
from prereg.errors import BadInput, BrokenEvidence, PreregError, StepFailed
from prereg.execution import Resources
from prereg.protocol import FILE
from prereg.records import Certificate, Record
from prereg.seal import REPORT
from prereg.selection import RESULTS, SIGNATURES
from prereg.verification import Expectations, Verified
from report import pdf, subject

FORGED_SHARE = 0.1


@dataclass(frozen=True)
class Options:
    sample: int | None  # None: every condition
    tolerance: float
    resources: Resources
    key: Path | None
    out: Path | None


@dataclass(frozen=True)
class Audit:
    certificate: Record[Certificate]
    path: Path
    by_the_author: bool
    mismatches: dict[str, str]
    failure: StepFailed | None


def audit(target: Path, expected: Expectations, options: Options, watch: workspace.Watcher) -> Audit:
    with published.opened(target, expected) as study:
        study.require_trust()
        run, key = study.run, keys.signing_key(options.key, study.root)
        folder = options.out.parent if options.out else _home(target)
        if options.out and options.out.exists():
            raise BadInput(f"{options.out} exists. Name a new file for the certificate.")
        files.require_writable(folder, "Name another place for the certificate with --out.")

        pages = _pages(study)  # before the author's code has run on this machine
        found = replay.replay(study, options.sample, options.tolerance, options.resources, watch)
        mismatches = found.mismatches | ({REPORT: pages.difference} if pages.difference else {})
        if hidden := sorted(found.printable.intersection(pages.unprinted)):
            mismatches[REPORT] = f"it leaves out tables that its template prints: {', '.join(hidden)}"
        says = Certificate(
            number=run.says.number,
            previous=run.digest,
            signer=keys.public_line(key),
            tolerance=options.tolerance,
            re_executed=bool(found.matched or found.sampled) and not any(map(trust.is_table, found.unread)),
            conditions=found.sampled,
            outputs_rebuilt=found.matched,
            pages_compared=pages.compared and (not found.failure or not pages.unprinted),
            mismatches=tuple(mismatches),  # by name only: how a file differs may be private
            not_covered=(*found.not_covered, *([pages.gap] if pages.gap else [])),
        )
        about = {REPORT: study.report.digest} if study.report else {FILE: study.chain.newest.files[FILE]}
        certificate = records.sign(says, about, key)
        path = options.out or folder / f"audit-{certificate.digest[:12]}.json"
        atomic.write(path, certificate.content)
        return Audit(certificate, path, certificate.fingerprint in study.authors, mismatches, found.failure)


def _home(target: Path) -> Path:
    """Beside a PDF, unless that would add a file to a study."""
    if target.is_dir():
        return target / SIGNATURES / "audits"
    study = next(
        (p for p in target.resolve().parents if (p / FILE).exists() and (p / SIGNATURES).is_dir()), None
    )
    return study / SIGNATURES / "audits" if study else target.parent


@dataclass(frozen=True)
class _Pages:
    difference: str | None = None
    compared: bool = False  # in words and in ink
    gap: str | None = None
    unprinted: tuple[str, ...] = ()


def _pages(study: Verified) -> _Pages:
    if study.report is None:
        return _Pages(gap="the pages, since there is no report")
    try:
        pdf.typesetter()
    except PreregError as error:
        return _Pages(gap=f"the pages. {error.message}")
    from report import document, pages

    theirs = files.read_signed(study.root / RESULTS / REPORT, study.report.digest, seal.LARGEST)
    is_other_version = study.report.seal.says.product != environment.product_digest()
    hint = "; its seal names another version of prereg-verifier, so try that one" if is_other_version else ""
    try:
        fresh = document.compose(subject.of_run(study, study.report.seal.fingerprint))
        found = pages.compare(theirs, pdf.write(fresh))
    except PreregError as error:
        return _Pages(f"it cannot be rendered again from its own template and tables ({error}){hint}")
    if found.difference:
        return _Pages(found.difference + hint)
    gap = "the figures and the look of the pages, which break differently here; the words match"
    return _Pages(None, found.ink_compared, None if found.ink_compared else gap, fresh.unprinted)


def require_clean(done: Audit) -> None:
    if done.mismatches:
        details = [f"{what}: {how}" for what, how in done.mismatches.items()]
        raise BrokenEvidence(
            "The signed results are not what the signed code gives. Ask the author about these:", details
        )
    if done.failure:
        raise StepFailed(
            "The study's own code failed here, so nothing was rebuilt. Check that this machine has the packages "
            "and the data that it needs. The end of its log:",
            done.failure.details,
        )
    if not done.certificate.says.re_executed:
        raise PreregError(
            "The results could not be compared by value. Ask the author for the study's folder, and audit that."
        )


def as_text(done: Audit) -> Iterator[str]:
    says = done.certificate.says
    if says.mismatches:
        yield "The audit found differences."
    else:
        yield (
            "The audit found no difference in what it covered."
            if says.re_executed
            else "The audit could not check the results."
        )
    yield "Covered:"
    replayed, total = says.replayed
    if total:
        yield f"  {replayed} of {total} conditions, in {len(says.conditions)} campaign{'s' * (len(says.conditions) > 1)}, replayed from their seeds"
    elif says.re_executed:
        yield "  every step, re-executed whole"
    yield f"  tables and other outputs rebuilt and equal, to a relative tolerance of {says.tolerance:g}: {says.outputs_rebuilt}"
    if says.pages_compared:
        yield "  every page, in words and in ink, against a fresh rendering"
    if says.not_covered:
        yield "Not covered:"
        yield from (f"  {gap}" for gap in says.not_covered)
    if replayed < total:
        anywhere = replay.chance_of_catching(FORGED_SHARE, replayed, total)
        confined = min(
            replay.chance_of_catching(FORGED_SHARE, *counts) for counts in says.conditions.values()
        )
        yield (
            f"Had {FORGED_SHARE:.0%} of the conditions been forged, at random, this sample would catch it with "
            f"probability {anywhere:.3f}; had {FORGED_SHARE:.0%} of one campaign's, at least {confined:.3f}. "
            "`--sample all` replays every condition."
        )
    yield f"Certificate: {done.path}, signed by {done.certificate.fingerprint}."
    if done.by_the_author:
        yield "That key is also the author's, so the certificate will not count."
