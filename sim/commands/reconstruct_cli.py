"""``prereg reconstruct``. It parses and prints; its imports wait until it runs."""

import os
from pathlib import Path
from typing import Any

import click

from prereg.terminal import say


def _by_name(kind: Any) -> Any:
    def parse(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
        values = {}
        for pair in pairs:
            # A name may hold the sign too, as in "Age>=65", and so may a path.
            cuts = [(pair[:at].strip(), pair[at + 1 :]) for at, c in enumerate(pair) if c == "="]
            name, value = next(
                (cut for cut in cuts if os.path.exists(cut[1].partition("::")[0])),
                cuts[-1] if cuts else ("", ""),
            )
            if not name or not value or not name.isprintable():
                raise click.BadParameter(f"write {pair!r} as {option.metavar}")
            if name in values:
                raise click.BadParameter(f"{name!r} is given twice; give each arm once")
            values[name] = kind.convert(value, option, context)
        return values

    return parse


_PATH = click.Path(path_type=Path)
_COUNTS = _by_name(click.IntRange(0, 10**9))


@click.command()
@click.option(
    "--arm",
    "arms",
    metavar="NAME=CURVE.csv",
    multiple=True,
    required=True,
    callback=_by_name(_PATH),
    help="An arm's name, and a file of its curve's points: time and survival. The file may hold all the curves, under the arms' names. Repeat it for each arm; the others are compared with the first.",
)
@click.option(
    "--at-risk",
    metavar="TABLE.csv",
    type=_PATH,
    help="The risk table: a column of times, and for each arm a column of numbers at risk, under its name; or a row of times and a row for each arm, as journals print it.",
)
@click.option(
    "--size",
    "sizes",
    metavar="NAME=N",
    multiple=True,
    callback=_COUNTS,
    help="An arm's number of patients, if there is no risk table; or to confirm the table's first count.",
)
@click.option(
    "--events",
    metavar="NAME=N",
    multiple=True,
    callback=_COUNTS,
    help="An arm's total number of events, if the paper gives it.",
)
@click.option(
    "--corners",
    metavar="NAME=foot|top",
    multiple=True,
    callback=_by_name(click.Choice(["foot", "top"], case_sensitive=False)),
    help="Which corner of each step you clicked: its top, before the drop, or its foot, after it. Needed if the points leave it in doubt.",
)
@click.option(
    "--out",
    metavar="PATIENTS.csv",
    type=_PATH,
    required=True,
    help="The file to write, with time, event and arm for each patient.",
)
@click.option(
    "--published-hr",
    metavar="X",
    type=float,
    help="The paper's hazard ratio, second arm against first, to compare with.",
)
@click.option(
    "--plot", metavar="FILE", type=_PATH, help="Draw the result over the input: .png, .svg or .pdf."
)
@click.option(
    "--method",
    type=click.Choice(["search", "guyot"]),
    default="search",
    help="search, the default, meets the table and totals exactly; guyot is the algorithm of Guyot and others (2012).",
)
def reconstruct(
    arms: dict[str, Path],
    at_risk: Path | None,
    sizes: dict[str, int],
    events: dict[str, int],
    corners: dict[str, str],
    out: Path,
    published_hr: float | None,
    plot: Path | None,
    method: str,
) -> None:
    """Rebuild patient data from Kaplan-Meier curves.

    Give the points that you read off a published figure, and the numbers at risk printed under it. It writes
    a row for each patient, and prints each arm's median and restricted mean survival time (RMST).
    """
    from prereg import atomic
    from sim import reading
    from sim.commands import reconstruct_text
    from sim.curves.reconstruct import reconstruct as rebuild

    if published_hr is not None and not (0 < published_hr < float("inf") and len(arms) == 2):
        raise click.BadParameter("give a positive number, and exactly two arms", param_hint="--published-hr")
    inputs = [file for path in (*arms.values(), at_risk) if path for file in reading.files_of(path)]
    _check_output("--out", out, inputs)
    if plot:
        from sim.commands import plotting, reconstruct_plot

        plotting.file_format(plot)
        _check_output("--plot", plot, [*inputs, out])

    trial = rebuild(arms, at_risk, sizes=sizes, events=events, corners=corners, method=method)
    files = {out: trial.to_csv().encode()}
    if plot:
        files[plot] = reconstruct_plot.draw(trial, plot)
    for path, content in files.items():
        atomic.write(path, content)
    for line in reconstruct_text.lines(trial, published_hr):
        say(line)
    say()
    say(f"Wrote {' and '.join(map(str, files))}.")


def _check_output(option: str, path: Path, others: list[Path]) -> None:
    if path.exists() and not path.is_file():  # a rename would replace a device
        raise click.BadParameter(f"{path} is not a regular file; name one", param_hint=option)
    for other in others:
        same = path.exists() and other.exists() and path.samefile(other)
        if same or os.path.realpath(path) == os.path.realpath(other):
            raise click.BadParameter(f"it would overwrite {other}; choose another name", param_hint=option)
