"""What the engine tells the runner: how far it has come and, in a pilot, how long the full size would take."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from prereg import step
from sim.engine.campaign import Campaign, Chunk


class Tally:
    def __init__(self, campaigns: Sequence[Campaign], skipped: Mapping[str, int]) -> None:
        self._total = sum((len(c.conditions) - skipped[c.name]) * c.replications * c.cost for c in campaigns)
        self._given, self._done = step.given(), 0.0
        self._replications: Counter[str] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)

    def add(self, chunk: Chunk, seconds_each: float) -> None:
        name, count = chunk.campaign.name, len(chunk.replications)
        self._done += count * chunk.campaign.cost
        self._replications[name] += count
        self._seconds[name] += count * seconds_each
        if self._given.progress:
            step.Progress(round(self._done), round(self._total), name).write(self._given.progress)

    def forecast(self, full_size: Sequence[Campaign], jobs: int) -> None:
        """For each campaign, the seconds that grow with its size and, if it is known here, by what factor."""
        if path := self._given.forecast:
            sizes = {
                campaign.name: len(campaign.conditions) * campaign.replications for campaign in full_size
            }
            for name, seconds in self._seconds.items():
                factor = sizes[name] / self._replications[name] if name in sizes else None
                step.Forecast(seconds / jobs, factor).append(path)
