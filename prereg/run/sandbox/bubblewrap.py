"""Confinement by bubblewrap: the command has its own view of the files, its own processes and its own network."""

import os
import shutil
import socket
import subprocess
import tempfile

from prereg.run.sandbox import clearing, system_calls
from prereg.run.sandbox.order import Order

_APART = "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session --proc /proc --dev /dev"


def start(order: Order) -> "subprocess.Popen[bytes]":
    program = shutil.which("bwrap")
    if program is None:
        raise OSError("bubblewrap is not installed")
    families = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    with tempfile.TemporaryFile(dir=order.scratch) as rules:
        system_calls.refusing(families).export_bpf(rules)
        rules.seek(0)
        options = [*_APART.split(), *_view(order), "--chdir", order.folder, "--seccomp", str(rules.fileno())]
        return subprocess.Popen(
            [program, *options, "--", *order.command], env=order.variables, pass_fds=[rules.fileno()]
        )


def _view(order: Order) -> list[str]:
    """All that can be written lies on the scratch folder's disk, and is removed with it."""
    words = []
    for place, own in (("/tmp", f"{order.private}/system"), ("/dev/shm", f"{order.private}/shm")):
        words += ["--bind", own, place]
        # bubblewrap makes folders on the way to each mount, and would follow a link that an earlier command left.
        below = (
            path for path in (order.scratch, *order.readable, *order.links) if path.startswith(f"{place}/")
        )
        for name in {os.path.relpath(path, place).partition("/")[0] for path in below}:
            clearing.remove(f"{own}/{name}")
    for path in order.readable:
        words += ["--ro-bind-try", path, path]
    for link, target in order.links.items():
        words += ["--symlink", target, link]
    # One mount, so that a file can be renamed from the temporary folder to the study's.
    words += ["--bind", order.scratch, order.scratch]
    for entry in os.scandir(order.scratch):
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.is_symlink():
            continue
        if entry.path not in order.writable and is_folder:
            words += ["--tmpfs", entry.path, "--remount-ro", entry.path]
        elif entry.path not in order.writable:
            words += ["--ro-bind", os.devnull, entry.path]
        elif not is_folder:  # the tool reads it meanwhile, and a mount cannot be replaced by a link or a pipe
            words += ["--bind", entry.path, entry.path]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/"]
