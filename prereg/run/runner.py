"""Running a registered study, between two signed records."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from prereg import files
from prereg.errors import BadInput, StepFailed
from prereg.evidence import keys, records, trust_rules
from prereg.evidence.challenge import Opened
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Record, RunEnd
from prereg.folder import history, keyring, patterns, store
from prereg.folder.selection import RESULTS
from prereg.protocol import Protocol
from prereg.run import checkpoint_folders, ending, open_attempts, starting
from prereg.run.execution import outputs, run_steps
from prereg.run.open_attempts import OpenAttempt
from prereg.run.starting import Request, UnderWay
from prereg.step import Watcher
from prereg.verify import verification
from prereg.verify.verification import Verified

_ADVICE = "`prereg run` tries again; a change to a registered study needs `prereg amend`."


@dataclass(frozen=True)
class FinishedRun:
    record: Record[RunEnd]
    was_complete: bool
    is_unblinded: bool = False


def run(request: Request, watch: Watcher) -> FinishedRun:
    """Finish the attempt that shards began or, if there is none, make a new one."""
    root = request.root
    with store.locked(root):
        study = still_to_run(request)
        if isinstance(study, FinishedRun):
            return study
        plan, attempt = study.protocol, open_attempts.find(root, study.chain)
        beginning = _taken_over(request, study, attempt) if attempt else starting.new_attempt(request, study)
        with beginning as (under_way, key):
            start, space = under_way.start, under_way.space
            done = run_steps(
                space, plan.steps, under_way.given, under_way.checkpoints, root / RESULTS, watch, _ADVICE
            )

            space.hold()
            waiting = {f"{RESULTS}/{name}": path for name, path in done.places.items()}
            made = outputs(root / RESULTS)[1] | files.digests(waiting)
            end = records.sign(
                RunEnd(
                    number=start.predicate.number,
                    previous=start.digest,
                    signer=start.predicate.signer,
                    hash_only=_private(plan, made),
                    registration=start.predicate.registration,
                    outcome=done.outcome,
                    steps=tuple(done.steps),
                ),
                made,
                key,
            )
            ending.finish(root, space.scratch, end, done.places)
        if done.failure:
            raise done.failure
        return _completed(root, end, under_way.challenge)


def still_to_run(request: Request) -> Verified | FinishedRun:
    """The verified study, or its complete run. A run that had only its outputs left to store is finished first."""
    root, expected = request.root, verification.Expectations(request.trusted)
    study = verification.verify_before_a_run(root, expected)
    study.require_trust()
    last = study.chain.attempts[-1] if study.chain.attempts else None
    if last and not last.end and (held := ending.resume(root, last.start)):
        if held.predicate.outcome == "complete":
            return _completed(root, held, study.challenge)
        study = verification.verify_before_a_run(root, expected)
    current = study.chain.current_run
    if current and all(
        name in study.results.paths or name.startswith(f"{RESULTS}/logs/") for name in current.files
    ):
        return FinishedRun(current, was_complete=True)
    if study.sources.not_checked:
        raise StepFailed("A run needs every signed file. Put these back:", study.sources.not_checked)
    return study


@contextmanager
def _taken_over(
    request: Request, study: Verified, attempt: OpenAttempt
) -> Iterator[tuple[UnderWay, SigningKey]]:
    """Close an attempt to shards, in order to finish it. If this process is killed, the next run is a new attempt."""
    root, start = request.root, attempt.start
    key = keyring.signing_key(request.key_file, root)
    if keys.public_line(key) != start.predicate.signer:
        raise BadInput(
            f"Run {attempt.number} was started with the key {start.fingerprint}, which must also finish it. "
            "Name that key with --key."
        )
    if strays := outputs(root / RESULTS)[0]:
        raise StepFailed(
            f"These files appeared while run {attempt.number} was open to shards, and would pass for its outputs. "
            "Move them out of the study:",
            sorted(strays),
        )
    checkpoints = checkpoint_folders.for_a_cluster(root, key, start.predicate.registration, attempt.machine)
    with starting.joined(request, study, attempt, checkpoints) as under_way:
        ending.remember(root, under_way.space.scratch)
        attempt.close(root / RESULTS / "logs" / "shards")
        yield under_way, key


def _completed(root: Path, end: Record[RunEnd], challenge: Opened | None) -> FinishedRun:
    history.keep_run(root, end)
    checkpoint_folders.clear(root)
    open_attempts.clear(root)
    is_unblinded = bool(challenge and challenge.record.predicate.registration != end.predicate.registration)
    return FinishedRun(end, was_complete=False, is_unblinded=is_unblinded)


def _private(plan: Protocol, made: Iterable[str]) -> tuple[str, ...]:
    published = patterns.within(plan.files.publish_results)
    public = {
        name for name in made if trust_rules.is_table(name) or published(name.removeprefix(f"{RESULTS}/"))
    }
    return tuple(sorted(set(made) - public))
