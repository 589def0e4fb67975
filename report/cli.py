"""The subcommands that render a PDF."""

import math
import signal
from pathlib import Path

import click

from prereg.cli import folder_argument, jobs_option, key_option, pin_option, signer_option, target_argument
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
        say(f"Wrote {publish.report(folder, verification.signers(signers, key), key)}.")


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


def _sample(context: click.Context, option: click.Parameter, text: str) -> int | None:
    if text.lower() != "all" and not (text.isdecimal() and int(text) > 0):
        raise click.BadParameter("give a whole number from 1 up, or 'all'")
    return None if text.lower() == "all" else int(text)


@click.command()
@target_argument
@click.option(
    "--sample",
    metavar="N",
    default="60",
    callback=_sample,
    help="Conditions to replay, or 'all'; default 60.",
)
@click.option("--tolerance", type=click.FloatRange(0, 1e-3), default=1e-6, help="Relative; default 1e-6.")
@click.option(
    "--out", metavar="FILE", type=click.Path(path_type=Path), help="Where to write the certificate."
)
@signer_option
@key_option
@pin_option
@jobs_option
def audit(
    target: Path,
    sample: int | None,
    tolerance: float,
    out: Path | None,
    signers: tuple[str, ...],
    key: Path | None,
    registration: str | None,
    jobs: int | None,
) -> None:
    """Run the author's code: replay conditions, rebuild tables and pages."""
    from prereg import verification
    from report import audit as auditing

    if math.isnan(tolerance):
        raise click.BadParameter("give a number", param_hint="--tolerance")
    say(
        "An audit runs the author's code with your rights, once it verifies. Use a machine that holds nothing private.",
        error=True,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    expected = verification.Expectations(verification.signers(signers, key), registration)
    with progress() as watch:
        done = auditing.audit(target, expected, auditing.Options(sample, tolerance, jobs, key, out), watch)
    for line in auditing.as_text(done):
        say(line)
    auditing.require_clean(done)
