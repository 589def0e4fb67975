"""``prereg pilot``."""

import math
import signal
from pathlib import Path

import click

from prereg.cli.options import (
    folder_argument,
    jobs_option,
    timeout_option,
)
from prereg.terminal import progress, say


def _wanted(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    wanted = {}
    for text in texts:
        measure, _, number = text.rpartition("=")
        error = click.FLOAT(number, option, context) or 0.0
        if not 1e-12 <= error < math.inf:
            raise click.BadParameter("give an error above zero")
        wanted[measure.strip() or "bias"] = error
    return wanted


@click.command()
@folder_argument
@click.option(
    "--mcse",
    "wanted",
    metavar="[MEASURE=]X",
    multiple=True,
    callback=_wanted,
    help="Say how many replications give this Monte Carlo error; of the bias, unless a measure is named.",
)
@click.option(
    "--replications",
    metavar="N",
    type=click.IntRange(min=2),
    default=100,
    help="For each condition; default 100.",
)
@click.option("--once", is_flag=True, help="Skip the second pass, which tests that the study repeats.")
@jobs_option
@timeout_option
def pilot(
    folder: Path,
    wanted: dict[str, float],
    replications: int,
    once: bool,
    jobs: int | None,
    timeout: float | None,
) -> None:
    """Try the study at a small size, and forecast its time and errors."""
    from prereg.cli import pilot_summary
    from prereg.run import piloting
    from prereg.run.execution import Resources
    from report import publish

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress() as watch:
        done = publish.pilot(
            folder, piloting.PilotOptions(Resources(jobs, timeout), replications, not once), watch
        )
    say(
        f"Wrote {done.folder / 'report.pdf'}. This was a trial run; the final report will say how many there were."
    )
    for line in pilot_summary.as_text(done, wanted):
        say(line)
    pilot_summary.require_repeatable(done)
