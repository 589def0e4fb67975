"""For a step's own entry point: refuse to start outside a verified run."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prereg import protocol, step
from prereg.errors import BrokenEvidence, PreregError
from prereg.evidence import records, trust_rules
from prereg.evidence.challenge import Opened
from prereg.evidence.records import PilotPermit, Record, Registration
from prereg.folder import access_times, pilot_log, step_inputs, store
from prereg.protocol import Protocol
from prereg.verify import witnesses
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
        plan, faults = _inspected(folder, permit)
        if plan is None or faults:
            raise BrokenEvidence("The pilot's files have changed. Use `prereg pilot`.", faults)
        return Admission(plan, pilot_log.seed_for(plan), is_pilot=True)

    chain = store.load(folder)
    plan, faults = _inspected(folder, chain.newest)
    trust_rules.check_files(faults, [])
    assert plan is not None
    trust_rules.check_protocol(chain, plan)
    witnessed = witnesses.gather(folder, chain, plan, ())
    trust_rules.untrusted_keys(chain.records, trusted)
    if not isinstance(chain.records[-1].predicate, records.RunStart) or witnessed.seed is None:
        raise PreregError("No run is under way in this folder. Use `prereg run`.")
    _consult("seed")
    noted = _NotedProtocol.model_construct(plan.model_fields_set, **dict(plan))
    return Admission(noted, witnessed.seed, False, witnessed.challenges.get(len(chain.attempts)))


def _inspected(folder: Path, registration: Record[Registration]) -> tuple[Protocol | None, list[str]]:
    """The signed protocol, and the faults. It is no fault that a step's ``inputs`` hide some files."""
    sources = inspect_sources(folder, registration, access_times.digests)
    content = access_times.read(folder / protocol.FILE) if protocol.FILE in sources.paths else b""
    if hashlib.sha256(content).hexdigest() != registration.files[protocol.FILE]:
        return None, sources.faults or [f"changed: {protocol.FILE}"]
    plan = protocol.parse(content)
    are_hidden = any(not any(map(step_inputs.sees(one), sources.missing)) for one in plan.steps)
    return plan, sources.altered if are_hidden else sources.faults


_consulted: set[tuple[Path, str]] = set()


def _consult(key: str) -> None:
    visits = step.given().visits
    if visits and (visits, key) not in _consulted:
        _consulted.add((visits, key))
        with contextlib.suppress(FileNotFoundError), visits.open("a") as file:  # absent on another machine
            file.write(f"consulted {key}\n")


class _NotedProtocol(Protocol):
    """Tells the runner which of its keys the step looks at. A change to any other leaves the step as it is."""

    def __getattribute__(self, name: str) -> Any:
        if name in Protocol.model_fields:
            _consult(name)
        elif name == "__dict__":  # as in printing, copying or pickling it
            for key in Protocol.model_fields:
                _consult(key)
        return super().__getattribute__(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Protocol) and vars(self) == vars(other)

    __hash__ = Protocol.__hash__
