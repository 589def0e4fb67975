"""Putting a short question to an interpreter, such as which packages it has."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence


class Prober:
    """Asks with the user's own rights. An audit has one that confines."""

    python = sys.executable
    packages: Sequence[str] = ()  # folders in which that Python looks before those of this one

    def ask(self, command: Sequence[str], variables: Mapping[str, str], seconds: float) -> bytes | None:
        """All that the command prints; None if it fails, or takes longer than this."""
        try:
            answer = subprocess.run(
                command,
                cwd=os.sep,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if answer.returncode else answer.stdout


OWN = Prober()
