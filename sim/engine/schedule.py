"""Running campaigns, and writing their rows in a fixed order."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from prereg import step
from prereg.tables import BY_CONDITION
from sim.engine import audited, executors, reuse, shards, table_limits
from sim.engine.campaign import Campaign
from sim.engine.checkpoints import Checkpoints
from sim.engine.early_failure import require_a_success
from sim.engine.gathering import row_groups
from sim.engine.progress import Tally
from sim.engine.results import Results, TextRow, summarise, write_table


def run(
    campaigns: Sequence[Campaign],
    seed: str,
    folder: Path,
    *,
    jobs: int | None = None,
    checkpoints: Path | None = None,
    executor: Executor | None = None,
    full_size: Sequence[Campaign] = (),
) -> dict[str, Results]:
    """Compute campaigns into ``folder``: raw rows in ``raw/``, and a row for each condition in ``tables/``.

    Under ``prereg run``, the number of jobs and the checkpoint folder come from the runner. Under
    ``prereg audit``, only what the auditor asks for is computed, and signed rows are given for the rest. Under
    ``prereg run --shard``, it returns only if every chunk was there already. Under ``prereg status`` it computes
    nothing, and only tells the runner what it would reuse.

    A chunk runs on one thread, since the order of a parallel sum would change its last digits. A pilot
    that shrinks more than the replications gives the campaigns at ``full_size``, for the forecast of its time.
    """
    if len({campaign.name for campaign in campaigns}) < len(campaigns):
        raise ValueError("two campaigns have the same name; rename one")
    if step.given().survey:
        reuse.Plan(campaigns, seed).declare()
        return {}
    jobs = jobs or step.given().jobs or 1
    saved_in = shards.take_part(campaigns, seed, checkpoints, jobs, executor)
    kept = Checkpoints(Path(saved_in) if saved_in else None)
    rows = {campaign.name: _signed_rows(campaign) for campaign in campaigns}
    progress = Tally(campaigns, {name: len(signed) for name, signed in rows.items()})
    sizes = table_limits.ConditionTables(campaigns, folder / "tables" / BY_CONDITION)
    must_succeed = table_limits.applies()
    (folder / "raw").mkdir(parents=True, exist_ok=True)

    def batches(campaign: Campaign) -> Iterator[pa.RecordBatch]:
        nonlocal must_succeed
        for chunk, computed in islice(finished, math.ceil(campaign.replications / campaign.chunk)):
            progress.add(chunk, computed.seconds)
            batch = chunk.read(computed)
            if must_succeed:
                require_a_success(batch, campaigns, seed, place)
            must_succeed = False
            yield batch

    def written(groups: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for group in groups:
            writer.write_table(group.select(writer.schema.names))
            yield group

    results = {}
    with (
        threadpool_limits(1),
        executors.chosen(executor, jobs, campaigns) as place,
        audited.conversation(campaigns, seed, place) as auditor,
    ):
        to_compute = (c for c in campaigns if c.name not in auditor.gives)
        chunks = (chunk for c in to_compute for chunk in c.chunks(seed, skip=set(rows[c.name])))
        with closing(reuse.supplied(campaigns, chunks, kept, place)) as finished:
            for campaign in campaigns:
                own, partial = rows[campaign.name], folder / "raw" / f"{campaign.name}.partial"
                schema = pa.schema(map(campaign.schema.field, campaign.raw_columns))
                by_condition: Iterable[tuple[str, Iterable[pa.RecordBatch]]]
                if campaign.name in auditor.gives:
                    by_condition = auditor.signed_rows(campaign)
                else:
                    by_condition = [
                        (name, batches(campaign)) for name in campaign.conditions if name not in own
                    ]
                with pq.ParquetWriter(partial, schema, compression="zstd") as writer:
                    for condition, raw in by_condition:
                        own[condition] = summarise(campaign, seed, condition, written(row_groups(raw)))
                        sizes.add(campaign, own[condition])
                auditor.acknowledge(campaign, partial)
                partial.replace(folder / "raw" / f"{campaign.name}.parquet")
                results[campaign.name] = Results(campaign, [own[name] for name in campaign.conditions])
                write_table(
                    folder / "tables" / BY_CONDITION / f"{campaign.name}.csv", results[campaign.name].rows
                )
    progress.forecast(full_size, jobs)
    return results


def _signed_rows(campaign: Campaign) -> dict[str, TextRow]:
    """In a replay, the rows that are taken as signed, by their condition."""
    folder = step.given().replay
    table = step.SignedRows(folder).take(campaign.name) if folder else None
    rows = csv.DictReader(io.StringIO((table or b"").decode(), newline=""))
    return {row["condition"]: row for row in rows if row["condition"] in campaign.conditions}
