"""``prereg report``."""

from pathlib import Path

import click

from prereg.cli.options import (
    folder_argument,
    key_option,
    signer_option,
)
from prereg.terminal import say


@click.command()
@folder_argument
@signer_option
@key_option
@click.option("--check-tools", is_flag=True, help="Only check that a PDF can be typeset here.")
def report(folder: Path, signers: tuple[str, ...], key: Path | None, check_tools: bool) -> None:
    """Write results/report.pdf, which carries the signed study."""
    from prereg.cli import summary
    from prereg.verify import verification
    from report import pango, publish

    if check_tools:
        pango.typesetter()
    else:
        carried = publish.report(folder, verification.signers(signers, key), key)
        say(f"Wrote {folder / 'results/report.pdf'}.")
        for line in summary.of_carried(carried):
            say(line)
