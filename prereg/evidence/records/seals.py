"""The records that sign a PDF."""

from prereg.evidence.records.common import Digest, Predicate


class Seal(Predicate):
    """Its subject is a report, up to the seal. It follows the run's end record, and bears that one's date."""

    kind = "report"
    file_name = "report.pdf"

    withheld: tuple[str, ...]  # tables of the run that the report does not carry
    product: Digest
    typesetting: dict[str, str] | None = None  # the versions of all else that shapes a page
