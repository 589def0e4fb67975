"""The parts of the standard report, which any template may also call."""

from markupsafe import Markup, escape

from prereg.tables import simulations
from report.citing.ledger import Ledger
from report.citing.prose import Prose
from report.citing.subject import Subject
from report.standard import figures, sections, tables
from report.standard.study import Study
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
    "lead_figure",
    "references",
    "count",
    "standard_figures",
    "main_table",
    "failure_summary",
    "full_tables",
)
REFERENCES_PLACE = Markup('<div class="references-place"></div>')


class Parts:
    """The standard report's tables, plots and sentences.

    In each, ``of`` names a simulation; it is left out where the study has one. ``estimand`` narrows a part to one
    of the simulation's estimands. A part whose table the study lacks is empty.
    """

    def __init__(self, subject: Subject, ledger: Ledger, prose: Prose, floats: Floats) -> None:
        self._subject, self._ledger, self._prose = subject, ledger, prose
        self._study = Study(subject, ledger, floats)

    def outline(self) -> dict[str, object]:
        """What a template may know of the simulations: their shape, and none of their results."""
        own = simulations.names(self._subject.tables)
        shapes = [
            self._shape(name, name, None)
            | {"estimands": [self._shape(label, name, label) for label in self._study.estimands(name)]}
            for name in self._study.names
        ]
        others = [
            name
            for name in self._subject.tables.names
            if name not in own and not name.startswith("by_condition/")
        ]
        return {"simulations": shapes, "other_tables": others}

    def _shape(self, name: str | None, of: str, estimand: str | None) -> dict[str, object]:
        design = self._study.simulation(of, estimand).design
        tests, centre = list(design.tests), design.of_estimates
        return {
            "name": name,
            "heading": self._prose.hold(escape(self._ledger.assessment.names.inline(name or ""))),
            "conditions": len(design.conditions),
            "methods": len(design.methods),
            "measures": list(design.measures),
            "tests": tests,
            "own_measures": design.own_measures,
            "plotted": [centre[0], centre[-1], *tests[:1]]
            if centre
            else [*tests[:1], *design.own_measures][:3],
        }

    def lead_figure(self) -> str:
        """The place for the first page's figure, should that page have no room."""
        return self._prose.hold(sections.LEAD_PLACE)

    def references(self) -> str:
        """The place for the list of cited works."""
        return self._prose.hold(REFERENCES_PLACE)

    def count(self, what: str, of: str = "") -> str:
        """The number of a simulation's conditions or methods."""
        if what not in ("conditions", "methods"):
            raise ValueError(f"cannot count {what!r}; use 'conditions' or 'methods'")
        design = self._study.simulation(of).design
        return self._prose.hold(
            escape(f"{len(design.conditions if what == 'conditions' else design.methods):,}")
        )

    def standard_figures(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(sections.results(self._study, self._study.only(of, estimand)))

    def main_table(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(sections.main_table(self._study.only(of, estimand)))

    def failure_summary(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(sections.failures(self._study.only(of, estimand)))

    def full_tables(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(sections.full_tables(self._study.only(of, estimand)))

    def failure_counts(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(tables.failure_counts(self._study.simulation(of, estimand)))

    def measures(
        self, caption: str, names: list[str], of: str = "", id: str | None = None, estimand: str | None = None
    ) -> str:
        """A table of those of these measures that the study has."""
        simulation = self._study.simulation(of, estimand)
        return self._held(tables.measures(simulation, self._prose.text(caption), names, id))

    def warning_counts(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(tables.warning_counts(self._study.simulation(of, estimand)))

    def differences(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(tables.differences(self._study.simulation(of, estimand)))

    def sensitivity(self, of: str = "", estimand: str | None = None) -> str:
        return self._held(tables.sensitivity(self._study.simulation(of, estimand)))

    def timing(self, of: str = "") -> str:
        return self._held(tables.timing(self._study.simulation(of)))

    def plot(
        self,
        kind: str,
        measure: str = "cover",
        of: str = "",
        id: str | None = None,
        estimand: str | None = None,
    ) -> str:
        if kind not in figures.NAMED_PLOTS:
            raise ValueError(f"there is no plot {kind!r}; use {', '.join(figures.NAMED_PLOTS)}")
        simulation = self._study.only(of, estimand)
        id = id or "-".join(filter(None, (of, simulation.tables.estimand, kind, measure)))
        return self._held(figures.named_plot(simulation, kind, measure, id))

    def amendments(self) -> str:
        """The amendments' reasons, and the count of pilots; the appendix has the rest."""
        study = self._subject.study
        if study is None:
            return self._held(Markup("<p>This report belongs to no registration.</p>"))
        told = [
            f"Amended {'after a run had started' if change.after_a_run_started else 'before any run'}: {change.reason}"
            for record in study.chain.registrations
            if (change := record.predicate.amendment)
        ]
        told.append("The table of deviations says what changed." if told else "The protocol was not amended.")
        count, late = len(study.pilots), sum(pilot.after_registering for pilot in study.pilots)
        told.append(
            f"Pilots logged: {count}, of which {late} after registering." if count else "No pilot is logged."
        )
        return self._held(Markup().join(Markup("<p>{}</p>").format(line) for line in told))

    def _held(self, content: Markup) -> str:
        return self._prose.hold(content) if content else ""
