"""Printing to a terminal or a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click


def say(line: str = "", *, error: bool = False, colour: str | None = None) -> None:
    """Print one line. A study's own text cannot move the cursor, or begin a line of its own."""
    safe = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in line)
    encoding = (sys.stderr if error else sys.stdout).encoding or "utf-8"
    click.secho(safe.encode(encoding, "backslashreplace").decode(encoding), err=error, fg=colour)


@contextmanager
def progress() -> Iterator[Callable[[str, str], None]]:
    """Show a step's progress and the time left on a terminal, and nothing in a pipe."""
    if not sys.stderr.isatty():
        yield lambda step, line: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, speed_estimate_period=90
    ) as display:
        tasks: dict[str, bars.TaskID] = {}

        def watch(step: str, line: str) -> None:
            if step not in tasks:
                for task in tasks.values():
                    display.update(task, total=1, completed=1)
                tasks[step] = display.add_task(step, total=None)
            match line.split(maxsplit=2):
                case [done, total, *label] if done.isdecimal() and total.isdecimal():
                    words = "".join(filter(str.isprintable, " ".join([step, *label])))
                    display.update(tasks[step], completed=int(done), total=int(total), description=words)

        yield watch
