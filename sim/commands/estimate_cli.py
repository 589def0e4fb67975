"""``prereg estimate``. It parses and prints."""

import csv
from pathlib import Path
from typing import Any

import click

from prereg.terminal import say


def _names(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    rows = csv.reader((" ".join(text.split()) for text in texts), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


@click.command()
@click.argument("data", metavar="DATA.csv", type=click.Path(path_type=Path))
@click.option("--time", metavar="COL", required=True, help="Time to the event or to censoring.")
@click.option("--event", metavar="COL", required=True, help="0/1, 1/2, no/yes, false/true or alive/dead.")
@click.option("--treatment", metavar="COL", required=True, help="Each patient's arm.")
@click.option(
    "--covariates",
    metavar="A,B,...",
    multiple=True,
    callback=_names,
    help="Columns measured before treatment.",
)
@click.option("--horizon", metavar="H", type=float, required=True, help="In the unit of --time.")
@click.option(
    "--periods", metavar="K", type=int, default=12, help="Equal periods up to the horizon; default 12."
)
@click.option("--edf", metavar="X", type=float, help="The trace to match; cross-validated by default.")
@click.option(
    "--categorical",
    metavar="A,B,...",
    multiple=True,
    callback=_names,
    help="Covariates whose numbers are codes.",
)
@click.option("--event-value", metavar="V", help="The value of --event that marks an event.")
@click.option(
    "--censored",
    metavar="A,B,...",
    multiple=True,
    callback=_names,
    help="The values of --event that mark censoring, if there are several.",
)
@click.option(
    "--treated", metavar="ARM", help="The arm to compare. With --reference, it picks two of more arms."
)
@click.option(
    "--reference",
    metavar="ARM",
    help="The arm to compare against; by default control, placebo or the like, else the first in order.",
)
@click.option(
    "--id",
    metavar="A,B,...",
    multiple=True,
    callback=_names,
    help="Columns that together identify a patient; a repeat is refused. By default every column is tried.",
)
@click.option("--complete-cases", is_flag=True, help="Leave out rows with missing values, and say how many.")
@click.option(
    "--keep-extremes",
    metavar="A,B,...",
    multiple=True,
    callback=_names,
    help="Columns whose gross outliers are real values.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv"]),
    default="table",
    help="With csv, remarks go to stderr.",
)
@click.option(
    "--plot",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Draw survival, as .png, .svg or .pdf.",
)
def estimate(data: Path, form: str, plot: Path | None, **options: Any) -> None:
    """Compare representations on your own cohort.

    Gives the difference in restricted mean survival time between two arms, from a table with a row for
    each patient: adjusted with no penalty (the one to quote), under each representation at one matched
    trace, and unadjusted.
    """
    from sim.commands import estimate_text as text
    from sim.estimation import estimate as estimating

    if plot:
        from sim.commands import estimate_plot

        estimate_plot.file_format(plot)
    result = estimating.estimate(data, **options)
    if plot:
        estimate_plot.plot(result, plot)
    for line in text.as_csv(result) if form == "csv" else text.as_table(result):
        say(line)
    for line in text.remarks(result) if form == "csv" else ():
        say(line, error=True)
    if plot:
        say(f"Wrote {plot}.", error=True)
