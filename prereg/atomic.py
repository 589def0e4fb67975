"""Writing a file so that it is either whole or absent."""

import os
import secrets
from pathlib import Path

PARTIAL = ".prereg-partial-*"


def write(path: Path, data: bytes, *, mode: int = 0o666, replace: bool = True) -> None:
    """Write and sync under a temporary name, then rename. Without ``replace``, never overwrite."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(PARTIAL.replace("*", secrets.token_hex(8)))
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            temporary.replace(path)
        else:
            os.link(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
