"""The subcommands that end in a PDF."""

import signal
from pathlib import Path

import click

from prereg.cli import folder_argument, jobs_option, key_option, signer_option
from prereg.terminal import progress, say


@click.command()
@folder_argument
@signer_option
@key_option
@click.option("--check-tools", is_flag=True, help="Only check that a PDF can be typeset here.")
def report(folder: Path, signers: tuple[str, ...], key: Path | None, check_tools: bool) -> None:
    """Verify, then write results/report.pdf."""
    from prereg import verification
    from report import pdf, publish

    if check_tools:
        pdf.typesetter()
    else:
        say(f"Wrote {publish.report(folder, verification.signers(signers, key))}.")


@click.command()
@folder_argument
@jobs_option
def pilot(folder: Path, jobs: int | None) -> None:
    """Try the study, small and unregistered, in results/pilot/."""
    from report import publish

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress() as watch:
        path = publish.pilot(folder, jobs, watch)
    say(f"Wrote {path}. A pilot is unregistered, and is no evidence.")
