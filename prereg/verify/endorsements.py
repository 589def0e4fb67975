"""Finding the endorsements of a PDF. Each is a file of its own, so that the PDF's bytes stay as they are."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from prereg import files
from prereg.errors import PreregError
from prereg.evidence import records, trust_rules
from prereg.evidence.records import Endorsement, Record
from prereg.folder.selection import RESULTS, SIGNATURES

ENDING = ".endorsement.json"
_LARGEST = 1 << 16


def home(target: Path) -> Path:
    """Where the endorsements of a PDF, or of a study's report, are kept.

    That is beside the PDF; but a study's results/ may hold nothing unsigned, so there it is under signatures/.
    """
    if target.is_dir():
        return target / SIGNATURES / "endorsements"
    for folder in target.resolve().parents:
        if folder.name == RESULTS and (folder.parent / SIGNATURES).is_dir():
            return home(folder.parent)
    return target.parent


def gather(places: Iterable[Path], pdfs: Collection[str]) -> list[Record[Endorsement]]:
    """A file must be an endorsement of one of the PDFs. In a folder, whatever is not is passed over."""
    found = []
    for place in places:
        if place.is_dir():
            for path in sorted(place.glob(f"*{ENDING}")):
                with suppress(PreregError, OSError):
                    found.append(_read(path, pdfs))
        else:
            found.append(_read(place, pdfs))
    return found


def _read(path: Path, pdfs: Collection[str]) -> Record[Endorsement]:
    endorsement = records.read_as(Endorsement, str(path), files.read(path, _LARGEST))
    trust_rules.check_endorsement(str(path), endorsement, pdfs)
    return endorsement
