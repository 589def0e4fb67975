"""Opening a study, from a folder, a PDF or a package alike."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from prereg import atomic, files
from prereg.errors import AlteredPages, BadInput, BrokenEvidence, PreregError
from prereg.evidence import seal, trust_rules
from prereg.evidence.seal import PLAN, REPORT
from prereg.folder import attachment, store
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.verify import packages, verification
from prereg.verify.verification import Expectations, Verified


@contextmanager
def opened(target: Path, expected: Expectations) -> Iterator[Verified]:
    """Verify a folder where it is, or a PDF or a package by unpacking it into a temporary one."""
    if packages.is_package(target):
        with _packaged(target, expected) as study:
            yield study
    elif target.is_file():
        with _sealed(str(target), _read(target), expected) as study:
            yield study
    else:
        yield verification.verify(target, expected)


@contextmanager
def salvaged(target: Path, expected: Expectations) -> Iterator[tuple[Verified, AlteredPages | None]]:
    """As ``opened``; but where only the report is not the file that was sealed, what is intact and that fault."""
    with ExitStack() as stack:
        altered = None
        try:
            study = stack.enter_context(opened(target, expected))
        except AlteredPages as fault:
            altered = fault
            try:
                study = stack.enter_context(_recovered(target, expected))
            except PreregError as worse:
                told = "Its study cannot be recovered either, so get the file as its author published it:"
                raise BrokenEvidence(
                    f"{fault.cause} {told}", [worse.message.rpartition(". ")[0], *worse.details]
                ) from None
        yield study, altered


@contextmanager
def _recovered(target: Path, expected: Expectations) -> Iterator[Verified]:
    """It has a report only if the sealed file stands whole at the start of the altered one."""
    expected = replace(expected, certificate=None)
    if not target.is_file():
        yield verification.verify_all_but_the_report(target, expected)
        return
    name, content = str(target), _read(target)
    original = None
    with suppress(BrokenEvidence):
        sealed = seal.find(name, content)
        original = sealed.original if sealed.is_intact else None
    with _sealed(name, original, expected) if original else _unsealed(name, content, expected) as study:
        yield study


def _read(pdf: Path) -> bytes:
    content = files.read(pdf, seal.LARGEST)
    if b"%PDF-" not in content[:1024]:
        raise BadInput(
            f"{pdf} is neither a PDF nor a folder, nor a package. Name the report, the ZIP or the study's folder."
        )
    return content


@contextmanager
def _sealed(name: str, content: bytes, expected: Expectations) -> Iterator[Verified]:
    verification.require_trusted_seal(name, content, expected)
    with _unpacked(name, attachment.attachment(content)) as (root, carried):
        yield verification.verify_carried(name, content, root, carried, expected)


@contextmanager
def _packaged(target: Path, expected: Expectations) -> Iterator[Verified]:
    """The study is the one in the package's report, with the package's raw rows and plan."""
    with tempfile.TemporaryDirectory(prefix="prereg-") as scratch:
        package = packages.unpack(target, Path(scratch).resolve(), expected.signers)
        report, plan = (files.read(package.folder / name, seal.LARGEST) for name in (REPORT, PLAN))
        try:
            seals = trust_rules.checked_seal(REPORT, report), trust_rules.checked_seal(PLAN, plan)
        except AlteredPages as fault:  # its author packaged it so, and nothing is to be salvaged
            raise BrokenEvidence(f"In the package, {fault.cause} Ask the author for a sound one.") from None
        verification.require_trusted_seal(REPORT, report, expected)
        with _unpacked(REPORT, attachment.attachment(report)) as (root, carried):
            trust_rules.check_parts(package.seal, *seals, store.load(root))
            with _sealed(PLAN, plan, Expectations(expected.signers)):
                package = replace(package, plan=seals[1])
            carried += packages.lend_rows(package, root, carried)
            study = verification.verify_carried(REPORT, report, root, carried, expected, package)
            packages.check_copy(package.seal, study, carried)
            yield study


@contextmanager
def _unsealed(name: str, content: bytes, expected: Expectations) -> Iterator[Verified]:
    with _unpacked(name, attachment.attachment(content, is_sealed=False)) as (root, carried):
        run = store.load(root).current_run
        if absent := sorted(set(filter(trust_rules.is_table, run.files if run else ())) - set(carried)):
            atomic.write(root / SIGNATURES / verification.ABSENT, "\n".join([*absent, ""]).encode())
        study = verification.verify(root, expected)
        trust_rules.check_carried(name, carried, study.chain, study.evidence)
        yield study


@contextmanager
def _unpacked(name: str, packed: bytes) -> Iterator[tuple[Path, list[str]]]:
    with tempfile.TemporaryDirectory(prefix="prereg-") as scratch:
        root = Path(scratch).resolve()
        carried = attachment.unpack(packed, root)
        trust_rules.check_carries_study(name, carried)
        yield root, carried


def extract(pdf: Path, folder: Path, expected: Expectations) -> tuple[Verified, AlteredPages | None]:
    """Verify, and only then write. The folder gets the sealed report too, and so verifies as the PDF does."""
    if not pdf.is_file() and not packages.is_package(pdf):
        raise BadInput(f"{pdf} is not a file. Name the report to unpack.")
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder. Name a new one; nothing is ever overwritten.")
    with salvaged(pdf, expected) as (study, altered):
        study.require_trust()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".prereg-partial-") as staging:
            shutil.copytree(study.root, staging, dirs_exist_ok=True)
            if study.package and f"{RESULTS}/{PLAN}" not in study.run.files:
                shutil.copyfile(study.package.folder / PLAN, Path(staging, RESULTS, PLAN))
            for entry in list(Path(staging).iterdir()):
                entry.rename(folder / entry.name)
    return study, altered
