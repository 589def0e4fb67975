"""Whether a package's README, tables and figures follow from its signed results. Its seal shows only who made them."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from prereg import files
from prereg.errors import PreregError
from prereg.evidence.seal import PLAN
from prereg.evidence.trust_rules.packages import DISPLAYS, LICENCE, README
from prereg.folder import environment
from prereg.folder.environment import TOOL, Change
from prereg.run.replay import file_formats
from prereg.run.replay.judgement import Judgement, Reason
from prereg.verify.verification import Package, Verified
from report.typesetting import toolchain

_PICTURES = (".png", ".pdf", ".svg")
_READ_THE_REPORT = "make them yourself with `prereg export`, and read those"


@dataclass
class Remade:
    judgement: Judgement = field(default_factory=Judgement)
    equal: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # between the software that packaged it and ours
    cannot_see: tuple[str, ...] = ()


def compare(study: Verified) -> Remade:
    """Make them again. A table or a README that differs under the author's own software contradicts the study."""
    package, remade = study.package, Remade()
    if package is None:
        return remade
    listed, predicate = package.seal.files, package.seal.predicate
    theirs = {name for name in listed if name == README or name.startswith(DISPLAYS)}
    unseen = (
        f"Whether the pages of {PLAN} say what is registered. The command `prereg plan --compare` tests that."
    )
    remade.cannot_see = (
        unseen,
        *(f"{name}, which is on the author's word." for name in listed if name.startswith(LICENCE)),
    )
    try:
        from report.packaging import loose_files

        remade.changes = environment.changes(
            {**(predicate.typesetting or {}), TOOL: predicate.product},
            {**toolchain.versions(), TOOL: environment.product_digest()},
        )
        ours = loose_files.made(study, listed)
    except Exception as error:  # the template is the author's, and can fail in any way
        reason = Reason(
            "they cannot be made again here", "anything in them", "audit where the report can be typeset"
        )
        for name in sorted(theirs):
            remade.judgement.doubt(name, reason, str(error) if name == README else "")
        return remade

    for name in sorted(theirs | ours.keys()):
        if name not in ours or name not in theirs:
            _blame(
                remade, name, "the tool makes no such file" if name in theirs else "the package leaves it out"
            )
        elif hashlib.sha256(ours[name]).hexdigest() == listed[name] or _looks_alike(
            package, name, ours[name]
        ):
            remade.equal.append(name)
        else:
            _blame(remade, name, "it is not what the signed results give")
    return remade


def _looks_alike(package: Package, name: str, ours: bytes) -> bool:
    """One picture has other bytes where another library compresses it."""
    if name.endswith(".png"):
        with suppress(PreregError, file_formats.Unreadable):
            theirs = files.read(Path(package.folder, name), file_formats.LARGEST)
            return file_formats.read(name, theirs) == file_formats.read(name, ours)
    return False


def _blame(remade: Remade, name: str, fault: str) -> None:
    if remade.changes:
        software = ", ".join(change.name for change in remade.changes)
        why = f"made again, these files of the package differ, and other software made them ({software})"
        reason = Reason(why, "anything in them", f"{_READ_THE_REPORT}; or audit with the author's versions")
        remade.judgement.doubt(name, reason, fault)
    elif name.endswith(_PICTURES):
        why = "drawn again, these figures of the package differ, which the machine alone can cause"
        remade.judgement.doubt(name, Reason(why, "anything in them", _READ_THE_REPORT), fault)
    else:
        remade.judgement.contradictions[name] = fault
