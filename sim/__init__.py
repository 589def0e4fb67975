"""Simulation: an engine, performance measures, survival estimators, and the flagship study."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.survival.design import Design
    from sim.survival.fit import FitError, HazardFit, TraceOutOfReach, fit_hazard
    from sim.survival.gformula import Standardised, g_formula

__all__ = ["Design", "FitError", "HazardFit", "Standardised", "TraceOutOfReach", "fit_hazard", "g_formula"]

# Loaded on first use, so that the engine and the measures do not pay for importing numba.
_HOMES = {
    "Design": "design",
    "FitError": "fit",
    "HazardFit": "fit",
    "TraceOutOfReach": "fit",
    "fit_hazard": "fit",
    "Standardised": "gformula",
    "g_formula": "gformula",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    return getattr(import_module(f"sim.survival.{_HOMES[name]}"), name)
