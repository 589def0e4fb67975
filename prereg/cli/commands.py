"""The ``prereg`` command. It parses and prints; its imports wait until a subcommand needs them."""

import atexit
import dataclasses
import gc
import json
import signal
import sys
from pathlib import Path
from typing import Any

import click

from prereg.cli.options import (
    folder_argument,
    jobs_option,
    key_option,
    pin_option,
    shard_option,
    signer_option,
    target_argument,
    timeout_option,
)
from prereg.errors import BadInput, PreregError
from prereg.step import Shard
from prereg.terminal import progress, say

_SECTIONS = {
    "To run your own study, in this order": ("init", "pilot", "sign", "run", "report"),
    "Further steps for an author": ("amend", "timestamp", "export", "challenge"),
    "To check someone's report": ("verify", "audit", "explain", "extract"),
}


def _as_sentence(error: PreregError | OSError) -> PreregError:
    if isinstance(error, PreregError):
        return error
    place = f" ({error.filename})" if error.filename else ""
    if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError):
        return BadInput(f"{error.strerror}{place}. Check the path and its permissions.")
    return PreregError(
        f"{error.strerror or error}{place}. Put that right, and run the command again to resume."
    )


def _refuse_repeated_options(command: click.Command, context: click.Context, words: list[str]) -> None:
    """click would keep the last value of an option, and drop the others without a word."""
    _, rest, given = command.make_parser(context).parse_args(words)
    for option in given:
        if (
            isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
            and given.count(option) > 1
        ):
            raise click.UsageError(
                f"{option.opts[-1]} is given more than once, and takes one value.", context
            )
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        _refuse_repeated_options(inner, click.Context(inner, context, rest[0]), rest[1:])


class _Commands(click.Group):
    """Adds the subcommands that other packages offer, and turns errors into sentences and exit codes."""

    def _offered(self) -> Any:
        from importlib.metadata import distribution

        return distribution("prereg-verifier").entry_points.select(group="prereg.commands")

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *sorted(self._offered().names)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        grouped = {name for names in _SECTIONS.values() for name in names}
        others = tuple(name for name in self.list_commands(ctx) if name not in grouped)
        for heading, names in (*_SECTIONS.items(), ("Statistics on your own files", others)):
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(heading):
                formatter.write_dl(
                    [(name, command.get_short_help_str(200)) for name, command in commands if command]
                )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((point.load() for point in self._offered().select(name=cmd_name)), None)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeated_options(command, click.Context(command, ctx, name), list(rest))
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except KeyboardInterrupt:
            error = PreregError("Interrupted. Run the command again to resume.")
        except (PreregError, OSError) as raised:
            error = _as_sentence(raised)
        say(error.message, error=True, colour="red")
        for detail in error.details:
            say(f"  {detail}", error=True)
        sys.exit(error.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="prereg-verifier")
def main() -> None:
    """Preregistered simulation studies that a stranger can check.

    Exit codes: 0 verified or done; 1 the evidence does not hold, or a step failed; 2 bad usage or
    unreadable input; 3 intact, but signed by a key that you do not trust; 4 an audit is inconclusive.
    """
    # Looking for cycles among what is being imported, and again at exit, took a tenth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


@main.command()
@folder_argument
@key_option
def sign(folder: Path, key: Path | None) -> None:
    """Register the study: sign its protocol and code, before any result."""
    from prereg.cli import summary
    from prereg.folder import keyring
    from prereg.run import register

    is_new = key is None and not keyring.default_path().exists()
    for line in summary.of_signing(register.sign(folder, key)):
        say(line)
    if is_new and keyring.default_path().exists():
        say(
            "Made your signing key: prereg/id_ed25519, in your configuration folder. Keep a copy, and keep it secret."
        )


@main.command()
@folder_argument
@click.option("-m", "--message", "reason", metavar="REASON", required=True, help="Why the study changes.")
@key_option
def amend(folder: Path, reason: str, key: Path | None) -> None:
    """Sign a change to a registered study, with your reason."""
    from prereg.cli import summary
    from prereg.run import register

    for line in summary.of_signing(register.amend(folder, reason, key)):
        say(line)


@main.command()
@folder_argument
@click.option(
    "--url",
    required=True,
    help="A time-stamping service: its address (RFC 3161), or digicert, identrust or sigstore.",
)
def timestamp(folder: Path, url: str) -> None:
    """Have a third party date the newest registration."""
    from prereg.run import timestamping

    done = timestamping.stamp(folder, url)
    say(f"{done.path} dates the registration {done.stamp.time:%Y-%m-%d %H:%M:%S} UTC.")
    if not done.is_new:
        say(
            f"It was there already, so {url} was not asked. Until a run names it, you may delete it and stamp again."
        )
    if done.stamp.authority is None:
        say("This authority's root is not pinned here. Auditors need it from the authority, for --tsa-root.")
    if done.missed_by_the_run:
        say("The newest run started without the stamp, so the stamp does not count for its results.")


@main.command()
@folder_argument
@jobs_option
@timeout_option
@click.option(
    "--scheduler", metavar="ADDRESS", help="Compute the replications of sim.simulate on this Dask cluster."
)
@shard_option
@click.option(
    "--start-shards", is_flag=True, help="Only sign the start of an attempt, so that its shards need no key."
)
@key_option
@signer_option
@click.option(
    "--beacon",
    metavar="SOURCE",
    help="If the seed is a round of the public beacon: that round's file, a relay's address, or 'download'.",
)
@click.option(
    "--challenge",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="If the protocol promises a challenge: the file from `prereg challenge reveal`.",
)
def run(
    folder: Path,
    jobs: int | None,
    timeout: float | None,
    scheduler: str | None,
    shard: Shard | None,
    start_shards: bool,
    key: Path | None,
    signers: tuple[str, ...],
    beacon: str | None,
    challenge: Path | None,
) -> None:
    """Run the signed study, or resume it, and sign its results."""
    from prereg.cli import run_summary
    from prereg.run import runner, shards
    from prereg.run.execution import Resources
    from prereg.run.starting import Request
    from prereg.verify import verification

    if sum(map(bool, (scheduler, shard, start_shards))) > 1:
        raise click.UsageError("Give only one of --scheduler, --shard and --start-shards.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resources = Resources(jobs, timeout, scheduler)
    request = Request(folder, verification.signers(signers, key), key, resources, beacon, challenge)
    done: run_summary.Done
    if start_shards:
        done = shards.start(request)
    else:
        with progress() as watch:
            done = shards.compute(request, shard, watch) if shard else runner.run(request, watch)
    for line in run_summary.lines(done):
        say(line)


@main.command()
@target_argument
@signer_option
@key_option
@pin_option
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
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def verify(
    target: Path,
    signers: tuple[str, ...],
    key: Path | None,
    registration: str | None,
    roots: tuple[Path, ...],
    certificate: Path | None,
    auditors: tuple[str, ...],
    challengers: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check that nothing changed since it was signed; runs none of the author's code."""
    from prereg.cli import summary, verdicts
    from prereg.folder import keyring
    from prereg.verify import published, verification

    try:
        expected = verification.Expectations(
            verification.signers(signers, key),
            registration,
            roots,
            challengers=keyring.named_fingerprints(challengers),
        )
        if certificate:
            expected = dataclasses.replace(
                expected, certificate=certificate, auditors=verification.signers(auditors, key)
            )
        with published.salvaged(target, expected) as (study, altered):
            document = summary.of_verification(study, altered)
    except (PreregError, OSError) as raised:
        if as_json:
            error = _as_sentence(raised)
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


@main.command()
@click.argument("pdf", type=click.Path(path_type=Path))
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@signer_option
@key_option
@pin_option
def extract(
    pdf: Path, folder: Path, signers: tuple[str, ...], key: Path | None, registration: str | None
) -> None:
    """Verify a report, then unpack the study that it carries."""
    from prereg.verify import published, verification

    study, altered = published.extract(
        pdf, folder, verification.Expectations(verification.signers(signers, key), registration)
    )
    if altered:
        say(
            f"The pages of {pdf} are not the author's, but the study inside it is intact, and is now in {folder}."
        )
        say(
            f"The report as its author sealed it is {folder / 'results/report.pdf'}."
            if study.report
            else "The report as its author sealed it cannot be recovered from this file."
        )
    else:
        say(f"Verified, and unpacked into {folder}.")
    say(f"{len(study.not_checked)} signed files travel as a hash only.")


@main.command()
@click.argument("words", metavar="[DIR or PDF] ID", nargs=-1, required=True)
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
        raise click.UsageError("Give one id, after the folder or the PDF.")
    expected = verification.Expectations(verification.signers(signers, key), registration)
    with published.opened(Path(words[0] if words[1:] else "."), expected) as study:
        study.require_trust()
        for line in trace(study, words[-1]):
            say(line)
