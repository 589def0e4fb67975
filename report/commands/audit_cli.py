"""``prereg audit``."""

import math
import signal
from pathlib import Path
from typing import Literal

import click

from prereg.cli.options import (
    jobs_option,
    key_option,
    pin_option,
    signer_option,
    target_argument,
    timeout_option,
)
from prereg.terminal import progress, say


def _sample(context: click.Context, option: click.Parameter, text: str | None) -> int | Literal["all"] | None:
    if text is None:
        return None
    if text.lower() != "all" and not (text.isdecimal() and int(text) > 0):
        raise click.BadParameter("give a whole number from 1 up, or 'all'")
    return "all" if text.lower() == "all" else int(text)


@click.command()
@target_argument
@click.option(
    "--minutes",
    metavar="M",
    type=click.FloatRange(0, 1e7, min_open=True),
    help="How long to replay for; default 1. Start-up and rebuilding the tables come on top.",
)
@click.option(
    "--sample",
    metavar="N",
    callback=_sample,
    help="Replay so many whole conditions, or 'all', however long that takes.",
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
@click.option(
    "--html",
    "page",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Also write it as a page for people.",
)
@click.option(
    "--codecheck",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Also write it as a CODECHECK codecheck.yml.",
)
@click.option("--no-sandbox", is_flag=True, help="Run the author's code unconfined, with your own rights.")
@click.option(
    "--same-versions", is_flag=True, help="First install the author's packages, in a throwaway environment."
)
@signer_option
@key_option
@pin_option
@jobs_option
@timeout_option
def audit(
    target: Path,
    minutes: float | None,
    sample: int | Literal["all"] | None,
    tolerance: float,
    out: Path | None,
    page: Path | None,
    codecheck: Path | None,
    no_sandbox: bool,
    same_versions: bool,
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
    from prereg.run.replay.budget import Budget
    from prereg.run.replay.stage import Isolation
    from prereg.verify import verification
    from report.audit import auditing

    for option, number in (("--tolerance", tolerance), ("--minutes", minutes or 0)):
        if math.isnan(number):
            raise click.BadParameter("give a number", param_hint=option)
    if minutes and sample:
        raise click.UsageError("Give --minutes or --sample, and not both.")
    budget = Budget(None, None if sample == "all" else sample) if sample else Budget(60 * (minutes or 1))
    if no_sandbox:
        say(
            "The author's code will run with your rights, once it verifies. Use a machine that holds nothing private.",
            error=True,
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    expected = verification.Expectations(verification.signers(signers, key), registration)
    with progress() as watch:
        done = auditing.audit(
            target,
            expected,
            auditing.AuditOptions(
                budget,
                tolerance,
                Resources(jobs, timeout),
                key,
                out,
                Isolation(not no_sandbox, same_versions),
                page,
                codecheck,
            ),
            watch,
        )
    predicate = done.certificate.predicate
    for line in verdicts.as_text(predicate, predicate.verdict, predicate.doubts, done.judgement.details):
        say(line)
    for note in done.results.notes:
        say(note)
    if done.results.log:
        say("The end of the failed step's log:")
        for line in done.results.log:
            say(f"  {line}")
    if settings := " ".join(f"{name}={value!r}" for name, value in done.results.imitated.items()):
        say(f"To come near the author's machine, the steps ran with {settings}.")
    if done.rendering:
        say(f"A fresh rendering from the signed tables, for you to read: {done.rendering}")
    say(f"Certificate: {done.path}, signed by {done.certificate.fingerprint}.")
    if page:
        say(f"As a page for people: {page}")
    if codecheck:
        say(f"For CODECHECK: {codecheck}. Complete the lines that say TO FILL IN.")
    if done.by_the_author:
        say("That key is also the author's, so the certificate will not count.")
    verdicts.require_confirmed(predicate.verdict)
