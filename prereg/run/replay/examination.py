"""Judging one replay's outputs against the signed ones, with further passes where those can explain a difference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from prereg import tables
from prereg.errors import PreregError
from prereg.evidence.records.audits import Sample, Seconds
from prereg.folder import privacy
from prereg.folder.environment import Change
from prereg.folder.outputs import steady
from prereg.run.replay import judgement, sampling
from prereg.run.replay.budget import OutOfTime
from prereg.run.replay.comparison import Comparison, Difference
from prereg.run.replay.judgement import ANYTHING, Explanations, Judgement, Reason
from prereg.run.replay.passes import FreshPasses
from prereg.run.replay.replayer import ConditionReplayer, Replay
from prereg.tables import is_by_condition, simulations
from prereg.verify.verification import Verified

# A study that does not repeat may still give one coarse number twice. So a quick one is replayed further
# before it is contradicted.
_FURTHER_REPLAYS, _QUICK = 4, 0.5  # seconds

_NOT_RUN = Reason("a step could not run here", "any change to them", "install what the study needs")
_NEVER_MADE = Reason(
    "it is registered as varying, but the steps did not make it at all",
    "the whole table",
    "the author has the steps always write it",
)
_FOLLOWS_ANOTHER = Reason(
    "it may differ only because it uses the results of another campaign, which differ too",
    ANYTHING,
    "audit where the environment is the author's",
)


@dataclass
class Reproduction:
    judgement: Judgement = field(default_factory=Judgement)
    sampled: dict[str, tuple[int, int]] = field(default_factory=dict)
    equal: list[str] = field(default_factory=list)
    rounded: dict[str, tables.Table] = field(default_factory=dict)  # as rebuilt, where last digits differ
    printable: set[str] = field(default_factory=set)  # tables that a report prints whole if it is asked to
    standard: set[str] = field(default_factory=set)  # tables that every report carries
    changes: list[Change] = field(default_factory=list)
    imitated: dict[str, str] = field(default_factory=dict)
    has_failed: bool = False  # a step did
    has_differences: bool = False
    log: Sequence[str] = ()  # its end, if a step failed
    samples: dict[str, Sample] = field(default_factory=dict)  # in an audit by replication
    proves: tuple[str, ...] = ()
    cannot_see: tuple[str, ...] = ()
    seconds: Seconds | None = None
    confinement: str | None = None
    notes: Sequence[str] = ()  # for the auditor

    @classmethod
    def undone(cls, why: str, remedy: str) -> "Reproduction":
        """Of an audit that could compare no output."""
        result = cls()
        result.judgement.doubt("the results", Reason(why, "any change to them", remedy))
        return result


class Examiner:
    def __init__(self, study: Verified, replayer: ConditionReplayer, passes: FreshPasses) -> None:
        # What the code asks of its machine, if that may explain a difference.
        self.unrecorded: list[Change] = []
        self.to_replay_all = "`--sample all`"  # the advice for that
        self._study, self._replayer, self._passes = study, replayer, passes
        self._hash_only = study.chain.newest.predicate.hash_only

    def examine(self, done: Replay) -> Reproduction:
        result = self._failed(done.failure) if done.failure else self._compared(done)
        if self._passes.needed and not done.failure:
            result.judgement.doubt("the results", judgement.lacking(self._passes.needed))
        return result

    def judge(
        self,
        differences: dict[str, Difference],
        wobbles: Iterable[Sequence[Difference]],
        drew_the_same: bool = False,
    ) -> Judgement:
        """``wobbles`` has what varies by itself in each further replay, and is read only while there is a contradiction."""
        staged = self._passes.stage
        self.unrecorded = [] if drew_the_same else staged.code.unrecorded()
        known = Explanations(
            machine=[change.name for change in (*staged.replaced, *staged.changes, *self.unrecorded)],
            software=[change.name for change in staged.replaced] + staged.decisive,
            has_time_limit=not drew_the_same and staged.code.has_time_limit,
            was_resumed=not drew_the_same and self._was_resumed(),
            absent=self._passes.needed,
        )
        for wobble in wobbles:
            known = replace(known, wobble=[*known.wobble, *wobble])
            judged = judgement.judge(self._replayer.plan, differences, known)
            if not judged.contradictions:
                break
        return judged

    def judge_conditions(self, done: Replay) -> Judgement:
        """Only the rows of the conditions that were replayed, and nothing that is pooled from them."""
        differences = self._replayer.compare(done).differences
        own = {name: difference for name, difference in differences.items() if is_by_condition(name)}
        return self._judge(done, own) if own else Judgement()

    def _was_resumed(self) -> bool:
        """Whether a step of the author's may have gone on from what its own code had saved."""
        could_have = len(self._study.chain.attempts) > 1 and self._passes.stage.code.has_checkpoints
        return could_have or any(step.resumed for step in self._study.run.predicate.steps)

    def _failed(self, failure: PreregError) -> Reproduction:
        if isinstance(failure, OutOfTime):
            return Reproduction.undone(failure.message, self.to_replay_all)
        result = Reproduction(has_failed=True, log=failure.details)
        if self._passes.needed:
            reason = judgement.lacking(self._passes.needed)
        else:
            reason = self._passes.stage.why_failed(failure.details) or _NOT_RUN
        result.judgement.doubt("the results", reason, failure.message.partition(". ")[0])
        return result

    def _compared(self, done: Replay) -> Reproduction:
        compared, made = self._replayer.compare(done), tables.Tables(*done.outputs)
        self._pool_signed_rows(done, made, compared)
        judged = self._judge(done, compared.differences) if compared.differences else Judgement()
        if done.is_partial and judged.contradicts_only_later_outputs:
            # An honest step may have read the raw rows, and met only the sample's.
            if self._replayer.may_replay_all:
                return self.examine(self._replayer.sample(None))
            why = "it differs, but a step may have read the raw rows, and met only the sample's"
            judged.excuse(Reason(why, ANYTHING, self.to_replay_all))

        if done.is_partial:
            judged.doubt(
                "the conditions outside the sample, and the raw rows", _unsampled(done, self.to_replay_all)
            )
        if not compared.equal and not compared.differences:
            remedy = "the author registers less as varying"
            judged.doubt("the results", Reason("all are logs, or registered as varying", ANYTHING, remedy))
        result = Reproduction(
            judged, done.sampled, compared.equal, has_differences=bool(compared.differences)
        )
        signed = set(self._study.run.files)
        for name in sorted(signed - {*steady(self._study.protocol, signed), *done.outputs.digests}):
            if tables.name_of(name):
                judged.doubt(name, _NEVER_MADE)
        for name in tables.names_among(compared.rounded):
            if made.is_readable(name):  # if not, no report can print it
                result.rounded[name] = made[name]
        public = set(tables.names_among(compared.equal)) - privacy.private_tables(
            self._study.protocol, self._hash_only, made
        )
        result.standard, result.printable = (
            public & simulations.names(made),
            set(filter(made.is_printable, public)),
        )
        return result

    def _pool_signed_rows(self, done: Replay, made: tables.Tables, compared: Comparison) -> None:
        """Where replayed rows differ, so does all that is pooled from them. It is equal if the signed rows give it."""
        pooled = {name for name in compared.differences if not is_by_condition(name)}
        rows_differ = any(map(is_by_condition, compared.differences))
        if not (done.sampled and pooled and (rows_differ or any(map(is_by_condition, compared.rounded)))):
            return
        campaigns = [f"{tables.BY_CONDITION}/{name}" for name in done.sampled]
        if any(entry.is_of(table) for entry in self._study.protocol.varying for table in campaigns):
            return  # some of the signed cells were not compared, so they prove nothing
        if not rows_differ:  # the report is tried on the replay's own tables, so it must have them
            pooled = {
                name
                for name in pooled
                if (table := tables.name_of(name)) is None or (made.has(table) and made.is_readable(table))
            }
        rebuilt = self._replayer.rebuild()
        if rebuilt.failure:
            return
        pooled.intersection_update(self._replayer.compare(rebuilt).equal)
        if pooled and not rows_differ:  # an output that reads the raw rows has just been made from none
            pooled.intersection_update(self._replayer.remade_without_raw_rows(done))
        for name in pooled:
            del compared.differences[name]
            compared.equal.append(name)
            if not rows_differ:  # last digits have grown on the way, and must not have reached a page
                compared.rounded.append(name)

    def _judge(self, done: Replay, differences: dict[str, Difference]) -> Judgement:
        """A campaign may use another's results, and its errors do not include that one's.

        So where several differ, they contradict only if one does so when all the others are taken as signed.
        """
        judged = self._judge_twice(done, differences)
        campaigns = [difference for name, difference in differences.items() if is_by_condition(name)]
        accused = [
            one for one in campaigns if any(part.startswith(one.name) for part in judged.contradictions)
        ]
        if accused and len(campaigns) > 1 and not any(map(self._stands_alone, accused)):
            judged.excuse(_FOLLOWS_ANOTHER)
        return judged

    def _stands_alone(self, difference: Difference) -> bool:
        campaign = (tables.name_of(difference.name) or "").removeprefix(f"{tables.BY_CONDITION}/")
        sizes = self._replayer.sizes
        if campaign not in sizes:
            return True
        places = {row for rows in difference.cells.values() for row in rows} or set(range(sizes[campaign]))
        alone = self._replayer.run({name: places if name == campaign else set() for name in sizes})
        found = None if alone.failure else self._replayer.compare(alone).differences.get(difference.name)
        return bool(found and self._judge_twice(alone, {found.name: found}).contradictions)

    def _judge_twice(self, done: Replay, differences: dict[str, Difference]) -> Judgement:
        """Replay again first, to see what varies by itself."""

        def wobble() -> list[Difference]:
            if (again := done.again()).failure:
                return [Difference(name, "reshaped") for name in differences]
            return list(self._replayer.compare(again, done.outputs).differences.values())

        # The standard tables follow from the conditions, whatever else a lone step asks of its machine.
        standard = simulations.names(tables.Tables(*done.outputs))
        is_lone = bool(done.sampled) and len(self._replayer.plan.steps) == 1
        wobbles = (wobble() for _ in range(1 + (_FURTHER_REPLAYS if done.seconds < _QUICK else 0)))
        return self.judge(differences, wobbles, is_lone and set(map(tables.name_of, differences)) <= standard)


def _unsampled(done: Replay, remedy: str) -> Reason:
    replayed, total = (sum(counts[side] for counts in done.sampled.values()) for side in (0, 1))
    hidden = {name: sampling.could_hide(*counts) for name, counts in done.sampled.items()}
    worst = max(hidden, key=lambda name: (hidden[name], done.sampled[name][1] - done.sampled[name][0]))
    taken, size = done.sampled[worst]
    count = max(hidden[worst], 1)
    return Reason(
        f"{replayed:,} of {total:,} conditions were replayed, and the signed rows of the others were taken on trust",
        f"any change to {count:,} of the {size:,} conditions of the campaign {worst}, which this sample would miss "
        f"with probability {sampling.chance_of_missing(count, taken, size):.2f}",
        remedy,
    )
