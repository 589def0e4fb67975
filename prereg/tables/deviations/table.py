"""The table of deviations.

1. Each registration is compared with the one before it, so a change that was later undone is two rows.
2. Results count as known once any run has started, however it ended, or a pilot has had the real seed or
   given the real results.
3. A change made then gets a label, and marks what it changed. A spelling correction, a new layout, a
   comment, a document such as a README, and the list of authors do not.
4. What cannot be compared counts as changed. A missing protocol marks every check, finding and passage, a
   missing template every passage of it, and a missing table all that rests on it or on its successor.
5. Methods and conditions are compared in the signed tables. What a run's record says of reuse removes no mark.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

from prereg.protocol import FILE, tables_meant
from prereg.tables.deviations import differences, passages, protocols, results, sources
from prereg.tables.deviations.marks import LEVELS, Labels, Marks, leader
from prereg.tables.deviations.notices import Notice, notices
from prereg.tables.deviations.rows import (
    EVERY_RULE,
    Deviation,
    Run,
    Target,
    Version,
    change_of,
    listed,
    theirs,
)

_MANY_PASSAGES = 10  # a template with so many new ones, and fewer old ones, was rewritten
_MOST_FILES = 30  # that have a row of their own, in one amendment


@dataclass(frozen=True)
class Deviations:
    rows: list[Deviation] = field(default_factory=list)
    marks: Marks = field(default_factory=Marks)
    notices: list[Notice] = field(default_factory=list)
    passages: list[tuple[str, Labels]] = field(default_factory=list)  # the template's that carry marks


def compute(
    versions: Sequence[Version],
    runs: Sequence[Run],
    pilot_seeds: Collection[str] = (),
    runs_elsewhere: int = 0,
    first_run: Version | None = None,
) -> Deviations:
    """``pilot_seeds`` are those that a pilot is known to have run on. ``first_run`` is the first attempt's version."""
    names = _names(runs) if versions[1:] else set()
    of_template, followed = _of_template(versions, names)
    of_runs, compared = _of_runs(versions, runs)
    found = _once([*_of_protocols(versions, names), *of_template, *_of_files(versions), *of_runs], versions)
    _follow_pictures(found, versions, runs)
    rows, count = [], 0
    for row in sorted(found, key=lambda row: row.registration):
        count += row.is_late
        rows.append(replace(row, label=f"D{count}") if row.is_late else row)
    marks = Marks(rows, compared)
    labels = {row.registration: row.label for row in rows if row.kind == "template" and row.label}
    marked = [(p.text, tuple(labels[n] for n in p.changed_in)) for p in followed if p.changed_in]
    told = notices(versions, runs, rows, marks, names, pilot_seeds, runs_elsewhere, first_run)
    return Deviations(rows, marks, told, marked)


def _names(runs: Sequence[Run]) -> set[str]:
    """The methods and estimands of the newest tables. To go from one to another is no spelling correction."""
    return {
        row[column].lower()
        for run in runs[-1:]
        for name in run.tables.names
        if run.tables.is_readable(name)
        for column in {"method", "estimand"}.intersection(run.tables[name].columns)
        for row in run.tables[name].rows
    }


def _once(rows: list[Deviation], versions: Sequence[Version]) -> list[Deviation]:
    """Without the setting that names a new template or bibliography, where the file's own row tells of it."""
    told: set[tuple[int, Target]] = set()
    for row in rows:
        plan = versions[row.registration - 1].plan
        if row.kind == "template" and row.change in ("added", "removed"):
            told.add((row.registration, ("setting", "report.template")))
        elif row.change == "added" and plan and ("file", plan.report.bibliography) in row.targets:
            told.add((row.registration, ("setting", "report.bibliography")))
    return [
        row
        for row in rows
        if row.change == "changed" or not any((row.registration, target) in told for target in row.targets)
    ]


def _follow_pictures(rows: list[Deviation], versions: Sequence[Version], runs: Sequence[Run]) -> None:
    """Give each picture whose bytes changed to the rows that can have changed it: those of results, if there are any."""
    for earlier, later in pairwise(run for run in runs if run.is_complete):
        redrawn = [name for name, digest in later.pictures.items() if earlier.pictures.get(name) != digest]
        between = [
            place
            for place, row in enumerate(rows)
            if redrawn and row.is_late and earlier.version.number < row.registration <= later.version.number
        ]
        of_results = [place for place in between if rows[place].kind in (*LEVELS, "measure", "table", "seed")]
        of_code = [place for place in between if _may_compute(rows[place], versions)]
        for place in of_results or of_code or between:
            targets = (*rows[place].targets, *(("picture", name) for name in redrawn))
            rows[place] = replace(rows[place], targets=targets)


def _may_compute(row: Deviation, versions: Sequence[Version]) -> bool:
    """Whether a row is about something that steps compute with."""
    kind, name = row.targets[0] if row.kind in ("file", "setting") and row.targets else (row.kind, "")
    if kind == "file":
        return not sources.is_prose(name, *versions[row.registration - 2 : row.registration])
    return kind in ("step", "protocol") or (kind == "setting" and not name.startswith("report."))


def _at(version: Version, row: Deviation) -> Deviation:
    return replace(row, registration=version.number, reason=version.reason, known=version.known)


def _of_protocols(versions: Sequence[Version], names: Collection[str]) -> Iterator[Deviation]:
    first = next(version.plan for version in versions if version.plan)
    comparison = protocols.Comparison(first, names)
    if versions[0].known != "no":
        told = "It was first registered after a pilot that had its seed or gave its results."
        yield _at(versions[0], Deviation("protocol", FILE, "added", targets=(EVERY_RULE,), note=told))
    for old, new in pairwise(versions):
        rows = [Deviation("seed", "seed", "changed", old.seed, new.seed)] if old.seed != new.seed else []
        if old.files[FILE] != new.files[FILE]:
            if not (old.plan and new.plan):
                told = (
                    f"Its new text is {new.absence}." if old.plan else f"Its earlier text is {old.absence}."
                )
                rows.append(Deviation("protocol", FILE, "unknown", targets=(EVERY_RULE,), note=told))
            if new.plan:
                rows += comparison.rows(new.plan, new.known != "no")
            rows = rows or [Deviation("protocol", FILE, "layout")]
        yield from (_at(new, row) for row in rows)


def _of_template(
    versions: Sequence[Version], names: Collection[str]
) -> tuple[list[Deviation], list[passages.Passage]]:
    """The rows, and the passages of the newest template, unless it never changed."""
    rows: list[Deviation] = []
    followed: list[passages.Passage] | None = None
    for old, new in pairwise(versions):
        # Where a protocol is missing, so is the name of its template.
        was, name = (v.template if v.plan else versions[-1].template for v in (old, new))
        if old.files.get(was or "") == new.files.get(name or ""):
            continue
        before, after, what = old.text(was), new.text(name), f"template {theirs(name or was or '')}"
        if followed is None or before is None:
            followed = passages.unchanged(before or "")
        revision = passages.revise(followed, after or "", new.number, names)
        # A new template is marked once, above the whole body, and not at each of its passages.
        followed = revision.passages if was and new.known != "no" else passages.unchanged(after or "")
        has_new_logic = passages.logic(before or "") != passages.logic(after or "")
        everywhere = (("template", "logic"),)
        if before is None or after is None:
            row = Deviation(
                "template", what, "unknown", targets=everywhere, note=f"Its text is {old.absence}."
            )
        elif name and not was:
            note = "It takes the place of the standard report."
            row = Deviation("template", what, "added", targets=everywhere, note=note)
        elif len(revision.after) >= max(_MANY_PASSAGES, len(revision.passages) / 2):
            note = f"Of its {len(revision.passages):,} passages, {len(revision.after):,} are new or changed."
            row = Deviation("template", what, "rewritten", targets=everywhere, note=note)
            followed = [replace(p, changed_in=()) if new.number in p.changed_in else p for p in followed]
        elif revision.before or revision.after or has_new_logic:
            sides = differences.excerpts(" ¶ ".join(revision.before), " ¶ ".join(revision.after))
            targets = everywhere if has_new_logic or not name else ()
            row = Deviation("template", what, change_of(was, name), *sides, targets, (before, after))
        else:
            row = protocols.corrected("template", what, revision.corrections)
        rows.append(_at(new, row))
    return rows, followed or []


def _of_files(versions: Sequence[Version]) -> Iterator[Deviation]:
    for old, new in pairwise(versions):
        was, name = (v.template if v.plan else versions[-1].template for v in (old, new))
        apart = {FILE}  # with the template, these have rows of their own
        if name and was in (name, None) and sources.may_be_prose(name) and name not in new.named_in_code:
            apart.add(name)
        changed = [
            n for n in sorted({*old.files, *new.files} - apart) if old.files.get(n) != new.files.get(n)
        ]
        changed.sort(key=lambda name: name not in old.files or name in old.private)  # edits to code first
        rows = [(name, _at(new, _of_file(name, old, new))) for name in changed]
        rows.sort(key=lambda pair: not pair[1].is_late)  # so that no flood of comments pushes one out
        # Among so many, a file that came or went tells less than what became of its folder.
        own = {name: row for name, row in rows if not rows[_MOST_FILES:] or row.change == "changed"}
        own = dict(islice(own.items(), _MOST_FILES))
        yield from own.values()
        yield from (_at(new, row) for row in _by_folder({n: row for n, row in rows if n not in own}))


def _by_folder(files: Mapping[str, Deviation]) -> Iterator[Deviation]:
    """A row for each folder, at the greatest depth that leaves few rows."""
    for depth in (2, 1, 0):
        folders: dict[str, list[str]] = {}
        for name in files:
            folders.setdefault("/".join(name.split("/")[:-1][:depth]), []).append(name)
        if len(folders) <= _MOST_FILES:
            break
    for folder, names in sorted(folders.items()):
        if not names[1:]:
            yield files[names[0]]
            continue
        counts = Counter(files[name].change.replace("layout", "changed in comments only") for name in names)
        yield Deviation(
            "file" if any(files[name].is_of_substance for name in names) else "document",
            f"{len(names):,} more files" + (f" in {theirs(folder)}" if folder else ""),
            change_of(*(any(files[name].change != only for name in names) for only in ("added", "removed"))),
            targets=tuple(("file", name) for name in names),
            note=f"{', '.join(f'{count:,} {change}' for change, count in counts.items())}: "
            f"{listed((name.removeprefix(f'{folder}/') for name in names), 4)}.",
        )


def _of_file(name: str, old: Version, new: Version) -> Deviation:
    def side(version: Version) -> str:
        if name not in version.files:
            return ""
        why = "not published" if name in version.private else version.absence
        return f"SHA-256 {version.files[name][:12]}" + (
            f" (text {why})" if version.text(name) is None else ""
        )

    before, after = old.text(name), new.text(name)
    texts = None if before is None or after is None else (before, after)
    change = change_of(name in old.files, name in new.files)
    if sources.has_same_code(name, old, new):
        change = "layout"
    kind = "document" if sources.is_document(name) and sources.is_prose(name, old, new) else "file"
    return Deviation(
        kind, f"file {theirs(name, 100)}", change, side(old), side(new), (("file", name),), texts
    )


def _of_runs(versions: Sequence[Version], runs: Sequence[Run]) -> tuple[list[Deviation], set[str]]:
    """Each complete run is compared with the last complete one, and with any that broke off since."""
    rows: dict[tuple[object, ...], Deviation] = {}
    compared: set[str] = set()
    since: list[Run] = []
    varying = versions[-1].plan.varying if versions[-1].plan else ()
    for run in runs:
        for earlier in since if run.is_complete else ():
            if earlier.version is run.version and not earlier.is_complete:
                continue  # the same study, resumed
            found, names = results.compare(earlier, run, varying)
            compared |= names
            between = versions[earlier.version.number : run.version.number]
            reason = "; ".join(version.reason for version in between)
            for row in found:
                placed = replace(row, registration=run.version.number, reason=reason, known="yes")
                rows.setdefault((run.number, row.what, row.change, row.targets), placed)
        since = [run] if run.is_complete else [*since, run]
        if run.lacking:
            following = versions[min(run.version.number, len(versions) - 1)]
            rows[run.number, "lacking"] = replace(_at(following, _of_lacking(run)), known="yes")
    return list(rows.values()), compared


def _of_lacking(run: Run) -> Deviation:
    targets: list[Target] = [("table", name) for own in run.lacking for name in {own, leader(own)}]
    for rule in run.version.plan.rules if run.version.plan else ():
        if tables_meant(rule.table, run.lacking):
            targets.append(protocols.target_of(rule))
    told = f"{listed(run.lacking)}: {run.version.absence}."
    return Deviation("results", f"tables of run {run.number}", "unknown", targets=tuple(targets), note=told)
