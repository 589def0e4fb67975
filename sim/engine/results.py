"""A campaign's table, with one row for each condition.

Everything pooled is computed from this table and not from raw rows. An auditor can therefore check
any row by replaying its condition, and rebuild all the rest without the raw rows.
"""

import csv
import io
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from prereg import atomic
from sim.arrays import Floats
from sim.engine.campaign import Campaign, Replications
from sim.engine.gathering import Gathered

Row = dict[str, str | float]
TextRow = Mapping[str, str]

_log = logging.getLogger("sim.engine")


@dataclass(frozen=True)
class Results:
    campaign: Campaign
    rows: Sequence[TextRow]  # in the order of the campaign's conditions

    def column(self, name: str) -> Floats:
        return np.array([float(row[name] or "nan") for row in self.rows])

    def by_method(self, name: str) -> Floats:
        """The columns ``METHOD.name``, as conditions by methods."""
        return np.column_stack([self.column(f"{method}.{name}") for method in self.campaign.methods])

    def failures(self) -> dict[str, Counter[str]]:
        """For every method, even one that never failed, its failures by kind of exception."""
        counts: dict[str, Counter[str]] = {method: Counter() for method in self.campaign.methods}
        for row in self.rows:
            for method, causes in counts.items():
                causes.update(read_counts(row[f"{method}.causes"]))
        return counts


def read_counts(text: str) -> Counter[str]:
    """The counts by cause in a text such as ``ValueError=2 NotFinite=1``."""
    return Counter({cause: int(count) for cause, _, count in (part.rpartition("=") for part in text.split())})


def summarise(campaign: Campaign, seed: str, condition: str, raw: Iterable[pa.Table]) -> TextRow:
    """A condition's row: its failures, and whatever the campaign makes of its replications."""
    methods = tuple(campaign.methods)
    row: Row = {"condition": condition, "replications": campaign.replications}
    if campaign.summarise_rows:
        return {
            name: as_text(value) for name, value in {**row, **campaign.summarise_rows(condition, raw)}.items()
        }
    with closing(Gathered(campaign)) as gathered:
        for rows in raw:
            gathered.add(rows)
        summary = campaign.summarise(
            campaign.conditions[condition],
            Replications(seed, campaign.name, condition, methods, gathered, gathered.failures),
        )
    for method in methods:
        own = sorted((cause, count) for (whose, cause), count in gathered.failures.items() if whose == method)
        row[f"{method}.failed"] = sum(count for _, count in own)
        row[f"{method}.causes"] = " ".join(f"{cause}={count}" for cause, count in own)
    for (method, _), example in gathered.examples.items():
        _log.info("%s failed in %s, first in %s", method, condition, example)
    return {name: as_text(value) for name, value in {**row, **summary}.items()}


def as_text(value: str | float | np.floating) -> str:
    """A value as a table's cell.

    A number has ten digits, so that the last bits of a sum do not show. What is not finite is left empty.
    """
    return value if isinstance(value, str) else f"{value:.10g}" if math.isfinite(value) else ""


def as_csv(rows: Sequence[TextRow]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def write_table(path: Path, rows: Sequence[TextRow]) -> None:
    atomic.write(path, as_csv(rows))


def read_table(path: Path) -> Iterable[TextRow]:
    return csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"), newline="")) if path.is_file() else ()
