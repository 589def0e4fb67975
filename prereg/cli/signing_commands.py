"""The subcommands that register a study."""

from pathlib import Path

import click

from prereg.cli.options import (
    folder_argument,
    key_option,
)
from prereg.terminal import say


@click.command()
@folder_argument
@key_option
def sign(folder: Path, key: Path | None) -> None:
    """Register the study: sign its protocol and code, before any result."""
    from prereg.cli import summary
    from prereg.folder import keyring
    from prereg.run import register

    is_new = key is None and not keyring.default_path().exists()
    for line in summary.of_signing(register.sign(folder, key)):
        say(line)
    if is_new and keyring.default_path().exists():
        say(
            "Made your signing key: prereg/id_ed25519, in your configuration folder. Keep a copy, and keep it secret."
        )


@click.command()
@folder_argument
@click.option("-m", "--message", "reason", metavar="REASON", required=True, help="Why the study changes.")
@key_option
def amend(folder: Path, reason: str, key: Path | None) -> None:
    """Sign a change to a registered study, with your reason."""
    from prereg.cli import status_summary, summary
    from prereg.run import register

    for line in summary.of_signing(register.amend(folder, reason, key)):
        say(line)
    for line in status_summary.after_amending(folder, key):
        say(line)


@click.command()
@folder_argument
@click.option(
    "--url",
    required=True,
    help="A time-stamping service: its address (RFC 3161), or digicert, identrust or sigstore.",
)
def timestamp(folder: Path, url: str) -> None:
    """Have a third party date the newest registration."""
    from prereg.run import timestamping

    done = timestamping.stamp(folder, url)
    say(f"{done.path} dates the registration {done.stamp.time:%Y-%m-%d %H:%M:%S} UTC.")
    if not done.is_new:
        say(
            f"It was there already, so {url} was not asked. Until a run names it, you may delete it and stamp again."
        )
    if done.stamp.authority is None:
        say("This authority's root is not pinned here. Auditors need it from the authority, for --tsa-root.")
    if done.missed_by_the_run:
        say("The newest run started without the stamp, so the stamp does not count for its results.")


ALL = (sign, amend, timestamp)
