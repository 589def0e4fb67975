"""Turns signed tables into a PDF in which every number is cited. Computes no statistics."""
