"""What the standard report says of the measures that are computed again where methods fail."""

from collections.abc import Callable, Mapping, Sequence

from markupsafe import Markup

BASES = {
    "common": "on only the data sets where every method succeeded",
    "fallback": "with the registered fallback’s answer wherever a method failed",
}
_MOST_NAMED = 4  # conditions, for each measure


def ranking(
    rows: Sequence[Mapping[str, str]],
    basis: str,
    heading: Callable[[str], str],
    condition: Callable[[str], str],
) -> Markup:
    """The sentence that says for which measures, and where, these rows of ``sensitivity`` reorder the methods."""
    changed: dict[str, dict[str, None]] = {}
    for row in rows:
        if row["ranking"] == "changed":
            changed.setdefault(row["measure"], {})[row["condition"]] = None
    if not changed:
        return Markup("<p>Computed {}, no measure changes the order of the methods.</p>").format(BASES[basis])
    told = []
    for measure, where in changed.items():
        names = [condition(name) for name in list(where)[:_MOST_NAMED]]
        if len(where) > _MOST_NAMED:
            names.append("and others")
        told.append(heading(measure) + ("" if names == ["all"] else f" ({'; '.join(names)})"))
    sentence = Markup(
        "<p>Computed {}, these measures <strong>change the order of the methods</strong>: {}.</p>"
    )
    return sentence.format(BASES[basis], ", ".join(told))
