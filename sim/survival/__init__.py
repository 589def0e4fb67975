"""Discrete-time survival: the penalised hazard fit, the g-formula, and representations."""
