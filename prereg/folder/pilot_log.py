"""The log of a study's pilots. Each registration and run signs a copy of it, and the report discloses that."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from prereg import atomic, files, tables
from prereg.errors import BadInput, BrokenEvidence, PreregError
from prereg.evidence.records import Digest, Record, Registration
from prereg.folder import outputs
from prereg.folder.selection import SIGNATURES
from prereg.protocol import Protocol

LOG = "pilots.jsonl"
_LARGEST = 1 << 20


class LoggedPilot(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)

    began: AwareDatetime
    seed: str = Field(pattern=r"^[0-9]{1,100}$")
    replications: int | None
    files: Digest  # of the study as it stood
    results: Digest | None = None  # of what it made
    after_registering: bool
    outcome: Literal["unfinished", "failed", "complete", "repeatable", "not repeatable"]
    unevaluated: tuple[str, ...] = ()  # the checks and findings that could not be evaluated, as "check ID"

    def is_of(self, signed: Mapping[str, str]) -> bool:
        return self.files == digest(signed)


def unevaluated(registration: Record[Registration]) -> tuple[str, ...]:
    """The checks and findings that could not be evaluated in the last finished pilot of these very files."""
    pilots = (pilot for pilot in disclosed([registration], {}) if pilot.is_of(registration.files))
    ended = [pilot for pilot in pilots if pilot.outcome not in ("unfinished", "failed")]
    return ended[-1].unevaluated if ended else ()


def digest(hashes: Mapping[str, str]) -> str:
    return hashlib.sha256(
        "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)).encode()
    ).hexdigest()


def results_digest(plan: Protocol, made: Mapping[str, str]) -> str | None:
    """Of a run's tables or, if it has none, of its other outputs. Logs and what varies are left out."""
    steady = outputs.steady(plan, set(made))
    in_part = {n for n in steady for entry in plan.varying if entry.is_of(tables.name_of(n) or "")}
    steady = [name for name in steady if name not in in_part]
    chosen = [name for name in steady if tables.name_of(name)] or steady
    return digest({name: made[name] for name in chosen}) if chosen else None


def seed_for(plan: Protocol) -> str:
    """A pilot's seed: never the registered one, and small enough for R's ``set.seed``."""
    registered = plan.promised_seed[0] or "0"
    seed = int.from_bytes(hashlib.sha256(f"pilot {registered}".encode()).digest()[:4]) >> 2
    return str(seed + (seed == int(registered)))


def logged(root: Path) -> list[LoggedPilot]:
    path = root / SIGNATURES / LOG
    content = files.read(path, _LARGEST) if path.exists() else b""
    return parse(path, content)


def parse(path: Path, content: bytes) -> list[LoggedPilot]:
    return _parse(content, BadInput, f"{path} is damaged at line {{}}. Restore that line.")


def disclosed(
    registrations: Iterable[Record[Registration]], inputs: Mapping[str, bytes]
) -> list[LoggedPilot]:
    """Every pilot that any registration or any run's start record names."""
    logs = {record.name: (record.predicate.pilots or "").encode(errors="replace") for record in registrations}
    logs |= {name: inputs[name] for name in sorted(inputs) if name.startswith("inputs/pilots-")}
    return _merged(
        pilot
        for name, content in logs.items()
        for pilot in _parse(
            content, BrokenEvidence, f"{SIGNATURES}/{name} is no log at line {{}}. Ask the author."
        )
    )


def note(root: Path, pilot: LoggedPilot) -> None:
    """Add a pilot to the log, or bring its outcome up to date. The caller holds the lock."""
    atomic.write(root / SIGNATURES / LOG, as_bytes([*logged(root), pilot]))


def as_bytes(pilots: Iterable[LoggedPilot]) -> bytes:
    return "".join(f"{pilot.model_dump_json()}\n" for pilot in _merged(pilots)).encode()


def _merged(pilots: Iterable[LoggedPilot]) -> list[LoggedPilot]:
    return sorted({pilot.began: pilot for pilot in pilots}.values(), key=lambda pilot: pilot.began)


def _parse(content: bytes, fault: type[PreregError], message: str) -> list[LoggedPilot]:
    pilots = []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            pilots += [LoggedPilot.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            raise fault(message.replace("{}", str(number))) from None
    return pilots
