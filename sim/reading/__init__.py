"""The one reader of users' tables."""

from sim.reading.cells import listed
from sim.reading.table import Labels, Sheet, from_frame, read

__all__ = ["Labels", "Sheet", "from_frame", "listed", "read"]
