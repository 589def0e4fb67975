"""The arguments and options that several commands share."""

from pathlib import Path

import click

from prereg.step import Shard

folder_argument = click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
target_argument = click.argument(
    "target", metavar="[DIR, PDF or ZIP]", default=".", type=click.Path(path_type=Path)
)
pin_option = click.option(
    "--registration",
    metavar="PLAN",
    help="Fail unless the results come from this registration: its plan.pdf, or the digest that `sign` printed.",
)
key_option = click.option(
    "--key",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Your OpenSSH Ed25519 private key, or its .pub if ssh-agent holds it; by default one is made for you.",
)
signer_option = click.option(
    "--signer",
    "signers",
    metavar="KEY",
    multiple=True,
    help="The first signer's fingerprint (SHA256:...) or public key file; by default your own. May be repeated.",
)
jobs_option = click.option(
    "--jobs",
    metavar="N",
    type=click.IntRange(min=1),
    help="Cores to use; default all, or all that Slurm allots.",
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
    help="Stop if one replication of sim.simulate takes longer; by default the study says.",
)


def _shard(context: click.Context, option: click.Parameter, text: str | None) -> Shard | None:
    try:
        return None if text is None else Shard.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


shard_option = click.option(
    "--shard",
    metavar="K/N",
    callback=_shard,
    help="Compute only share K of N of the replications, as a task of a job array. `prereg run` then finishes.",
)
