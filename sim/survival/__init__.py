"""Survival estimators: the discrete-time hazard and the g-formula, and patient data from published curves."""
