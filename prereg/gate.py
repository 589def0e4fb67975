"""For a step's own entry point: refuse to start outside a verified run."""

from dataclasses import dataclass
from pathlib import Path

from prereg import step
from prereg.errors import BrokenEvidence, PreregError
from prereg.evidence import records, trust_rules
from prereg.evidence.challenge import Opened
from prereg.evidence.records import PilotPermit
from prereg.folder import pilot_log, store
from prereg.protocol import Protocol
from prereg.verify import verification
from prereg.verify.inspection import inspect_sources


@dataclass(frozen=True)
class Admission:
    protocol: Protocol
    seed: str
    is_pilot: bool
    challenge: Opened | None = None


def admit(folder: Path, signers: str | None = None) -> Admission:
    """Verify the folder that the step's code lies in, and return its protocol and seed.

    The seed and the pilot flag come from the signed record, not from the environment, so no variable
    can turn a registered run into something else. Earlier steps must have written under ``results/``.
    """
    trusted = trust_rules.Signers(frozenset(signers.split() if signers else step.given().signers), named=True)
    if not trusted.fingerprints:
        raise PreregError(
            "This study starts only after its signature verifies. Use `prereg run` or `prereg pilot`."
        )

    permit_name = PilotPermit.file_name.format(1)
    if content := store.contents(folder).get(permit_name):
        permit = records.read_as(PilotPermit, permit_name, content)
        trust_rules.untrusted_keys([permit], trusted)
        sources = inspect_sources(folder, permit)
        if sources.faults:
            raise BrokenEvidence("The pilot's files have changed. Use `prereg pilot`.", sources.faults)
        plan = verification.read_protocol(sources, permit)
        return Admission(plan, pilot_log.seed_for(plan), is_pilot=True)

    study = verification.verify_before_a_run(folder, verification.Expectations(trusted))
    under_way, seed = isinstance(study.chain.records[-1].predicate, records.RunStart), study.witnesses.seed
    if not under_way or seed is None:
        raise PreregError("No run is under way in this folder. Use `prereg run`.")
    return Admission(study.protocol, seed, False, study.challenge)
