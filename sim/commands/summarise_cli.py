"""``prereg summarise``."""

from pathlib import Path

import click

from prereg import step
from prereg.terminal import say


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--estimate", metavar="COL", required=True)
@click.option("--se", metavar="COL", help="The standard error.")
@click.option("--variance", metavar="COL", help="The estimate's variance, in place of --se.")
@click.option("--truth", metavar="VALUE_OR_COL", required=True)
@click.option(
    "--truth-varies", is_flag=True, help="The truth is drawn in each replication, and is no factor."
)
@click.option("--method", metavar="COL")
@click.option("--replication", metavar="COL", help="Pairs the methods' results, and shows up repeated rows.")
@click.option("--by", metavar="COL", multiple=True, help="A factor of the conditions. May be repeated.")
@click.option(
    "--reference", metavar="NAME", help="The method for relative precision; default the first in order."
)
@click.option("--lower", metavar="COL", help="With --upper: the intervals, in place of estimate ± z × SE.")
@click.option("--upper", metavar="COL")
@click.option(
    "--df", metavar="COL", help="Degrees of freedom, for intervals of estimate ± t × SE; z where blank."
)
@click.option("--level", type=float, default=0.95, help="Of the intervals; default 0.95.")
@click.option("--format", "style", type=click.Choice(["table", "csv"], case_sensitive=False), default="table")
@click.option(
    "--tables",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Also write the standard report's tables here; in a step, results/tables by default.",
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
    """Performance measures, with Monte Carlo errors, from a file of estimates."""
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
