"""Keeping a finished step for later runs, and a killed step's temporary files for its next try."""
