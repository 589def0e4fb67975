"""What ``status`` and ``amend`` say of a study, and of its next run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from prereg.cli import run_summary, summary
from prereg.errors import PreregError
from prereg.evidence import changes
from prereg.evidence.chain import Chain
from prereg.run import status as statuses
from prereg.run.execution import Resources
from prereg.run.reuse.foresight import Foreseen
from prereg.run.status import Status
from prereg.terminal import duration
from prereg.verify import verification

_SHOWN = 10  # files in a list
_REASONS = 3


def after_amending(root: Path, key_file: Path | None) -> Iterator[str]:
    """The amendment is signed by now, so nothing here may fail."""
    try:
        status = statuses.of(root, verification.signers((), key_file), key_file, Resources())
    except (PreregError, OSError):
        yield "Next: `prereg run`."
        return
    yield from _outlook(status)


def lines(status: Status) -> Iterator[str]:
    chain = status.chain
    if chain is None:
        yield "The study is not registered."
    else:
        newest = chain.newest.predicate
        yield f"Registration {newest.number} was signed on {newest.signed_at:%Y-%m-%d}, by {chain.newest.fingerprint}."
        yield from _last_run(chain, status)
        if status.edits:
            yield f"Since registration {newest.number}, and not signed:"
            yield from summary.some(status.edits, _SHOWN)
    yield from _outlook(status)


def _last_run(chain: Chain, status: Status) -> Iterator[str]:
    if not chain.attempts:
        yield "No run has started."
        return
    last = chain.attempts[-1]
    run = f"Run {last.number}"
    if status.is_busy:
        yield f"{run} is under way."
    elif status.is_open_to_shards:
        yield f"{run} is open to shards."
    elif last.end is None:
        yield f"{run} is unfinished: it was killed, or is under way on another machine."
    elif last.outcome == "interrupted":
        yield f"{run} was interrupted."
    elif last.outcome == "failed":
        steps = last.end.predicate.steps
        is_told = steps and steps[-1].exit_code
        yield f"{run} failed" + (f": see results/logs/{steps[-1].name}.log." if is_told else ".")
    else:
        yield f"{run} is complete" + (", and results/report.pdf reports it." if status.has_report else ".")
        if chain.current_run:
            yield from (f"  {line}" for line in run_summary.reuse(last.end.predicate))
    if status.lost:
        yield "These of its outputs are missing:"
        yield from summary.some(status.lost, _SHOWN)
    if last.registration is not chain.newest:
        change = changes.compare(last.registration.files, chain.newest.files)
        kinds = (("changed", change.changed), ("added", change.added), ("removed", change.missing))
        amended = [f"{verb}: {name}" for verb, names in kinds for name in names]
        yield f"Amended since run {last.number}" + (":" if amended else ", with no file changed.")
        yield from summary.some(amended, _SHOWN)


def _outlook(status: Status) -> Iterator[str]:
    if status.obstacle:
        yield status.obstacle.message
        yield from summary.some(status.obstacle.details, _SHOWN)
    if status.steps:
        yield "Once that is signed, a run would:" if status.edits else "A run would:"
        for step in status.steps:
            yield from _step(step, bool(status.chain and status.chain.attempts))
        if status.is_open_to_shards and not status.edits:
            yield "It would take up what the shards have finished, and compute only the rest."
        else:
            yield _time(status.steps)
        if any(map(_may_reuse_cells, status.steps)):
            yield "A simulation may reuse its earlier replications, and then takes less."
    if status.blurs_methods:
        yield (
            "The code has changed together with the replications or the seed, so the report will mark every method: "
            "“may have changed”. To have only what did change marked, first run the new code with the old "
            "replications and seed, and then change those in a second amendment."
        )
    yield f"Next: {_next(status)}"


def _step(foreseen: Foreseen, has_run: bool) -> Iterator[str]:
    prospect = foreseen.prospect
    name, reasons = prospect.step.name, prospect.reasons
    if prospect.finished and not reasons:
        unless = f", unless it depends on what {' or '.join(prospect.waits_for)} then makes differently"
        number = prospect.finished.start.predicate.number
        yield f"  keep {name} from run {number}" + (unless if prospect.waits_for else "")
        return
    more = [f"and {len(reasons) - _REASONS} more"] if reasons[_REASONS:] else []
    yield f"  run {name}" + (f": {'; '.join(reasons[:_REASONS] + more)}" if has_run else "")
    methods = []
    for line in foreseen.origins:
        method = (
            line.method
            if len({one.campaign for one in foreseen.origins}) == 1
            else f"{line.campaign}, {line.method}"
        )
        methods.append(
            f"  {method}: reuse {sum(line.earlier.values()):,} replications, compute {line.computed:,}"
        )
    yield from summary.some(methods, _SHOWN)


def _may_reuse_cells(step: Foreseen) -> bool:
    """Of one whose engine was not asked."""
    finished = step.prospect.finished
    return bool(step.prospect.reasons and not step.origins and finished and finished.receipt.outcome.origins)


def _time(steps: Sequence[Foreseen]) -> str:
    running = [step for step in steps if step.prospect.reasons]
    if not running:
        return "It would compute nothing."
    known = sum(step.seconds or 0 for step in running)
    unknown = [step.prospect.step.name for step in running if step.seconds is None]
    if len(unknown) == len(running):
        return "Its time is not known. `prereg pilot` forecasts that of a whole run."
    later = sum(s.seconds or 0 for s in steps if s.prospect.waits_for and not s.prospect.reasons)
    return (
        f"It would take about {duration(known)}"
        + (
            f", or {duration(known + later)} if no later step is kept"
            if duration(known + later) != duration(known)
            else ""
        )
        + (f", and the time of {', '.join(unknown)}, which is not known." if unknown else ".")
    )


def _next(status: Status) -> str:
    chain = status.chain
    if not status.is_trusted and status.is_amended_by_user:
        return (
            "`prereg run --signer FINGERPRINT`. Another key signed the earlier records, so give its fingerprint. "
            "A co-author gets theirs from `prereg key`; if the key was yours, it is in the earlier report."
        )
    if not status.is_trusted:
        return "the study is signed by a key that is not yours. Confirm it with its author, and give it to --signer."
    if status.is_busy:
        return "wait for the run to end."
    if status.obstacle:
        return "put that right."
    if chain is None:
        return "`prereg pilot` to try it, then `prereg sign`."
    if status.edits:
        return '`prereg amend -m "REASON"`, or undo the changes.'
    if status.is_open_to_shards:
        return "`prereg run --shard K/N` for each shard. When they have ended, `prereg run`."
    if status.has_report:
        return "nothing. The report is up to date."
    if chain.current_run and not status.lost:
        return "`prereg report`."
    command = " ".join(["prereg run", *status.waits_for])
    if chain.attempts and chain.graded is chain.newest and chain.attempts[-1].outcome == "failed":
        return f"`{command}` to try again. If the code needs mending, `prereg amend` first."
    return f"`{command}`."
