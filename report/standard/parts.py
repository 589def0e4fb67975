"""The parts of the standard report, which any template may also call."""

from markupsafe import Markup, escape

from prereg.tables import NoSuchTable, Table, simulations
from prereg.tables.simulations import Standard
from report.citing.ledger import Ledger
from report.citing.prose import Prose
from report.citing.subject import Subject
from report.drawing import labels
from report.standard.naming import Naming
from report.standard.plots import Plots
from report.typesetting import typeset
from report.typesetting.floats import Floats

CALLS = ("failure_counts", "measures", "plot", "amendments")
HEADINGS = {
    "nsim": "Usable replications",
    "thetamean": "Mean estimate",
    "thetamedian": "Median estimate",
    "se2mean": "Mean variance",
    "se2median": "Median variance",
    "bias": "Bias",
    "rbias": "Relative bias",
    "empse": "Empirical SE",
    "mse": "Mean squared error",
    "relprec": "Gain in precision, %",
    "modelse": "Model SE",
    "relerror": "Error in model SE, %",
    "cover": "Coverage",
    "becover": "Bias-eliminated coverage",
    "power": "Rejection of zero",
}
_MOST_LINES = 240  # of a table; layout time is the limit
_MOST_FOR_KEYS = 0.62  # of the page's width; past it, conditions go by number
_CAPTIONS = {
    "lollipop": "{} of each method in each condition. Ticks bound the 95% Monte Carlo interval.",
    "nested_loop": "{} across all conditions, in nested loops. The steps below trace each factor through its levels.",
    "heat": "{} by condition and method.",
    "zip": (
        "{}: intervals at evenly spaced ranks of how nearly they miss the truth; those that miss are orange. At the "
        "nominal coverage, the colour would change at the dashed line. Up to six evenly spaced conditions are shown."
    ),
}


class Parts:
    """The standard report's tables, plots and sentences.

    In each, ``of`` names a simulation; it is left out where the study has one.
    """

    def __init__(self, subject: Subject, ledger: Ledger, prose: Prose, floats: Floats) -> None:
        self._subject, self._ledger, self._prose, self._floats = subject, ledger, prose, floats
        self._sets = simulations.sets(subject.tables)
        self._designs: dict[str, Naming] = {}

    def outline(self) -> dict[str, object]:
        """What a template may know of the simulations: their shape, and none of their results."""
        names = (simulations.PERFORMANCE, simulations.FAILURES, simulations.ZIP)
        own = {simulation.prefix + name for simulation in self._sets.values() for name in names}
        shapes = [
            {
                "name": name,
                "heading": self._prose.hold(escape(self._ledger.assessment.names.inline(name))),
                "conditions": len(simulation.levels("condition")),
                "methods": len(simulation.levels("method")),
                "measures": simulation.levels("measure"),
                "own_measures": [
                    measure for measure in simulation.levels("measure") if measure not in HEADINGS
                ],
            }
            for name, simulation in self._sets.items()
        ]
        others = [
            name
            for name in self._subject.tables.names
            if name not in own and not name.startswith("by_condition/")
        ]
        return {"simulations": shapes, "other_tables": others}

    def failure_counts(self, of: str = "") -> str:
        simulation = self._set(of)
        source = self._ledger.table(simulation.failures.name)
        failing = [place for place, row in enumerate(source.rows) if row["failed"] != "0"]
        rows, caption = list(range(len(source.rows))), "Replications that failed, by method and cause."
        if len(rows) > 24:
            if not failing:
                told = Markup(
                    "<p>Every method has zero failures in every condition; see <code>{}.csv</code>.</p>"
                )
                return self._prose.hold(told.format(source.name))
            rows, caption = failing, caption + " Every line that is left out has zero failures."
        columns = [
            typeset.TableColumn(name, escape(name.capitalize())) for name in ("attempted", "failed", "causes")
        ]
        return self._table(simulation, source, rows, columns, None, escape(caption), None)

    def measures(self, caption: str, names: list[str], of: str = "", id: str | None = None) -> str:
        """A table of those of these measures that the study has."""
        simulation = self._set(of)
        source, rows = self._ledger.table(simulation.performance.name), simulation.rows(*names)
        words = self._prose.text(caption)
        for reference in {source.rows[row]["reference"] for row in rows} - {""}:
            words += f" The gain in precision is over {self._ledger.name(reference)}."
        value = [typeset.TableColumn("value", Markup())]
        return self._table(simulation, source, rows, value, "measure", words, id) if rows else ""

    def plot(self, kind: str, measure: str = "cover", of: str = "", id: str | None = None) -> str:
        if kind not in _CAPTIONS:
            raise ValueError(f"there is no plot {kind!r}; use {', '.join(_CAPTIONS)}")
        simulation, heading = self._set(of), self._heading(measure)
        source = self._ledger.table(simulation.performance.name)
        if measure in simulation.levels("measure") and not any(
            source.rows[row]["value"] for row in simulation.rows(measure)
        ):
            told = Markup("<p>{} cannot be plotted: too few replications succeeded.</p>")
            return self._prose.hold(told.format(heading))
        design = self._design(simulation)
        plots = Plots(self._ledger, simulation, design, "cover" if kind == "zip" else measure, heading)
        if kind == "zip" and not self._subject.tables.has(simulation.prefix + simulations.ZIP):
            return self._prose.hold(Markup("<p>The conditions chosen for the zip plot have no interval.</p>"))
        if kind == "zip":
            source = self._ledger.table(simulation.prefix + simulations.ZIP)
        drawing = plots.zip(source) if kind == "zip" else getattr(plots, kind)()
        words = _CAPTIONS[kind].format(heading)
        if plots.left_out:
            words += f" Methods that do not fit: {plots.left_out}."
        id = id or "-".join(filter(None, (of, kind, measure)))
        if plots.linear_within:
            words += f" Beyond ±{labels.number(plots.linear_within)} the scale is logarithmic."
        before = design.constants()
        for named in design.numbered:
            if plots.named[named]:
                before += design.key(named, plots.named[named])
                words += f" The table of {named}s explains their numbers."
        return self._prose.hold(before + self._floats.figure(source, escape(words), drawing, id))

    def amendments(self) -> str:
        """The amendments' reasons, and the count of pilots; the appendix has the rest."""
        study = self._subject.study
        if study is None:
            return self._prose.hold(Markup("<p>This is a pilot, which belongs to no registration.</p>"))
        told = [
            f"Amended {'after a run had started' if change.after_a_run_started else 'before any run'}: {change.reason}"
            for record in study.chain.registrations
            if (change := record.predicate.amendment)
        ] or ["The protocol was not amended."]
        count, late = len(study.pilots), sum(pilot.after_registering for pilot in study.pilots)
        told.append(
            f"Pilots logged: {count}, of which {late} after registering." if count else "No pilot is logged."
        )
        return self._prose.hold(Markup().join(Markup("<p>{}</p>").format(line) for line in told))

    def _set(self, name: str) -> Standard:
        if name not in self._sets:
            raise NoSuchTable(f"neither sim.simulate nor `prereg summarise` wrote results/tables/{name}")
        return self._sets[name]

    def _design(self, simulation: Standard) -> Naming:
        if simulation.prefix not in self._designs:
            self._designs[simulation.prefix] = Naming(self._ledger, self._floats, simulation)
        return self._designs[simulation.prefix]

    def _heading(self, measure: str) -> str:
        return self._ledger.assessment.names.get(measure, HEADINGS.get(measure, measure))

    def _table(
        self,
        simulation: Standard,
        source: Table,
        rows: list[int],
        columns: list[typeset.TableColumn],
        across: str | None,
        caption: Markup,
        id: str | None,
    ) -> str:
        lines = len({(source.rows[row]["condition"], source.rows[row]["method"]) for row in rows})
        if lines > _MOST_LINES:
            told = Markup(
                "<p>{} These are too many to print; <code>prereg export</code> gives them from <code>{}.csv</code>.</p>"
            )
            return self._prose.hold(told.format(caption, source.name))
        design = self._design(simulation)
        before, keys, numbers = design.constants(), design.columns([*design.factors, "method"]), None
        if design.factors and typeset.width_of_keys(self._ledger, source, rows, keys) > _MOST_FOR_KEYS:
            keys, numbers = design.columns(["condition", "method"]), design.numbers["condition"]
            before += design.key("condition", (source.rows[row]["condition"] for row in rows))
        parts = typeset.typeset(
            self._ledger,
            source,
            rows,
            keys,
            columns,
            across,
            self._heading,
            repeat_keys=True,
            numbers=numbers,
        )
        return self._prose.hold(
            before + typeset.captioned(self._floats, source, caption, parts, id, lines > 16)
        )
