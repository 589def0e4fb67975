"""What a report is about: a verified run, a pilot, or a draft of the text."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from prereg import files
from prereg.errors import BadInput
from prereg.folder import privacy, source
from prereg.folder.manifest import Manifest
from prereg.protocol import Protocol
from prereg.run.execution import outputs
from prereg.run.piloting import Pilot
from prereg.tables import Tables, names_among
from prereg.verify.verification import Verified

TEMPLATES = Path(__file__).parents[1] / "templates"
LARGEST_TEMPLATE = 4 << 20  # also of a bibliography


class Output(NamedTuple):
    path: Path
    digest: str


@dataclass(frozen=True)
class Subject:
    protocol: Protocol
    seed: str
    template: str
    tables: Tables
    study: Verified | None  # None for a pilot or a draft
    signers: tuple[str, ...] = ()  # the fingerprints that a reader must name: the records' and the seal's
    bibliography: str = ""
    code: str = ""  # the Python and R that travel, whose calls of `simulate` give the design
    outputs: Mapping[str, Output] | None = None  # those that may be printed; None before any run
    is_draft: bool = False

    @property
    def is_markdown(self) -> bool:
        return (self.protocol.report.template or "").lower().endswith(".md")


def of_run(study: Verified, sealer: str) -> Subject:
    """A verified run, with only the tables that its report carries or, if it has none yet, that may travel."""
    if study.report:
        absent = set(names_among(study.report.seal.predicate.withheld))
    else:
        absent = privacy.private_tables(study.protocol, study.chain.newest.predicate.hash_only, study.tables)
    newest, run = study.chain.newest, study.run
    return replace(
        _as_written(study.protocol, study.sources.paths, newest.files, newest.predicate.hash_only),
        seed=str(study.witnesses.seed),
        tables=study.tables.without(absent),
        study=study,
        signers=study.chain.keys_to_name(sealer),
        outputs=_outputs(study.results.paths, run.files, run.predicate.hash_only),
    )


def of_pilot(pilot: Pilot) -> Subject:
    return _unsealed(pilot.manifest, pilot.seed, *outputs(pilot.folder), pilot.tables)


def of_draft(study: Manifest, seed: str, paths: Mapping[str, str], digests: Mapping[str, str]) -> Subject:
    """The study's text as it stands, on the outputs of an earlier run."""
    tables = Tables(paths, digests, study.protocol.varying)
    return replace(_unsealed(study, seed, paths, digests, tables), is_draft=True)


def before_any_run(study: Manifest) -> Subject:
    return _as_written(study.protocol, study.listing.paths, study.files, study.hash_only)


def signed_text(name: str | None, paths: Mapping[str, str], digests: Mapping[str, str]) -> str:
    """The template or the bibliography, if the protocol names one."""
    if name is None:
        return ""
    if name not in paths:
        raise BadInput(f"{name}, which [report] names, is not among the signed files. Restore it.")
    try:
        return files.read_signed(Path(paths[name]), digests[name], LARGEST_TEMPLATE).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def _unsealed(
    study: Manifest, seed: str, paths: Mapping[str, str], digests: Mapping[str, str], tables: Tables
) -> Subject:
    private = privacy.private_tables(study.protocol, study.hash_only, tables)
    privacy.require_none(study.protocol, study.hash_only, private & study.protocol.rests_on(tables.names))
    return replace(
        before_any_run(study), seed=seed, tables=tables.without(private), outputs=_outputs(paths, digests, ())
    )


def _as_written(
    protocol: Protocol, paths: Mapping[str, str], digests: Mapping[str, str], hash_only: Collection[str]
) -> Subject:
    """With no results yet. It holds only what travels, since an auditor must get the same pages."""
    bibliography = signed_text(protocol.report.bibliography, paths, digests)
    template = signed_text(protocol.report.template, paths, digests)
    if protocol.report.template is None:
        template = (TEMPLATES / "default.html").read_text(encoding="utf-8")
    code = source.text_of(
        {name: paths[name] for name in sorted(paths.keys() - set(hash_only))}, (".py", ".r")
    )
    return Subject(protocol, "", template, Tables({}, {}), None, bibliography=bibliography, code=code)


def _outputs(
    paths: Mapping[str, str], digests: Mapping[str, str], hash_only: Collection[str]
) -> dict[str, Output]:
    at_hand = (digests.keys() & paths.keys()).difference(hash_only)
    return {name: Output(Path(paths[name]), digests[name]) for name in at_hand}
