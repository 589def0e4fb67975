"""Rules 4, 5 and 7: the files, the protocol and the pin."""

from collections.abc import Sequence

from prereg import protocol
from prereg.evidence.chain import Chain
from prereg.evidence.trust_rules.refusing import require


def check_files(source_faults: Sequence[str], result_faults: Sequence[str]) -> None:
    """Rule 4, on what ``compare`` has found."""
    advice = "move them away and make the results again with `prereg run`"
    if source_faults:
        advice = 'disclose a change with `prereg amend -m "REASON"`'
    require(
        not source_faults and not result_faults,
        f"The study differs from what was signed. Restore these files; the author can {advice}:",
        [*source_faults, *result_faults],
    )


def check_protocol(chain: Chain, plan: protocol.Protocol) -> None:
    """Rule 5."""
    predicate = chain.newest.predicate
    require(
        (plan.title, *plan.promised_seed) == (predicate.title, predicate.seed, predicate.beacon_round),
        f"signatures/{chain.newest.name} misstates its protocol's title or seed. Ask the author.",
    )
    require(
        plan.author_keys == predicate.authors,
        f"signatures/{chain.newest.name} misstates its protocol's authors. Ask the author.",
    )
    if run := chain.current_run:
        require(
            [step.name for step in run.predicate.steps] == [step.name for step in plan.steps],
            f"signatures/{run.name} did not run the protocol's steps. Ask the author.",
        )


def check_pin(chain: Chain, digest: str) -> None:
    """Rule 7."""
    numbers = {registration.digest: registration.predicate.number for registration in chain.registrations}
    require(
        digest in numbers,
        f"No registration of this study has the digest {digest}. Ask for the study that has.",
    )
    require(
        digest == chain.graded.digest,
        f"You pinned registration {numbers.get(digest)}, but this study stands on registration "
        f"{chain.graded.predicate.number}. If you accept the amendments, add `--accept {chain.graded.digest}` "
        "to `prereg verify`; for another command, pin that digest.",
    )
