"""``prereg report``."""

import atexit
import gc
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
@click.option(
    "--draft", is_flag=True, help="Preview edited text on the last run's results, unsigned and unsealed."
)
def report(folder: Path, signers: tuple[str, ...], key: Path | None, check_tools: bool, draft: bool) -> None:
    """Write results/report.pdf, which carries the signed study."""
    from prereg.cli import summary
    from prereg.verify import verification
    from report import pango, publish
    from report.commands import drafting

    atexit.register(gc.freeze)  # so that Python does not search the pages' objects as it ends
    if check_tools:
        pango.typesetter()
    elif draft:
        changed = drafting.draft(folder, verification.signers(signers, key))
        say(f"Wrote {folder / drafting.DRAFT}. It is unsigned and unsealed, and no evidence.")
        if changed:
            more = f" and {len(changed) - 3} more" if changed[3:] else ""
            say(f"Its numbers are from before your changes to {', '.join(changed[:3])}{more}.")
        say("To publish a changed text: `prereg amend`, `prereg run`, then `prereg report`.")
    else:
        carried = publish.report(folder, verification.signers(signers, key), key)
        say(f"Wrote {folder / 'results/report.pdf'}.")
        for line in summary.of_carried(carried):
            say(line)
