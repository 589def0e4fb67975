"""The records that sign a PDF or a package."""

from pydantic import Field

from prereg.evidence.records.common import Digest, Predicate


class Seal(Predicate):
    """Its subject is a report, up to the seal. It follows the run's end record, and bears that one's date."""

    kind = "report"
    file_name = "report.pdf"

    withheld: tuple[str, ...]  # tables of the run that the report does not carry
    product: Digest
    typesetting: dict[str, str] | None = None  # the versions of all else that shapes a page
    introductions: tuple[str, ...] = ()  # whole envelopes: the registrations that lead to a co-author's key


class PlanSeal(Seal):
    """Its subject is a plan, up to the seal. It follows a registration, and bears that one's date."""

    kind = "plan"
    file_name = "plan.pdf"

    runs_since: int = Field(ge=0)  # that had started after the registration, when the plan was made


class PackageSeal(Seal):
    """Its subjects are all the other files of a package. It follows the report's seal, and bears that one's date."""

    kind = "package"
    file_name = "prereg-package.json"


class Endorsement(Predicate):
    """A countersignature. Its subject is a whole PDF, and it follows that PDF's seal."""

    kind = "endorsement"
    file_name = "endorsement"

    statement: str = Field(max_length=500)  # what the endorser means by it, in their own words
