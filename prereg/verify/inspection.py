"""Comparing the files on disk with those that a record signs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prereg import files
from prereg.evidence import changes
from prereg.evidence.chain import Chain
from prereg.evidence.records import Record, Registration
from prereg.evidence.seal import PLAN, REPORT
from prereg.folder import selection
from prereg.folder.selection import EARLIER, PILOT, RESULTS

Hasher = Callable[[Mapping[str, str]], dict[str, str]]


@dataclass
class Inspection:
    """A set of signed files, as found on disk."""

    paths: dict[str, str] = field(default_factory=dict)
    altered: list[str] = field(default_factory=list)  # changed or added, each as a line for the user
    missing: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    checked: int = 0

    @property
    def faults(self) -> list[str]:
        return self.altered + [f"missing: {name}" for name in self.missing]


def inspect_sources(
    root: Path, registration: Record[Registration], digests: Hasher = files.digests
) -> Inspection:
    listing = selection.apply(root, registration.predicate.selection, registration.files)
    return _inspect(listing, "", registration.files, registration.predicate.hash_only, Inspection(), digests)


def no_outputs(chain: Chain) -> tuple[str, ...]:
    """The names in results/ that stay from run to run. In format v1, a step could take the name of the plan."""
    end = chain.attempts[-1].end if chain.attempts else None
    return (PILOT, EARLIER) if end and f"{RESULTS}/{PLAN}" in end.files else (PILOT, EARLIER, PLAN)


def inspect_results(root: Path, chain: Chain, withheld: Collection[str]) -> Inspection:
    results = Inspection()
    latest = chain.attempts[-1] if chain.attempts else None
    listing = selection.outputs(root / RESULTS, skip=(REPORT, *no_outputs(chain)))
    if latest and latest.end:
        _inspect(
            listing, f"{RESULTS}/", latest.end.files, {*latest.end.predicate.hash_only, *withheld}, results
        )
    else:
        # No record signs these. What could pass for the study's findings fails; a log or an old file does not.
        names = [*listing.paths, *listing.refused, *([REPORT] if (root / RESULTS / REPORT).exists() else [])]
        for name in names:
            if not name.startswith("logs/") if latest else name == REPORT or name.startswith("tables/"):
                results.altered.append(f"added: {RESULTS}/{name} (no run record signs it)")
            else:
                results.not_checked.append(f"{RESULTS}/{name}")
    for attempt in chain.attempts[:-1]:
        if attempt.end:
            folder = f"{RESULTS}/{EARLIER}/{attempt.number:03}/"
            signed = {folder + name.removeprefix(f"{RESULTS}/"): d for name, d in attempt.end.files.items()}
            kept = selection.outputs(root / folder)
            # Whatever else was lying in results/ was set aside with them, and was never claimed as signed.
            kept.paths = {name: path for name, path in kept.paths.items() if folder + name in signed}
            kept.refused = {name: fault for name, fault in kept.refused.items() if folder + name in signed}
            _inspect(kept, folder, signed, signed, results)
    return results


def is_of_an_earlier_run(name: str) -> bool:
    return name.startswith(f"{RESULTS}/{EARLIER}/")


def _inspect(
    listing: selection.Listing,
    prefix: str,
    signed: Mapping[str, str],
    optional: Collection[str],
    into: Inspection,
    digests: Hasher = files.digests,
) -> Inspection:
    paths = {prefix + name: path for name, path in listing.paths.items()}
    refused = {prefix + name: fault for name, fault in listing.refused.items()}
    hashed = digests({name: path for name, path in paths.items() if name in signed})
    outcome = changes.compare(
        signed, dict.fromkeys(paths, "") | hashed | dict.fromkeys(refused, ""), optional
    )
    for verb, names in (("changed", outcome.changed), ("added", outcome.added)):
        for name in names:
            note = refused.get(name)
            if not note and name in signed and files.differs_only_in_line_endings(paths[name], signed[name]):
                note = "only its line endings differ; put `* -text` in .gitattributes and check it out again"
            into.altered.append(f"{verb}: {name} ({note})" if note else f"{verb}: {name}")
    into.paths |= paths
    into.missing += outcome.missing
    into.not_checked += outcome.not_checked
    into.checked += len(hashed)
    return into
