"""Files that list keys: ``.pub``, OpenSSH's allowed_signers, authorized_keys and known_hosts, or fingerprints.

Names of people and hosts are not compared, and options that concern logging in are passed over. Dates are
judged by the verifier's clock: a record's own date is only the word of whoever holds the key.
"""

import base64
import binascii
import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

NAMESPACE = "prereg"
FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
# The wire form of a public key is this prefix and 32 bytes. It stands in the clear in a private key too.
WIRE_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
_CERTIFICATE = "ssh-ed25519-cert-v01@openssh.com"

_QUOTED = r'"(?:\\"|[^"])*+"'
_FIELD = re.compile(rf"(?:{_QUOTED}|\S)+")
_OPTION = re.compile(rf"(?:{_QUOTED}|[^,])+")
_KEY_TYPE = re.compile(r"(?:sk-)?(?:ssh-(?:ed25519|rsa|dss)|ecdsa-sha2-nistp\d+)(?:\S*@openssh\.com)?")
_LIMITS = ("cert-authority", "namespaces", "valid-after", "valid-before", "expiry-time")
_LOGIN_OPTION = re.compile(
    r"command|environment|from|permitlisten|permitopen|principals|tunnel|restrict"
    r"|(?:no-)?(?:(?:agent|port|x11)-forwarding|pty|user-rc|touch-required|verify-required)"
)


@dataclass(frozen=True)
class Entry:
    """A line that names an Ed25519 key, or that revokes something unreadable."""

    line: int
    key: bytes | str | None  # its 32 bytes, or its fingerprint; None if it is damaged
    revoked: bool
    objection: str | None  # why this line gives the key no trust, as in "expired on 2020-01-01 00:00"


def entries(text: str, now: datetime) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        fields = _FIELD.findall(line)
        if not fields or fields[0].startswith("#"):
            continue
        revoked = fields[0].lower() == "@revoked"
        at = next((i for i, field in enumerate(fields) if _KEY_TYPE.fullmatch(field)), None)
        if printed := FINGERPRINT.match(fields[0]):
            yield Entry(number, printed[0], False, None)
        elif at is None:
            if revoked:
                printed = FINGERPRINT.search(line)
                yield Entry(number, printed[0] if printed else None, True, None)
        elif fields[at] == "ssh-ed25519" or (revoked and fields[at] == _CERTIFICATE):
            key = _key("".join(fields[at + 1 : at + 2]))
            yield Entry(number, key, revoked, None if revoked else _objection(fields[:at], now))


def _key(encoded: str) -> bytes | None:
    try:
        wire = base64.b64decode(encoded, validate=True)
    except (binascii.Error, ValueError):
        return None
    if wire.startswith(b"\0\0\0\x20" + _CERTIFICATE.encode()):  # a nonce comes next, and then the key
        start = 44 + int.from_bytes(wire[36:40])
        return wire[start : start + 32] if len(wire) > start + 32 else None
    return wire[-32:] if wire[:-32] == WIRE_PREFIX else None


def _objection(before_key: list[str], now: datetime) -> str | None:
    match before_key:
        case []:
            return None
        case ["@cert-authority", *_]:
            options = ["cert-authority"]
        case [marker, *_] if marker.startswith("@"):
            return f"has the unknown marker {marker!r}"
        case [field]:  # names, or the options of authorized_keys
            options = _OPTION.findall(field)
            if not any(_name(option) in _LIMITS or '="' in option for option in options):
                return None
        case [_, field] if not any(_name(option) in _LIMITS for option in _OPTION.findall(before_key[0])):
            options = _OPTION.findall(field)
        case _:
            return "follows words that are not OpenSSH's names and options"
    names = [_name(option) for option in options]
    if any(names.count(name) > 1 for name in ("namespaces", "valid-after", "valid-before")):
        return "has an option twice"
    return next(filter(None, (_against(option, now) for option in options)), None)


def _name(option: str) -> str:
    return option.partition("=")[0].lower()


def _against(option: str, now: datetime) -> str | None:
    name, quoted = _name(option), option.partition("=")[2]
    if name == "cert-authority":
        return "is a certificate authority's, which vouches for other keys and signs no study"
    if _LOGIN_OPTION.fullmatch(name):
        return None
    if name not in _LIMITS:
        return f"has the unknown option {name!r}"
    if not re.fullmatch(_QUOTED, quoted):
        return f"has a value of {name} that is not in double quotes"
    value = quoted[1:-1]
    if name == "namespaces":
        return None if _admits(value) else f"is for the namespaces {value!r}, and not for {NAMESPACE!r}"
    moment = _moment(value)
    if moment is None:
        return f"has a value of {name} that is not YYYYMMDD[HHMM[SS]][Z]"
    if name == "valid-after":
        return f"is not valid until {moment:%Y-%m-%d %H:%M}" if now < moment else None
    return f"expired on {moment:%Y-%m-%d %H:%M}" if now > moment else None


def _admits(patterns: str) -> bool:
    """OpenSSH's pattern list: ``*`` and ``?`` are wild, and a match after ``!`` outweighs all others."""
    matching = [
        pattern
        for pattern in patterns.split(",")
        if fnmatch.fnmatchcase(NAMESPACE, pattern.removeprefix("!").replace("[", "[[]"))
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _moment(value: str) -> datetime | None:
    """In local time, unless it ends in Z or UTC."""
    written = re.fullmatch(r"(\d{8}|\d{12}|\d{14})(Z|UTC)?", value, re.IGNORECASE | re.ASCII)
    if not written:
        return None
    digits = written[1].ljust(14, "0")
    try:
        moment = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
        return moment.replace(tzinfo=UTC) if written[2] else moment.astimezone()
    except (ValueError, OverflowError):
        return None
