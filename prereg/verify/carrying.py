"""What a report carries of its study."""

import os
from collections.abc import Collection
from pathlib import Path

from prereg import files
from prereg.evidence import trust_rules
from prereg.folder import attachment, patterns, privacy
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.tables import BY_CONDITION, is_by_condition, name_of, simulations
from prereg.verify.verification import Verified

LARGEST_WITH_ROWS = 20_000_000  # bytes of a PDF that carries raw rows, so that it can still be sent by e-mail
RAW = f"{RESULTS}/raw/"


def raw_path(campaign: str) -> str:
    return f"{RAW}{campaign}.parquet"


def campaigns(study: Verified) -> list[str]:
    """The engine's campaigns: those of which the run signs both the raw rows and the table by condition."""
    tables = (name for name in study.tables.names if name.startswith(f"{BY_CONDITION}/"))
    names = (name.removeprefix(f"{BY_CONDITION}/") for name in tables)
    return [name for name in names if raw_path(name) in study.run.files]


def raw_rows(study: Verified) -> list[str]:
    """The engine's raw files that may travel, in a PDF or a package, by their names in the run record.

    None may if an input is withheld, since they could hold it. Those that are not at hand are left out.
    """
    if privacy.withheld_inputs(study.protocol, study.chain.newest.predicate.hash_only):
        return []
    return [path for path in map(raw_path, campaigns(study)) if path in study.results.paths]


def withheld(study: Verified, cited: Collection[str]) -> tuple[str, ...]:
    """The tables that stay behind: private ones, and any but the standard ones that nothing cites, checks or publishes."""
    plan, tables, hash_only = study.protocol, study.tables, study.chain.newest.predicate.hash_only
    needed, private = (
        {*cited, *plan.rests_on(tables.names), *simulations.names(tables)},
        privacy.private_tables(plan, hash_only, tables),
    )
    privacy.require_none(plan, hash_only, needed & private)
    published = patterns.within(plan.files.publish_results)

    def travels(path: str) -> bool:
        name = name_of(path)
        is_wanted = (
            name in needed or (name and is_by_condition(path)) or published(path.removeprefix(f"{RESULTS}/"))
        )
        return bool(is_wanted) and name not in private and path in study.results.paths

    return tuple(path for path in sorted(study.run.files) if trust_rules.is_table(path) and not travels(path))


def carried(study: Verified, withheld_tables: Collection[str], rows: Collection[str] = ()) -> dict[str, str]:
    """The signed files that travel, with their hashes: the raw ``rows``, and all that are neither hash-only nor withheld."""
    signed = study.chain.newest, study.run
    absent = {*withheld_tables, *(name for record in signed for name in record.predicate.hash_only)}
    absent.difference_update(rows)
    return {name: digest for record in signed for name, digest in record.files.items() if name not in absent}


def archive(study: Verified, withheld_tables: Collection[str], rows: Collection[str] = ()) -> bytes:
    """Those files, the records and their witnesses."""
    paths, digests = study.sources.paths | study.results.paths, carried(study, withheld_tables, rows)
    attachment.check_size(0, sum(os.path.getsize(paths[name]) for name in digests), len(digests))
    contents = {
        name: files.read_signed(Path(paths[name]), d, attachment.LARGEST_UNPACKED)
        for name, d in digests.items()
    }
    contents |= {f"{SIGNATURES}/{name}": content for name, content in study.evidence.items()}
    return attachment.pack(contents, {name for name in digests if os.stat(paths[name]).st_mode & 0o100})
