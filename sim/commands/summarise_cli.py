"""``prereg summarise``."""

from pathlib import Path
from typing import Any

import click

from prereg import step
from prereg.terminal import say


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--estimate",
    metavar="COL",
    help="The column of estimates. If each method has its own, give a pattern such as 'est_{method}', here and in the other options.",
)
@click.option("--se", metavar="COL", help="The column of their standard errors.")
@click.option("--variance", metavar="COL", help="The column of their variances, in place of --se.")
@click.option(
    "--truth",
    metavar="VALUE_OR_COL",
    multiple=True,
    help="The true value: a number, or a column. With --estimand, it may be repeated as NAME=VALUE.",
)
@click.option(
    "--truth-varies",
    is_flag=True,
    help="The column of truths is drawn anew in each replication, so do not group by it.",
)
@click.option("--p", metavar="COL", help="The column of p-values, for the rate of rejection.")
@click.option(
    "--alpha",
    metavar="A",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    multiple=True,
    help="The level at which a p-value rejects; default 0.05. May be repeated.",
)
@click.option(
    "--output",
    metavar="COL",
    multiple=True,
    help="Any other column of numbers, or of TRUE and FALSE, whose mean is wanted. May be repeated.",
)
@click.option(
    "--method",
    metavar="COL",
    multiple=True,
    help="The column that names the method, if there are several. Repeat it if several columns do so together.",
)
@click.option(
    "--estimand", metavar="COL", help="The column that names what is estimated, if there are several things."
)
@click.option(
    "--replication",
    metavar="COL",
    multiple=True,
    help="The column that names the simulated data set. It pairs the methods' results, and shows up repeated rows. May be repeated.",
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
    files: tuple[Path, ...],
    reference: str | None,
    level: float,
    alpha: tuple[float, ...],
    style: str,
    tables: Path | None,
    truth_varies: bool,
    **columns: Any,
) -> None:
    """Performance measures, with Monte Carlo errors, from files of results.

    FILE has a row for each method in each replication, which is one simulated data set. It may be text, an R, Stata,
    Excel or Parquet file, or compressed; several files are read as one. The measures are bias, coverage and the others
    of Morris, White and Crowther (2019), under the names that rsimsum gives them; rates of rejection; and means.
    """
    from sim.commands import summarise_text
    from sim.measures.comparison import ALPHA
    from sim.simulation import standard_tables
    from sim.simulation import summarise as summarising
    from sim.simulation.summarise_columns import Columns

    if not 0 < level < 1:
        raise click.BadParameter("give a number between 0 and 1, such as 0.95", param_hint="--level")
    if alpha and not (columns["p"] and all(0 < at < 1 for at in alpha)):
        raise click.BadParameter(
            "give a number between 0 and 1, and the p-values with --p", param_hint="--alpha"
        )
    alpha = tuple(dict.fromkeys(alpha)) or ALPHA
    tables = tables or (Path("results/tables") if step.given().folder else None)
    planned = step.given().replications or 0
    settings = summarising.Settings(reference, level, alpha, planned, truth_varies, compares=bool(tables))
    done = summarising.summarise(files, Columns(**columns), settings)
    if tables:
        standard_tables.require_room(
            tables, len(done.cells), "Name a new folder, such as --tables results/tables/slope."
        )
        standard_tables.write(tables, done.cells, level, done.reference, alpha)
    if style == "csv":
        click.echo(summarise_text.as_csv(done).encode(), nl=False)
    else:
        for line in summarise_text.as_table(done):
            say(line)
    for remark in done.remarks:
        say(remark, error=True)
