"""The arguments and options that several commands share."""

from pathlib import Path

import click

folder_argument = click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
target_argument = click.argument(
    "target", metavar="[DIR or PDF]", default=".", type=click.Path(path_type=Path)
)
pin_option = click.option(
    "--registration", metavar="DIGEST", help="Require the results to come from this registration."
)
key_option = click.option(
    "--key", metavar="FILE", type=click.Path(path_type=Path), help="Your OpenSSH Ed25519 private key."
)
signer_option = click.option(
    "--signer",
    "signers",
    metavar="S",
    multiple=True,
    help="Trust this public key file, list of keys or SHA256: fingerprint, not your own key. May be repeated.",
)
jobs_option = click.option(
    "--jobs", metavar="N", type=click.IntRange(min=1), help="Cores to use; default all."
)


def positive(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise click.BadParameter("give a number above zero")
    return value


timeout_option = click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    callback=positive,
    help="When one of the engine's replications counts as hung; by default the study says.",
)
