"""What the flagship offers to the general commands, which find it through entry points in pyproject.toml."""

import re
from contextlib import suppress
from pathlib import Path

from prereg import protocol
from prereg.errors import BadInput

_HERE = Path(__file__).parent
_PROTOCOL = _HERE / "flagship.toml"
_OWN_KEYS = {"pipelines", "regimes", "guyot"}  # under [study], by which a copy of the flagship is known


def example_files() -> dict[str, bytes]:
    """A copy of the flagship, for ``prereg init``: its protocol, its template and the code of ``sim``."""
    top = _HERE.parents[1]
    code = [path.relative_to(top) for path in sorted(_HERE.parent.rglob("*.py"))]
    paper = [path.relative_to(top) for path in sorted(_HERE.glob("paper/*"))]
    paths = [path for path in code if "examples" not in path.parts] + paper
    contents = {path.as_posix(): (top / path).read_bytes() for path in paths}
    return contents | {protocol.FILE: _PROTOCOL.read_bytes()}


def check_challenge(content: bytes, plan: protocol.Protocol | None) -> list[str]:
    """Refuse mechanisms that would be no fair test of the flagship, for ``prereg challenge seal``.

    Returns a line about each mechanism, or no lines if the challenge is for another study. Without a
    protocol, a file that declares mechanisms is taken to be for the flagship as installed.
    """
    if plan is not None:
        return _described(content, plan) if plan.study.keys() >= _OWN_KEYS else []
    if not _declares_mechanisms(content):
        return []
    try:
        return _described(content, protocol.parse(_PROTOCOL.read_bytes()))
    except BadInput as error:
        raise BadInput(
            "The file declares mechanisms, so it was checked as a challenge to the flagship. If it is for another "
            f"study, give that study's protocol with --protocol. {error.message}",
            error.details,
        ) from None


def _declares_mechanisms(content: bytes) -> bool:
    with suppress(BadInput):
        return "mechanism" in protocol.load(content, "The challenge")
    # A file that is not valid TOML is known by its headings, so that a slip in it is named and not sealed.
    return bool(re.search(rb"(?m)^[ \t]*\[[ \t]*mechanism\b", content.replace(b"\0", b"")))


def _described(content: bytes, plan: protocol.Protocol) -> list[str]:
    from sim.study.model import sealed_mechanisms, study_settings

    _, worlds = sealed_mechanisms.read(content, study_settings.read_model(plan.study))
    lines, faults = [], []
    for name, world in worlds.items():
        shares, unsound = sealed_mechanisms.soundness(world)
        lines.append(f"{name}: " + ", ".join(f"{what} {share.value:.1%}" for what, share in shares.items()))
        faults += [f"mechanism.{name}: {fault}" for fault in unsound]
    if faults:
        raise BadInput("These mechanisms would be no fair test, so nothing was sealed. Correct them:", faults)
    return lines
