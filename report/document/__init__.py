"""The whole report: the first page, the study's template and the appendix."""

from report.document.composition import compose

__all__ = ["compose"]
