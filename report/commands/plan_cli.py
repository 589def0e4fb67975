"""``prereg plan``."""

import click


@click.command()
def plan() -> None:
    """Write results/plan.pdf, to deposit before the run."""
