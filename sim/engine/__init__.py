"""Runs campaigns of replications on any executor, with results that do not depend on the schedule."""

from sim.engine.campaign import Campaign, Replications
from sim.engine.results import Results
from sim.engine.schedule import run
from sim.engine.seeds import generator

__all__ = ["Campaign", "Replications", "Results", "generator", "run"]
