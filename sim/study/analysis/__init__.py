"""From raw rows to the signed tables. Each module answers one part of the article."""

from sim.study import guyot
from sim.study.analysis import (
    comparison,
    design,
    instruments,
    performance,
    replication,
    spectra,
    superiority,
    worlds,
)
from sim.study.analysis.tables import Run, Tables


def analyse(run: Run) -> Tables:
    tables: Tables = {}
    for part in (design, performance, comparison, instruments, worlds, superiority, spectra, guyot):
        for name, rows in part.tables(run).items():
            tables.setdefault(name, []).extend(rows)
    return tables | replication.tables(run.settings, tables)
