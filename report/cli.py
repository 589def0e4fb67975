"""The subcommands that render a PDF."""

import math
import signal
from pathlib import Path

import click

from prereg.cli.options import (
    folder_argument,
    jobs_option,
    key_option,
    pin_option,
    signer_option,
    target_argument,
    timeout_option,
)
from prereg.terminal import progress, say


@click.command()
@folder_argument
@signer_option
@key_option
@click.option("--check-tools", is_flag=True, help="Only check that a PDF can be typeset here.")
def report(folder: Path, signers: tuple[str, ...], key: Path | None, check_tools: bool) -> None:
    """Write results/report.pdf, which carries the signed study."""
    from prereg.cli import summary
    from prereg.verify import verification
    from report import pango, publish

    if check_tools:
        pango.typesetter()
    else:
        carried = publish.report(folder, verification.signers(signers, key), key)
        say(f"Wrote {folder / 'results/report.pdf'}.")
        for line in summary.of_carried(carried):
            say(line)


def _wanted(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    wanted = {}
    for text in texts:
        measure, _, number = text.rpartition("=")
        error = click.FLOAT(number, option, context) or 0.0
        if not 1e-12 <= error < math.inf:
            raise click.BadParameter("give an error above zero")
        wanted[measure.strip() or "bias"] = error
    return wanted


@click.command()
@folder_argument
@click.option(
    "--mcse",
    "wanted",
    metavar="[MEASURE=]X",
    multiple=True,
    callback=_wanted,
    help="Say how many replications give this Monte Carlo error; of the bias, unless a measure is named.",
)
@click.option(
    "--replications",
    metavar="N",
    type=click.IntRange(min=2),
    default=100,
    help="For each condition; default 100.",
)
@click.option("--once", is_flag=True, help="Skip the second pass, which tests that the study repeats.")
@jobs_option
@timeout_option
def pilot(
    folder: Path,
    wanted: dict[str, float],
    replications: int,
    once: bool,
    jobs: int | None,
    timeout: float | None,
) -> None:
    """Try the study at a small size, and forecast its time and errors."""
    from prereg.cli import pilot_summary
    from prereg.run import piloting
    from prereg.run.execution import Resources
    from report import publish

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress() as watch:
        done = publish.pilot(
            folder, piloting.PilotOptions(Resources(jobs, timeout), replications, not once), watch
        )
    say(
        f"Wrote {done.folder / 'report.pdf'}. This was a trial run; the final report will say how many there were."
    )
    for line in pilot_summary.as_text(done, wanted):
        say(line)
    pilot_summary.require_repeatable(done)


@click.command()
@target_argument
@click.option(
    "--to", "out", metavar="DIR", default="export", type=click.Path(path_type=Path), help="Default export/."
)
@signer_option
@key_option
@pin_option
def export(
    target: Path, out: Path, signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Write the numbers and figures as files, for a manuscript."""
    from prereg.verify import verification
    from report import export as exporting

    expected = verification.Expectations(verification.signers(signers, key), registration)
    numbers, figures = exporting.export(target, expected, out)
    say(f"Wrote numbers.csv and numbers.tex into {out}. Numbers: {numbers:,}. Figures: {figures}.")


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
    help="How many conditions to simulate again, or 'all'; default 60.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1e-3),
    default=1e-6,
    help="By what share two numbers may differ and count as equal; default 1e-6.",
)
@click.option(
    "--out", metavar="FILE", type=click.Path(path_type=Path), help="Where to write the certificate."
)
@signer_option
@key_option
@pin_option
@jobs_option
@timeout_option
def audit(
    target: Path,
    sample: int | None,
    tolerance: float,
    out: Path | None,
    signers: tuple[str, ...],
    key: Path | None,
    registration: str | None,
    jobs: int | None,
    timeout: float | None,
) -> None:
    """Run the author's code again, and compare its results and pages with the report.

    The verdict is confirmed (exit code 0), contradicted (1) or inconclusive (4).
    """
    from prereg.cli import verdicts
    from prereg.run.execution import Resources
    from prereg.verify import verification
    from report.audit import auditing

    if math.isnan(tolerance):
        raise click.BadParameter("give a number", param_hint="--tolerance")
    say(
        "An audit runs the author's code with your rights, once it verifies. Use a machine that holds nothing private.",
        error=True,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    expected = verification.Expectations(verification.signers(signers, key), registration)
    with progress() as watch:
        done = auditing.audit(
            target,
            expected,
            auditing.AuditOptions(sample, tolerance, Resources(jobs, timeout), key, out),
            watch,
        )
    predicate = done.certificate.predicate
    for line in verdicts.as_text(predicate, predicate.verdict, predicate.doubts, done.judgement.details):
        say(line)
    if done.results.log:
        say("The end of the failed step's log:")
        for line in done.results.log:
            say(f"  {line}")
    if settings := " ".join(f"{name}={value!r}" for name, value in done.results.imitated.items()):
        say(f"To come near the author's machine, the steps ran with {settings}.")
    if done.rendering:
        say(f"A fresh rendering from the signed tables, for you to read: {done.rendering}")
    say(f"Certificate: {done.path}, signed by {done.certificate.fingerprint}.")
    if done.by_the_author:
        say("That key is also the author's, so the certificate will not count.")
    verdicts.require_confirmed(predicate.verdict)
