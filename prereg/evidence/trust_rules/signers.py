"""Rule 8: whose keys are trusted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from prereg.evidence import keys, records
from prereg.evidence.chain import unvouched
from prereg.evidence.records import (
    Predicate,
    Record,
    Registration,
    Seal,
)
from prereg.evidence.trust_rules.refusing import require


@dataclass(frozen=True)
class Signers:
    """The keys that this user trusts, and whether they named them or fell back on their own."""

    fingerprints: frozenset[str]
    named: bool
    revoked: frozenset[str] = frozenset()  # no registration can make these trusted


def untrusted_keys(signed: Iterable[Record[Predicate]], signers: Signers) -> list[str]:
    """The keys that the user would still have to name. If they named their signers, any such key is a failure.

    ``signed`` is in the chain's order, with any seal last.
    """
    unknown = unvouched(signed, signers.fingerprints, signers.revoked)
    require(
        not (unknown and signers.named),
        "The study is not signed by the key that you named. Ask the author about these:",
        [f"{record.name} is signed by {record.fingerprint}" for record in unknown],
    )
    return list(dict.fromkeys(record.fingerprint for record in unknown))


def check_sealer(sealed: Record[Seal], signers: Signers) -> None:
    """A first test, before a PDF is parsed: a named key sealed it, or the seal shows a way from one to its own.

    Whether that way still stands, only the whole chain can tell.
    """
    introduced = set(signers.fingerprints)
    for text in sealed.predicate.introductions:
        record = records.read_as(
            Registration, f"A record in the seal of {sealed.name}", text.encode(errors="replace")
        )
        if record.fingerprint in introduced:
            introduced.update(map(keys.fingerprint, record.predicate.authors))
    untrusted_keys([sealed], replace(signers, fingerprints=frozenset(introduced)))
