"""What the page adds to the command's words, for a reader who has never used a terminal."""

from collections.abc import Iterator
from typing import Any

_AS_SIGNED = "This file, and the code and tables inside it, are exactly what was signed by the author whose fingerprint you gave, or by a co-author whom they named."

# The colour of each outcome, and what it means.
OUTCOMES = {
    "verified": (
        "good",
        [
            _AS_SIGNED,
            "That does not show that the code gives these results, or that the study is sound. "
            "Only an audit, which runs the code again, tests the first.",
        ],
    ),
    "plan": (
        "good",
        [
            "This plan is exactly what was signed by the author whose fingerprint you gave, or by a co-author whom they named. It vouches for no result. What binds the study is protocol.toml, under “The signed files”."
        ],
    ),
    "confirmed": (
        "good",
        [
            _AS_SIGNED,
            "The auditor whom you named ran the code again, and found what was compared to be equal.",
        ],
    ),
    "inconclusive": (
        "doubt",
        [
            _AS_SIGNED,
            "The auditor found nothing against the study, but could not confirm all of it. That accuses nobody. "
            "What would settle it is said under “Also on record”.",
        ],
    ),
    "contradicted": (
        "bad",
        [
            "The auditor whom you named ran the code again, and got other results. "
            "Ask the author about the differences under “Also on record”."
        ],
    ),
    "untrusted": (
        "doubt",
        [
            "Nothing has changed since this file was signed, but anyone could have signed it.",
            "Ask the author for their fingerprint, and paste it above. Copying it from this page or from the file proves nothing.",
        ],
    ),
    "altered": (
        "bad",
        [
            "This PDF has changed since it was signed. That can be innocent: adding a comment, saving it from a viewer "
            "or passing it through a submission system all change it. Ask the author for the original file.",
            "What follows comes from the signed records inside the PDF, not from its pages.",
        ],
    ),
    "refused": ("bad", ["Do not rely on this file until that is put right."]),
    "unreadable": ("doubt", ["This is no verdict on the study."]),
}

HEADLINES = {"refused": "Not verified", "unreadable": "Could not check this"}

_STAMP_LEFT_OUT = (
    "This page could not confirm who signed the study’s time stamp, so the date is not proved here. "
    "The verdict does not depend on it. If you trust the stamp’s authority, give its root certificate above."
)

GRADES = {
    "bytes_intact": "Is every file as it was when it was signed?",
    "signer_trusted": "Does every signature go back to the fingerprint that you gave?",
    "third_party_date": "Does an independent time stamp show when the plan was registered?",
    "seed_unpredictable": "Were the random numbers unknowable when the plan was registered?",
    "blind": "Did someone else set a test that the author could not see beforehand?",
    "package_intact": "Is every file in the ZIP as its author signed it, with the same code and tables as the report?",
    "package_compared": "Did an auditor make the ZIP’s README, tables and figures again? If not, they are on the author’s word.",
    "plan_endorsed": "Did this person approve exactly this plan?",
    "report_endorsed": "Did this person approve exactly this report?",
    "conditions_replayed": "Did an auditor run the simulation again, and get the same?",
    "tables_rebuilt": "Did an auditor compute the tables again, and get the same?",
    "pages_compared": "Did an auditor confirm that the pages show what the tables hold?",
}


def pointers(document: dict[str, Any], is_stamp_left_out: bool) -> Iterator[str]:
    """What a reader who stops at the verdict should know is beneath it."""
    if count := len(document["failed_checks"]):
        yield f"The results fail {count} of the study’s own checks. See “Declared failures”."
    if document["amendments"]:
        yield "The study was amended after it was first registered. See “Changes to the plan”."
    if is_stamp_left_out:
        yield _STAMP_LEFT_OUT
