"""How one set of files differs from another, and what an amendment must say of that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from prereg.evidence.records import Amendment


@dataclass(frozen=True)
class FileChanges:
    changed: tuple[str, ...]
    added: tuple[str, ...]
    missing: tuple[str, ...]
    not_checked: tuple[str, ...]


def amendment(
    reason: str, before: Mapping[str, str], after: Mapping[str, str], run_started: bool
) -> Amendment:
    """What an amendment must say."""
    change = compare(before, after)
    return Amendment(
        reason=reason,
        changed=change.changed,
        added=change.added,
        removed=change.missing,
        after_a_run_started=run_started,
    )


def compare(
    signed: Mapping[str, str], present: Mapping[str, str], optional: Collection[str] = ()
) -> FileChanges:
    """How the files at hand differ from those that were signed."""
    absent = signed.keys() - present.keys()
    return FileChanges(
        changed=tuple(sorted(name for name, digest in signed.items() if present.get(name, digest) != digest)),
        added=tuple(sorted(present.keys() - signed.keys())),
        missing=tuple(sorted(absent.difference(optional))),
        not_checked=tuple(sorted(absent.intersection(optional))),
    )
