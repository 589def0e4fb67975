"""A fresh folder that holds only verified files, and the running of steps in it."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prereg import atomic, files, selection
from prereg.challenge import Opened
from prereg.errors import BadInput, BrokenEvidence, StepFailed
from prereg.protocol import Step
from prereg.records import StepOutcome, is_plain_path
from prereg.seal import REPORT
from prereg.selection import EARLIER, PILOT, RESULTS, SIGNATURES

# Told the step that is running and, if it reports progress, a line "DONE TOTAL LABEL".
Watcher = Callable[[str, str], None]

# Variables through which code or settings from elsewhere would reach a step.
_DROPPED_PREFIXES = ("PYTHON", "PREREG_", "NUMBA_", "R_PROFILE", "R_ENVIRON", "BASH_FUNC_", "PERL5")
_DROPPED = {
    "BASH_ENV",
    "ENV",
    "NODE_OPTIONS",
    "NODE_PATH",
    "JULIA_LOAD_PATH",
    "LD_PRELOAD",
    "MATPLOTLIBRC",
    "OLDPWD",
}

_CHALLENGE = "challenge.toml"

# Both wait for the end of their input, which comes when this process closes it or dies, however it dies.
_STOP_GROUP = "read line; kill -9 0"
_REMOVE_FOLDER = 'read line; sleep 1; chmod -R u+w "$1"; rm -rf "$1"'


@dataclass(frozen=True)
class Workspace:
    root: Path  # the study that the files came from
    scratch: Path
    signed: Mapping[str, str]
    lent: set[str] = field(default_factory=set)

    @property
    def folder(self) -> Path:
        return self.scratch / "study"

    def lend(self, evidence: Mapping[str, bytes], challenge: Opened | None = None) -> None:
        """Put records and witnesses under signatures/, so that a step can verify its own folder."""
        for name, content in evidence.items():
            atomic.write(self.folder / SIGNATURES / name, content)
            self.lent.add(f"{SIGNATURES}/{name}")
        if challenge is not None:
            atomic.write(self.scratch / _CHALLENGE, challenge.content)

    def command(self, step: Step) -> list[str]:
        program, *arguments = step.command
        if program == "python":
            return [sys.executable, *arguments]
        if program == "prereg":  # this very one, whatever the study's files are called
            return [sys.executable, "-P", "-m", "prereg", *arguments]
        if "/" in program:
            inside = Path(os.path.normpath(self.root / program))
            if any(map(selection.is_environment, inside.parents)) or not inside.is_relative_to(self.root):
                program = str(inside)
            else:  # the verified copy, or what an earlier step built
                return [str(self.folder / inside.relative_to(self.root)), *arguments]
        if shutil.which(program) is None:
            raise BadInput(
                f"The step {step.name} needs the program {program}, which was not found. Install it."
            )
        return [program, *arguments]

    def run(self, step: Step, variables: Mapping[str, str], log: Path, watch: Watcher) -> StepOutcome:
        """Run a step to its end. Nothing that it started outlives it, or outlives this process."""
        progress = self.scratch / f"{step.name}.progress"
        progress.write_bytes(b"")
        self.forecast(step).write_bytes(b"")
        channels = {"PREREG_PROGRESS": str(progress), "PREREG_FORECAST": str(self.forecast(step))}
        if Path(step.command[0]).name == "Rscript":
            channels["R_PROFILE_USER"] = self._seeding_profile(step, variables["PREREG_SEED"])
        began = time.monotonic()
        log.parent.mkdir(parents=True, exist_ok=True)
        guard = subprocess.Popen(["/bin/sh", "-c", _STOP_GROUP], stdin=subprocess.PIPE, process_group=0)
        with log.open("wb") as output, guard:
            try:
                process = subprocess.Popen(
                    self.command(step),
                    cwd=self.folder,
                    env={**self.environment(), **variables, **channels},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=guard.pid,
                )
            except OSError as error:
                output.write(f"Cannot start {step.command[0]}: {error.strerror}\n".encode())
                return StepOutcome(name=step.name, exit_code=127, seconds=0)
            while process.poll() is None:
                watch(step.name, progress.read_text(errors="replace"))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
        return StepOutcome(
            name=step.name, exit_code=process.returncode, seconds=round(time.monotonic() - began, 1)
        )

    def _seeding_profile(self, step: Step, seed: str) -> str:
        """For a script that sets no seed. R's own child processes get the study's profile, and not this one."""
        own, path = json.dumps(self.environment()["R_PROFILE_USER"]), self.scratch / f"{step.name}.Rprofile"
        number = int.from_bytes(hashlib.sha256(f"{seed} {step.name}".encode()).digest()[:4]) >> 1
        path.write_text(
            f"Sys.setenv(R_PROFILE_USER = {own})\nset.seed({number})\n"
            + f"source({own})\n" * (".Rprofile" in self.signed)
        )
        return str(path)

    def tidy(self) -> None:
        """Once the outputs are collected: leave the folder as the steps first met it, but for compiled code."""
        for path in sorted(self.folder.rglob("*"), reverse=True):
            with contextlib.suppress(OSError):
                path.unlink() if path.is_symlink() else path.rmdir()
        (self.folder / RESULTS / "tables").mkdir(parents=True, exist_ok=True)

    def forecast(self, step: Step) -> Path:
        return self.scratch / f"{step.name}.forecast"

    def environment(self) -> dict[str, str]:
        kept = {
            k: v for k, v in os.environ.items() if k not in _DROPPED and not k.startswith(_DROPPED_PREFIXES)
        }
        # An editable install points into the live study, so the verified copies are put ahead of it.
        live = [Path(entry) for entry in sys.path if Path(entry).is_relative_to(self.root)]
        copies = [self.folder / entry.relative_to(self.root) for entry in live]
        if redirected := [str(copy) for copy in copies if copy.is_dir()]:
            kept["PYTHONPATH"] = os.pathsep.join(redirected)
        for variable, name in (("R_PROFILE_USER", ".Rprofile"), ("R_ENVIRON_USER", ".Renviron")):
            kept[variable] = str(self.folder / name) if name in self.signed else os.devnull
        if (self.scratch / _CHALLENGE).exists():
            kept["PREREG_CHALLENGE"] = str(self.scratch / _CHALLENGE)
        if "renv/activate.R" in self.signed:  # its library is an environment, and so is not copied
            kept.setdefault("RENV_PATHS_LIBRARY", str(self.root / "renv" / "library"))
        return kept | {
            "PREREG_FOLDER": str(self.folder),
            "PWD": str(self.folder),
            "PYTHONNOUSERSITE": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONUNBUFFERED": "1",
            "NUMBA_CACHE_DIR": str(self.scratch / "numba"),
            "MPLCONFIGDIR": str(self.scratch / "matplotlib"),
        }

    def altered(self) -> list[str]:
        """The signed files whose copies no longer match."""
        present = {name: str(self.folder / name) for name in self.signed if (self.folder / name).is_file()}
        found = files.digests(present)
        return [name for name, digest in self.signed.items() if found.get(name) != digest]

    def collect(self, destination: Path) -> None:
        """Move every file that the steps made. One whose place is taken or reserved goes under ``other/``."""
        listing = selection.outputs(self.folder)
        made = [
            item for item in listing.paths.items() if item[0] not in self.signed and item[0] not in self.lent
        ]
        # An odd name is escaped, and a link to a file elsewhere is copied. What is left cannot be kept.
        files_too = [name for name in listing.refused if (self.folder / name).is_file()]
        for name in files_too:
            made.append(
                (
                    name if is_plain_path(name) else urllib.parse.quote(os.fsencode(name)),
                    str(self.folder / name),
                )
            )
        # Files reached through a link are copied, before their targets move. Then results/ has first choice.
        linked = {path for _, path in made if os.path.realpath(path) != path}
        made.sort(key=lambda item: (item[1] not in linked, not item[0].startswith(f"{RESULTS}/")))
        for name, path in made:
            short = name.removeprefix(f"{RESULTS}/")
            target = destination / short
            blocked = target.exists() or any(parent.is_file() for parent in target.parents)
            if blocked or short.partition("/")[0] in (REPORT, PILOT, EARLIER, "other"):
                target = destination / "other" / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if path in linked:
                shutil.copyfile(path, target)
            else:
                shutil.move(path, target)
        if lost := [
            f"{name}: {fault}"
            for name, fault in listing.refused.items()
            if name not in files_too and (self.folder / name).is_dir()
        ]:
            raise StepFailed(
                "These folders cannot be kept as outputs. Have the step write plain files:", lost
            )


@contextlib.contextmanager
def fresh(root: Path, paths: Mapping[str, str], signed: Mapping[str, str]) -> Iterator[Workspace]:
    """Copy the signed files to a new folder, and hash the copies.

    The folder lies outside the study, or tools that search upwards for a project would find the live one.
    """
    if os.name != "posix":
        raise StepFailed("Running a study needs Linux or macOS. On Windows, use WSL.")
    with tempfile.TemporaryDirectory(prefix="prereg-", ignore_cleanup_errors=True) as scratch:
        sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _REMOVE_FOLDER, "sh", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            space = Workspace(root.resolve(), Path(scratch).resolve(), signed)
            for folder in {name.rpartition("/")[0] for name in signed} | {f"{RESULTS}/tables"}:
                (space.folder / folder).mkdir(parents=True, exist_ok=True)
            for name in signed:
                shutil.copy(paths[name], space.folder / name)
            if changed := space.altered():
                raise BrokenEvidence(
                    "These files changed while they were being copied. Restore them:", changed
                )
            yield space
        finally:
            sweeper.kill()
            sweeper.communicate()
