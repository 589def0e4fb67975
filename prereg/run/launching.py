"""How a workspace starts a program."""

import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import IO

from prereg.folder import libraries
from prereg.folder.probing import Prober


class Launcher(Prober):
    """Starts it with the user's own rights, as for an author's run. An audit has a launcher that confines."""

    restored: Mapping[str, str] = MappingProxyType({})  # variables that name an R library made for this audit

    def r_libraries(
        self, root: Path, copy: Path, signed: Collection[str], rscript: str | None
    ) -> libraries.RLibraries:
        return libraries.of_r(root, copy, signed, rscript).behind(self.restored)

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
