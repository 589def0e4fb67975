"""Making the scratch folder safe to read, once no confined process is left.

The tool reads it with the auditor's rights. A link could lead it to the auditor's files, and a pipe could hang it.
"""

import contextlib
import os
import shutil
import stat
import subprocess

from prereg.run.sandbox.order import Order, is_within

_LONGEST_PATH = 900  # so that every system can name each file, and no walk goes too deep


def clear(order: Order) -> list[str]:
    """Remove all but folders, plain files and links among those. Says what was removed that an output might need."""
    causes = []
    os.chmod(order.scratch, 0o700)
    for path in order.reserved:
        remove(path)
    for name in os.listdir(order.scratch):
        top = os.path.join(order.scratch, name)
        if top == order.private and not os.path.islink(top):
            continue
        try:
            causes += _clear(top, order)
        except OSError:
            remove(top)
            causes.append("it left files that cannot be examined, such as folders nested too deep")
    return causes


def _clear(top: str, order: Order) -> list[str]:
    causes, waiting = [], [top]
    while waiting:
        path = waiting.pop()
        if len(path) > _LONGEST_PATH:
            raise OSError(path)
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            if mode & 0o700 != 0o700:
                os.chmod(path, stat.S_IMODE(mode) | 0o700)
            waiting += (os.path.join(path, name) for name in os.listdir(path))
        elif stat.S_ISLNK(mode):
            if not _stays_inside(path, order):
                os.unlink(path)
                causes.append(f"it left a link that leads out of its folder, {os.path.basename(path)!r}")
        elif not stat.S_ISREG(mode) and path not in order.pipes:
            os.unlink(path)
    return causes


def _stays_inside(link: str, order: Order) -> bool:
    """By its text alone. Since every link is held to this, no chain of them leads out."""
    target, folder = os.readlink(link), os.path.dirname(link)
    parts = [part for part in target.split("/") if part not in ("", ".")]
    # `..` after a name, which may be a link.
    if ".." in parts[parts.count("..") :] or folder == order.scratch:
        return False
    place = os.path.normpath(os.path.join(folder, target))
    return any(is_within(place, own) for own in order.writable if own != order.private)


def remove(path: str) -> None:
    """At any depth, and without following a link."""
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    elif os.path.isdir(path):
        with contextlib.suppress(OSError, RecursionError):
            shutil.rmtree(path)
    if os.path.lexists(path):
        subprocess.run(["/bin/sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', path], capture_output=True)
