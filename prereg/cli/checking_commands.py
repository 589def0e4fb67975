"""The subcommands that check a study, and run none of its code."""

import dataclasses
import json
import os
from pathlib import Path

import click

from prereg.cli.options import (
    key_option,
    pin_option,
    signer_option,
    target_argument,
)
from prereg.errors import PreregError, as_sentence
from prereg.terminal import say


@click.command()
@target_argument
@signer_option
@key_option
@pin_option
@click.option(
    "--accept",
    "accepted",
    metavar="DIGEST",
    help="Accept the amendments from the pinned registration up to this one.",
)
@click.option(
    "--tsa-root",
    "roots",
    metavar="PEM",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Also trust time stamps under this root certificate.",
)
@click.option(
    "--audit",
    "certificate",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Add the verdict in this certificate, which `prereg audit` wrote.",
)
@click.option(
    "--auditor",
    "auditors",
    metavar="KEY",
    multiple=True,
    help="The auditor's fingerprint or public key file; by default your own.",
)
@click.option(
    "--challenger",
    "challengers",
    metavar="KEY",
    multiple=True,
    help="The challenger's fingerprint or public key file.",
)
@click.option(
    "--endorser",
    "endorsers",
    metavar="KEY",
    multiple=True,
    help="Say whether this co-author or editor endorsed the PDF: their fingerprint or public key file.",
)
@click.option(
    "--endorsement",
    "endorsed",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A file that `prereg endorse` wrote; by default those beside the PDF.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def verify(
    target: Path,
    signers: tuple[str, ...],
    key: Path | None,
    registration: str | None,
    accepted: str | None,
    roots: tuple[Path, ...],
    certificate: Path | None,
    auditors: tuple[str, ...],
    challengers: tuple[str, ...],
    endorsers: tuple[str, ...],
    endorsed: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Check that nothing changed since it was signed; runs none of the author's code."""
    from prereg.cli import summary, verdicts
    from prereg.folder import keyring
    from prereg.verify import endorsements, published, verification

    if accepted is not None and registration is None:
        raise click.UsageError("--accept is for amendments since a plan. Name that plan with --registration.")
    if endorsed and not endorsers:
        raise click.UsageError("An endorsement counts only for a key that you name. Add --endorser.")
    if endorsers and not endorsed:
        pdfs = [target, *([Path(registration)] if registration and os.path.isfile(registration) else [])]
        endorsed = tuple(home for home in map(endorsements.home, pdfs) if home.is_dir())
    try:
        expected = verification.Expectations(
            verification.signers(signers, key),
            registration,
            roots,
            challengers=keyring.named_fingerprints(challengers),
            endorsers=keyring.named_fingerprints(endorsers),
            endorsements=endorsed,
            accepted=accepted,
        )
        if certificate:
            expected = dataclasses.replace(
                expected, certificate=certificate, auditors=verification.signers(auditors, key)
            )
        with published.salvaged(target, expected) as (study, altered):
            document = summary.of_verification(study, altered)
    except (PreregError, OSError) as raised:
        if as_json:
            error = as_sentence(raised)
            click.echo(
                json.dumps({"verified": False, "error": error.message, "details": error.details}, indent=2)
            )
        raise
    if as_json:
        click.echo(json.dumps(document, indent=2))
    else:
        for line in summary.as_text(document, study.audit):
            say(line)
    if altered:
        raise altered
    study.require_trust()
    if study.audit:
        verdicts.require_confirmed(study.audit.verdict)


@click.command()
@click.argument("pdf", metavar="PDF or ZIP", type=click.Path(path_type=Path))
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@signer_option
@key_option
@pin_option
def extract(
    pdf: Path, folder: Path, signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Verify a report, a plan or a package, then unpack the study that it carries."""
    from prereg.verify import published, verification

    study, altered = published.extract(
        pdf, folder, verification.Expectations(verification.signers(signers, key), registration)
    )
    sealed = study.plan or study.report
    if altered:
        say(
            f"The pages of {pdf} are not the author's, but the study inside it is intact, and is now in {folder}."
        )
        say(
            f"The {sealed.seal.predicate.kind} as its author sealed it is {folder / 'results' / sealed.seal.name}."
            if sealed
            else "The report as its author sealed it cannot be recovered from this file."
        )
    else:
        say(f"Verified, and unpacked into {folder}.")
    say(f"{len(study.not_checked)} signed files travel as a hash only.")


@click.command()
@click.argument("words", metavar="[DIR, PDF or ZIP] ID", nargs=-1, required=True)
@signer_option
@key_option
@pin_option
def explain(
    words: tuple[str, ...], signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Trace one number to its table, row, code and signatures."""
    from prereg.verify import published, verification
    from prereg.verify.explain import explain as trace

    if len(words) > 2:
        raise click.UsageError("Give one id, after the folder, the PDF or the ZIP.")
    expected = verification.Expectations(verification.signers(signers, key), registration)
    with published.opened(Path(words[0] if words[1:] else "."), expected) as study:
        study.require_trust()
        for line in trace(study, words[-1]):
            say(line)


ALL = (verify, extract, explain)
