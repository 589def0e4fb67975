"""Printing to a terminal or a pipe."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from prereg.step import Progress, Watcher


def printable(line: str) -> str:
    """The line with each unprintable character spelt out, so that it can neither hide nor reorder text."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in line)


def duration(seconds: float) -> str:
    """As "45 s" or "3 hours", and never less than a second."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def say(line: str = "", *, error: bool = False, colour: str | None = None) -> None:
    """Print one line. A study's own text cannot move the cursor, or begin a line of its own."""
    encoding = (sys.stderr if error else sys.stdout).encoding or "utf-8"
    click.secho(printable(line).encode(encoding, "backslashreplace").decode(encoding), err=error, fg=colour)


@contextmanager
def progress() -> Iterator[Watcher]:
    """Show a step's progress and the time left on a terminal, and nothing in a pipe."""
    if not sys.stderr.isatty():
        yield lambda step, progress: None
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

        def watch(step: str, progress: Progress | None) -> None:
            if step not in tasks:
                for task in tasks.values():
                    display.update(task, total=1, completed=1)
                tasks[step] = display.add_task(step, total=None)
            if progress:
                words = "".join(filter(str.isprintable, f"{step} {progress.label}".strip()))
                display.update(tasks[step], completed=progress.done, total=progress.total, description=words)

        yield watch
