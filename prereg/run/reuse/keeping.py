"""Putting an earlier run's outputs in the place of a step, and noting a step that runs so that it can be kept."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from prereg import files
from prereg.errors import PreregError
from prereg.evidence.chain import Chain
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Record, RunStart, StepOutcome
from prereg.evidence.records.runs import Origin
from prereg.folder.selection import SIGNATURES
from prereg.protocol import Step
from prereg.run import hiding
from prereg.run.leaving_the_copy import Lookout
from prereg.run.reuse import cell_folders, dependence, leftovers, observing, outside, receipts
from prereg.run.reuse.dependence import Situation
from prereg.run.reuse.leftovers import Leftovers
from prereg.run.reuse.observing import Observer
from prereg.run.reuse.receipts import Effects, Finished, Receipt
from prereg.run.workspace import Workspace
from prereg.step import Given, Origins, Progress, Watcher

_MOST_ORIGINS = 10_000


@dataclass(frozen=True)
class Prospect:
    """What the next run would do with one step."""

    step: Step
    finished: Finished | None
    reasons: list[str]  # for running it
    waits_for: tuple[str, ...]  # the steps before it that run, and whose outputs may then differ


class Keeper:
    """Follows the steps through one workspace. With no ``signing``, as in a shard, it writes no receipt."""

    def __init__(
        self,
        space: Workspace,
        chain: Chain,
        now: Situation,
        signing: tuple[Record[RunStart], SigningKey] | None = None,
    ) -> None:
        self._space, self._chain, self._now, self._signing = space, chain, now, signing
        self._shelf = receipts.Shelf(now.root, chain.attempts)
        entries = (name for name, _ in hiding.entries(space.folder) if not observing.is_evidence(name))
        self._present = {name: space.signed.get(name, receipts.FOLDER) for name in entries}
        self._unwritten: Receipt | None = None

    def prospects(self) -> Iterator[Prospect]:
        """On the assumption that a step which runs again makes what it made before."""
        present = self._present
        running: list[str] = []
        for step in self._now.plan.steps:
            finished, reasons = self._judged(step, present)
            yield Prospect(step, finished, reasons, tuple(running))
            if finished:
                present = observing.after(present, finished.receipt.effects)
            if reasons:
                running.append(step.name)

    def _judged(self, step: Step, present: Mapping[str, str]) -> tuple[Finished | None, list[str]]:
        finished = receipts.read(self._now.root, self._chain, step.name)
        if finished is None:
            return None, ["no finished run of it is kept here"]
        reasons = dependence.changes(step, finished, self._now, present)
        reasons += [
            f"{name} is signed now" for name in finished.receipt.effects.made if name in self._space.signed
        ]
        if any(digest.startswith(observing.IRREGULAR) for digest in present.values()):
            reasons.append("an earlier step makes a link")
        if not reasons and not all(any(self._shelf.places(one)) for one in finished.receipt.digests):
            reasons.append("some of its outputs are gone")
        return finished, reasons

    def restore(self, step: Step, log: Path) -> StepOutcome | None:
        """Leave the workspace as the step would, if that is known. Otherwise leave it as it is."""
        finished, reasons = self._judged(step, self._present)
        if finished is None or reasons:
            return None
        receipt, folder = finished.receipt, self._space.folder
        wanted = {folder / name: digest for name, digest in receipt.effects.made.items() if digest}
        wanted[log] = receipt.log
        with tempfile.TemporaryDirectory(dir=self._space.scratch) as waiting:
            copies = {place: Path(waiting, str(number)) for number, place in enumerate(wanted)}
            if not all(self._shelf.fetch(digest, copies[place]) for place, digest in wanted.items()):
                return None
            _clear_the_way(folder, receipt.effects)
            for place, copy in copies.items():
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(copy, place)
        for name, mode in receipt.effects.modes.items():
            (folder / name).chmod(mode)
        self._present = observing.after(self._present, receipt.effects)
        return receipt.outcome.model_copy(update={"kept_from": finished.start.predicate.number})

    def run(self, step: Step, given: Given, log: Path, watch: Watcher, lookout: Lookout) -> StepOutcome:
        """Run a step, and see what it does. Once it is found to have behaved, call ``keep``."""
        space, found = self._space, dependence.visible(step, self._present)
        given = replace(given, origins=space.scratch / f"{step.name}.origins")
        assert given.origins
        assert given.checkpoint
        given.origins.write_bytes(b"")
        left = None
        if self._signing and leftovers.may_resume({n: str(space.folder / n) for n in found if found[n]}):
            left = Leftovers(given.checkpoint.with_name(f"{step.name}.left"), found, lookout)
        has_work = any(
            folder and cell_folders.holds_any(folder) for folder in (given.checkpoint, given.cells)
        )
        observer = Observer(space.folder)
        is_resumed = bool(left and left.put_back(space.folder))

        def watch_and_save(name: str, progress: Progress | None) -> None:
            watch(name, progress)
            if left:
                left.look(observer)

        lookout.begin_step()
        try:
            outcome = space.run(step, given, log, watch_and_save, lookout)
        except KeyboardInterrupt:
            if left:
                left.save(observer)
            raise
        if left:
            was_killed = not 0 <= outcome.exit_code <= 128  # a shell adds 128 to the signal's number
            left.save(observer) if was_killed else left.drop()
        origins = _origins(given.origins, given.run) if given.run else ()
        outcome = outcome.model_copy(update={"origins": origins, "resumed": is_resumed})
        if outcome.exit_code == 0:
            is_whole = not (has_work or is_resumed or given.scheduler)
            self._observe(step, outcome, observer, lookout, log, is_whole)
        return outcome

    def _observe(
        self,
        step: Step,
        outcome: StepOutcome,
        observer: Observer,
        lookout: Lookout,
        log: Path,
        is_whole: bool,
    ) -> None:
        told, found = lookout.told(), dependence.visible(step, self._present)
        used, clues = dependence.used(self._now.plan, observer, told, step, is_whole)
        effects = observer.effects()
        self._present = observing.after(self._present, effects)
        consulted = {key for verb, key in told if verb == "consulted"}
        # The records differ in every run. The gate and Dask read them too, but pass on only what is in `facts`.
        has_read_records = any(map(observing.is_evidence, used))
        if consulted or self._now.circumstances.on_a_cluster or not observer.sees_reading:
            has_read_records &= SIGNATURES in clues.words
        if consulted and not is_whole:
            consulted |= clues.keys
        is_irregular = any(digest.startswith(observing.IRREGULAR) for digest in effects.made.values())
        self._unwritten = None
        if self._signing and not has_read_records and not is_irregular:
            last = None if is_whole else receipts.read(self._now.root, self._chain, step.name)
            self._unwritten = Receipt(
                start=self._signing[0].digest,
                outcome=outcome,
                log=files.digest(log),
                effects=effects,
                replications=self._now.plan.replications,
                facts=self._now.facts(step, clues, consulted),
                found=found,
                used=frozenset(used | dependence.copied(found, effects)),
                outside=outside.files_read(
                    self._now.root, told, last.receipt.outside if last else (), observer.began
                ),
                clues=clues,
            )

    def keep(self, step: Step, log: Path) -> None:
        """Store the receipt. A full disk, or a name that is not text, only means that the step is not kept."""
        if not (self._signing and (receipt := self._unwritten)):
            return
        with contextlib.suppress(OSError, ValueError, RuntimeError, PreregError):
            if step != self._now.plan.steps[-1]:  # a later step may change the files, or be killed
                self._shelf.put(log, receipt.log)
                for name in receipt.effects.modes:
                    self._shelf.put(self._space.folder / name, receipt.effects.made[name])
            receipts.write(self._now.root, receipt, self._signing[1])


def _clear_the_way(folder: Path, effects: Effects) -> None:
    for name in sorted(effects.removed, reverse=True):
        with contextlib.suppress(OSError):  # a folder may hold files that the step does not see
            os.rmdir(folder / name) if hiding.is_folder(name) else os.unlink(folder / name)
    for name in filter(hiding.is_folder, effects.made):
        (folder / name).mkdir(parents=True, exist_ok=True)


def told_origins(path: Path) -> list[Origins]:
    """What the engine wrote. Any script may write there, so nonsense counts as nothing."""
    try:
        lines = Origins.read(path) if path.is_file() and path.stat().st_size < 16 << 20 else []
    except (ValueError, TypeError, AttributeError, RecursionError):
        return []
    return [
        line
        for line in lines
        if all(type(count) is int and 0 <= count < 2**53 for count in (line.computed, *line.earlier.values()))
        and all(isinstance(name, str) and name.isprintable() and len(name) < 1000 for name in line[:2])
        and (line.seconds is None or (isinstance(line.seconds, int | float) and 0 <= line.seconds < 1e15))
    ]


def _origins(path: Path, run: int) -> tuple[Origin, ...]:
    origins = [
        Origin(campaign=line.campaign, method=line.method, run=number, replications=count)
        for line in told_origins(path)
        for number, count in (*sorted(line.earlier.items()), (run, line.computed))
        if count and 1 <= number <= run
    ]
    return tuple(origins[:_MOST_ORIGINS])
