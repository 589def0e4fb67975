"""What the standard report says of the measures that are computed again where methods fail."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from report.standard.simulation import Simulation

BASES = {
    "common": "on only the data sets where every method succeeded",
    "fallback": "with the registered fallback’s answer wherever a method failed",
}
_MOST_NAMED, _LONGEST = (
    4,
    120,
)  # conditions and their characters, for each measure; past these they are counted


def ranking(rows: Sequence[Mapping[str, str]], basis: str, simulation: Simulation) -> Markup:
    """The sentence that says for which measures, and where, these rows of ``sensitivity`` reorder the methods."""
    changed: dict[str, dict[str, None]] = {}
    for row in rows:
        if row["ranking"] == "changed":
            changed.setdefault(row["measure"], {})[row["condition"]] = None
    if not changed:
        return Markup("<p>Computed {}, no measure changes the order of the methods.</p>").format(BASES[basis])
    told = []
    for measure, where in changed.items():
        names = "; ".join(simulation.naming.in_full("condition", name) for name in list(where)[:_MOST_NAMED])
        if len(where) > _MOST_NAMED or len(names) > _LONGEST:
            names = f"in {len(where):,} condition{'s' if len(where) > 1 else ''}"
        told.append(simulation.heading(measure) + ("" if names == "all" else f" ({names})"))
    sentence = Markup(
        "<p>Computed {}, these measures <strong>change the order of the methods</strong>: {}.</p>"
    )
    return sentence.format(BASES[basis], ", ".join(told))
