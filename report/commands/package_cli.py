"""``prereg package``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.cli.options import folder_argument, key_option, signer_option
from prereg.terminal import say

if TYPE_CHECKING:
    from report.packaging.assembling import Written


@click.command()
@folder_argument
@click.option(
    "--to",
    "out",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Default study.zip, in the study's folder.",
)
@click.option(
    "--licence",
    "--license",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The licence to put in; by default the study's own LICENSE, LICENCE or COPYING.",
)
@signer_option
@key_option
def package(
    folder: Path, out: Path | None, licence: Path | None, signers: tuple[str, ...], key: Path | None
) -> None:
    """Write one ZIP for a journal: report, plan, code, raw rows, tables, figures and a README."""
    from prereg.errors import BadInput
    from prereg.evidence.seal import REPORT
    from prereg.folder.selection import RESULTS
    from prereg.verify import verification
    from report import publish
    from report.packaging import assembling

    if folder.is_file():
        raise BadInput(
            f"{folder} is a file. Name the study's folder, which `prereg extract` makes from a report."
        )
    out, trusted = out or folder / "study.zip", verification.signers(signers, key)
    assembling.require_place(out)
    if not (folder / RESULTS / REPORT).exists():
        publish.report(folder, trusted, key)
        say(f"Wrote {RESULTS}/{REPORT}, since there was none.")
    written = assembling.write(folder, out, licence, trusted, key)
    say(f"Wrote {out}: {len(written.names) + 1:,} files, {out.stat().st_size / 1e6:,.1f} MB.")
    for line in _told(written):
        say(line)


def _told(written: "Written") -> Iterator[str]:
    from prereg.cli import summary

    yield "Anyone who gets it can read the report, the plan and all that they carry. README.txt lists the files."
    if written.rows:
        yield "It also holds these raw rows:"
        yield from summary.some(written.rows)
    if written.absent_rows:
        yield "These raw rows are not in the study's folder. Put them back and package again, or an audit cannot replay single replications:"
        yield from summary.some(written.absent_rows)
    if written.licence:
        yield f"Its licence is a copy of {written.licence.name}."
    yield "Left for you to supply:"
    if not written.licence:
        yield "  A licence. The study has none, and the README says so. Choose one, and give its text with --licence FILE."
    if written.withheld_inputs:
        yield "  A way for the editor to get these private inputs, or made-up data like them. The raw rows stay behind with them."
        yield from (f"  {line}" for line in summary.some(written.withheld_inputs))
    yield "  Your fingerprint, in the cover letter: the package cannot vouch for its own key."
    yield "  Which table or figure of your manuscript is which of the report, if their numbers differ."
    yield "  The source, the variables and the terms of use of any real data."
