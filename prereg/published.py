"""A study as its report carries it: what goes in, and opening a folder or a PDF alike."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg import carrier, files, patterns, seal, trust, verification
from prereg.errors import BadInput, BrokenEvidence
from prereg.seal import REPORT
from prereg.selection import RESULTS, SIGNATURES
from prereg.tables import BY_CONDITION, path_of
from prereg.verification import Expectations, Verified


def withheld(study: Verified, cited: Collection[str]) -> tuple[str, ...]:
    """The tables that stay behind: those that nothing cites, checks, replays or publishes."""
    needed = {path_of(name) for name in (*cited, *study.protocol.rests_on(study.tables.names))}
    published = patterns.within(study.protocol.files.publish_results)
    return tuple(
        name
        for name in sorted(study.run.files)
        if trust.is_table(name)
        and (
            name not in study.results.paths
            or not (
                name in needed
                or name.startswith(f"{RESULTS}/tables/{BY_CONDITION}/")
                or published(name.removeprefix(f"{RESULTS}/"))
            )
        )
    )


def archive(study: Verified, withheld_tables: Collection[str]) -> bytes:
    """The records, their witnesses, and every file that is neither hash-only nor withheld."""
    paths = study.sources.paths | study.results.paths
    digests = {
        name: digest for record in (study.chain.newest, study.run) for name, digest in record.files.items()
    }
    for name in (*study.chain.newest.says.hash_only, *study.run.says.hash_only, *withheld_tables):
        del digests[name]
    carrier.check_size(0, sum(os.path.getsize(paths[name]) for name in digests), len(digests))
    contents = {
        name: files.read_signed(Path(paths[name]), d, carrier.LARGEST_UNPACKED) for name, d in digests.items()
    }
    contents |= {f"{SIGNATURES}/{name}": content for name, content in study.evidence.items()}
    return carrier.pack(contents, {name for name in digests if os.stat(paths[name]).st_mode & 0o100})


@contextmanager
def opened(target: Path, expected: Expectations) -> Iterator[Verified]:
    """Verify a folder where it is, or a PDF by unpacking it into a temporary one."""
    if not target.is_file():
        yield verification.verify(target, expected)
        return
    content = files.read(target, seal.LARGEST)
    if b"%PDF-" not in content[:1024]:
        raise BadInput(f"{target} is neither a PDF nor a folder. Name the report, or the study's folder.")
    sealed = seal.read(content, str(target))
    trust.strangers([sealed], expected.signers)  # a key that was not named gets no file parsed
    with tempfile.TemporaryDirectory(prefix="prereg-") as scratch:
        root = Path(scratch).resolve()
        names = carrier.unpack(content, root)
        if f"{RESULTS}/{REPORT}" in names or not (root / SIGNATURES).is_dir() or (root / RESULTS).is_file():
            raise BrokenEvidence(
                f"{target} does not carry a registered study. Ask the author for a sound report."
            )
        (root / RESULTS).mkdir(exist_ok=True)
        (root / RESULTS / REPORT).write_bytes(content)
        study = verification.verify(root, expected)
        if study.chain.records[-1].digest != sealed.says.previous:
            raise BrokenEvidence(f"{target} carries records that come after its own run. Ask the author.")
        signed = {
            *study.chain.newest.files,
            *study.run.files,
            *(f"{SIGNATURES}/{name}" for name in study.evidence),
        }
        if extra := sorted(set(names) - signed):
            raise BrokenEvidence(f"{target} carries files that no record signs. Ask the author:", extra)
        yield study


def extract(pdf: Path, folder: Path, expected: Expectations) -> Verified:
    """Verify, and only then write. The folder gets the report too, and so verifies as the PDF does."""
    if not pdf.is_file():
        raise BadInput(f"{pdf} is not a file. Name the report to unpack.")
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder. Name a new one; nothing is ever overwritten.")
    with opened(pdf, expected) as study:
        study.require_trust()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".prereg-partial-") as staging:
            shutil.copytree(study.root, staging, dirs_exist_ok=True)
            for entry in list(Path(staging).iterdir()):
                entry.rename(folder / entry.name)
        return study
