"""A package's files: unpacked from its ZIP or copied from its folder, and held to its signed list."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from prereg import files, protocol
from prereg.errors import BrokenEvidence
from prereg.evidence import records, trust_rules
from prereg.evidence.records import PackageSeal, Record
from prereg.evidence.trust_rules.packages import ABSENT, STUDY
from prereg.folder import package_zip, selection, store
from prereg.folder.package_zip import CONTENTS
from prereg.verify import carrying
from prereg.verify.verification import Package, Verified


def is_package(target: Path) -> bool:
    if target.is_file():
        return package_zip.is_zip(target)
    return (target / CONTENTS).is_file() and not (target / protocol.FILE).exists()


def unpack(target: Path, into: Path, signers: trust_rules.Signers) -> Package:
    """Write the files into a new folder, so that none can change once it is checked."""
    if target.is_file():
        with package_zip.opened(target) as archive:
            return _saved(
                {name: archive.size(name) for name in archive.entries}, archive.chunks, into, signers
            )
    listing = selection.outputs(target)
    if listing.refused:
        faults = [f"{name} ({fault})" for name, fault in listing.refused.items()]
        raise BrokenEvidence("The package holds what is not a plain file. Unzip it again:", faults)
    sizes = {name: Path(path).stat().st_size for name, path in listing.paths.items()}
    return _saved(sizes, lambda name: files.chunks(listing.paths[name]), into, signers)


def _saved(
    sizes: dict[str, int], chunks: Callable[[str], Iterator[bytes]], into: Path, signers: trust_rules.Signers
) -> Package:
    listed = b"".join(chunks(CONTENTS)) if sizes.pop(CONTENTS) <= store.LARGEST_RECORD else b""
    sealed = records.read_as(PackageSeal, CONTENTS, listed)
    if listed != sealed.text.encode():  # an envelope could hold more than what is signed
        raise BrokenEvidence(f"{CONTENTS} has changed since it was signed. Ask the author for the package.")
    trust_rules.check_sealer(sealed, signers)
    trust_rules.check_listed(sealed, sizes)
    package_zip.require_room(into, sum(sizes.values()))
    trust_rules.check_unchanged(sealed, {name: package_zip.save(chunks(name), into / name) for name in sizes})
    return Package(sealed, into)


def lend_rows(package: Package, root: Path, carried: Collection[str]) -> list[str]:
    """Move the raw rows that the report does not carry into its study, to be verified with it."""
    names = (name.removeprefix(STUDY) for name in package.seal.files if name.startswith(STUDY))
    rows = [name for name in names if name.startswith(carrying.RAW) and name not in carried]
    for name in rows:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (package.folder / STUDY / name).rename(root / name)
    return rows


def absent(study: Verified) -> dict[str, bytes]:
    """What lets the copy of the study verify by itself, with no report to say which tables stay behind."""
    withheld = study.report.seal.predicate.withheld if study.report else ()
    return {ABSENT: "\n".join([*withheld, ""]).encode()} if withheld else {}


def check_copy(sealed: Record[PackageSeal], study: Verified, carried: Collection[str]) -> None:
    signed = {**study.chain.newest.files, **study.run.files}
    verified = {name: signed.get(name) or files.digest(study.root / name) for name in carried}
    verified |= {name: hashlib.sha256(content).hexdigest() for name, content in absent(study).items()}
    trust_rules.check_copy(sealed, verified)
