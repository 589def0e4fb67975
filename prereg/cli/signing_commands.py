"""The subcommands that sign: a study, an amendment, or another's PDF."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from prereg.cli.options import (
    folder_argument,
    key_option,
    pin_option,
    signer_option,
)
from prereg.terminal import say


@contextmanager
def _telling_of_a_new_key(key: Path | None, on_stderr: bool = False) -> Iterator[None]:
    from prereg.folder import keyring

    is_new = key is None and not keyring.default_path().exists()
    yield
    if is_new and keyring.default_path().exists():
        say(
            "Made your signing key: prereg/id_ed25519, in your configuration folder. Keep a copy, and keep it secret.",
            error=on_stderr,
        )


@click.command()
@folder_argument
@key_option
def sign(folder: Path, key: Path | None) -> None:
    """Register the study: sign its protocol and code, before any result."""
    from prereg.cli import summary
    from prereg.run import register

    with _telling_of_a_new_key(key):
        for line in summary.of_signing(register.sign(folder, key)):
            say(line)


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


@click.command()
@click.argument("other", metavar="[OTHER]", required=False, type=click.Path(path_type=Path))
@click.option("-m", "--message", "reason", metavar="REASON", required=True, help="Why there were two copies.")
@click.option(
    "--into",
    "folder",
    metavar="DIR",
    default=".",
    type=click.Path(path_type=Path),
    help="Your copy; by default this folder.",
)
@key_option
def join(other: Path | None, reason: str, folder: Path, key: Path | None) -> None:
    """Go on from two copies that both ran or were amended, and disclose both.

    OTHER is the folder of the other copy. Leave it out if git, or copying, has put both sets of records here.
    """
    from prereg.cli import author_summary, summary
    from prereg.run import joining

    done = joining.join(folder, other, reason, key)
    for line in (
        *(summary.of_signing(done.signing) if done.signing else ()),
        *author_summary.of_joining(done),
    ):
        say(line)


@click.command("key")
@key_option
def show_key(key: Path | None) -> None:
    """Print your public key, for [[author]] in a protocol, and its fingerprint."""
    from prereg.evidence.keys import fingerprint
    from prereg.folder import keyring

    with _telling_of_a_new_key(key, on_stderr=True):
        line = keyring.public_line_of(key)
        say(f'key = "{line}"')
        say(f"# Its fingerprint, which readers give to --signer: {fingerprint(line)}")


@click.command()
@click.argument("pdf", type=click.Path(path_type=Path))
@click.option(
    "-m",
    "--message",
    "statement",
    metavar="TEXT",
    default="",
    help='What you mean by it, such as "Accepted in principle".',
)
@signer_option
@key_option
@pin_option
def endorse(
    pdf: Path, statement: str, signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Verify a plan or a report, then countersign it; the PDF stays as it is."""
    from prereg.run import endorsing
    from prereg.verify import verification

    expected = verification.Expectations(verification.signers(signers, key), registration)
    with _telling_of_a_new_key(key):
        path, record = endorsing.endorse(pdf, statement, expected, key)
        say(f"Verified {pdf}, and wrote your endorsement to {path}.")
        say("Publish it beside the PDF. A reader who has your fingerprint from you gives `prereg verify`:")
        say(f"  --endorser {record.fingerprint}")


ALL = (sign, amend, timestamp, join, show_key, endorse)
