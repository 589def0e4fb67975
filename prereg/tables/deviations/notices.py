"""What a reader must be told of a study's past before its findings: sentences for page 1, and for ``verify``."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal, get_args

from prereg import rules
from prereg.protocol import Check, Finding, Protocol, legibility, tables_meant
from prereg.tables.checks import Assessment, CheckOutcome, Statement
from prereg.tables.deviations import protocols, sources
from prereg.tables.deviations.marks import LEVELS, Marks, bracketed
from prereg.tables.deviations.rows import MISSING, NOT_KEPT, Deviation, Run, Version, theirs, when

Kind = Literal["missing", "seed", "failed", "check", "finding", "statement", "dropped", "otherwise"]
_GAPS = {
    "protocol": (
        "An earlier protocol is",
        "any check, finding or passage may have changed, and a check may have failed in an earlier run",
    ),
    "results": (
        "Tables of an earlier run are",
        "a check may have failed then, and any method may have changed",
    ),
}


@dataclass(frozen=True)
class Notice:
    kind: Kind
    text: str
    is_adverse: bool = True  # if not, it yields its place on page 1 to others of its kind


def notices(
    versions: Sequence[Version],
    runs: Sequence[Run],
    rows: Sequence[Deviation],
    marks: Marks,
    names: Collection[str],
    pilot_seeds: Collection[str],
    runs_elsewhere: int,
    first_run: Version | None,
) -> list[Notice]:
    """The gravest first."""
    newest = versions[-1]
    present = runs[-1] if runs and runs[-1].is_complete and runs[-1].version is newest else None
    told = [
        *_of_gaps(rows),
        *_of_unseen(first_run, runs),
        *_of_seed(versions, rows, pilot_seeds),
        *_of_earlier_runs([run for run in runs if run is not present], present),
        *(_of_original_rules(versions, present, marks, names) if present else ()),
        *_of_statements(versions),
    ]
    if runs_elsewhere:
        count = "Another attempt was" if runs_elsewhere == 1 else f"{runs_elsewhere} more attempts were"
        told.append(
            Notice(
                "missing",
                f"{count} made in another copy of the study. Its results are not here, so a check may have failed there, or a method have differed.",
            )
        )
    for row in rows:
        if row.label and row.change == "removed" and row.kind in (*LEVELS, "measure", "table"):
            told.append(Notice("dropped", f"Dropped after results were known [{row.label}]: {row.what}."))
    return sorted(told, key=lambda notice: (get_args(Kind).index(notice.kind), not notice.is_adverse))


def _of_gaps(rows: Sequence[Deviation]) -> Iterator[Notice]:
    for kind, (what, upshot) in _GAPS.items():
        if gaps := [row for row in rows if row.label and (row.kind, row.change) == (kind, "unknown")]:
            is_v1 = all(row.note.endswith(f"{NOT_KEPT}.") for row in gaps)
            labels = bracketed(tuple(row.label for row in gaps[:4]))
            yield Notice("missing", f"{what} {NOT_KEPT if is_v1 else MISSING}{labels}. So {upshot}.")


def _of_unseen(first: Version | None, runs: Sequence[Run]) -> Iterator[Notice]:
    """A run can be broken off once its results have been seen, and then leaves nothing to compare."""
    whole = next((run for run in runs if run.is_complete), None)
    if not (first and whole) or whole.number == 1 or not sources.code_changed(first, whole.version):
        return
    if runs[0].number != 1 or not set(runs[0].tables.names).issuperset(whole.tables.names):
        yield Notice(
            "missing",
            "Run 1 did not finish, and the code or its inputs then changed. Whatever that run showed cannot be "
            "compared with these results, so a method that was changed or dropped then has no mark.",
        )


def _of_seed(
    versions: Sequence[Version], rows: Sequence[Deviation], pilots: Collection[str]
) -> Iterator[Notice]:
    if changes := [row for row in rows if row.kind == "seed"]:
        labels = tuple(row.label for row in changes if row.label)[:4]
        times = f" {len(changes)} times" if changes[1:] else ""
        yield Notice(
            "seed",
            f"The seed was changed{times} {when(changes)}{bracketed(labels)}. It was first "
            f"{legibility.bounded(versions[0].seed, 40)}, and is now {legibility.bounded(versions[-1].seed, 40)}.",
        )
    if versions[-1].seed in pilots:
        yield Notice("seed", "The seed is a pilot’s, so the author could see results before choosing it.")


def _alone(plan: Protocol, rule: Check | Finding, run: Run) -> Assessment:
    """One check or finding of a protocol, on the tables of a run."""
    if isinstance(rule, Check):
        update = {"checks": (rule.model_copy(update={"marks": ()}),), "findings": ()}
        return Assessment(plan.model_copy(update=update), run.tables)
    return Assessment(plan.model_copy(update={"checks": (), "findings": (rule,)}), run.tables)


def _grounds(rule: Check | Finding, run: Run) -> tuple[str, ...]:
    return tuple(map(run.tables.digest, tables_meant(rule.table, run.tables.names)))


def _test(rule: Check | Finding) -> object:
    """What decides a rule's outcome, whatever its wording."""
    decisive = [rule.rule] if isinstance(rule, Check) else [case.when for case in rule.cases]
    return protocols.target_of(rule), rule.table, *map(rules.spelt, (rule.where, *decisive))


def _of_earlier_runs(earlier: Sequence[Run], present: Run | None) -> Iterator[Notice]:
    """Checks that failed, and findings that came out otherwise. Each is told once, with all its runs.

    A failure is left out if the same rule still fails there, since page 1 declares that.
    """
    plan = present.version.plan if present else None
    in_force = {_test(rule) for rule in plan.rules} if plan else set()
    known: dict[object, Assessment] = {}

    def assessed(own: Protocol, rule: Check | Finding, run: Run) -> Assessment:
        key = rule.model_dump_json(), _grounds(rule, run), own.report.model_dump_json()
        if key not in known:
            known[key] = _alone(own, rule, run)
        return known[key]

    # By test: its runs, its title, and the first failure.
    failed: dict[object, tuple[list[int], str, str]] = {}
    # By wording: its runs, its finding, and the first sentence.
    said: dict[object, tuple[list[int], str, str]] = {}
    for run in earlier:
        own = run.version.plan
        for rule in own.rules if own else ():
            meant = tables_meant(rule.table, run.tables.names)
            if not own or any(name in run.lacking for name in meant) or not (meant or run.is_complete):
                continue
            then, now = assessed(own, rule, run), assessed(own, rule, present) if present else None
            declared = now.failures if now and _test(rule) in in_force else []
            for failure in then.failures:
                # A run that broke off may have left half a table.
                is_real = failure.failing or run.is_complete
                if is_real and not any(_is_within(failure, other) for other in declared):
                    told = f"{legibility.bounded(then.extent(failure), 90)} The rule: {failure.rule}"
                    failed.setdefault(_test(rule), ([], failure.check.title, told))[0].append(run.number)
            standing = {_wording(statement) for statement in now.statements} if now else set()
            for gone in (
                s for s in then.statements if now and s.is_evaluated and _wording(s) not in standing
            ):
                said.setdefault((rule.id, _wording(gone)), ([], rule.id, then.plain(gone)))[0].append(
                    run.number
                )
    for runs, title, told in failed.values():
        first = f"In run {runs[0]}: " if runs[0] != runs[-1] else ""
        yield Notice("failed", f"In {_runs(runs)}, the check {theirs(title, 80)} failed. {first}{told}")
    sentences: dict[tuple[str, str, int], list[str]] = {}
    for runs, finding, sentence in said.values():
        sentences.setdefault((finding, _runs(runs), runs[0]), []).append(sentence)
    for (_, named, number), own_sentences in sentences.items():
        first = ":" if named == f"run {number}" else f". Run {number} said:"
        yield Notice("otherwise", f"A finding came out otherwise in {named}{first} {_said(own_sentences)}")


def _is_within(earlier: CheckOutcome, present: CheckOutcome) -> bool:
    """Whether a check still fails wherever it failed."""

    def places(outcome: CheckOutcome) -> Counter[tuple[str | None, ...]]:
        return Counter(
            tuple(map(row.get, (*LEVELS, "measure", *outcome.check.by))) for row in outcome.failing
        )

    is_alike = (earlier.check.table, earlier.obstacle) == (present.check.table, present.obstacle)
    return is_alike and places(earlier) <= places(present)


def _runs(numbers: Sequence[int]) -> str:
    """As "run 2", or "runs 1 to 3 and 5"."""
    every, parts = list(dict.fromkeys(numbers)), []
    for _, pairs in groupby(enumerate(every), lambda pair: pair[1] - pair[0]):
        own = [str(number) for _, number in pairs]
        parts += [f"{own[0]} to {own[-1]}"] if own[2:] else own
    return f"run{'s' if every[1:] else ''} " + " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _wording(statement: Statement) -> tuple[str, ...]:
    """A statement without its numbers."""
    return tuple(
        part if isinstance(part, str) else part.cell.raw if part.cell.number is None else ""
        for part in statement.parts
    )


def _said(sentences: Sequence[str]) -> str:
    more = f" (and {len(sentences) - 6} more sentences)" if sentences[6:] else ""
    return theirs(" ".join(sentences[:6]), 1200) + more


def _of_original_rules(
    versions: Sequence[Version], present: Run, marks: Marks, names: Collection[str]
) -> Iterator[Notice]:
    """Each check and finding in its first form since results were known, on the present results."""
    first = max(place for place, version in enumerate(versions) if version.known == "no" or not place)
    newest = versions[-1].plan
    if not newest or first == len(versions) - 1:
        return
    now, done = protocols.entries(newest), set()
    in_force = {_test(rule) for rule in newest.checks}
    original = "original rule"

    @cache
    def declared() -> Assessment:
        assessment = Assessment(newest.model_copy(update={"findings": ()}), present.tables)
        assessment.disclose(marks)
        return assessment

    for plan in (version.plan for version in versions[first:-1]):
        if not plan:
            original = "earliest rule at hand"
            continue
        written = protocols.entries(plan)
        for rule in plan.rules:
            target = protocols.target_of(rule)
            if target in done:
                continue
            done.add(target)
            labels = marks.of(*target)
            if not labels or (
                target in now and protocols.respelt(written[target], now[target], names) is not None
            ):
                continue
            fate = f"was {'changed' if target in now else 'removed'}{bracketed(labels)}"
            assessed = _alone(plan, rule, present)
            assessed.mark_as(declared())
            if isinstance(rule, Finding):
                # Those that the rule in force does not print come first, since page 1 may cut the rest.
                standing = [finding for finding in newest.findings if finding.id == rule.id]
                printed = {_wording(s) for f in standing for s in _alone(newest, f, present).statements}
                first_new = sorted(assessed.statements, key=lambda s: _wording(s) in printed)
                said = f"says: {_said([assessed.plain(s) for s in first_new])}"
                if first_new and not first_new[0].is_evaluated and not first_new[1:]:
                    why = str(first_new[0].parts[0]).partition("evaluated: ")[2]
                    said = f"cannot be evaluated: {legibility.bounded(why, 300)}"
                yield Notice(
                    "finding",
                    f"The finding {theirs(rule.id)} {fate}. Its {original} {said}",
                    any(_wording(s) not in printed for s in assessed.statements),
                )
            for outcome in assessed.outcomes:
                extent = legibility.bounded(assessed.extent(outcome), 90)
                yield Notice(
                    "check",
                    f"The check {theirs(outcome.check.title, 80)} {fate}. Under its {original}, it "
                    f"{extent[0].lower()}{extent[1:]} That rule: {outcome.rule}",
                    not outcome.passed and _test(rule) not in in_force,  # or it is a declared failure
                )


def _of_statements(versions: Sequence[Version]) -> Iterator[Notice]:
    """The author's own statement of earlier runs, and any that an amendment took back."""
    said = [version.plan.earlier_runs.strip() for version in versions if version.plan]
    if said[-1]:
        yield statement(said[-1])
    elif earlier := [text for text in said if text]:
        yield Notice(
            "statement",
            f"An amendment removed the author’s statement of earlier runs: {theirs(earlier[-1], 4000)}",
        )


def statement(earlier_runs: str) -> Notice:
    return Notice("statement", f"The author’s statement of earlier runs: {theirs(earlier_runs, 4000)}")
