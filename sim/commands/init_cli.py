"""``prereg init``."""

from pathlib import Path

import click

from prereg.cli.options import folder_argument
from prereg.terminal import say
from sim.starting import offered_examples


@click.command()
@folder_argument
@click.option(
    "--example",
    type=click.Choice(["python", "r", *sorted(offered_examples().names)], case_sensitive=False),
    help="By default, the folder's own script if it has one, and otherwise python.",
)
@click.option("--script", metavar="FILE", type=click.Path(path_type=Path), help="The script of yours to run.")
def init(folder: Path, example: str | None, script: Path | None) -> None:
    """Start a study that signs and runs as it stands. Nothing is overwritten."""
    from sim.starting.new_study import start

    if example and script:
        raise click.UsageError("Give --example or --script, not both.")
    started = start(folder, example, script)
    say(f"Wrote {', '.join(started.written)} in {'this folder' if folder == Path() else folder}.")
    for line in started.advice:
        say(line)
    say(
        "Edit the protocol and the code. Then, beside them: prereg pilot, prereg sign, prereg run, prereg report."
    )
