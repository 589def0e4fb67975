"""``prereg plan``."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.cli.options import folder_argument, key_option, signer_option
from prereg.terminal import say

if TYPE_CHECKING:
    from report.document.planning import Written


@click.command()
@folder_argument
@click.option(
    "--compare",
    metavar="PDF",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="Write nothing, but check that the pages of this plan say what is registered in it.",
)
@signer_option
@key_option
def plan(folder: Path, compare: Path | None, signers: tuple[str, ...], key: Path | None) -> None:
    """Write results/plan.pdf, to deposit before the run; it is a draft until you sign."""
    from prereg.verify import verification

    trusted = verification.signers(signers, key)
    if compare:
        from report.audit import plans

        plans.compare(compare, verification.Expectations(trusted))
        say(f"Verified, and every page of {compare} is what its registration gives.")
    else:
        from report.document import planning

        _tell(planning.write(folder, trusted, key), folder / "results/plan.pdf")


def _tell(done: "Written", path: Path) -> None:
    from prereg.cli import summary

    if done.chain is None:
        say(f"Wrote {path} as a draft. When it reads well, run `prereg sign`, and then `prereg plan` again.")
    elif done.seal is None:
        say(f"Wrote {path} as a draft, since the study has changed since it was signed:")
        for line in summary.some(done.changes):
            say(line)
        say('To seal it, run `prereg amend -m "REASON"`, and then `prereg plan` again.')
    else:
        newest = done.chain.newest
        say(f"{path} is the sealed plan of registration {newest.predicate.number}.")
        say(f"  registration  {newest.digest}")
        for line in summary.of_carried(sorted(set(newest.files).difference(newest.predicate.hash_only))):
            say(line)
        if done.seal.runs_since or done.chain.results_were_known(newest):
            say("A run had started before this plan was made, and its first page says so.")
        elif done.chain.attempts:
            say("It is the one that you made before the run.")
        else:
            say("Before you run, deposit it where you cannot edit it, or send it to the journal.")
        for line in summary.of_unevaluated(newest):
            say(line)
    if done.replaced:
        say(f"The plan that stood there is kept as {done.replaced}.")
