"""What the commands say of a study's authors, of the copies that they joined, and of a plan."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereg.evidence.chain import Chain, unvouched
from prereg.evidence.records import PlanSeal, Predicate, Record, Registration
from prereg.evidence.seal import PLAN
from prereg.folder import store
from prereg.folder.selection import RESULTS
from prereg.protocol import legibility
from prereg.verify.verification import Verified

if TYPE_CHECKING:
    from prereg.run.joining import Joining
    from prereg.run.register import Signing

_SHOWN = 25


def of_signing(signing: "Signing") -> Iterator[str]:
    record = signing.registration
    if signing.newly_named:
        yield "From now on these keys may run, amend and report the study, and whoever trusts yours trusts them:"
        for author in signing.newly_named:
            yield f"  {author.fingerprint}  {legibility.quoted(author.name)}"
    if signing.is_new_key:
        yield (
            "The registration before this one does not name your key, so readers must now give it to --signer as "
            f"well. To spare them that, delete signatures/{record.name} before you share it, and have an author "
            "add your key first."
        )
    elif record.predicate.authors and record.predicate.signer not in record.predicate.authors:
        yield "No [[author]] has the key that you signed with. `prereg key` prints its line."


def of_running(root: Path, signed: Record[Predicate]) -> Iterator[str]:
    """A word for whoever has signed this record of a run with a key that readers did not need before."""
    chain = store.load(root)
    needed = unvouched(chain.records)
    first = next((record for record in needed if record.fingerprint == signed.fingerprint), None)
    if (
        first
        and not isinstance(first.predicate, Registration)
        and first.predicate.number == signed.predicate.number
    ):
        yield (
            f"The registration does not name your key, so readers must now give {signed.fingerprint} to --signer as "
            "well. Send it to them."
        )


def of_joining(done: "Joining") -> Iterator[str]:
    if not done.signing:
        yield "An amendment had already joined these records, so nothing was signed."
    yield from _other_runs(_runs_apart(done.chain))
    yield f"The records as they were, and any results that the chain does not sign, are kept in {done.kept_in}."
    if done.signing:
        if any(isinstance(record.predicate, Registration) for record in done.chain.joined):
            yield "The other copy had amendments of its own. Only the files in this folder are signed, so check that they have what you want of those."
        yield "Run `prereg run` here, and then give every author this copy in place of their own."


def of(study: Verified, is_altered: bool) -> dict[str, Any]:
    """For ``verify --json``."""
    authors = [
        author.model_dump() | {"key": author.fingerprint, "has_signed": author.fingerprint in study.authors}
        for author in study.protocol.authors
    ]
    return {
        "authors": authors,
        "other_runs": _runs_apart(study.chain),
        "plan": study.plan.digest if study.plan and not is_altered else None,
    }


def unchecked_plan(study: Verified) -> list[str]:
    """A folder's plan is under no record of the chain. It is verified as a PDF of its own."""
    name = f"{RESULTS}/{PLAN}"
    is_apart = not study.plan and name not in study.results.paths and (study.root / name).exists()
    return [name] if is_apart else []


def _runs_apart(chain: Chain) -> list[dict[str, Any]]:
    return [
        {
            "started": f"{run.start.predicate.signed_at:%Y-%m-%d %H:%M %Z}",
            "key": run.start.fingerprint,
            "registration": run.registration.digest,
            "outcome": run.outcome,
        }
        for run in chain.other_runs
    ]


def state_of_plan(study: Verified) -> str:
    assert study.plan
    assert isinstance(study.plan.seal.predicate, PlanSeal)
    chain = study.chain
    is_late = study.plan.seal.predicate.runs_since or chain.results_were_known(chain.newest)
    when = "made after a run had started" if is_late else "made before any recorded run"
    return f"the plan of registration {chain.newest.predicate.number}, {when}; it holds no results"


def heading(document: dict[str, Any]) -> Iterator[str]:
    for author in document["authors"][:_SHOWN]:
        key = f"with the key {author['key']}" if author["key"] else "with no key"
        unused = "" if author["has_signed"] or not author["key"] else ", which has signed nothing here"
        yield f"  author        {legibility.quoted(author['name'], 100)}, listed {key}{unused}"
    if more := len(document["authors"][_SHOWN:]):
        yield f"                and {more} more"
    if document["plan"]:
        yield f"  plan          {document['plan']}"


def as_text(document: dict[str, Any]) -> Iterator[str]:
    yield from _other_runs(document["other_runs"])
    if document["plan"] and document["verified"]:
        yield "The pages are as they were sealed. Whether they say what is registered is for `prereg plan --compare` to test."
        yield "To hold a report to this plan, verify it with --registration and this file."


def _other_runs(runs: list[dict[str, Any]]) -> Iterator[str]:
    if runs:
        yield f"{len(runs)} more attempt{'s' if runs[1:] else ''} disclosed from another copy of the study, whose results are not shown:"
    for run in runs:
        yield f"  {run['outcome']}, started {run['started']} by {run['key']}"
