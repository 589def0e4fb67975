"""``prereg estimate``. It parses and prints."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from prereg.terminal import say


def _names(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    rows = csv.reader((" ".join(text.split()) for text in texts), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _list_option(name: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """An option that takes names with commas between them, and may be repeated."""
    return click.option(name, metavar="A,B,...", multiple=True, callback=_names, help=help)


@click.command()
@click.argument("data", metavar="DATA", type=click.Path(path_type=Path))
@click.option(
    "--time", metavar="COL", required=True, help="The column of times to the event or to censoring."
)
@click.option(
    "--event",
    metavar="COL",
    required=True,
    help="The column that says who had the event: 0/1, 1/2 (2 is the event), no/yes, false/true or alive/dead.",
)
@click.option("--treatment", metavar="COL", required=True, help="The column of each patient's arm.")
@_list_option("--covariates", "The columns to adjust for, all measured before treatment.")
@click.option(
    "--horizon",
    metavar="H",
    type=float,
    required=True,
    help="The time up to which survival is compared, in the unit of --time.",
)
@click.option(
    "--periods",
    metavar="K",
    type=int,
    default=12,
    help="How many equal periods to cut the time up to the horizon into; default 12.",
)
@click.option(
    "--edf",
    metavar="X",
    type=float,
    help="The trace (effective degrees of freedom) that the penalised fits share; by default it is chosen by cross-validation.",
)
@_list_option("--categorical", "Covariates whose numbers are codes for categories.")
@click.option("--event-value", metavar="V", help="The value of --event that marks an event.")
@_list_option("--censored", "The values of --event that mark censoring, if there are several.")
@click.option(
    "--treated",
    metavar="ARM",
    help="The arm to compare. With --reference, it picks two arms out of three or more.",
)
@click.option(
    "--reference",
    metavar="ARM",
    help="The arm to compare against; by default control, placebo or the like, else the first in order.",
)
@_list_option(
    "--id",
    "Columns that together identify a patient; a repeat is refused. Without it, every column is searched for signs of several rows for a patient.",
)
@click.option("--complete-cases", is_flag=True, help="Leave out rows with missing values, and say how many.")
@_list_option("--keep-extremes", "Columns whose far outliers are real values, and so should not be refused.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv"]),
    default="table",
    help="How to print the estimates; default table. With csv, remarks go to standard error.",
)
@click.option(
    "--plot",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Draw the survival curves and the intervals, as .png, .svg or .pdf.",
)
def estimate(data: Path, form: str, plot: Path | None, **options: Any) -> None:
    """Estimate a treatment's effect on survival in your own cohort.

    DATA is a table with one row for each patient. The effect is the difference between two arms in restricted
    mean survival time: the mean time without the event, up to the horizon.

    Quote the first estimate, the headline, which is adjusted for the covariates. Beside it come unadjusted
    estimates, and penalised fits of four representations: ways to lay out time and covariates as columns.
    """
    from sim.commands import estimate_text as text
    from sim.estimation import estimate as estimating

    if plot:
        from sim.commands import estimate_plot, plotting

        plotting.file_format(plot)
    result = estimating.estimate(data, **options)
    if plot:
        estimate_plot.plot(result, plot)
    for line in text.as_csv(result) if form == "csv" else text.as_table(result):
        say(line)
    for line in text.remarks(result) if form == "csv" else ():
        say(line, error=True)
    if plot:
        say(f"Wrote {plot}.", error=True)
