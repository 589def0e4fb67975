"""Running a study and writing its tables, whatever computes its replications. ``sources`` states the contract."""

import logging
import math
import numbers
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from prereg import protocol, step
from prereg.errors import BadInput, PreregError
from prereg.folder import access_times
from prereg.tables import BY_CONDITION, simulations
from prereg.terminal import say
from sim import engine
from sim.engine.results import Row, as_text, read_table, write_table
from sim.measures import comparison
from sim.simulation import answers, by_hand, condition_rows, sizes, standard_tables
from sim.simulation.conditions import Condition, Conditions, named
from sim.simulation.labelled_campaign import LabelledCampaign
from sim.simulation.series import Sorted
from sim.simulation.sources import Source
from sim.simulation.summary import OwnMeasure, Summary

if TYPE_CHECKING:
    import pandas as pd

_CAMPAIGN = "simulation"
_RESERVED = {
    *comparison.ORDER,
    *answers.STANDARD,
    *answers.LABELS,
    *("intervals", "zipped", "failed", "causes", "reference", "warned", "warnings", "first_warning"),
    *("function", "condition", "replication", "failure", comparison.TESTS),
} - {"p"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of ``simulate``, less its functions: ``methods`` has only their names."""

    conditions: Conditions
    methods: Sequence[str]
    outputs: Sequence[str] = ()
    measures: Mapping[str, OwnMeasure] = field(default_factory=dict)
    reference: str | None = None
    fallback: str | None = None
    level: float = 0.95
    alpha: float | Sequence[float] = 0.05
    timeout: float = 600
    name: str | None = None


@contextmanager
def ending_on_error() -> Iterator[None]:
    """End the script with a mistake's sentence and its exit code."""
    try:
        yield
    except PreregError as error:
        for line in (error.message, *error.details):
            say(line, error=True)
        sys.exit(error.exit_code)


def run(
    options: Options, source: Source, design: Mapping[str, Condition] | None = None
) -> "pd.DataFrame | None":
    """In a step, run the study and write its tables. Elsewhere, return the rows of a few replications.

    ``design`` is ``named(options.conditions)``, if the caller has made it already.
    """
    design, given, outputs = design or named(options.conditions), step.given(), tuple(options.outputs)
    _check(options)
    in_step = given.folder is not None and given.seed is not None
    if in_step and given.replications is None:
        raise BadInput(
            "The protocol gives no number of replications. Put `replications = 1000` under its seed."
        )
    replications = given.replications or 1
    summary = Summary(
        tuple(options.methods),
        outputs,
        options.measures,
        options.reference,
        options.fallback,
        options.level,
        _levels(options.alpha),
    )
    summariser = _Summariser(summary, design, replications, given.seed or "", options.name or _CAMPAIGN)
    campaign = LabelledCampaign(
        options.name or _CAMPAIGN,
        {label: source.only(label) for label in design},
        replications,
        None,
        dict.fromkeys(options.methods),
        answers.Reader("", outputs).columns,
        chunk=max(2, min(2000, replications * len(design) // 200)),
        timeout=options.timeout,
        summarise_rows=summariser,
        extras=outputs,
        source=source,
        is_timed=given.folder is not None and _is_timed(given.folder, options.name),
    )
    if given.folder is None or given.seed is None:
        return by_hand.rows(campaign)

    folder = given.folder / "results"
    tables = folder / "tables" / (options.name or "")
    standard_tables.require_room(
        tables, len(design) * len(options.methods), "Give each call to simulate() its own name."
    )
    summariser.require_room(options.methods, has_tests=False)
    _log_failures()
    engine.run([campaign], given.seed, folder)
    if given.survey:
        return None
    cells = condition_rows.results(
        list(read_table(folder / "tables" / BY_CONDITION / f"{campaign.name}.csv")),
        [condition.labels for condition in design.values()],
        summary.functions,
        list(options.measures),
        options.fallback,
    )
    standard_tables.write(
        tables, cells, options.level, options.reference or options.methods[0], summary.alpha
    )
    if campaign.is_timed and summariser.timing:
        write_table(tables / f"{simulations.TIMING}.csv", summariser.timing)
    return None


class _Summariser:
    """Makes each condition's row, and keeps its run times apart, since no audit can repeat them."""

    def __init__(
        self, summary: Summary, design: Mapping[str, Condition], replications: int, seed: str, name: str
    ) -> None:
        self.timing: list[dict[str, str]] = []
        self._summary, self._design, self._replications = summary, design, replications
        self._seed, self._name = seed, name
        zipped = standard_tables.zipped_among(len(design))
        self._zipped = {label for place, label in enumerate(design) if place in zipped}
        self._planned = len(summary.functions), False

    def __call__(self, condition: str, raw: Iterable[pa.Table]) -> Row:
        summary = self._summary
        columns = answers.Reader("", summary.outputs).columns
        with closing(Sorted(condition, summary.functions, columns, self._replications)) as rows:
            for group in raw:
                rows.add(group)
            row = summary.row(
                rows,
                condition in self._zipped,
                lambda: engine.generator(self._seed, self._name, condition, "resampling"),
            )
        has_tests = any(column.endswith(f".{comparison.TESTS}") for column in row)
        if (len(rows.series), has_tests) > self._planned:  # only the answers show how large the study is
            self._planned = len(rows.series), has_tests
            self.require_room([one.name for one in rows.series], has_tests)
        for function, (count, total, squares) in rows.seconds.items():
            error = (
                math.sqrt(max(0, squares - total**2 / count) / (count * (count - 1)))
                if count > 1
                else math.nan
            )
            seconds = {"seconds": total / count if count else math.nan, "seconds_mcse": error}
            self.timing.append(
                {"condition": condition, "method": function} | {k: as_text(v) for k, v in seconds.items()}
            )
        return row

    def require_room(self, methods: Sequence[str], has_tests: bool) -> None:
        summary = self._summary
        tests = comparison.rejections(summary.alpha) if has_tests else ()
        sizes.require_room(
            self._name,
            {name: condition.labels for name, condition in self._design.items()},
            methods,
            self._replications,
            list(dict.fromkeys((*tests, *summary.outputs, *summary.measures))),
            summary.reference or methods[0],
            has_fallback=summary.fallback is not None,
        )


def _is_timed(folder: Path, name: str | None) -> bool:
    """Whether the protocol registers the whole table of run times as varying."""
    path, table = folder / protocol.FILE, "/".join(filter(None, (name, simulations.TIMING)))
    if not path.is_file():
        return False
    return any(
        entry.is_whole and entry.is_of(table) for entry in protocol.parse(access_times.read(path)).varying
    )


def _log_failures() -> None:
    log = logging.getLogger("sim.engine")
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)


def _levels(alpha: float | Sequence[float]) -> tuple[float, ...]:
    levels = tuple(dict.fromkeys(alpha if isinstance(alpha, Iterable) else [alpha]))
    if not levels or not all(isinstance(one, numbers.Real) and 0 < one < 1 for one in levels):
        raise BadInput(f"alpha is {alpha!r}. Give a number between 0 and 1, such as 0.05, or a list of them.")
    return tuple(map(float, levels))


def _check(options: Options) -> None:
    methods, name = options.methods, options.name
    if (
        not methods
        or len(set(methods)) < len(methods)
        or not all(isinstance(m, str) and m == m.strip() != "" for m in methods)
    ):
        raise BadInput('Give the methods by name, with no space around it: methods={"name": function}.')
    for own in (*options.outputs, *options.measures):
        if (
            isinstance(options.outputs, str)
            or not own.isidentifier()
            or own in _RESERVED
            or own.endswith(("_mcse", comparison.LACKING))
        ):
            raise BadInput(
                f"{own!r} cannot name an output or a measure. Use a list of words that are not taken, "
                "made of letters, digits and _, such as n_events."
            )
    if name is not None and (
        not re.fullmatch(r"[A-Za-z0-9][\w-]*", name) or name in (_CAMPAIGN, BY_CONDITION)
    ):
        raise BadInput(f"{name!r} cannot name a simulation. Use another word, of letters, digits, - and _.")
    if not 0 < options.level < 1:
        raise BadInput(f"The level is {options.level}. Give a number between 0 and 1, such as 0.95.")
