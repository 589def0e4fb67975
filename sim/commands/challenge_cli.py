"""``prereg challenge``: the third party's two commands."""

from pathlib import Path

import click

from prereg.cli.options import key_option, pin_option, signer_option
from prereg.terminal import say

_PATH = click.Path(path_type=Path)


@click.group()
def challenge() -> None:
    """Seal mechanisms for a blind test of a study, and reveal them."""


@challenge.command()
@click.argument("file", type=_PATH)
@click.option(
    "--protocol", metavar="FILE", type=_PATH, help="The study's, if it is not the flagship as installed."
)
@key_option
def seal(file: Path, protocol: Path | None, key: Path | None) -> None:
    """Check that the mechanisms are sound, and sign a commitment that does not show them."""
    from sim.commands import challenge as challenging

    done = challenging.seal(file, protocol, key)
    for name, shares in done.shares.items():
        say(f"{name}: " + ", ".join(f"{what} {share:.1%}" for what, share in shares.items()))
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
    """Open the mechanisms to the study in DIR, as it is now registered."""
    from prereg.verify import verification
    from sim.commands import challenge as challenging

    expected = verification.Expectations(verification.signers(signers, key), registration)
    path, frozen = challenging.reveal(file, study, expected, key)
    say(f"Revealed to registration {frozen}. Only results from that one can count as blind.")
    say(f"Send {path} to the author, for `prereg run --challenge`.")
