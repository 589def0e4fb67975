"""The one reader of users' tables."""

from sim.reading.cells import listed
from sim.reading.files import files_of, read, typed_text
from sim.reading.table import Labels, Sheet, from_frame

__all__ = ["Labels", "Sheet", "files_of", "from_frame", "listed", "read", "typed_text"]
