"""A report's numbers and figures as files, so that a manuscript need not retype any."""

import re
from collections.abc import Iterator
from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput
from prereg.folder import patterns
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.protocol import legibility
from prereg.tables import BY_CONDITION, Cell, Table, simulations, spreadsheet
from prereg.tables.checks import Assessment
from prereg.verify import published
from prereg.verify.verification import Expectations, Verified
from report import document
from report.citing import subject

_OURS = "% Written by `prereg export`."
_MACROS = r"""
\providecommand\preregmark[1]{\textsuperscript{#1}}% the declared failures that a number depends on
\providecommand\preregnote[1]{ (#1)}% its caveat
\newcommand\preregget[2]{\ifcsname prereg:#1:\detokenize{#2}\endcsname\csname prereg:#1:\detokenize{#2}\endcsname
  \else\PackageError{prereg}{There is no #1 for \detokenize{#2}}{numbers.csv lists the keys.}\fi}
\DeclareRobustCommand\preregvalue[1]{\preregget{value}{#1}}
\DeclareRobustCommand\preregmcse[1]{\preregget{mcse}{#1}}
\newcommand\preregset[3]{\expandafter\gdef\csname prereg:#1:\detokenize{#2}\endcsname{#3}}
"""
_TEX = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": r"\ensuremath{-}",
}
_KINDS = ("pdf", "svg", "png")
_HEADER = ("key", "id", "value", "mcse", "printed", "note", "declared_failures", "table_sha256")


def files(study: Verified) -> dict[str, bytes]:
    """Every exported file of a verified study, by name."""
    composed = document.compose(subject.of_run(study, study.run.fingerprint))
    assessed = Assessment(study.protocol, study.tables)
    names = sorted({*composed.cited, *study.protocol.rests_on(study.tables.names)})
    wanted = (
        n for n in names if n.rpartition("/")[2] != simulations.ZIP and not n.startswith(f"{BY_CONDITION}/")
    )
    cells = _keyed([assessed.tables[name] for name in wanted])
    rows, macros = [_HEADER], [_OURS, f"% Registration {study.chain.graded.digest}", _MACROS]
    for key, cell in cells.items():
        marks, note = ",".join(f"F{number}" for number in assessed.marks(cell)), assessed.note(cell)
        error = "" if cell.error is None else str(cell.error)
        rows.append(
            (
                key,
                legibility.legible(cell.id),
                cell.raw,
                error,
                cell.text(),
                note,
                marks,
                cell.table.digest,
            )
        )
        caveats = f"\\preregmark{{{marks}}}" if marks else ""
        if note:
            caveats += f"\\preregnote{{{_tex(note)}}}"
        macros.append(f"\\preregset{{value}}{{{key}}}{{{_tex(cell.text())}{caveats}}}")
        if shown := cell.error_text():
            macros.append(f"\\preregset{{mcse}}{{{key}}}{{{_tex(shown)}}}")

    contents = {
        "numbers.tex": "\n".join([*macros, ""]).encode(),
        "numbers.csv": spreadsheet.as_csv(rows).encode(),
    }
    captions = [("figure", "caption")]
    for number, figure in enumerate(composed.illustrations, 1):
        stem = f"figure-{number}" + (f"-{re.sub(r'[^A-Za-z0-9-]', '-', figure.id)[:80]}" if figure.id else "")
        contents |= {f"{stem}.{kind}": figure.drawing.saved(kind) for kind in _KINDS}
        captions.append((stem, figure.caption))
    contents["figures.csv"] = spreadsheet.as_csv(captions).encode()
    return contents


def export(target: Path, expected: Expectations, out: Path) -> tuple[int, int]:
    """Write a report's numbers and figures into ``out``, and return how many there are of each."""
    with published.opened(target, expected) as study:
        study.require_trust()
        _require_apart(study, out)
        contents = files(study)
    _require_ours(out, list(contents))
    for stale in _earlier_figures(out) - contents.keys():
        (out / stale).unlink(missing_ok=True)
    for name, content in contents.items():
        atomic.write(out / name, content)
    return contents["numbers.csv"].count(b"\n") - 1, sum(name.endswith(".svg") for name in contents)


def _tex(text: str) -> str:
    return "".join(_TEX.get(c, c if c.isprintable() else " ") for c in text)


def _keyed(tables: list[Table]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for table in tables:
        for parts, cell in _numbers(table):
            key = re.sub(
                r"[^A-Za-z0-9_.,=/+-]", lambda c: f"({ord(c[0]):x})", "/".join(parts).replace(" ", "")
            )
            if key in cells:
                key += f"/{len(cells)}"
            cells[key] = cell
    return cells


def _numbers(table: Table) -> Iterator[tuple[tuple[str, ...], Cell]]:
    """A table's numbers, each with its key.

    The key is the table's name, the labels of the leading columns that tell its row apart, and its column.
    """
    labels: list[str] = []

    def distinct(columns: list[str]) -> int:
        return len({tuple(row[column] for column in columns) for row in table.rows})

    for column in table.columns:
        if not table.error_column(column) and distinct([*labels, column]) > distinct(labels):
            labels.append(column)
    labels = simulations.keys(table) or labels
    skipped = {
        *table.columns[: table.columns.index(labels[-1]) + 1 if labels else 0],
        *map(table.error_column, table.columns),
    }
    for place, row in enumerate(table.rows):
        for column in table.columns:
            if column not in skipped and (cell := Cell(table, place, column)).number is not None:
                parts = (table.name, *(row[label] for label in labels))
                yield (parts if column == "value" else (*parts, column)), cell


def _require_apart(study: Verified, out: Path) -> None:
    """Refuse a folder whose files would count as added to a study, which would then no longer verify."""
    place = out.resolve()
    root = next(
        (
            folder
            for folder in (place, *place.parents)
            if (folder / SIGNATURES / "registration-001.json").exists()
        ),
        None,
    )
    if root:
        inside, rule = place.relative_to(root).as_posix(), study.chain.newest.predicate.selection
        left_out = patterns.signed_within((*rule.gitignore.get("", ()), *rule.exclude))
        if inside.split("/")[0] in (".", RESULTS, SIGNATURES) or not left_out(f"{inside}/numbers.csv"):
            raise BadInput(
                f"Files in {out} would count as added to the study. Name a folder outside it with --to."
            )


def _earlier_figures(out: Path) -> set[str]:
    listing = (out / "figures.csv").read_text(errors="replace") if (out / "figures.csv").is_file() else ""
    return {f"{stem}.{kind}" for stem in re.findall(r"(?m)^(figure-[\w-]+),", listing) for kind in _KINDS}


def _require_ours(out: Path, names: list[str]) -> None:
    earlier = out / "numbers.tex"
    is_ours = earlier.is_file() and earlier.read_bytes().startswith(_OURS.encode())
    if not is_ours and (taken := [name for name in names if (out / name).exists()]):
        raise BadInput(f"{out} holds files that no export wrote. Name another folder with --to:", taken)
