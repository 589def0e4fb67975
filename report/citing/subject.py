"""What a report is about: a verified run, or a pilot."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from prereg import files
from prereg.errors import BadInput
from prereg.folder import privacy
from prereg.folder.manifest import Manifest
from prereg.protocol import Protocol
from prereg.run.piloting import Pilot
from prereg.tables import Tables, names_among
from prereg.verify.verification import Verified

TEMPLATES = Path(__file__).parents[1] / "templates"
LARGEST_TEMPLATE = 4 << 20


@dataclass(frozen=True)
class Subject:
    protocol: Protocol
    seed: str
    template: str
    tables: Tables
    study: Verified | None  # None for a pilot
    signers: tuple[str, ...] = ()  # the fingerprints that a reader must name: the records' and the seal's


def of_run(study: Verified, sealer: str) -> Subject:
    """A verified run, with only the tables that its report carries or, if it has none yet, that may travel."""
    if study.report:
        absent = set(names_among(study.report.seal.predicate.withheld))
    else:
        absent = privacy.private_tables(study.protocol, study.chain.newest.predicate.hash_only, study.tables)
    tables = study.tables.without(absent)
    template = _template(study.protocol, study.sources.paths, study.chain.newest.files)
    return Subject(
        study.protocol,
        str(study.witnesses.seed),
        template,
        tables,
        study,
        tuple(dict.fromkeys((*study.chain.fingerprints, sealer))),
    )


def of_pilot(pilot: Pilot) -> Subject:
    manifest = pilot.manifest
    private = privacy.private_tables(manifest.protocol, manifest.hash_only, pilot.tables)
    privacy.require_none(
        manifest.protocol, manifest.hash_only, private & manifest.protocol.rests_on(pilot.tables.names)
    )
    return Subject(
        manifest.protocol,
        pilot.seed,
        _template(manifest.protocol, manifest.listing.paths, manifest.files),
        pilot.tables.without(private),
        None,
    )


def before_any_run(study: Manifest) -> Subject:
    return Subject(
        study.protocol, "", _template(study.protocol, study.listing.paths, study.files), Tables({}, {}), None
    )


def _template(protocol: Protocol, paths: Mapping[str, str], digests: Mapping[str, str]) -> str:
    name = protocol.report.template
    if name is None:
        return (TEMPLATES / "default.html").read_text(encoding="utf-8")
    if name not in paths:
        raise BadInput(f"The template {name} is not among the signed files. Restore it.")
    try:
        return files.read_signed(Path(paths[name]), digests[name], LARGEST_TEMPLATE).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"The template {name} is not UTF-8 text. Save it as UTF-8.") from None
