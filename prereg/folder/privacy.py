"""Which result tables may leave the author's machine in a report.

If every input travels, the outputs hold nothing new. If an input is withheld, any output may hold it. Then only
the standard tables of a simulation travel or print, and those that the protocol lists under ``publish_results``.
"""

import re
from collections.abc import Collection, Iterable

from prereg.errors import BadInput
from prereg.folder import patterns
from prereg.protocol import EVERY, Protocol
from prereg.rules import RuleError
from prereg.tables import BY_CONDITION, Tables, simulations

# Files about a study, which hold no data of it. One that is declared under [files] inputs counts all the same.
_PAPERWORK = re.compile(
    r"(?i)(.*/)?((readme|licen[cs]e|copying|changelog|news|citation)(\.(txt|rst|cff|html))?|description|namespace"
    r"|\.(git(ignore|attributes|modules|keep)|keep|here|lintr|editorconfig|python-version|rbuildignore)"
    r"|[^/]*\.(md|rmd|qmd|tex|bib|csl|cls|sty|rproj|sbatch|slurm))|\.github/.*"
)


def withheld_inputs(plan: Protocol, hash_only: Iterable[str]) -> list[str]:
    is_input = patterns.within(plan.files.inputs)
    return [name for name in hash_only if is_input(name) or not _PAPERWORK.fullmatch(name)]


def is_listed(plan: Protocol, table: str) -> bool:
    return bool(patterns.within(plan.files.publish_results)(f"tables/{table}.csv"))


def private_tables(plan: Protocol, hash_only: Iterable[str], tables: Tables) -> set[str]:
    """Those of a run's tables that must stay behind."""
    if not withheld_inputs(plan, hash_only):
        return set()
    public = simulations.names(tables)
    listed = patterns.within(plan.files.publish_results)
    return {
        name
        for name in tables.names
        if name not in public and not listed(f"tables/{name}.csv") and not _is_campaign(name, tables)
    }


def _is_campaign(name: str, tables: Tables) -> bool:
    try:
        return name.startswith(f"{BY_CONDITION}/") and tables[name].columns[:2] == (
            "condition",
            "replications",
        )
    except RuleError:
        return False


def require_may_travel(
    plan: Protocol, hash_only: Collection[str], cited: Iterable[str], is_standard: bool
) -> None:
    """Before any run, by their names: the tables of checks and findings, and those ``cited``, all travel.

    ``is_standard`` says whether the study writes the standard tables at all.
    """
    if not withheld_inputs(plan, hash_only):
        return
    names = {name.removeprefix(EVERY) for name in (*plan.tables_named, *cited)}
    if is_standard:
        names = {
            n
            for n in names
            if n.rpartition("/")[2] not in simulations.NAMES and not n.startswith(f"{BY_CONDITION}/")
        }
    require_none(plan, hash_only, [name for name in names if not is_listed(plan, name)])


def require_none(plan: Protocol, hash_only: Collection[str], private: Collection[str]) -> None:
    """Refuse to publish these tables."""
    if private:
        inputs = withheld_inputs(plan, hash_only)
        listing = ", ".join(f'"tables/{name}.csv"' for name in sorted(private))
        raise BadInput(
            f"A check, a finding or the template uses these tables, so the report would carry every row of them. They "
            f"may hold what is in {inputs[0]}{' and other files' if inputs[1:] else ''}, which the study keeps private. "
            f"Use a table of aggregates; and once you are sure that a table may be public, list it under [files] "
            f"as publish_results = [{listing}].",
            sorted(private),
        )
