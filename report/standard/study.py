"""The simulations of a study, and which of them gives the first page its figure."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from prereg import rules
from prereg.protocol import legibility
from prereg.protocol.report_settings import LeadFigure
from prereg.tables import NoSuchTable, simulations
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.standard import choice
from report.standard.naming import Naming
from report.standard.simulation import Simulation
from report.typesetting.floats import Floats

REGISTERED = " The author registered this choice."


class Lead(NamedTuple):
    """The first page's figure, with what its caption must say of how it was chosen."""

    simulation: Simulation
    chart: choice.Chart
    remark: str


class Study:
    def __init__(self, subject: Subject, ledger: Ledger, floats: Floats) -> None:
        self._subject, self._ledger, self._floats = subject, ledger, floats
        self._sets = simulations.sets(subject.tables)
        self.names = sorted(self._sets)
        self._parts: dict[str, dict[str | None, Simulation]] = {}

    def estimands(self, name: str) -> list[str | None]:
        """A simulation's estimands; only None, if it names none."""
        return [label for label in self._of(name) if label is not None] or [None]

    def simulation(self, name: str, estimand: str | None = None) -> Simulation:
        if estimand not in self._of(name):
            raise ValueError(f"the simulation has no estimand {estimand!r}")
        return self._of(name)[estimand]

    def only(self, name: str, estimand: str | None) -> Simulation:
        """One estimand, which need not be named if there is no other."""
        first, *others = self.estimands(name) if estimand is None else [estimand]
        if others:
            raise ValueError("the simulation has several estimands; name one with `estimand=`")
        return self.simulation(name, first)

    @cached_property
    def lead(self) -> Lead | None:
        settings = self._subject.protocol.report
        asked = settings.figure or LeadFigure(show=settings.template is None)
        if not asked.show or not self.names:
            return None
        try:
            return self._lead(asked, "" if asked == LeadFigure() else REGISTERED)
        except (choice.Unavailable, rules.RuleError) as error:
            return self._lead(LeadFigure(), f" This stands in for the registered figure, since {error}.")

    def _lead(self, asked: LeadFigure, remark: str) -> Lead | None:
        name = self.names[0] if asked.simulation is None else asked.simulation
        choice.require([name], self.names, "simulation")
        labels = self.estimands(name)
        choice.require(filter(None, [asked.estimand]), [label or "" for label in labels], "estimand")
        having = (e for e in labels if set(asked.measures) <= set(self.simulation(name, e).design.measures))
        simulation = self.simulation(name, asked.estimand or next(having, labels[0]))
        if name:
            remark = f" Simulation: {self._ledger.assessment.names.inline(name)}.{remark}"
        if asked.where != "True":
            remark = f" Only conditions where {legibility.quoted(rules.spelt(asked.where))}.{remark}"
        chart = choice.lead(simulation.design, asked)
        return Lead(simulation, chart, remark) if chart else None

    def _of(self, name: str) -> dict[str | None, Simulation]:
        """The whole simulation under None, and each estimand under its label."""
        if name not in self._sets:
            raise NoSuchTable(f"neither sim.simulate nor `prereg summarise` wrote results/tables/{name}")
        if name not in self._parts:
            tables = self._sets[name]
            naming, parts = Naming(self._ledger, self._floats, tables), tables.by_estimand()
            whole = Simulation(self._subject, self._ledger, self._floats, tables, naming)
            self._parts[name] = {None: whole} | {
                part.estimand: replace(whole, tables=part, among=len(parts)) for part in parts
            }
        return self._parts[name]
