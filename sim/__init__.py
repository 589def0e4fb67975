"""Simulation: an engine, performance measures, survival estimators, and studies built on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.curves.reconstruct import reconstruct as reconstruct
    from sim.estimation.estimate import estimate as estimate
    from sim.simulation.simulate import simulate as simulate
    from sim.survival.design import Design as Design
    from sim.survival.fit import FitError as FitError
    from sim.survival.fit import HazardFit as HazardFit
    from sim.survival.fit import TraceOutOfReach as TraceOutOfReach
    from sim.survival.fit import fit_hazard as fit_hazard
    from sim.survival.gformula import Standardised as Standardised
    from sim.survival.gformula import g_formula as g_formula

# Loaded on first use, so that the engine and the measures do not pay for importing numba.
_HOMES = {
    "simulate": "simulation.simulate",
    "estimate": "estimation.estimate",
    "reconstruct": "curves.reconstruct",
    "Design": "survival.design",
    "FitError": "survival.fit",
    "HazardFit": "survival.fit",
    "TraceOutOfReach": "survival.fit",
    "fit_hazard": "survival.fit",
    "Standardised": "survival.gformula",
    "g_formula": "survival.gformula",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    return getattr(import_module(f"sim.{_HOMES[name]}"), name)
