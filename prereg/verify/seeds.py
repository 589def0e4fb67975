"""Signs that a study's results do not come from its registered seed."""

from collections.abc import Collection, Mapping

from prereg.folder import environment, pilot_log, source
from prereg.protocol import Protocol
from prereg.verify.verification import Verified

UNREAD = "No signed source file reads the registered seed, so the results need not depend on it."
FORESEEN = "A pilot, on another seed, had already given these very results."
REHEARSED = "A pilot, on this seed, had already given these very results."


def is_unread(plan: Protocol, paths: Mapping[str, str], hash_only: Collection[str]) -> bool:
    """By the files that travel, so that a reader of the report finds the same."""
    withheld = set(hash_only)
    public = {name: path for name, path in paths.items() if name not in withheld}
    return source.ignores_the_seed(source.text_of(public), environment.uses_r(plan.steps, public))


def caveats(study: Verified) -> list[str]:
    """For the first page, and for ``verify``."""
    told = (
        [UNREAD]
        if is_unread(study.protocol, study.sources.paths, study.chain.newest.predicate.hash_only)
        else []
    )
    if run := study.chain.current_run:
        results = pilot_log.results_digest(study.protocol, run.files)
        if seeds := {pilot.seed for pilot in study.pilots if results and pilot.results == results}:
            told.append(REHEARSED if study.witnesses.seed in seeds else FORESEEN)
    return told
