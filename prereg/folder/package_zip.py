"""A package as a ZIP file: writing one, and unpacking one that may have been zipped again, or be hostile."""

import copy
import hashlib
import io
import os
import shutil
import stat
import struct
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from prereg import atomic, files
from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence.records import PackageSeal, is_plain_path
from prereg.folder import attachment

CONTENTS = PackageSeal.file_name
MOST_FILES = 2 * attachment.MOST_FILES
_LARGEST_LISTING = 32 << 20
_ALLOWANCE, _RATIO = 1 << 30, 10  # a ZIP may unpack to so many bytes, and so many times its own size
# Before each file: its flags, method, checksum and packed size, and the lengths of its name and extra fields.
_HEADER = struct.Struct("<6xHH4xII4xHH")
_DESCRIPTOR = 24  # bytes that may follow a file's data, which are too few to hold another header
_SIZE_FOLLOWS, _UTF8 = 0x8, 0x800  # flags
_UNICODE_PATH = 0x7075  # an extra field
_SIZE_IN_EXTRA = 0xFFFFFFFF
_PACKED = (".parquet", ".png")


class Member(NamedTuple):
    """A file to write into a package."""

    source: bytes | Path
    digest: str
    is_executable: bool = False

    @classmethod
    def of(cls, content: bytes) -> "Member":
        return cls(content, hashlib.sha256(content).hexdigest())


def is_zip(path: Path) -> bool:
    return next(files.chunks(path), b"")[:4] in (b"PK\x03\x04", b"PK\x05\x06")


def was_written_here(path: str | Path) -> bool:
    """Whether a file starts as ``write`` starts a package. That says nothing of whether it is sound."""
    with suppress(OSError, BadInput):
        head = next(files.chunks(path), b"")
        return head.startswith(b"PK\x03\x04") and head.startswith(CONTENTS.encode(), _HEADER.size)
    return False


def write(path: Path, members: Mapping[str, Member]) -> None:
    """Stream the files into a ZIP, the signed list first. The same files always give the same bytes."""
    with atomic.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name in sorted(members, key=lambda name: (name != CONTENTS, "/" in name, name)):
            source, digest, is_executable = members[name]
            entry, hashed = zipfile.ZipInfo(name), hashlib.sha256()
            entry.external_attr = (0o100755 if is_executable else 0o100644) << 16
            entry.compress_type = zipfile.ZIP_STORED if name.endswith(_PACKED) else zipfile.ZIP_DEFLATED
            entry.file_size = len(source) if isinstance(source, bytes) else source.stat().st_size
            with archive.open(entry, "w") as target:
                for chunk in [source] if isinstance(source, bytes) else files.chunks(source):
                    hashed.update(chunk)
                    target.write(chunk)
            if hashed.hexdigest() != digest:
                raise BrokenEvidence(f"{name} changed after it was verified. Restore it, and package again.")


@dataclass(frozen=True)
class Opened:
    """The files of a package, by their names below any top folder."""

    archive: zipfile.ZipFile
    entries: dict[str, zipfile.ZipInfo]

    def chunks(self, name: str) -> Iterator[bytes]:
        entry = copy.copy(self.entries[name])
        entry.file_size += 1  # or data past the stated size, which other programs unpack, would go unseen
        with self.archive.open(entry) as source:
            while chunk := source.read(1 << 20):
                yield chunk

    def size(self, name: str) -> int:
        return self.entries[name].file_size


class _Bounded(io.BufferedReader):
    """``zipfile`` reads the whole listing at once, however long, and nothing else of such a length."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _LARGEST_LISTING:
            raise _over_limits()
        return super().read(size)


@contextmanager
def opened(path: Path) -> Iterator[Opened]:
    with _Bounded(io.FileIO(path)) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = archive.infolist()
                unpacked = sum(entry.file_size for entry in entries)
                if len(entries) > MOST_FILES or unpacked > _ALLOWANCE + _RATIO * path.stat().st_size:
                    raise _over_limits()
                named = _below_the_top(path, _files(entries))
                _require_no_gaps(file, archive)
                yield Opened(archive, named)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, struct.error, UnicodeError):
            raise _malformed("is a damaged archive") from None


def save(chunks: Iterable[bytes], path: Path) -> str:
    """Write a new, plain file, and return its hash."""
    hashed = hashlib.sha256()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target:
            for chunk in chunks:
                hashed.update(chunk)
                target.write(chunk)
    except (FileExistsError, NotADirectoryError):
        raise _malformed(f"holds two files of one name, {path.name}") from None
    return hashed.hexdigest()


def require_room(folder: Path, size: int) -> None:
    if hasattr(os, "statvfs") and size > _ALLOWANCE and size > shutil.disk_usage(folder).free:
        raise BadInput(
            f"Unpacking the package needs {size >> 20:,} MB under {folder.parent}. Set TMPDIR to a folder that has room."
        )


def _files(entries: Iterable[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """By name, less folders and the notes that macOS and Windows keep about them."""
    named = []
    for entry in entries:
        name = _name(entry)
        parts = name.removesuffix("/").split("/")
        if name == "./" and not entry.file_size:
            continue
        if not is_plain_path("/".join(parts)) or ".git" in map(str.lower, parts) or len(parts) > 110:
            raise _malformed(f"names the path {name!r}, which is not a plain path inside it")
        if name.endswith("/") and not entry.file_size:
            continue
        is_plain = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG) and not name.endswith("/")
        is_readable = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_plain or not is_readable or entry.flag_bits & 1:
            raise _malformed(
                f"stores {name} as a link, with a password or in another form that is not allowed"
            )
        if not parts[-1].startswith("._") and parts[-1] not in (".DS_Store", "Thumbs.db"):
            named.append((name, entry))
    if twice := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise _malformed(f"holds two files of one name, {twice[0]}")
    return dict(named)


def _name(entry: zipfile.ZipInfo) -> str:
    """Some programs write UTF-8 without saying so, decompose accents, or part folders by a backslash."""
    name = entry.orig_filename
    if not entry.flag_bits & _UTF8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    extra, at = entry.extra, 0
    while at + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, at)
        if kind == _UNICODE_PATH and (other := extra[at + 9 : at + 4 + length].decode()) != name:
            raise _malformed(f"gives one file two names, {name!r} and {other!r}")
        at += 4 + length
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./") or "./"


def _below_the_top(path: Path, entries: dict[str, zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    lists = sorted((name for name in entries if name.rpartition("/")[2] == CONTENTS), key=len)
    if not lists:
        if any(name.rpartition("/")[2] == "report.pdf" for name in entries):
            raise _malformed(f"lacks {CONTENTS}, the signed list of its files")
        raise BadInput(
            f"{path} is a ZIP, but not a package. Name one that `prereg package` wrote, or a report."
        )
    top = lists[0].removesuffix(CONTENTS)
    if outside := [name for name in entries if not name.startswith(top)]:
        raise _malformed(f"holds {outside[0]}, which its author did not put there")
    return {name.removeprefix(top): entry for name, entry in entries.items()}


def _require_no_gaps(file: _Bounded, archive: zipfile.ZipFile) -> None:
    """Some programs go by the headers before the files, and would unpack what the listing does not show."""
    end, slack = 0, 0
    for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset):
        if not 0 <= entry.header_offset - end <= slack:
            break
        file.seek(entry.header_offset)
        flags, method, checksum, size, name, extra = _HEADER.unpack(file.read(_HEADER.size))
        is_as_listed = checksum == entry.CRC and size in (entry.compress_size, _SIZE_IN_EXTRA)
        if method != entry.compress_type or not (is_as_listed or flags & _SIZE_FOLLOWS):
            break
        end, slack = entry.header_offset + _HEADER.size + name + extra + entry.compress_size, _DESCRIPTOR
    else:
        if 0 <= archive.start_dir - end <= slack:
            return
    raise _malformed("holds data that its listing does not account for")


def _over_limits() -> BadInput:
    return BadInput(
        f"The ZIP is over the limits of a package: {MOST_FILES:,} files, which unpack to at most "
        f"{_ALLOWANCE >> 30} GB and {_RATIO} times its size. Ask the author for the file that `prereg package` wrote."
    )


def _malformed(fault: str) -> BrokenEvidence:
    return BrokenEvidence(f"The package {fault}. Ask the author for the file that `prereg package` wrote.")
