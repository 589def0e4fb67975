"""Verifying a folder or a PDF, and tracing a number. None of the author's code runs here."""
