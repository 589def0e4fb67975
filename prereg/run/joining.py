"""Joining two copies of a study whose records went on apart, as when two authors both ran it.

One line of records stays the chain. An amendment at its end carries all the others inside itself, so that they
cannot be removed without it.
"""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import envelope, records, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.records import Predicate, Record
from prereg.evidence.seal import PLAN
from prereg.folder import history, keyring, pilot_log, store
from prereg.folder.selection import EARLIER, PILOT, RESULTS, SIGNATURES
from prereg.run import register
from prereg.verify import witnesses
from prereg.verify.inspection import inspect_results

_MARKER = re.compile(rb"^(?:<{7}|\|{7}|={7}|>{7})(?: .*)?\r?\n", re.MULTILINE)


@dataclass(frozen=True)
class Joining:
    signing: register.Signing | None  # None if an amendment among the records had already joined them all
    chain: Chain
    kept_in: Path  # signatures/ as it was, and any results that the chain does not sign


def join(root: Path, other: Path | None, reason: str, key_file: Path | None) -> Joining:
    """Nothing is changed until the amendment is signed and known to fit. The other copy is only read."""
    reason = register.checked_reason(reason)
    copies = [root, other] if other else [root]
    with store.locked(root):
        chain, joined = _choose(root, _records(copies), keyring.own_fingerprints(key_file))
        stored = {record.name: record.content for record in chain.records}
        if not joined and stored == store.contents(root):
            raise BadInput(
                "There is nothing to join: this study already has every record that was found. If another copy "
                'has more, name its folder: `prereg join FOLDER -m "REASON"`.'
            )
        stored |= _witnesses(chain, copies)
        if pilots := _pilots(copies):
            stored[pilot_log.LOG] = pilot_log.as_bytes(pilots)
        signing = register.prepare(root, key_file, chain, reason, pilots, joined) if joined else None
        amended = _linked([*chain.records, signing.registration]) if signing else chain

        kept_in = next(p for n in count(1) if not (p := root / RESULTS / EARLIER / f"joined-{n:03}").exists())
        if signing:  # first of all, since it holds every record that is about to be replaced
            stored = {signing.registration.name: signing.registration.content} | stored
        _replace_records(root / SIGNATURES, stored, kept_in / SIGNATURES)
        if inspect_results(root, chain, ()).altered:
            for entry in list((root / RESULTS).iterdir()):
                if entry.name not in (EARLIER, PILOT, PLAN):
                    entry.rename(kept_in / entry.name)
        if signing and signing.manifest:
            history.keep_registration(root, signing.manifest, signing.registration)
        register.list_signers(root, amended.records)
    return Joining(signing, amended, kept_in)


def _choose(
    root: Path, found: dict[str, Record[Predicate]], own_keys: frozenset[str]
) -> tuple[Chain, list[Record[Predicate]]]:
    """The line that stays the chain, and the records that it has yet to disclose.

    It is one whose records are in this copy: if possible one whose results are too, and then the user's own.
    """
    lines, here = list(map(_linked, _lines(found))), _records([root])
    disclosed = {record.digest for line in lines for record in line.joined}
    candidates = [line for line in lines if line.records[-1].digest in here.keys() - disclosed]
    if not candidates:
        raise BadInput("The other copy already has every record of this one. Go on in that copy.")
    chain = max(
        candidates,
        key=lambda line: (
            bool(line.attempts) and not inspect_results(root, line, ()).faults,
            line.records[-1].fingerprint in own_keys,
        ),
    )
    every = {record.digest: record for line in lines for record in (*line.joined, *line.records)}
    known = {None, *(record.digest for record in (*chain.records, *chain.joined))}
    order = TopologicalSorter({digest: [record.predicate.previous] for digest, record in every.items()})
    return chain, [every[str(digest)] for digest in order.static_order() if digest not in known]


def _linked(line: Iterable[Record[Predicate]]) -> Chain:
    return trust_rules.link({record.name: record.content for record in line})


def _versions(path: Path, largest: int) -> list[bytes]:
    """A file's content or, where git has marked a conflict in it, each side's."""
    if not path.is_file():
        return []
    content = files.read(path, largest)
    sides = {b"<": b"", b"=": b""}  # by the marker that opens each; after ">" come lines that both have
    for marker, text in zip([b">", *_MARKER.findall(content)], _MARKER.split(content), strict=True):
        for name in sides:
            if marker[:1] in (name, b">"):
                sides[name] += text
    return list(dict.fromkeys(sides.values()))


def _records(copies: Iterable[Path]) -> dict[str, Record[Predicate]]:
    """Every record, by its digest, whatever its file is called."""
    found = {}
    for copy in copies:
        if not (names := sorted(store.contents(copy))):
            raise BadInput(f"{copy} has no signatures. Name the folder of a registered study.")
        for path in (copy / SIGNATURES / name for name in names):
            for content in _versions(path, store.LARGEST_RECORD):
                record = records.read(str(path), content)
                found[record.digest] = record
    return found


def _lines(found: dict[str, Record[Predicate]]) -> Iterator[list[Record[Predicate]]]:
    """From the first registration to each record that none follows."""
    if sum(record.predicate.previous is None for record in found.values()) > 1:
        raise BadInput(
            "These records begin with different first registrations, so they are of two studies. Keep one, and "
            "tell of the other under `earlier_runs` in its protocol."
        )
    for digest in sorted(found.keys() - {record.predicate.previous for record in found.values()}):
        line = [found[digest]]
        while previous := line[-1].predicate.previous:
            if previous not in found:
                raise BrokenEvidence(
                    f"{line[-1].name} follows a record that is not here; copying may have overwritten it. Name "
                    'a whole copy that has it: `prereg join FOLDER -m "REASON"`.'
                )
            line.append(found[previous])
        yield line[::-1]


def _witnesses(chain: Chain, copies: Iterable[Path]) -> dict[str, bytes]:
    """The files that the chain's start records name. Another line's may have taken their place."""
    chosen = {}
    for attempt in chain.attempts:
        for name, digest in trust_rules.named_by(attempt).items():
            for copy in copies:
                for content in _versions(copy / SIGNATURES / name, witnesses.LARGEST):
                    if hashlib.sha256(content).hexdigest() == digest:
                        chosen[name] = content
    trust_rules.check_named_files(chain, chosen)
    return chosen


def _pilots(copies: Iterable[Path]) -> list[pilot_log.LoggedPilot]:
    return [
        pilot
        for path in (copy / SIGNATURES / pilot_log.LOG for copy in copies)
        for content in _versions(path, witnesses.LARGEST)
        for pilot in pilot_log.parse(path, content)
    ]


def _replace_records(folder: Path, stored: dict[str, bytes], backup: Path) -> None:
    """Leave only the chain's records, and no stamp of a registration that is not in it."""
    shutil.copytree(folder, backup, symlinks=True)
    for name, content in stored.items():
        atomic.write(folder / name, content)
    for stamp in folder.glob("*.tsr"):
        if stamp.name not in stored and not _is_for(stamp, stored.get(f"{stamp.stem}.json", b"")):
            stamp.unlink()
    for path in folder.glob("*.json"):
        if path.name not in stored and not path.name.startswith("."):
            path.unlink()


def _is_for(stamp: Path, registration: bytes) -> bool:
    from prereg.evidence import stamps

    try:
        stamps.judge(files.read(stamp, witnesses.LARGEST), envelope.decode(registration).payload, {})
    except ValueError:
        return False
    return True
