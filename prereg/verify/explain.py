"""One number, back to its table, its row, its code and its signatures."""

from collections.abc import Iterator

from prereg.errors import BadInput
from prereg.protocol.legibility import legible, quoted
from prereg.rules import RuleError
from prereg.tables import BY_CONDITION, Cell, Tables, path_of
from prereg.tables.checks import Assessment
from prereg.verify.verification import Verified


def explain(study: Verified, number_id: str) -> Iterator[str]:
    """The lines to print. The author's text in them is legible, so it can neither hide nor pad."""
    run, registration = study.run, study.chain.graded
    tables = study.tables
    cell = _cell(tables, number_id.strip())
    assessed, row = Assessment(study.protocol, tables), cell.table.rows[cell.row]

    error = f", Monte Carlo error {cell.error:g}" if cell.error is not None else ""
    yield legible(f"{cell.id} = {cell.raw or '(empty)'}{error}" + (f" ({cell.note})" if cell.note else ""))
    for number in assessed.marks(cell):
        failure = assessed.failures[number - 1]
        yield f"  depends on declared failure F{number}: {quoted(failure.check.title)}. {assessed.extent(failure)}"
        yield f"    its rule, on {failure.rule}"
    if labels := study.past.deviations.marks.of_cell(cell):
        yield f"  added or changed after results were known: see {', '.join(labels)} in `prereg verify`"
    yield f"Table         {legible(path_of(cell.table.name))}, SHA-256 {cell.table.digest}"
    yield f"Row {cell.row + 1}"
    yield from (f"  {legible(column)} = {legible(value)}" for column, value in row.items() if value)
    sources = [name for name in tables.names if name.startswith(f"{BY_CONDITION}/")]
    if sources and not cell.table.name.startswith(f"{BY_CONDITION}/"):
        yield f"Conditions    {len(sources)} tables under results/tables/{BY_CONDITION}/, which `prereg audit` replays"
    yield f"Code          {len(registration.files)} signed files, run on seed {study.witnesses.seed} as:"
    for step, outcome in zip(study.protocol.steps, run.predicate.steps, strict=True):
        kept = f" (its outputs were kept from run {outcome.kept_from})" if outcome.kept_from else ""
        yield f"  {step.name}{kept}: {legible(' '.join(step.command))}"
        modules = (
            word.replace(".", "/") + ending for word in step.command for ending in (".py", "/__main__.py")
        )
        named = (word.removeprefix("./") for word in (*step.command, *modules))
        yield from (
            f"    {legible(name)}, SHA-256 {registration.files[name]}"
            for name in named
            if name in registration.files
        )
    for title, record in (("Run", run), ("Registration", registration)):
        yield f"{title:14}signatures/{record.name}, digest {record.digest}"
        yield f"  signed by {record.fingerprint}"


def _cell(tables: Tables, number_id: str) -> Cell:
    match number_id.split(":", 2):
        case [name, row, column] if row.isdecimal() and len(row) < 12:
            try:
                table = tables[name]
                table.require([column])
            except RuleError as error:
                raise BadInput(
                    f"There is no number {number_id}: {error}. Take an id from the report's appendix."
                ) from None
            if not 1 <= int(row) <= len(table.rows):
                raise BadInput(
                    f"There is no number {number_id}: {name} has {len(table.rows)} rows, counted from 1."
                )
            return Cell(table, int(row) - 1, column)
    raise BadInput(
        f"{number_id!r} is not a number's id. Write TABLE:ROW:COLUMN, as in the report's appendix."
    )
