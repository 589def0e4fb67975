"""How a workspace starts a program."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO


class Launcher:
    """Starts it with the user's own rights, as for an author's run. An audit has a launcher that confines."""

    python = sys.executable

    def start(
        self,
        command: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        output: IO[bytes],
        group: int,
    ) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=group,
        )
