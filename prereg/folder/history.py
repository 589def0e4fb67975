"""Keeping what each registration and run signed, so that a later report can show what has changed.

``signatures/history/`` holds protocols, the tables that checks read, and each text that an amendment replaced, in
files named by their hashes. The newest registration's other text waits in one pack, since a study may have
thousands of files and most will never change. Nothing private is kept.
"""

import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from prereg import atomic, files, protocol
from prereg.errors import PreregError
from prereg.evidence import history_rules, seal
from prereg.evidence.chain import Attempt
from prereg.evidence.records import Record, Registration, RunEnd
from prereg.folder import attachment, patterns, privacy, store
from prereg.folder.manifest import Manifest
from prereg.folder.selection import EARLIER, RESULTS, SIGNATURES
from prereg.protocol import FILE, Protocol
from prereg.tables import LARGEST, Tables, names_among, path_of, simulations

LARGEST_TEXT = 4 << 20
_PACK = ".pack"


def keep_registration(root: Path, study: Manifest, record: Record[Registration]) -> None:
    """Called just before the record is stored."""
    check(root)
    withheld = set(study.hash_only)
    texts = {
        digest: files.read_signed(Path(path), digest, LARGEST_TEXT)
        for name, digest in study.files.items()
        if name not in withheld and Path(path := study.listing.paths[name]).stat().st_size <= LARGEST_TEXT
    }
    if record.predicate.previous:
        _keep_earlier(root, study.protocol, record)
    _keep(root, study.files[FILE], texts[study.files[FILE]])
    joined = gzip.compress(b"".join(b"%d\n%b" % (len(text), text) for text in texts.values()), 1, mtime=0)
    pack = _folder(root) / f"{hashlib.sha256(joined).hexdigest()}{_PACK}"
    atomic.write(pack, joined)
    for other in _folder(root).glob(f"*{_PACK}"):
        if other != pack:
            other.unlink()


def keep_run(root: Path, end: Record[RunEnd]) -> None:
    """Called once a complete run's outputs are under results/."""
    # The run is stored by now, and must not seem to have failed. The next amendment keeps what this could not.
    with suppress(OSError):
        chain = store.load(root)
        if plan := protocol_of(root, chain.newest):
            for attempt in chain.attempts:  # those that failed too
                if attempt.registration.digest == end.predicate.registration:
                    _keep_tables(root, attempt, plan, plan, chain.newest)


def check(root: Path) -> None:
    """Refuse a damaged file now, while it can still be restored, even if nothing needs it yet."""
    for path in sorted(_folder(root).glob("*")):
        if re.fullmatch(r"[0-9a-f]{64}", path.name.removesuffix(_PACK)):
            history_rules.check_kept(path.name, files.digest(path))


def locate(root: Path, digest: str, places: Iterable[str] = (), largest: int = LARGEST) -> Path | None:
    """A file that has this hash: the kept one, or else one of these in the study."""
    for path in (_folder(root) / digest, *(root / place for place in places)):
        if path.is_file() and path.stat().st_size <= largest and files.digest(path) == digest:
            return path
    return None


def protocol_of(root: Path, registration: Record[Registration]) -> Protocol | None:
    """A registration's protocol, if it is at hand and can be read."""
    digest = registration.files[FILE]
    path = locate(root, digest, [FILE], protocol.LARGEST)
    try:
        return protocol.parse(files.read_signed(path, digest, protocol.LARGEST)) if path else None
    except PreregError:
        return None


def private_files(
    earlier: Record[Registration], own: Protocol | None, newest: Record[Registration], plan: Protocol
) -> frozenset[str]:
    """Those of a registration's files that may not travel, by its own protocol or by the newest, ``plan``."""
    hidden = {*earlier.predicate.hash_only, *newest.predicate.hash_only}
    digests = {record.files[name] for record in (earlier, newest) for name in record.predicate.hash_only}
    is_barred = patterns.within((*plan.files.inputs, *plan.files.exclude))
    was_published = patterns.within(own.files.publish if own else ())
    is_published = patterns.within(plan.files.publish)

    def is_private(name: str) -> bool:
        if name in hidden:
            return True
        if name == FILE or newest.files.get(name) == earlier.files[name]:
            return False
        if earlier.files[name] in digests:  # it has moved to a private place
            return True
        return name not in newest.files and bool(
            is_barred(name) or (was_published(name) and not is_published(name))
        )

    return frozenset(filter(is_private, earlier.files))


def wanted_tables(attempt: Attempt, plans: Iterable[Protocol | None]) -> list[str]:
    """Those of a run's tables that these protocols' rules read, and those that list its methods and conditions."""
    names = names_among(attempt.end.files) if attempt.end else []
    wanted = {name for plan in plans if plan for name in plan.rests_on(names)}
    for name in names:
        failures = name.removesuffix(simulations.PERFORMANCE) + simulations.FAILURES
        if name.rpartition("/")[2] == simulations.PERFORMANCE and failures in names:
            wanted |= {name, failures}
    return sorted(wanted)


def locate_tables(root: Path, attempt: Attempt, names: Iterable[str]) -> dict[str, Path]:
    """Those of these tables of a run that are at hand, private or not."""
    signed, located = attempt.end.files if attempt.end else {}, {}
    for name in names:
        path = path_of(name)
        set_aside = f"{RESULTS}/{EARLIER}/{attempt.number:03}/{path.removeprefix(f'{RESULTS}/')}"
        if found := locate(root, signed[path], [path, set_aside]):
            located[name] = found
    return located


def as_tables(attempt: Attempt, located: Mapping[str, Path], own: Protocol | None) -> Tables:
    paths = {path_of(name): str(path) for name, path in located.items()}
    return Tables(paths, attempt.end.files if attempt.end else {}, own.varying if own else ())


def private_tables(
    attempt: Attempt, tables: Tables, own: Protocol | None, plan: Protocol, hidden: Collection[str]
) -> set[str]:
    """Those of a run's tables that may not travel. ``hidden`` are the ``private_files`` of its registration."""
    private = privacy.private_tables(plan, hidden, tables)
    if own and own is not plan:
        private |= privacy.private_tables(own, attempt.registration.predicate.hash_only, tables)
    return private


def packed_texts(root: Path, digests: Collection[str]) -> dict[str, bytes]:
    """Those of these texts that the newest registration signed, by hash, even if their files were edited since."""
    packed = _texts(sorted(_folder(root).glob(f"*{_PACK}")), ()) if digests else ()
    return {digest: text for text in packed if (digest := hashlib.sha256(text).hexdigest()) in digests}


def _keep_earlier(root: Path, plan: Protocol, newest: Record[Registration]) -> None:
    """Give each text that is no longer the study's a file of its own, and remove what has become private."""
    chain = store.load(root)
    _recover(root, {earlier.files[FILE] for earlier in chain.registrations})
    plans = {earlier.digest: protocol_of(root, earlier) for earlier in chain.registrations}
    # Older text was kept in its time. If it is gone, the author may have withdrawn it, and it must not come back.
    is_first_since_v1 = history_rules.is_v1(chain.newest)
    wanted, barred = set(), set()
    for earlier in chain.registrations:
        private = private_files(earlier, plans[earlier.digest], newest, plan)
        for name, digest in earlier.files.items():
            is_left_out = name not in newest.files and (root / name).is_file()  # as by .gitignore
            if name in private or is_left_out:
                barred.add(digest)
            elif newest.files.get(name) != digest and (earlier is chain.newest or is_first_since_v1):
                wanted.add(digest)
    barred -= {earlier.files[FILE] for earlier in chain.registrations}
    _recover(root, wanted - barred)
    for digest in barred:
        (_folder(root) / digest).unlink(missing_ok=True)
    for attempt in chain.attempts:
        _keep_tables(root, attempt, plans[attempt.registration.digest], plan, newest)


def _keep_tables(
    root: Path, attempt: Attempt, own: Protocol | None, plan: Protocol, newest: Record[Registration]
) -> None:
    located = locate_tables(root, attempt, wanted_tables(attempt, [own, plan]))
    tables = as_tables(attempt, located, own)
    private = private_tables(
        attempt, tables, own, plan, private_files(attempt.registration, own, newest, plan)
    )
    for name in private:
        (_folder(root) / tables.digest(name)).unlink(missing_ok=True)
    for name, path in located.items():
        if name not in private:
            _keep(root, tables.digest(name), files.read_signed(path, tables.digest(name), LARGEST))


def _recover(root: Path, digests: Collection[str]) -> None:
    """Keep these texts: from the pack or, as for format v1 and for an extracted study, from an earlier PDF."""
    from concurrent.futures import ThreadPoolExecutor

    lacking = {digest for digest in digests if not (_folder(root) / digest).is_file()}
    pdfs = [*(root / RESULTS).glob("*.pdf"), *(root / RESULTS / EARLIER).rglob("*.pdf")] if lacking else []
    found = {}
    for text in _texts(sorted(_folder(root).glob(f"*{_PACK}")), pdfs) if lacking else ():
        if (digest := hashlib.sha256(text).hexdigest()) in lacking:
            found[digest] = text
            if len(found) == len(lacking):
                break
    with ThreadPoolExecutor(32) as pool:  # each file waits for the disk
        list(pool.map(partial(_keep, root), found, found.values()))


def _texts(packs: Sequence[Path], pdfs: Sequence[Path]) -> Iterator[bytes]:
    """What can be read of each. Their hashes decide what they are, so a damaged one is only passed over."""
    for pack in packs:
        with suppress(OSError, EOFError, ValueError, zlib.error), gzip.open(pack) as packed:
            while 0 <= (size := int(packed.readline(20))) <= LARGEST_TEXT:
                yield packed.read(size)
    for pdf in pdfs:
        with suppress(OSError, EOFError, ValueError, PreregError, zipfile.BadZipFile, zlib.error):
            carried = attachment.attachment(files.read(pdf, seal.LARGEST), is_sealed=False)
            with zipfile.ZipFile(io.BytesIO(carried)) as archive:
                yield from (archive.read(one) for one in archive.infolist() if one.file_size <= LARGEST_TEXT)


def _keep(root: Path, digest: str, content: bytes) -> None:
    if not (_folder(root) / digest).is_file():
        atomic.write(_folder(root) / digest, content)


def _folder(root: Path) -> Path:
    return root / SIGNATURES / history_rules.HISTORY
