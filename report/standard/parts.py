"""The parts of the standard report, which any template may also call."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from markupsafe import Markup, escape

from prereg.tables import NoSuchTable, Table, simulations
from prereg.tables.simulations import Standard
from report.citing.ledger import Ledger
from report.citing.prose import Prose
from report.citing.subject import Subject
from report.drawing import labels
from report.standard import comparisons
from report.standard.naming import Naming
from report.standard.plots import Plots
from report.typesetting import typeset
from report.typesetting.floats import Floats

CALLS = (
    "failure_counts",
    "measures",
    "plot",
    "amendments",
    "warning_counts",
    "differences",
    "sensitivity",
    "timing",
)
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
_MOST_PLOTTED = 3  # measures, of a study with no estimate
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

    In each, ``of`` names a simulation; it is left out where the study has one. ``estimand`` narrows a part to one
    of the simulation's estimands. A part whose table the study lacks is empty.
    """

    def __init__(self, subject: Subject, ledger: Ledger, prose: Prose, floats: Floats) -> None:
        self._subject, self._ledger, self._prose, self._floats = subject, ledger, prose, floats
        self._sets = simulations.sets(subject.tables)
        self._designs: dict[str, Naming] = {}

    def outline(self) -> dict[str, object]:
        """What a template may know of the simulations: their shape, and none of their results."""
        own = simulations.names(self._subject.tables)
        shapes = [
            self._shape(name, simulation)
            | {"estimands": [self._shape(part.estimand, part) for part in simulation.by_estimand()]}
            for name, simulation in self._sets.items()
        ]
        others = [
            name
            for name in self._subject.tables.names
            if name not in own and not name.startswith("by_condition/")
        ]
        return {"simulations": shapes, "other_tables": others}

    def _shape(self, name: str | None, simulation: Standard) -> dict[str, object]:
        measures, tests = simulation.levels("measure"), list(simulation.rejections())
        own = [measure for measure in measures if measure not in HEADINGS and measure not in tests]
        if "empse" in measures:
            plotted = [
                "bias" if "bias" in measures else "thetamean",
                "cover" if "cover" in measures else "empse",
            ]
            plotted += tests[:1]
        else:
            plotted = [*tests[:1], *own][:_MOST_PLOTTED]
        return {
            "name": name,
            "heading": self._prose.hold(escape(self._ledger.assessment.names.inline(name or ""))),
            "conditions": len(simulation.levels("condition")),
            "methods": len(simulation.levels("method")),
            "measures": measures,
            "tests": tests,
            "own_measures": own,
            "plotted": plotted,
        }

    def failure_counts(self, of: str = "", estimand: str | None = None) -> str:
        simulation = self._set(of, estimand)
        source = self._ledger.table(simulation.failures.name)
        rows, caption = simulation.places(source), "Replications that failed, by method and cause."
        failing = [place for place in rows if source.rows[place]["failed"] != "0"]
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

    def measures(
        self, caption: str, names: list[str], of: str = "", id: str | None = None, estimand: str | None = None
    ) -> str:
        """A table of those of these measures that the study has."""
        simulation = self._set(of, estimand)
        source = self._ledger.table(simulation.performance.name)
        rows = _with_values(source, simulation.rows(*names))
        words = self._prose.text(caption)
        for reference in sorted({source.rows[row]["reference"] for row in rows} - {""}):
            words += f" The gain in precision is over {self._ledger.name(reference)}."
        value = [typeset.TableColumn("value", Markup())]
        return self._table(simulation, source, rows, value, "measure", words, id) if rows else ""

    def warning_counts(self, of: str = "", estimand: str | None = None) -> str:
        simulation = self._set(of, estimand)
        source, rows = self._further(simulation, simulations.WARNINGS)
        columns = [
            typeset.TableColumn(name, escape(name.capitalize())) for name in ("attempted", "warned", "kinds")
        ]
        caption = Markup(
            "Replications in which a method warned. A warning alone is no failure: the answer is used unless the method also failed."
        )
        return self._table(simulation, source, rows, columns, None, caption, None) if rows else ""

    def differences(self, of: str = "", estimand: str | None = None) -> str:
        simulation = self._set(of, estimand)
        source, rows = self._further(simulation, simulations.DIFFERENCES)
        if not (rows := _with_values(source, rows)):
            return ""
        references = dict.fromkeys(self._ledger.name(source.rows[row]["reference"]) for row in rows)
        caption = Markup("Paired differences: each method less {}, on the data sets where both succeeded.")
        value = [typeset.TableColumn("value", Markup())]
        return self._table(
            simulation, source, rows, value, "measure", caption.format(" or ".join(references)), None
        )

    def sensitivity(self, of: str = "", estimand: str | None = None) -> str:
        """The measures again where methods fail, and whether that changes their order."""
        simulation = self._set(of, estimand)
        source, every = self._further(simulation, simulations.SENSITIVITY)
        parts, value = [], [typeset.TableColumn("value", Markup())]
        for basis, words in comparisons.BASES.items():
            if rows := _with_values(source, [row for row in every if source.rows[row]["basis"] == basis]):
                design = self._design(simulation)
                sentence = comparisons.ranking(
                    [source.rows[row] for row in rows],
                    basis,
                    partial(self._heading, simulation.rejections()),
                    partial(design.in_full, "condition"),
                )
                caption = escape(f"The measures again, {words}.")
                parts += [
                    self._prose.hold(sentence),
                    self._table(simulation, source, rows, value, "measure", caption, None),
                ]
        return "".join(parts)

    def timing(self, of: str = "") -> str:
        simulation = self._set(of)
        source, rows = self._further(simulation, simulations.TIMING)
        columns = [typeset.TableColumn("seconds", Markup("Seconds"))]
        caption = Markup("Each method’s mean run time on one data set.")
        return self._table(simulation, source, rows, columns, None, caption, None) if rows else ""

    def plot(
        self,
        kind: str,
        measure: str = "cover",
        of: str = "",
        id: str | None = None,
        estimand: str | None = None,
    ) -> str:
        if kind not in _CAPTIONS:
            raise ValueError(f"there is no plot {kind!r}; use {', '.join(_CAPTIONS)}")
        simulation, *others = self._set(of, estimand).by_estimand()
        if others:
            raise ValueError("the simulation has several estimands; name one with `estimand=`")
        heading = self._heading(simulation.rejections(), measure)
        source = self._ledger.table(simulation.performance.name)
        if measure in simulation.levels("measure") and not any(
            source.rows[row]["value"] for row in simulation.rows(measure)
        ):
            told = Markup("<p>{} cannot be plotted: too few replications succeeded.</p>")
            return self._prose.hold(told.format(heading))
        design = self._design(simulation)
        plots = Plots(self._ledger, simulation, design, "cover" if kind == "zip" else measure, heading)
        tables, zipped = self._subject.tables, simulation.prefix + simulations.ZIP
        if kind == "zip" and not (tables.has(zipped) and simulation.places(tables[zipped])):
            return self._prose.hold(Markup("<p>The conditions chosen for the zip plot have no interval.</p>"))
        if kind == "zip":
            source = self._ledger.table(zipped)
        drawing = plots.zip(source) if kind == "zip" else getattr(plots, kind)()
        words = _CAPTIONS[kind].format(heading) + self._of_estimand(simulation)
        if plots.left_out:
            words += f" Methods that do not fit: {plots.left_out}."
        id = id or "-".join(filter(None, (of, simulation.estimand, kind, measure)))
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

    def _set(self, name: str, estimand: str | None = None) -> Standard:
        if name not in self._sets:
            raise NoSuchTable(f"neither sim.simulate nor `prereg summarise` wrote results/tables/{name}")
        if estimand is None:
            return self._sets[name]
        parts = {part.estimand: part for part in self._sets[name].by_estimand()}
        if estimand not in parts:
            raise ValueError(f"the simulation has no estimand {estimand!r}")
        return parts[estimand]

    def _further(self, simulation: Standard, kind: str) -> tuple[Table, list[int]]:
        """A table that only some studies have, with this estimand's rows; there are none if it is absent."""
        table = simulation.further(self._subject.tables, kind)
        if table is None:
            return simulation.performance, []
        return self._ledger.table(table.name), simulation.places(table)

    def _of_estimand(self, simulation: Standard) -> str:
        return f" Estimand: {self._ledger.name(simulation.estimand)}." if simulation.estimand else ""

    def _design(self, simulation: Standard) -> Naming:
        if simulation.prefix not in self._designs:
            self._designs[simulation.prefix] = Naming(
                self._ledger, self._floats, replace(simulation, estimand=None)
            )
        return self._designs[simulation.prefix]

    def _heading(self, tests: Mapping[str, str], measure: str) -> str:
        if measure in tests:
            return f"Rejection rate at {tests[measure]}"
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
        caption += self._of_estimand(simulation)
        who = ["method"]
        if simulation.estimand is None and simulations.has_estimands(simulation.performance):
            who = [name for name in (simulations.ESTIMAND, "method") if name in source.columns]
        lines = len({tuple(source.rows[row][name] for name in ("condition", *who)) for row in rows})
        if lines > _MOST_LINES:
            told = Markup(
                "<p>{} These are too many to print; <code>prereg export</code> gives them from <code>{}.csv</code>.</p>"
            )
            return self._prose.hold(told.format(caption, source.name))
        design = self._design(simulation)
        has_factors = (
            source.name in (simulation.performance.name, simulation.failures.name) or not design.factors
        )
        where = design.factors if has_factors else ["condition"]
        before, keys, numbers = design.constants(), design.columns([*where, *who]), None
        if design.factors and typeset.width_of_keys(self._ledger, source, rows, keys) > _MOST_FOR_KEYS:
            keys, numbers = design.columns(["condition", *who]), design.numbers["condition"]
            before += design.key("condition", (source.rows[row]["condition"] for row in rows))
        parts = typeset.typeset(
            self._ledger,
            source,
            rows,
            keys,
            columns,
            across,
            partial(self._heading, simulation.rejections()),
            repeat_keys=True,
            numbers=numbers,
        )
        return self._prose.hold(
            before + typeset.captioned(self._floats, source, caption, parts, id, lines > 16)
        )


def _with_values(source: Table, rows: list[int]) -> list[int]:
    """These rows, less those of any measure that has no value in them."""
    valued = {source.rows[row]["measure"] for row in rows if source.rows[row]["value"]}
    return [row for row in rows if source.rows[row]["measure"] in valued]
