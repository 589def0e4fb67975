"""``prereg challenge``: the third party's two commands."""

from pathlib import Path

import click

from prereg.cli.options import key_option, pin_option, signer_option
from prereg.terminal import say

_PATH = click.Path(path_type=Path)


@click.group()
def challenge() -> None:
    """Seal a file for a blind test of a study, and reveal it."""


@challenge.command()
@click.argument("file", type=_PATH)
@click.option(
    "--protocol", metavar="FILE", type=_PATH, help="The protocol of the study that the file is for."
)
@key_option
def seal(file: Path, protocol: Path | None, key: Path | None) -> None:
    """Sign a commitment to FILE, which fixes its content and does not show it."""
    from prereg.run import challenging

    done = challenging.seal(file, protocol, key)
    for line in done.remarks:
        say(line)
    if not done.remarks:
        say("The content was not checked. Make sure that it has the form that the study's code reads.")
    say(f"Sealed. Publish {done.path}; keep {file} secret, and unchanged to the byte.")
    say(f"  key  {done.record.fingerprint}")
    say("The author adds this to the protocol, and then registers it:")
    say("  [challenge]")
    say(f'  commitment = "{done.record.digest}"')


@challenge.command()
@click.argument("file", type=_PATH)
@click.argument("study", metavar="DIR", type=_PATH)
@signer_option
@key_option
@pin_option
def reveal(
    file: Path, study: Path, signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Open FILE to the study in DIR, as it is now registered."""
    from prereg.run import challenging
    from prereg.verify import verification

    expected = verification.Expectations(verification.signers(signers, key), registration)
    path, frozen = challenging.reveal(file, study, expected, key)
    say(f"Revealed to registration {frozen}. Only results from that one can count as blind.")
    say(f"Send {path} to the author, for `prereg run --challenge`.")
