"""``prereg export``."""

from pathlib import Path

import click

from prereg.cli.options import (
    key_option,
    pin_option,
    signer_option,
    target_argument,
)
from prereg.terminal import say


@click.command()
@target_argument
@click.option(
    "--to", "out", metavar="DIR", default="export", type=click.Path(path_type=Path), help="Default export/."
)
@signer_option
@key_option
@pin_option
def export(
    target: Path, out: Path, signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Write the numbers, tables and figures as files, for a manuscript."""
    from prereg.verify import verification
    from report import export as exporting

    expected = verification.Expectations(verification.signers(signers, key), registration)
    wrote = exporting.export(target, expected, out)
    say(f"Wrote {out}. Numbers: {wrote.numbers:,}. Tables: {wrote.tables:,}. Figures: {wrote.figures}.")
