"""The part of an audit that runs the author's code: are the signed results what the signed code gives?"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from prereg import tables
from prereg.errors import PreregError
from prereg.folder import environment, privacy
from prereg.folder.environment import Change
from prereg.folder.outputs import steady
from prereg.run import workspace
from prereg.run.execution import Resources
from prereg.run.replay import judgement, machines, sampling, stage
from prereg.run.replay.comparison import Comparison, Difference, Outputs
from prereg.run.replay.judgement import ANYTHING, Explanations, Judgement, Reason
from prereg.run.replay.replayer import Replay, Replayer
from prereg.run.replay.stand_ins import StandIns
from prereg.step import Watcher
from prereg.tables import is_by_condition, simulations
from prereg.verify.verification import Verified

# A study that does not repeat may still give one coarse number twice. So a quick one is replayed further
# before it is contradicted.
_FURTHER_REPLAYS, _QUICK = 4, 0.5  # seconds


_UNSIGNED_LIBRARY = Reason(
    "R could load packages from this folder, which comes with the study and is not signed",
    "anything, if the folder came from the author",
    "restore the packages yourself, and name their folder in RENV_PATHS_LIBRARY or R_LIBS_USER",
)
_NEVER_MADE = Reason(
    "it is registered as varying, but the steps did not make it at all",
    "the whole table",
    "the author has the steps always write it",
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
    log: Sequence[str] = ()  # its end, if a step failed


def reproduce(
    study: Verified,
    sample: int | None,
    tolerance: float,
    resources: Resources,
    isolation: stage.Isolation,
    watch: Watcher,
) -> Reproduction:
    with stage.prepared(study, resources, isolation) as staged:
        signed = Outputs(study.results.paths, study.run.files)
        replayer = Replayer(
            staged.space, study.protocol, staged.steps, staged.given, signed, tolerance, watch
        )
        examiner = _Examiner(study, replayer, staged.code, staged.changes, staged.replaced)
        result = examiner.examine(examiner.first_replay(staged.space, sample))
        for folder in staged.space.unsigned_libraries():
            result.judgement.doubt(folder, _UNSIGNED_LIBRARY)
    changes = [*staged.replaced, *staged.changes, *examiner.unrecorded]
    return replace(result, changes=changes, imitated=staged.imitated)


class _Examiner:
    def __init__(
        self,
        study: Verified,
        replayer: Replayer,
        code: machines.Code,
        changes: list[Change],
        replaced: list[Change],
    ) -> None:
        self.unrecorded: list[
            Change
        ] = []  # what the code asks of its machine, if that may explain a difference
        self._study, self._replayer, self._code = study, replayer, code
        self._changes, self._replaced = changes, replaced
        self._hash_only = study.chain.newest.predicate.hash_only
        self._needed: list[str] = []  # absent files that the steps read

    def first_replay(self, space: workspace.Workspace, sample: int | None) -> Replay:
        """With a stand-in for each absent file; and if one is read, again without, in case the steps can do so."""
        study, absent = self._study, self._study.sources.not_checked
        uses_r = environment.uses_r(study.protocol.steps, study.chain.newest.files)
        stand_ins = StandIns(space, absent, privacy.withheld_inputs(study.protocol, absent), uses_r)
        done = self._replayer.sample(sample)
        self._needed = stand_ins.opened()
        if not self._needed:
            return done
        stand_ins.remove()
        return self._replayer.sample(sample)

    def examine(self, done: Replay) -> Reproduction:
        result = self._failed(done.failure) if done.failure else self._compared(done)
        if self._needed and not done.failure:
            result.judgement.doubt("the results", judgement.lacking(self._needed))
        return result

    def _failed(self, failure: PreregError) -> Reproduction:
        result = Reproduction(log=failure.details)
        reason = Reason("a step could not run here", "any change to them", "install what the study needs")
        result.judgement.doubt(
            "the results",
            judgement.lacking(self._needed) if self._needed else reason,
            failure.message.partition(". ")[0],
        )
        return result

    def _compared(self, done: Replay) -> Reproduction:
        compared, made = self._replayer.compare(done), tables.Tables(*done.outputs)
        self._pool_signed_rows(done, made, compared)
        judged = self._judge(done, compared.differences) if compared.differences else Judgement()
        if done.is_partial and judged.contradictions and not any(map(is_by_condition, judged.contradictions)):
            # An honest step may have read the raw rows, and met only the sample's.
            return self.examine(self._replayer.sample(None))

        if done.is_partial:
            judged.doubt("the conditions outside the sample, and the raw rows", _unsampled(done))
        if not compared.equal and not compared.differences:
            remedy = "the author registers less as varying"
            judged.doubt("the results", Reason("all are logs, or registered as varying", ANYTHING, remedy))
        result = Reproduction(judged, done.sampled, compared.equal)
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
        for name in pooled.intersection(self._replayer.compare(rebuilt).equal):
            del compared.differences[name]
            compared.equal.append(name)
            if not rows_differ:  # last digits have grown on the way, and must not have reached a page
                compared.rounded.append(name)

    def _judge(self, done: Replay, differences: dict[str, Difference]) -> Judgement:
        """Replay again first, to see what varies by itself."""
        plan = self._replayer.plan
        # If a lone step's conditions came out the same, it drew the same data, whatever it asks of its machine.
        drew_the_same = done.sampled and len(plan.steps) == 1 and not any(map(is_by_condition, differences))
        self.unrecorded = [] if drew_the_same else self._code.unrecorded()
        known = Explanations(
            machine=[change.name for change in (*self._replaced, *self._changes, *self.unrecorded)],
            software=[change.name for change in self._replaced] + self._code.decisive(self._changes),
            absent=self._needed,
        )
        for _ in range(1 + (_FURTHER_REPLAYS if done.seconds < _QUICK else 0)):
            again = self._replayer.run(done.rows)
            if again.failure:
                wobble = [Difference(name, "reshaped") for name in differences]
            else:
                wobble = list(self._replayer.compare(again, done.outputs).differences.values())
            known = replace(known, wobble=[*known.wobble, *wobble])
            judged = judgement.judge(plan, differences, known)
            if not judged.contradictions:
                break
        return judged


def _unsampled(done: Replay) -> Reason:
    replayed, total = (sum(counts[side] for counts in done.sampled.values()) for side in (0, 1))
    hidden = {name: sampling.could_hide(*counts) for name, counts in done.sampled.items()}
    worst = max(hidden, key=lambda name: (hidden[name], done.sampled[name][1] - done.sampled[name][0]))
    taken, size = done.sampled[worst]
    count = max(hidden[worst], 1)
    return Reason(
        f"{replayed:,} of {total:,} conditions were replayed, and the signed rows of the others were taken on trust",
        f"any change to {count:,} of the {size:,} conditions of the campaign {worst}, which this sample would miss "
        f"with probability {sampling.chance_of_missing(count, taken, size):.2f}",
        "`--sample all`",
    )
