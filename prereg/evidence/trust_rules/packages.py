"""Rule 15: a package."""

from collections.abc import Collection, Mapping

from prereg.evidence.chain import Chain
from prereg.evidence.records import PackageSeal, Record, Seal
from prereg.evidence.seal import PLAN, REPORT
from prereg.evidence.trust_rules.refusing import require

README = "README.txt"
LICENCE = "LICENCE"  # with any ending
STUDY, DISPLAYS = "study/", "tables-and-figures/"
ABSENT = "signatures/absent.txt"  # in the copy of the study: the tables that stay behind


def check_listed(sealed: Record[PackageSeal], names: Collection[str]) -> None:
    """Before any file is unpacked: they are those of the signed list, and that is the list of a package."""
    faults = [f"added: {name}" for name in sorted(set(names) - sealed.files.keys())]
    faults += [f"missing: {name}" for name in sorted(sealed.files.keys() - set(names))]
    require(not faults, "The package's files are not those that its author signed. Ask the author:", faults)
    others = [name for name in names if not name.startswith((STUDY, DISPLAYS))]
    licences = [name for name in others if name.partition(".")[0] == LICENCE and "/" not in name]
    require(
        set(others) - set(licences[:1]) == {README, REPORT, PLAN},
        "The package lacks a part, or has one that no package has. Ask the author for a sound one.",
    )


def check_unchanged(sealed: Record[PackageSeal], digests: Mapping[str, str]) -> None:
    changed = [f"changed: {name}" for name, digest in sealed.files.items() if digests[name] != digest]
    require(not changed, "Files in the package have changed since it was signed. Ask the author:", changed)


def check_parts(sealed: Record[PackageSeal], report: Record[Seal], plan: Record[Seal], chain: Chain) -> None:
    require(
        (report.name, plan.name) == (REPORT, PLAN)
        and sealed.predicate.previous == report.digest
        and plan.predicate.previous == chain.newest.digest,
        "The package's report, plan and list of files are not of one study. Ask the author for a sound one.",
    )


def check_copy(sealed: Record[PackageSeal], verified: Mapping[str, str]) -> None:
    """``verified`` are the hashes of the report's own files and of the raw rows, by their paths in the study."""
    copied = {name.removeprefix(STUDY): d for name, d in sealed.files.items() if name.startswith(STUDY)}
    differing = sorted({STUDY + name for name, _ in copied.items() ^ verified.items()})
    require(
        not differing,
        "The package's copy of the study is not the one in its report. Ask the author:",
        differing,
    )
