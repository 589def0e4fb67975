"""The ``prereg`` command. It parses and prints; its imports wait until a subcommand needs them."""

import atexit
import gc
import sys
from typing import Any

import click

from prereg.cli import checking_commands, running_commands, signing_commands
from prereg.errors import PreregError, as_sentence
from prereg.terminal import say

_SECTIONS = {
    "To run your own study, in this order": ("init", "pilot", "sign", "run", "report"),
    "Further steps for an author": ("plan", "timestamp", "status", "amend", "export", "package", "challenge"),
    "For several authors": ("key", "join"),
    "To check someone's report": ("verify", "audit", "explain", "extract", "endorse"),
}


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
            error = as_sentence(raised)
        say(error.message, error=True, colour="red")
        for detail in error.details:
            say(f"  {detail}", error=True)
        sys.exit(error.exit_code)


@click.group(
    cls=_Commands,
    commands=[*signing_commands.ALL, *running_commands.ALL, *checking_commands.ALL],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 verified or done; 1 the evidence does not hold, or a step failed; 2 bad usage or "
    "unreadable input; 3 intact, but signed by a key that you do not trust; 4 an audit is inconclusive.",
)
@click.version_option(package_name="prereg-verifier")
def main() -> None:
    """Preregistered simulation studies that a stranger can check."""
    # Looking for cycles among what is being imported, and again at exit, took a tenth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
