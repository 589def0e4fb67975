"""Whether a plan's pages say what its registration does. A seal shows only who made them."""

from pathlib import Path

from prereg import files
from prereg.errors import BadInput, BrokenEvidence, Inconclusive
from prereg.evidence import seal
from prereg.evidence.records import PlanSeal
from prereg.folder import attachment, environment
from prereg.verify import published
from prereg.verify.verification import Expectations
from report.audit import pages
from report.document import planning
from report.typesetting import pdf, toolchain


def compare(path: Path, expected: Expectations) -> None:
    """Raise unless the pages are those of a fresh rendering. It runs none of the author's code."""
    with published.opened(path, expected) as study:
        study.require_trust()
        if not (study.plan and isinstance(sealed := study.plan.seal.predicate, PlanSeal)):
            raise BadInput(f"{path} is not a plan. A report's pages are compared by `prereg audit`.")
        theirs = files.read_signed(path, study.plan.digest, seal.LARGEST)
        document = planning.pages(study, sealed.runs_since, study.plan.seal.fingerprint)
        fresh = pdf.write(document, attachment.attachment(theirs))
    if difference := pages.compare(seal.find(str(path), theirs).pages, fresh):
        is_same_software = (sealed.product, sealed.typesetting) == (
            environment.product_digest(),
            toolchain.versions(),
        )
        if is_same_software and difference.is_visible:
            raise BrokenEvidence(
                f"The pages of {path} do not say what its registration does: {difference.description}. Ask the author."
            )
        raise Inconclusive(
            f"The pages of {path} are not confirmed: {difference.description}. Other software than the author's can "
            "cause that. To read the plan as it is registered, run `prereg extract`, and `prereg plan` in its folder."
        )
