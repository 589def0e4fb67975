"""The rules for a study's history: the earlier text and tables that it keeps. Nothing here reads a file.

1. A kept file is named by its SHA-256, and its bytes have that hash. Only a hash that a record signs is read.
2. An earlier protocol states the title, the seed and the authors' keys that its registration does.
3. Results count as known at a registration if a run had started before it: for certain if that run was
   complete or left a table, and otherwise possibly. So too, possibly, once another copy had gone off to run.

A file that is absent is no refusal, since format v1 kept none and an author may have to withdraw one. It marks
all that it could have shown: see ``prereg.tables.deviations.table``.
"""

import json
from typing import Literal

from prereg.errors import BrokenEvidence
from prereg.evidence import envelope, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.records import Record, Registration
from prereg.protocol import Protocol

HISTORY = "history"  # under signatures/


def kept_name(digest: str) -> str:
    return f"{HISTORY}/{digest}"


def check_kept(name: str, digest: str) -> None:
    """Rule 1, for a file of this name whose bytes have this hash."""
    if name.partition(".")[0] != digest:
        raise BrokenEvidence(
            f"signatures/{kept_name(name)} is not the earlier file that was signed. Restore it from the "
            "published copy. If there is none, remove it; a report then says what is missing."
        )


def check_earlier_protocol(registration: Record[Registration], plan: Protocol) -> None:
    """Rule 2."""
    predicate = registration.predicate
    if (plan.title, *plan.promised_seed) != (predicate.title, predicate.seed, predicate.beacon_round):
        raise BrokenEvidence(
            f"signatures/{registration.name} misstates its protocol's title or seed. Ask the author."
        )
    if plan.author_keys != predicate.authors:
        raise BrokenEvidence(
            f"signatures/{registration.name} misstates its protocol's authors. Ask the author."
        )


def results_known(chain: Chain) -> list[Literal["yes", "possibly", "no"]]:
    """Rule 3, for each registration."""
    started, shown = [], []  # the numbers of the registrations that were run, and that gave results
    for attempt in chain.attempts:
        started.append(attempt.registration.predicate.number)
        if attempt.end and (
            attempt.outcome == "complete" or any(map(trust_rules.is_table, attempt.end.files))
        ):
            shown.append(started[-1])
    if chain.parted_after is not None:
        started.append(chain.parted_after)
    last = len(chain.registrations)
    first_started, first_shown = min(started, default=last), min(shown, default=last)
    return [
        "yes" if number > first_shown else "possibly" if number > first_started else "no"
        for number in range(1, last + 1)
    ]


def is_v1(registration: Record[Registration]) -> bool:
    """Whether it was signed by a release that kept no history. None of those knew of pilots' logs in a record."""
    if registration.predicate.pilots is not None:
        return False
    return str(json.loads(envelope.decode(registration.content).payload)["predicateType"]).endswith(":v1")
