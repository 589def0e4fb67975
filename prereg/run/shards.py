"""Running one shard: the steps, up to the first call of the engine that lacks chunks, and its share of those.

A shard leaves only chunks and logs. It signs no end record, and whatever its steps write is thrown away.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from prereg.errors import BadInput, PreregError, StepFailed
from prereg.folder import source, store
from prereg.run import execution, open_attempts, runner, starting
from prereg.run.leaving_the_copy import Lookout
from prereg.run.open_attempts import OpenAttempt
from prereg.run.reuse.keeping import Keeper
from prereg.run.runner import FinishedRun
from prereg.run.starting import Request, UnderWay
from prereg.run.workspace import Workspace
from prereg.step import Shard, Share, Watcher
from prereg.verify.verification import Verified

_ADVICE = "Its finished chunks are kept: run this shard again, or leave the rest to `prereg run`."


@dataclass(frozen=True)
class FinishedShard:
    shard: Shard
    attempt: int
    share: Share | None  # None if no call of the engine lacked a chunk


def start(request: Request) -> OpenAttempt | FinishedRun:
    """Open an attempt to shards, unless one is open that this machine could join."""
    with store.locked(request.root):
        study = runner.still_to_run(request)
        if isinstance(study, FinishedRun):
            return study
        if not request.fresh and (attempt := open_attempts.find(request.root, study.chain)):
            try:
                with starting.joined(request, study, attempt, attempt.checkpoints):
                    return attempt
            except starting.OtherSoftware:
                pass
        return _open(request, study)


def compute(request: Request, shard: Shard, watch: Watcher) -> FinishedShard | FinishedRun:
    root = request.root
    with store.locked_for_shards(root):
        with store.turn_to_start(root):
            if not _stored(root):
                study = runner.still_to_run(request)
                if isinstance(study, FinishedRun):
                    return study
                if not open_attempts.find(root, study.chain):
                    _open(request, study)

        study = runner.still_to_run(request)
        if isinstance(study, FinishedRun):
            return study
        attempt = _require_open(open_attempts.find(root, study.chain))
        with starting.joined(request, study, attempt, attempt.checkpoints) as under_way:
            share = _run_steps(study, under_way, shard, attempt.new_log_folder(shard), watch)
        return FinishedShard(shard, attempt.number, share)


def _open(request: Request, study: Verified) -> OpenAttempt:
    code = source.text_of(study.sources.paths)
    if "sim" not in source.python_imports(code) and "preregsim" not in code:
        raise BadInput(
            "Shards divide the replications of sim.simulate, sim.engine or preregsim, and this study's code "
            "uses none of them. Use `prereg run` alone."
        )
    try:
        with starting.new_attempt(request, study, for_shards=True):
            pass
    except PreregError:
        # Where locks do not reach between machines, another shard may have stored its start record first.
        rival = _stored(request.root)
        if not rival or rival.number <= len(study.chain.attempts):
            raise
    return _require_open(_stored(request.root))


def _stored(root: Path) -> OpenAttempt | None:
    return open_attempts.find(root, store.load(root))


def _require_open(attempt: OpenAttempt | None) -> OpenAttempt:
    if attempt is None:
        raise StepFailed("Another prereg command closed the attempt to shards meanwhile. Wait for it to end.")
    return attempt


class _UntilDone(Lookout):
    """Also has a step stopped once it says that its share is done."""

    def __init__(self, space: Workspace) -> None:
        copies = {name: str(space.folder / name) for name in space.signed}
        super().__init__(space.root, space.scratch, copies, owns_results=False)
        self.done = space.scratch / "share"

    def should_stop(self, pid: int, began: float) -> bool:
        return self.done.exists() or super().should_stop(pid, began)


def _run_steps(
    study: Verified, under_way: UnderWay, shard: Shard, logs: Path, watch: Watcher
) -> Share | None:
    space, lookout = under_way.space, _UntilDone(under_way.space)
    keeper, cells = Keeper(space, study.chain, under_way.situation), under_way.given.cells
    for step in study.protocol.steps:
        # Only the engine can share a folder. A step that saves its own work does not expect other writers.
        own, log = space.scratch / "checkpoints" / step.name, logs / f"{step.name}.log"
        if keeper.restore(step, space.scratch / "kept.log"):
            continue
        own.mkdir(parents=True)
        given = replace(
            under_way.given,
            checkpoint=own,
            cells=cells / step.name if cells else None,
            shard=shard,
            shard_chunks=under_way.checkpoints / step.name,
            shard_done=lookout.done,
        )
        outcome = execution.run_step(space, step, given, log, watch, lookout, keeper)
        if share := Share.read(lookout.done):
            execution.require_conduct(step, space, lookout)
            return share
        execution.require_success(step, outcome, space, lookout, log, _ADVICE)
    return None
