"""The sizes that the tables of ``simulate`` can reach, known before its first replication."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from prereg.tables import BY_CONDITION
from prereg.tables.simulations import FAILURES, PERFORMANCE, ZIP
from sim.engine import Campaign, table_limits
from sim.engine.table_limits import Size
from sim.measures.comparison import CENTILES, ORDER
from sim.simulation import standard_tables


def require_room(
    tables: Path, campaign: Campaign, factors: Sequence[Mapping[str, str]], own: Sequence[str], reference: str
) -> None:
    """Refuse a study whose tables could not be read. Every method is taken to have every measure."""
    if not table_limits.applies():
        return
    methods, names = list(campaign.methods), list(campaign.conditions)
    measures = [name for name in (*ORDER, *own) if name != "relprec" or len(methods) > 1]
    zipped, ranks = standard_tables.zipped_among(len(names)), min(campaign.replications, CENTILES)

    keys = [Size.line([name, *labels.values()]) for name, labels in zip(names, factors, strict=True)]
    cells = _crossed(keys, [Size.line([method]) for method in methods])
    # After a measure's name come four numbers, a note, a target and the reference.
    rest = [Size.line([name, "", "0.95", reference if name == "relprec" else ""], 4) for name in measures]
    intervals = _crossed(
        [Size.line([names[place]]) for place in zipped], [Size.line([m], 3) for m in methods]
    )
    header = Size.line(["condition", *factors[0]])
    standard_tables.require_readable(
        {
            PERFORMANCE: _crossed([cells], rest) + header + Size(0, 9, 70),
            FAILURES: _crossed([cells], [Size.line([""], 2)]) + header + Size(0, 4, 40),
            ZIP: intervals * ranks + Size(1, 5, 40),
        }
    )

    # For each method: its failures, their causes, its count of intervals, and each measure with its error.
    numbers, drawn = len(methods) * (3 + 2 * len(measures)), len(methods) * (1 + 2 * ranks)
    rows = sum((Size.line([name], 1 + numbers) for name in names), Size()) + Size(0, drawn, drawn) * len(
        names
    )
    heading = Size(1, 2 + numbers + drawn, (numbers + drawn) * (max(map(len, methods)) + 20))
    table_limits.require(
        {f"{BY_CONDITION}/{campaign.name}": rows + heading + Size(0, 0, 16 * drawn) * len(zipped)},
        table_limits.cells_in((tables / BY_CONDITION).glob("*.csv")),
    )


def _crossed(left: Sequence[Size], right: Sequence[Size]) -> Size:
    """The table in which each row on the left is continued by each row on the right."""
    a, b = sum(left, Size()), sum(right, Size())
    return Size(a.rows * b.rows, a.cells * b.rows + b.cells * a.rows, a.length * b.rows + b.length * a.rows)
