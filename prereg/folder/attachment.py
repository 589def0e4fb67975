"""The study that a report carries, as one ZIP attachment."""

import io
import logging
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence.records import is_plain_path

ATTACHMENT = "study.zip"
LARGEST = 64 << 20
LARGEST_UNPACKED = 512 << 20
MOST_FILES = 100_000
_LIMITS = f"{LARGEST >> 20} MB packed, {LARGEST_UNPACKED >> 20} MB unpacked and {MOST_FILES:,} files"


def pack(contents: Mapping[str, bytes], executable: set[str]) -> bytes:
    """The same files always give the same bytes."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name in sorted(contents):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name in executable else 0o100644) << 16
            archive.writestr(entry, contents[name], zipfile.ZIP_DEFLATED)
    check_size(out.tell(), sum(map(len, contents.values())), len(contents))
    return out.getvalue()


def check_size(packed: int, unpacked: int, count: int) -> None:
    if packed > LARGEST or unpacked > LARGEST_UNPACKED or count > MOST_FILES:
        raise BadInput(
            f"The study in the report is over the limits of {_LIMITS}. Its author must publish less in it."
        )


def unpack(packed: bytes, into: Path) -> list[str]:
    """Write the attachment's files into a new, empty folder, as plain files and only inside it."""
    check_size(len(packed), 0, packed.count(b"PK\x01\x02"))
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            entries = archive.infolist()
            check_size(0, sum(entry.file_size for entry in entries), len(entries))
            for entry in entries:
                name, path = entry.orig_filename, into / entry.orig_filename
                # A .git folder could make git run a program when its reader merely looks at the files.
                if (
                    not is_plain_path(name)
                    or not path.is_relative_to(into)
                    or ".git" in name.lower().split("/")
                ):
                    raise _malformed(f"names the path {name!r}, which is not a plain path inside the study")
                if (
                    entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                    or name.count("/") > 100
                ):
                    raise _malformed(f"stores {name} in a form that is not allowed")
                path.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as source, path.open("xb") as target:
                    shutil.copyfileobj(source, target)
                if entry.external_attr >> 16 & 0o100:
                    path.chmod(0o755)
    except (FileExistsError, NotADirectoryError):
        raise _malformed("holds two files of one name") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise _malformed("is a damaged archive") from None
    return [entry.orig_filename for entry in entries]


def names(packed: bytes) -> list[str]:
    """Of the files in an attachment that has been verified."""
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        return archive.namelist()


def attachment(pdf: bytes, is_sealed: bool = True) -> bytes:
    """A sealed PDF holds just this one. A reader's program may have added others, and written less strictly."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        attached = list(PdfReader(io.BytesIO(pdf), strict=is_sealed).attachment_list)
        if not is_sealed:
            attached = [file for file in attached if ATTACHMENT in (file.name, file.alternative_name)][:1]
        is_ours = len(attached) == 1 and (attached[0].name == ATTACHMENT or not is_sealed)
        content = attached[0].content if is_ours else None
    except Exception:  # pypdf bounds its own work, but a malformed file can surface as any kind of error
        raise _malformed("cannot be read: the PDF is malformed, or over its limits") from None
    if content is None:
        raise _malformed(f"is missing: there is not one attachment called {ATTACHMENT}")
    return content


def _malformed(fault: str) -> BrokenEvidence:
    return BrokenEvidence(f"The study in the report {fault}. Ask the author for a sound report.")
