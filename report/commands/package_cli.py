"""``prereg package``."""

import click


@click.command()
def package() -> None:
    """Write one ZIP for a journal."""
