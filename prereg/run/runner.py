"""Running a registered study, between two signed records."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput, PreregError, StepFailed
from prereg.evidence import keys, records, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.challenge import Opened
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Record, RunEnd
from prereg.evidence.seal import PLAN
from prereg.folder import history, keyring, patterns, store
from prereg.folder.selection import RESULTS
from prereg.protocol import Protocol
from prereg.run import checkpoint_folders, ending, open_attempts, starting
from prereg.run.execution import outputs, run_steps
from prereg.run.open_attempts import OpenAttempt
from prereg.run.reuse import cell_folders, receipts
from prereg.run.reuse.keeping import Keeper
from prereg.run.starting import Request, UnderWay
from prereg.step import Watcher
from prereg.verify import verification
from prereg.verify.verification import Verified

_LARGE = 1 << 20  # bytes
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
        plan, attempt = study.protocol, None if request.fresh else open_attempts.find(root, study.chain)
        beginning = _taken_over(request, study, attempt) if attempt else starting.new_attempt(request, study)
        with beginning as (under_way, key):
            start, space = under_way.start, under_way.space
            keeper = Keeper(space, study.chain, under_way.situation, (start, key))
            done = run_steps(
                space,
                plan.steps,
                under_way.given,
                under_way.checkpoints,
                root / RESULTS,
                watch,
                _ADVICE,
                keeper,
            )

            space.hold()
            waiting = {f"{RESULTS}/{name}": path for name, path in done.places.items()}
            made = outputs(root / RESULTS, PLAN)[1] | files.digests(waiting)
            statement = RunEnd(
                number=start.predicate.number,
                previous=start.digest,
                signer=start.predicate.signer,
                hash_only=_private(plan, made),
                registration=start.predicate.registration,
                outcome=done.outcome,
                steps=tuple(done.steps),
            )
            try:
                end = records.sign(statement, made, key)
            except PreregError as error:  # the key's agent has gone
                archive = ending.set_aside_unsigned(root, space.scratch, done.places, statement.number)
                raise StepFailed(
                    f"Run {statement.number} stays unfinished, since its end cannot be signed. Its outputs are in "
                    f"{archive}. Put this right, then `prereg run` to resume:",
                    [error.message],
                ) from None
            ending.finish(root, space.scratch, end, done.places)
        _store_once(root, plan, end, under_way.given.cells)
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
        _store_once(root, study.protocol, held, None)
        if held.predicate.outcome == "complete":
            finished = _completed(root, held, study.challenge)
            if not request.fresh:
                return finished
        study = verification.verify_before_a_run(root, expected)
    current = study.chain.current_run
    if current and not request.fresh and not lost_outputs(study):
        return FinishedRun(current, was_complete=True)
    require_every_file(study)
    return study


def require_every_file(study: Verified) -> None:
    if study.sources.not_checked:
        raise StepFailed("A run needs every signed file. Put these back:", study.sources.not_checked)


def lost_outputs(study: Verified) -> list[str]:
    """Those of the current run that are missing. A log is no loss."""
    signed = study.chain.current_run.files if study.chain.current_run else ()
    return [
        name for name in signed if name not in study.results.paths and not name.startswith(f"{RESULTS}/logs/")
    ]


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
    if strays := outputs(root / RESULTS, PLAN)[0]:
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


def _store_once(root: Path, plan: Protocol, end: Record[RunEnd], cells: Path | None) -> None:
    """Free the room that a run's end has made needless. The run stands even if this fails."""
    chain, steps = store.load(root), [step.name for step in plan.steps]
    with suppress(OSError):
        receipts.prune(root, chain, steps, set(end.files.values()))
        if cells and end.predicate.outcome == "complete":
            cell_folders.remove_superseded(cells, steps)
        _link_large_outputs(root, chain, end)


def _link_large_outputs(root: Path, chain: Chain, end: Record[RunEnd]) -> None:
    """Make each large output and its unchanged copies in results/runs/ one file with several names."""
    for attempt in chain.attempts[:-1]:
        for name, digest in attempt.end.files.items() & end.files.items() if attempt.end else ():
            new, old = root / name, root / receipts.set_aside(attempt.number, name)
            if old.is_file() and old.stat().st_size >= _LARGE and files.digest(old) == digest:
                link = atomic.partial_beside(old)
                link.hardlink_to(new)
                link.replace(old)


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
