"""What a keeper is told. It travels as JSON."""

import os
from typing import NamedTuple

SAYS = "Sandbox: "  # begins the line of a step's log in which the keeper tells why it stopped the step


class Order(NamedTuple):
    mechanism: str
    command: list[str]
    folder: str  # in which the command starts
    variables: dict[str, str]

    readable: list[str]  # outside the scratch folder; no part of these paths is a link
    links: dict[str, str]  # those by which they are reached, with their targets
    scratch: str
    writable: list[str]  # entries of the scratch folder; the command sees no other
    private: str  # the one that holds its home and temporary folders, and that the tool never reads
    reserved: list[str]  # entries that it must not leave there
    pipes: list[str]  # the tool's own, which stay

    memory: int  # bytes, for all its processes together
    processes: int
    disk: int  # bytes

    landlock_version: int | None  # to behave as on an older Linux


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)
