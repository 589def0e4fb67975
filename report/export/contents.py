"""The files of an export."""

from typing import NamedTuple

from prereg.tables import spreadsheet
from prereg.tables.checks import Assessment
from report import document
from report.citing.subject import Subject
from report.export import floats, latex, lookups, macros, markdown, numbers, words


class Contents(NamedTuple):
    files: dict[str, bytes]
    numbers: int
    tables: int
    figures: int


def of(subject: Subject) -> Contents:
    assessed = Assessment(subject.protocol, subject.tables)
    ledger = numbers.NotingLedger(assessed, subject.study)
    composed = document.compose(subject, ledger)
    cited = numbers.of(ledger, {*composed.cited, *subject.protocol.rests_on(subject.tables.names)})
    printed = floats.Floats(composed, assessed)
    tables, figures = list(printed.tables()), printed.figures(subject.outputs or {})
    origin = f"Registration {subject.study.chain.graded.digest}" if subject.study else ""

    texts = {
        "numbers.tex": macros.of(cited, origin),
        "numbers.csv": numbers.as_csv(cited),
        "prereg_numbers.R": lookups.in_r(cited, origin),
        "prereg_numbers.py": lookups.in_python(cited, origin),
        "tables.tex": macros.TABLES,
        "tables.csv": spreadsheet.as_csv(
            [("table", "caption", "source"), *((t.name, words.plain(t.caption), t.source) for t in tables)]
        ),
        "figures.csv": spreadsheet.as_csv(
            [("figure", "caption"), *((figure.name, words.plain(figure.caption)) for figure in figures)]
        ),
    }
    for table in tables:
        texts[f"{table.name}.tex"] = latex.table(table)
        texts[f"{table.name}.md"] = markdown.table(table)
        texts[f"{table.name}.csv"] = floats.as_csv(table)
    failures = [
        (f"F{number}", each.check.title, each.rule, assessed.extent(each), each.check.consequence)
        for number, each in enumerate(assessed.failures, 1)
    ]
    if failures:
        header = ("label", "check", "rule", "extent", "consequence")
        texts["declared-failures.csv"] = spreadsheet.as_csv([header, *failures])
    if deviations := [row.as_dict() for row in ledger.deviations.rows]:
        rows = ([str(value) for value in row.values()] for row in deviations)
        texts["deviations.csv"] = spreadsheet.as_csv([list(deviations[0]), *rows])

    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"{each.name}.{kind}": content for each in figures for kind, content in each.contents.items()}
    return Contents(files, len(cited), len(tables), len(figures))
