"""Result tables: reading them, printing their numbers, and evaluating checks and findings on them."""

from prereg.tables.reading import (
    BY_CONDITION,
    LARGEST,
    MOST_CELLS,
    MOST_ROWS,
    Cell,
    NoSuchTable,
    Table,
    Tables,
    error_column,
    is_by_condition,
    load,
    name_of,
    names_among,
    path_of,
)

__all__ = [
    "BY_CONDITION",
    "LARGEST",
    "MOST_CELLS",
    "MOST_ROWS",
    "Cell",
    "NoSuchTable",
    "Table",
    "Tables",
    "error_column",
    "is_by_condition",
    "load",
    "name_of",
    "names_among",
    "path_of",
]
