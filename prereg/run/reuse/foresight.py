"""What the next run would keep, what it would compute, and about how long that would take."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from prereg.errors import PreregError
from prereg.evidence.chain import Chain
from prereg.protocol import Protocol, Step
from prereg.run import execution, starting
from prereg.run.execution import Resources
from prereg.run.leaving_the_copy import Lookout
from prereg.run.reuse import cell_folders, keeping
from prereg.run.reuse.keeping import Keeper, Prospect
from prereg.run.workspace import Workspace
from prereg.step import Given, Origins

PATIENCE = 20.0  # seconds, for a step's engine to say what it would reuse


@dataclass(frozen=True)
class Foreseen:
    prospect: Prospect
    origins: list[Origins]  # what its engine would reuse and compute, if it was asked
    seconds: float | None  # if it runs


def foresee(
    space: Workspace, chain: Chain, plan: Protocol, seed: str | None, own: str | None, resources: Resources
) -> list[Foreseen]:
    """``own`` is the user's public key, if that signed the files in ``space``. Only then is any step started."""
    machine = starting.machine_of(space, plan)
    now = starting.situation(space, plan, seed, machine, resources)
    if starting.takes_from_a_cluster(space, chain, now):
        now = now.on_a_cluster()
    cells = None
    if own and seed:
        cells = cell_folders.find(space.root, chain, machine, on_a_cluster=now.circumstances.on_a_cluster)
    keeper, foreseen = Keeper(space, chain, now), []
    prospects = list(keeper.prospects())
    for place, prospect in enumerate(prospects):
        step, origins = prospect.step, []
        is_first_to_run = prospect.reasons and not prospect.waits_for
        if seed and cells and is_first_to_run and cell_folders.holds_any(cells / step.name):
            given = resources.given(seed, plan.replications, chain.fingerprints)
            given = replace(given, run=len(chain.attempts) + 1, cells=cells / step.name)
            if all(keeper.restore(one.step, space.scratch / "kept.log") for one in prospects[:place]):
                origins = _survey(space, step, given)
        foreseen.append(
            Foreseen(prospect, origins, _seconds(chain, plan, prospect, origins, resources.cores))
        )
    return foreseen


class _Impatient(Lookout):
    def should_stop(self, pid: int, began: float) -> bool:
        return time.monotonic() > began + PATIENCE or super().should_stop(pid, began)


def _survey(space: Workspace, step: Step, given: Given) -> list[Origins]:
    """Start the step, whose engine then computes nothing. What the script does after that is of no account."""
    told, checkpoint = space.scratch / "survey.origins", space.scratch / "survey"
    checkpoint.mkdir()
    given = replace(given, survey=True, origins=told, checkpoint=checkpoint)
    lookout = _Impatient(space.root, space.scratch, {}, owns_results=False)
    with contextlib.suppress(PreregError, OSError):
        execution.run_step(space, step, given, space.scratch / "survey.log", lambda *_: None, lookout, None)
    return keeping.told_origins(told)


def _seconds(
    chain: Chain, plan: Protocol, prospect: Prospect, origins: list[Origins], cores: int
) -> float | None:
    receipt = prospect.finished.receipt if prospect.finished else None
    before = {origin.campaign for origin in receipt.outcome.origins} if receipt else set()
    # A script that uses one simulation's results may fail before it has asked for the next.
    if origins and len({line.campaign for line in origins}) >= len(before):
        is_known = all(line.seconds is not None for line in origins if line.computed)
        return sum(line.seconds or 0 for line in origins) / cores if is_known else None
    seconds = next(_times_taken(chain, prospect.step), None)
    if seconds is None or not (receipt and receipt.replications and plan.replications):
        return seconds
    return seconds * max(1, plan.replications / receipt.replications)


def _times_taken(chain: Chain, step: Step) -> Iterator[float]:
    """By the runs in which the step did all its work itself, the newest first."""
    for place, attempt in reversed(list(enumerate(chain.attempts))):
        last = chain.attempts[place - 1] if place else None
        may_have_resumed = last and last.registration is attempt.registration and last.outcome != "complete"
        circumstances = attempt.start.predicate.circumstances
        if attempt.end and not may_have_resumed and not (circumstances and circumstances.on_a_cluster):
            for one in attempt.end.predicate.steps:
                is_own_work = not one.kept_from and all(
                    origin.run == attempt.number for origin in one.origins
                )
                if one.name == step.name and one.exit_code == 0 and is_own_work:
                    yield one.seconds
