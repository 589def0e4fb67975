"""The part of an audit that runs the author's code: are the signed results what the signed code gives?

With the signed raw rows it replays single replications, and otherwise whole conditions.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from prereg.evidence.records.audits import BAR, CONFIDENCE, Seconds
from prereg.run import workspace
from prereg.run.execution import Resources
from prereg.run.replay import by_replication, stage, statements
from prereg.run.replay.budget import Budget, OutOfTime, as_recorded
from prereg.run.replay.by_replication import ReplicationReplayer, Sampled
from prereg.run.replay.comparison import Outputs
from prereg.run.replay.conversation import Unanswered
from prereg.run.replay.examination import Examiner, Reproduction
from prereg.run.replay.judgement import ANYTHING, Judgement, Reason
from prereg.run.replay.passes import FreshPasses
from prereg.run.replay.raw_rows import Unusable
from prereg.run.replay.replayer import ConditionReplayer
from prereg.step import Watcher
from prereg.terminal import duration
from prereg.verify import carrying
from prereg.verify.verification import Verified

T = TypeVar("T")

_UNSIGNED_LIBRARY = Reason(
    "R could load packages from this folder, which comes with the study and is not signed",
    "anything, if the folder came from the author",
    "restore the packages yourself, and name their folder in RENV_PATHS_LIBRARY or R_LIBS_USER",
)
_TRACES = "it differs, but the code may count or log rare replications as they run, and only a sample ran"


def reproduce(
    study: Verified,
    budget: Budget,
    tolerance: float,
    resources: Resources,
    isolation: stage.Isolation,
    watch: Watcher,
) -> Reproduction:
    began = time.monotonic()
    with workspace.fresh(study.root, {}, {}) as kept:  # an empty one, which is cleared away however this ends
        passes = FreshPasses(study, resources, isolation, watch, kept.scratch, budget.for_a_pass)
        audit = _Audit(study, budget, tolerance, passes)
        result = audit.result()
    if not (staged := passes.latest):
        return result
    for folder in passes.unsigned_libraries:
        result.judgement.doubt(folder, _UNSIGNED_LIBRARY)
    other = time.monotonic() - began - audit.replay - (audit.start_up or 0)
    return replace(
        result,
        changes=[*staged.replaced, *staged.changes, *audit.examiner.unrecorded],
        imitated=staged.imitated,
        cannot_see=(*result.cannot_see, *(() if isolation.is_confined else (statements.UNCONFINED,))),
        seconds=Seconds(
            budget=budget.seconds,
            start_up=audit.start_up and round(audit.start_up, 1),
            replay=round(audit.replay, 1),
            other=round(other, 1),
        ),
        confinement=staged.confinement,
        notes=staged.notes,
    )


class _Audit:
    def __init__(self, study: Verified, budget: Budget, tolerance: float, passes: FreshPasses) -> None:
        self.replay: float = 0  # seconds
        self.start_up: float | None = None
        self._study, self._budget, self._tolerance, self._passes = study, budget, tolerance, passes
        self._cores = passes.resources.cores
        self._conditions = ConditionReplayer(
            passes, study.protocol, Outputs(study.results.paths, study.run.files), tolerance
        )
        self.examiner = Examiner(study, self._conditions, passes)
        self._whole = as_recorded(study, self._cores)  # the seconds that it would take to replay everything

    def result(self) -> Reproduction:
        study, seconds = self._study, self._budget.seconds
        if seconds is None:
            return self._by_condition(self._budget.conditions)
        if not self._conditions.sizes and self._whole > self._budget.for_a_pass:
            why = f"the steps can only be run whole, and took the author {duration(self._whole)}"
            return Reproduction.undone(why, self._budget.advice(self._whole))
        self._expect(self._whole)
        if not by_replication.can_converse(study):
            return self._within(seconds)
        if by_replication.has_rows(study):
            try:
                return self._by_replication(seconds)
            except Unusable as fault:
                return self._without_its_rows(fault, seconds)
        if carrying.campaigns(study):
            self._time_the_conditions(seconds)
            self.examiner.to_replay_all += (
                "; or ask the author for the raw rows, with which far less is enough"
            )
        return self._within(seconds)

    def _expect(self, seconds: float) -> None:
        """Note how long it would take to replay everything."""
        self._whole = seconds
        self._conditions.may_replay_all = seconds <= self._budget.for_the_rest
        self.examiner.to_replay_all = f"{self._budget.advice(seconds)}, or `--sample all`"

    def _time_the_conditions(self, seconds: float) -> None:
        """The author's record shows only the last attempt, and only its own machine."""
        attempts = self._study.chain.attempts
        circumstances = attempts[-1].start.predicate.circumstances
        if len(attempts) > 1 or not circumstances or circumstances.on_a_cluster:
            each = by_replication.timed(self._passes, self._cores, seconds / 10) or 0
            self._expect(max(self._whole, each * sum(self._conditions.sizes.values())))

    def _affordable(self, seconds: float) -> int | None:
        """How many whole conditions fit; None if all do."""
        total = sum(self._conditions.sizes.values())
        return None if self._whole <= seconds or not total else int(total * seconds / self._whole)

    def _within(self, seconds: float) -> Reproduction:
        return self._by_condition(self._affordable(seconds))

    def _by_condition(self, count: int | None) -> Reproduction:
        done = self._first(lambda: self._conditions.sample(count, by_share=self._budget.seconds is not None))
        self.replay, self.start_up = done.seconds, None
        return self.examiner.examine(done)

    def _first(self, replay: Callable[[], T]) -> T:
        """If it reads a stand-in for an absent file, it is done again without, in case the steps can do so."""
        had_stand_ins, done = not self._passes.needed, replay()
        return replay() if had_stand_ins and self._passes.needed else done

    def _without_its_rows(self, fault: Unusable, seconds: float) -> Reproduction:
        """An honest step may have rewritten them. Only a replay of everything can tell."""
        self._time_the_conditions(seconds)
        result = self._within(seconds)
        if not result.judgement.is_clean:
            result.judgement.doubt("the raw rows", Reason(str(fault), ANYTHING, self.examiner.to_replay_all))
        return result

    def _by_replication(self, seconds: float) -> Reproduction:
        def sample() -> tuple[ReplicationReplayer, Sampled]:
            replayer = ReplicationReplayer(self._study, self._passes, seconds, self._cores, self._tolerance)
            return replayer, replayer.sample()

        replayer, first = self._first(sample)
        if isinstance(first.fault, Unusable):
            raise first.fault
        sampler = replayer.sampler
        draws = {name: sampler.draws[name] for name in replayer.met}
        samples = {name: own.sample for name, own in draws.items()}
        self.replay, self.start_up = sampler.used, first.start_up
        is_whole = all(one.replayed == one.replications for one in samples.values())
        if is_whole and not first.done.failure:
            self._expect(sampler.used)
        elif sampler.seconds_each:
            self._expect(sampler.seconds_each * sum(own.size for own in sampler.draws.values()))

        if isinstance(first.fault, Unanswered):
            result = Reproduction.undone(str(first.fault), f"{self._budget.advice(0)}, or `--sample all`")
        elif isinstance(first.done.failure, OutOfTime):
            result = self._stopped(first.done.failure)
        else:
            result = self.examiner.examine(first.done)
        differing = {name: check.differing for name, check in replayer.checks.items() if check.differing}
        is_unexplained = (result.has_failed or result.has_differences) and not result.judgement.contradictions
        may_lack_traces = not is_whole and self._passes.stage.code.may_leave_traces
        if may_lack_traces and result.judgement.contradicts_only_later_outputs:
            if self._conditions.may_replay_all and not differing:
                return self._by_condition(None)
            result.judgement.excuse(Reason(_TRACES, ANYTHING, self.examiner.to_replay_all))
        if differing:
            result.judgement = result.judgement.joined(self._judge_rows(replayer, seconds))
        elif is_unexplained and not self._passes.needed and self._whole <= seconds:
            return self._by_condition(None)  # a step may need what every replication leaves behind

        result.samples = samples
        result.sampled = {name: (own.touched, own.conditions) for name, own in draws.items()}
        if first.fault or first.done.failure:
            return result
        if sampler.is_short:
            result.judgement.doubt("the replications outside the sample", self._too_little(replayer, result))
        if not differing and not is_whole:
            result.proves = statements.proves(samples, result.sampled)
            result.cannot_see = () if sampler.is_short else statements.cannot_see(samples)
        return result

    def _stopped(self, failure: OutOfTime) -> Reproduction:
        """It was not the replay that took the time, so the advice rests on the steps that did not use the engine."""
        others = sum(step.seconds for step in self._study.run.predicate.steps if not step.origins)
        return Reproduction.undone(
            failure.message, self._budget.advice(max(self._budget.for_a_pass, min(self._whole, others)))
        )

    def _judge_rows(self, replayer: ReplicationReplayer, seconds: float) -> Judgement:
        """One replication has no Monte Carlo error. Where machines may differ, whole conditions are judged too."""
        checks = {name: check for name, check in replayer.checks.items() if check.differing}
        differences = {found.name: found for found in (check.difference() for check in checks.values())}
        judged = self.examiner.judge(differences, [replayer.wobble()])
        if judged.contradictions:
            return judged
        unequal = Counter(
            (name, place // check.raw.replications)
            for name, check in checks.items()
            for place in check.differing
        )
        sizes = self._conditions.sizes
        chosen = [pair for pair, _ in unequal.most_common(self._affordable(seconds)) if pair[0] in sizes]
        if not chosen:
            return judged
        rows = {name: {place for whose, place in chosen if whose == name} for name in sizes}
        whole = self._conditions.run(rows)
        if whole.failure:
            return judged
        return judged.joined(self.examiner.judge_conditions(whole))

    def _too_little(self, replayer: ReplicationReplayer, result: Reproduction) -> Reason:
        needed = replayer.sampler.sufficient_seconds()
        untouched = sum(size - touched for touched, size in result.sampled.values())
        hidden = sum(one.could_hide for one in result.samples.values())
        wholly = (
            f", and any change to the {untouched:,} conditions that were not touched" if untouched else ""
        )
        return Reason(
            "the budget ended before the sample was enough: one replication of every condition, the most influential "
            f"and the failed ones, and enough at random to show with {CONFIDENCE:.0%} confidence that under {BAR:.0%} are forged",
            f"up to {max(hidden, 1):,} forged replications{wholly}",
            f"{self._budget.advice(needed)}; a sufficient audit would replay for about {duration(needed)} here",
        )
