"""From a study's folder to its package."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from prereg import files
from prereg.errors import BadInput
from prereg.evidence import keys, records, seal, trust_rules
from prereg.evidence.records import PackageSeal
from prereg.evidence.seal import PLAN, REPORT
from prereg.evidence.trust_rules.packages import LICENCE, STUDY
from prereg.folder import attachment, environment, keyring, package_zip, patterns, privacy, store
from prereg.folder.package_zip import CONTENTS, Member
from prereg.folder.selection import RESULTS, SIGNATURES, STATE
from prereg.verify import carrying, packages, published, verification
from prereg.verify.verification import Expectations, Verified
from report.document import planning
from report.packaging import loose_files
from report.typesetting import toolchain

_LICENCE = re.compile(r"(?i)(licen[cs]e|copying)(\.(txt|md|rst|html))?")
_LARGEST_LICENCE = 1 << 20


@dataclass(frozen=True)
class Written:
    names: list[str]
    licence: Path | None
    withheld_inputs: list[str]
    rows: list[str]
    absent_rows: list[str]  # raw files that may travel, and are not in the study's folder


def require_place(out: Path) -> None:
    """Refuse to replace anything but a package, or to put a file where a study would count it."""
    if out.suffix.lower() != ".zip":
        raise BadInput(f"A package is a ZIP. Give --to a name that ends in .zip, in place of {out}.")
    if os.path.lexists(out) and not package_zip.was_written_here(out):
        raise BadInput(f"{out} exists, and is not a package. Name another file with --to.")
    place = out.resolve()
    for study in (
        folder for folder in place.parents if (folder / SIGNATURES / "registration-001.json").exists()
    ):
        inside = place.relative_to(study)
        if (
            inside.parts[0] in (RESULTS, SIGNATURES, STATE)
            or inside.as_posix() in store.load(study).newest.files
        ):
            raise BadInput(
                f"A package at {out} would break the study's verification. Name another file with --to."
            )
    files.require_writable(out.parent, "Name another place with --to.")


def write(
    root: Path, out: Path, licence: Path | None, trusted: trust_rules.Signers, key_file: Path | None
) -> Written:
    expected = Expectations(trusted)
    with store.locked(root):
        study = verification.verify(root, expected)
        study.require_trust()
        key = keyring.signing_key(key_file, root)
        report = _report(study)
        members = {REPORT: Member(root / RESULTS / REPORT, report.digest)}
        members[PLAN] = Member.of(planning.sealed(root, trusted, key_file))
        if licence := licence or _own_licence(study):
            ending = (
                licence.suffix.lower()
                if licence.suffix.lower() in (".md", ".rst", ".html", ".pdf")
                else ".txt"
            )
            members[LICENCE + ending] = Member.of(files.read(licence, _LARGEST_LICENCE))
        rows = carrying.raw_rows(study)
        members |= {
            STUDY + name: Member(Path(study.results.paths[name]), study.run.files[name]) for name in rows
        }

        # All else is made from what the report carries, so that nothing private can get in.
        with published.opened(root / RESULTS / REPORT, expected) as public:
            members |= _copy(public)
            made = loose_files.made(public, members)
            members |= {name: Member.of(content) for name, content in made.items()}
            signer = keys.public_line(key)
            predicate = PackageSeal(
                number=report.seal.predicate.number,
                previous=report.seal.digest,
                signer=signer,
                signed_at=report.seal.predicate.signed_at,
                withheld=(),
                product=environment.product_digest(),
                typesetting=toolchain.versions(),
                introductions=study.chain.introductions(keys.fingerprint(signer)),
            )
            sealed = records.sign(predicate, {name: member.digest for name, member in members.items()}, key)
            trust_rules.untrusted_keys([*study.chain.records, sealed], trusted)
            package_zip.write(out, members | {CONTENTS: Member.of(sealed.content)})

    withheld = privacy.withheld_inputs(study.protocol, study.chain.newest.predicate.hash_only)
    signed_rows = [] if withheld else map(carrying.raw_path, carrying.campaigns(study))
    absent = [name for name in signed_rows if STUDY + name not in members]
    return Written(sorted(members), licence, withheld, rows, absent)


def _report(study: Verified) -> verification.SealedReport:
    if study.report is None or study.report.seal.predicate.product != environment.product_digest():
        raise BadInput(
            "The study has no report from this version of the tool, so the package's tables and figures might not be "
            "numbered as in its pages. Run `prereg report` first."
        )
    return study.report


def _own_licence(study: Verified) -> Path | None:
    """The signed licence at the top of the study, unless it is registered as a private input."""
    is_input = patterns.within(study.protocol.files.inputs)
    names = sorted(name for name in study.sources.paths if _LICENCE.fullmatch(name) and not is_input(name))
    return Path(study.sources.paths[names[0]]) if names else None


def _copy(public: Verified) -> dict[str, Member]:
    """The files that the report carries, each by itself."""
    pdf = files.read(public.root / RESULTS / REPORT, seal.LARGEST)
    paths = {name: public.root / name for name in attachment.names(attachment.attachment(pdf))}
    copied = {
        name: Member(path, files.digest(path), bool(path.stat().st_mode & 0o100))
        for name, path in paths.items()
    }
    copied |= {name: Member.of(content) for name, content in packages.absent(public).items()}
    return {STUDY + name: member for name, member in copied.items()}
