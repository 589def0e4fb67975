"""The time zone in which a step reads dates and times, and giving a replay the author's."""

import os
import re
import zoneinfo
from collections.abc import Mapping

from prereg.evidence.records import Circumstances

UNKNOWN = "unknown"


def of(variables: Mapping[str, str]) -> str:
    """As the C library finds it: from TZ, or else from the system's link. A path is cut to the zone's name."""
    zone = variables.get("TZ", "/etc/localtime").removeprefix(":")
    if not zone.startswith("/"):
        return zone or "UTC"
    if not os.path.exists(zone):
        return "UTC"
    return os.path.realpath(zone).partition("zoneinfo")[2].partition("/")[2] or UNKNOWN


def imitation(run: Circumstances | None, variables: Mapping[str, str]) -> dict[str, str]:
    """The recorded zone, if this machine has it. The record is the author's, so only a plain name is taken."""
    if run is None or run.time_zone == of(variables) or not re.fullmatch(r"\w[\w/+-]{0,60}", run.time_zone):
        return {}
    is_here = any(os.path.isfile(f"{folder}/{run.time_zone}") for folder in zoneinfo.TZPATH)
    return {"TZ": run.time_zone} if is_here else {}
