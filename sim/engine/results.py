"""A finished campaign's raw rows."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from sim.arrays import Floats
from sim.engine.campaign import Campaign


@dataclass(frozen=True)
class Results:
    campaign: Campaign
    path: Path

    def __getitem__(self, output: str) -> Floats:
        """One output, by condition, replication and method; NaN where the method failed."""
        values: Floats = pq.read_table(self.path, columns=[output]).column(0).to_numpy()
        return values.reshape(len(self.campaign.conditions), self.campaign.replications, -1)

    def failures(self) -> dict[str, Counter[str]]:
        """For every method, even one that never failed, its failures by kind of exception."""
        counts: dict[str, Counter[str]] = {method: Counter() for method in self.campaign.methods}
        for row in pq.read_table(self.path, columns=["method", "failure"]).drop_null().to_pylist():
            counts[row["method"]][row["failure"].partition(":")[0]] += 1
        return counts
