"""The sizes that the tables of ``simulate`` can reach, known before its first replication."""

from collections.abc import Mapping, Sequence

from prereg import step
from prereg.tables import BY_CONDITION
from prereg.tables.simulations import DIFFERENCES, FAILURES, PERFORMANCE, SENSITIVITY, TIMING, WARNINGS, ZIP
from sim.engine import table_limits
from sim.engine.table_limits import Size
from sim.measures.comparison import CENTILES, ORDER
from sim.simulation import further_tables, standard_tables


def require_room(
    campaign: str,
    design: Mapping[str, Mapping[str, str]],
    methods: Sequence[str],
    replications: int,
    own: Sequence[str],
    reference: str,
    *,
    has_fallback: bool,
) -> None:
    """Refuse a study whose tables could not be read.

    Every method is taken to have every measure, and to fail and to warn in every condition.
    """
    if not table_limits.applies() or not (folder := step.given().folder):
        return
    names, factors = list(design), list(design.values())
    measures = [name for name in (*ORDER, *own) if name != "relprec" or len(methods) > 1]
    zipped, ranks = standard_tables.zipped_among(len(names)), min(replications, CENTILES)

    keys = [Size.line([name, *labels.values()]) for name, labels in zip(names, factors, strict=True)]
    cells = _crossed(keys, [Size.line([method]) for method in methods])
    # After a measure's name come four numbers, a note, a target and the reference.
    rest = [Size.line([name, "", "0.95", reference if name == "relprec" else ""], 4) for name in measures]
    intervals = _crossed(
        [Size.line([names[place]]) for place in zipped], [Size.line([m], 3) for m in methods]
    )
    header = Size.line(["condition", *factors[0]])
    short = [Size.line([name]) for name in names]
    labels = [Size.line([method]) for method in methods]
    paired = [*further_tables.PAIRED, *own] if len(methods) > 1 else []
    bases = 2 if has_fallback else 1
    again = [*further_tables.REPEATED, *own] * bases if len(methods) > 1 else []
    further = {
        DIFFERENCES: _crossed([_crossed(keys, labels[1:])], [Size.line([reference, m], 2) for m in paired]),
        SENSITIVITY: _crossed(
            [_crossed(short, labels)], [Size.line(["fallback", m, "", "changed"], 2) for m in again]
        ),
        WARNINGS: _crossed([_crossed(short, labels)], [Size.line([""], 2)]),
        TIMING: _crossed(short, [Size.line([method], 2) for method in methods]),
    }
    headers = {
        DIFFERENCES: header + Size(0, 5, 40),
        SENSITIVITY: Size(1, 8, 60),
        WARNINGS: Size(1, 5, 50),
        TIMING: Size(1, 4, 40),
    }
    standard_tables.require_readable(
        {
            PERFORMANCE: _crossed([cells], rest) + header + Size(0, 9, 70),
            FAILURES: _crossed([cells], [Size.line([""], 2)]) + header + Size(0, 4, 40),
            ZIP: intervals * ranks + Size(1, 5, 40),
        }
        | {name: size + headers[name] for name, size in further.items() if size.rows}
    )

    # For each method: its failures, their causes, its counts of intervals and of pairs, and each measure with its error.
    numbers, drawn = len(methods) * (4 + 2 * len(measures)), len(methods) * (1 + 2 * ranks)
    numbers += 2 * len(paired) * (len(methods) - 1) + (2 * len(again) + 2) * len(methods)
    rows = sum((Size.line([name], 1 + numbers) for name in names), Size()) + Size(0, drawn, drawn) * len(
        names
    )
    heading = Size(1, 2 + numbers + drawn, (numbers + drawn) * (max(map(len, methods)) + 20))
    table_limits.require(
        {f"{BY_CONDITION}/{campaign}": rows + heading + Size(0, 0, 16 * drawn) * len(zipped)},
        table_limits.cells_in((folder / "results" / "tables" / BY_CONDITION).glob("*.csv")),
    )


def _crossed(left: Sequence[Size], right: Sequence[Size]) -> Size:
    """The table in which each row on the left is continued by each row on the right."""
    a, b = sum(left, Size()), sum(right, Size())
    return Size(a.rows * b.rows, a.cells * b.rows + b.cells * a.rows, a.length * b.rows + b.length * a.rows)
