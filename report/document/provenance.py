"""The lists of the provenance appendix, in few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from prereg.evidence.records.runs import StepOutcome
from prereg.protocol import legibility
from report.citing.ledger import Ledger

_MOST_FILES = 400  # in one list
_MOST_ORIGINS = 40  # for one step


@dataclass(frozen=True)
class Folder:
    name: str
    files: list[tuple[str, str]]  # each with its hash


def by_folder(files: Mapping[str, str]) -> tuple[list[Folder], int]:
    """The files under their folders, and how many are past the limit."""
    folders: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in sorted(files)[:_MOST_FILES]:
        folder, slash, name = path.rpartition("/")
        folders[folder + slash].append((name, files[path]))
    return [Folder(*entry) for entry in sorted(folders.items())], max(0, len(files) - _MOST_FILES)


def origins(steps: Iterable[StepOutcome], run: int, ledger: Ledger) -> list[tuple[str, str]]:
    """For each step of this run, which run computed its outputs. Nothing, if this one computed all."""
    steps = list(steps)
    if not any(step.kept_from or any(origin.run != run for origin in step.origins) for step in steps):
        return []
    return [(step.name, _origin(step, run, ledger)) for step in steps]


def _origin(step: StepOutcome, run: int, ledger: Ledger) -> str:
    maker = step.kept_from or run
    told = f"Its outputs were kept from run {maker}." if step.kept_from else f"It ran in run {maker}."
    if all(origin.run == maker for origin in step.origins):
        return told
    counts: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for origin in step.origins:
        counts[origin.run, origin.campaign][origin.method] += origin.replications
    has_several = len({campaign for _, campaign in counts}) > 1

    def name(word: str) -> str:
        return legibility.quoted(legibility.bounded(ledger.assessment.names.inline(word), 80))

    for (number, campaign), methods in sorted(counts.items())[:_MOST_ORIGINS]:
        each = (
            f"{count:,}" + (f" of {name(method)}{ledger.word_mark(method)}" if method else "")
            for method, count in methods.items()
        )
        where = f", in {name(campaign)}" if has_several else ""
        told += f" Replications from run {number}{where}: {', '.join(each)}."
    return told + (
        f" The record lists {len(counts) - _MOST_ORIGINS} more." if len(counts) > _MOST_ORIGINS else ""
    )
