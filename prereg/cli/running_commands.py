"""The subcommands that run a study."""

import signal
from pathlib import Path

import click

from prereg.cli.options import (
    folder_argument,
    jobs_option,
    key_option,
    shard_option,
    signer_option,
    timeout_option,
)
from prereg.step import Shard
from prereg.terminal import progress, say


@click.command()
@folder_argument
@jobs_option
@timeout_option
@click.option(
    "--scheduler", metavar="ADDRESS", help="Compute the replications of sim.simulate on this Dask cluster."
)
@shard_option
@click.option(
    "--start-shards", is_flag=True, help="Only sign the start of an attempt, so that its shards need no key."
)
@click.option("--fresh", is_flag=True, help="Compute everything again, even if the run is complete.")
@key_option
@signer_option
@click.option(
    "--beacon",
    metavar="SOURCE",
    help="If the seed is a round of the public beacon: that round's file, a relay's address, or 'download'.",
)
@click.option(
    "--challenge",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="If the protocol promises a challenge: the file from `prereg challenge reveal`.",
)
def run(
    folder: Path,
    jobs: int | None,
    timeout: float | None,
    scheduler: str | None,
    shard: Shard | None,
    start_shards: bool,
    fresh: bool,
    key: Path | None,
    signers: tuple[str, ...],
    beacon: str | None,
    challenge: Path | None,
) -> None:
    """Run the signed study, or resume it, and sign its results."""
    from prereg.cli import author_summary, run_summary
    from prereg.run import runner, shards
    from prereg.run.execution import Resources
    from prereg.run.starting import Request
    from prereg.verify import verification

    if sum(map(bool, (scheduler, shard, start_shards))) > 1:
        raise click.UsageError("Give only one of --scheduler, --shard and --start-shards.")
    if fresh and shard:
        raise click.UsageError(
            "A shard would discard the others' work. Use --fresh with --start-shards, once."
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resources = Resources(jobs, timeout, scheduler)
    request = Request(folder, verification.signers(signers, key), key, resources, beacon, challenge, fresh)
    done: run_summary.Done
    if start_shards:
        done = shards.start(request)
    else:
        with progress() as watch:
            done = shards.compute(request, shard, watch) if shard else runner.run(request, watch)
    for line in run_summary.lines(done):
        say(line)
    if isinstance(done, runner.FinishedRun) and not done.was_complete:
        for line in author_summary.of_running(folder, done.record):
            say(line)


@click.command()
@folder_argument
@jobs_option
@key_option
@signer_option
def status(folder: Path, jobs: int | None, key: Path | None, signers: tuple[str, ...]) -> None:
    """Say what has changed, what a run would reuse, and what to do next."""
    from prereg.cli import status_summary
    from prereg.run import status as statuses
    from prereg.run.execution import Resources
    from prereg.verify import verification

    for line in status_summary.lines(
        statuses.of(folder, verification.signers(signers, key), key, Resources(jobs))
    ):
        say(line)


ALL = (run, status)
