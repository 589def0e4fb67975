"""``prereg summarise``."""

from pathlib import Path

import click

from prereg import step
from prereg.terminal import say


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--estimate", metavar="COL", required=True, help="The column of estimates.")
@click.option("--se", metavar="COL", help="The column of their standard errors.")
@click.option("--variance", metavar="COL", help="The column of their variances, in place of --se.")
@click.option("--truth", metavar="VALUE_OR_COL", required=True, help="The true value: a number, or a column.")
@click.option(
    "--truth-varies",
    is_flag=True,
    help="The column of truths is drawn anew in each replication, so do not group by it.",
)
@click.option("--method", metavar="COL", help="The column that names the method, if there are several.")
@click.option(
    "--replication",
    metavar="COL",
    help="The column that names the simulated data set. It pairs the methods' results, and shows up repeated rows.",
)
@click.option(
    "--by",
    metavar="COL",
    multiple=True,
    help="A column to group by, such as the sample size. May be repeated. Each combination of values is a condition.",
)
@click.option(
    "--reference",
    metavar="NAME",
    help="The method with which the others' precision is compared; default the first in sorted order.",
)
@click.option(
    "--lower",
    metavar="COL",
    help="The column of the intervals' lower limits. With --upper, it takes the place of estimate ± z × SE.",
)
@click.option("--upper", metavar="COL", help="The column of their upper limits.")
@click.option(
    "--df",
    metavar="COL",
    help="The column of degrees of freedom, for intervals of estimate ± t × SE; z where blank.",
)
@click.option("--level", type=float, default=0.95, help="The intervals' confidence level; default 0.95.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv"], case_sensitive=False),
    default="table",
    help="How to print the measures; default table.",
)
@click.option(
    "--tables",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Also write the tables that `prereg report` draws on into this folder. Under `prereg run` or `prereg pilot`, the default is results/tables.",
)
def summarise(
    file: Path,
    reference: str | None,
    level: float,
    style: str,
    tables: Path | None,
    truth_varies: bool,
    **columns: str,
) -> None:
    """Performance measures, with Monte Carlo errors, from a file of estimates.

    FILE has a row for each method in each replication, which is one simulated data set. The measures are bias,
    coverage and the others of Morris, White and Crowther (2019), under the names that rsimsum gives them.
    """
    from sim.commands import summarise_text
    from sim.simulation import standard_tables
    from sim.simulation import summarise as summarising
    from sim.simulation.summarise_rows import Columns

    if not 0 < level < 1:
        raise click.BadParameter("give a number between 0 and 1, such as 0.95", param_hint="--level")
    planned = step.given().replications or 0
    done = summarising.summarise(file, Columns(**columns), reference, level, planned, truth_varies)  # type: ignore[arg-type]
    if tables := tables or (Path("results/tables") if step.given().folder else None):
        standard_tables.require_room(
            tables, len(done.cells), "Name a new folder, such as --tables results/tables/slope."
        )
        standard_tables.write(tables, done.cells, level, done.reference)
    if style == "csv":
        click.echo(summarise_text.as_csv(done).encode(), nl=False)
    else:
        for line in summarise_text.as_table(done):
            say(line)
    for remark in done.remarks:
        say(remark, error=True)
