"""Figures, their labels, and the fonts."""
