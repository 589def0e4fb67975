"""A fresh folder that holds only verified files, and the running of steps in it."""

import contextlib
import functools
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from prereg import atomic, files, protocol
from prereg.errors import BadInput, BrokenEvidence, PreregError, StepFailed
from prereg.evidence import records
from prereg.evidence.challenge import Opened
from prereg.evidence.records import RunStart, StepOutcome, is_plain_path
from prereg.folder import libraries, selection, startup, store
from prereg.folder.selection import RESULTS, SIGNATURES, STATE
from prereg.protocol import Step
from prereg.run import collecting
from prereg.run.launching import Launcher
from prereg.run.leaving_the_copy import Lookout
from prereg.step import PREFIX, Given, Progress, Watcher

# Variables through which code or settings from elsewhere would reach a step.
_DROPPED_PREFIXES = ("PYTHON", PREFIX, "NUMBA_", "R_PROFILE", "R_ENVIRON", "BASH_FUNC_", "PERL5")
_DROPPED = {
    "BASH_ENV",
    "ENV",
    "NODE_OPTIONS",
    "NODE_PATH",
    "JULIA_LOAD_PATH",
    "LD_PRELOAD",
    "MATPLOTLIBRC",
    "OLDPWD",
    "RENV_PROJECT",
}

_CHALLENGE = "challenge"
_R = ("R", "Rscript")

FOLDER_PREFIX = "prereg-"  # of a workspace's name
HELD = "held"  # a workspace that has this folder is not cleared away
_RESERVE, _RESERVE_SIZE = "reserve", 1 << 20  # room kept for the end record, in case the steps fill the disk

# Both wait for the end of their input, which comes when this process closes it or dies, however it dies.
_STOP_GROUP = "read line; kill -9 0"
_SWEEP = f'read line; sleep 1; [ -d "$1/{HELD}" ] && exit; chmod -R u+w "$1"; rm -rf "$1"'


@dataclass(frozen=True)
class Workspace:
    root: Path  # the study that the files came from
    scratch: Path
    signed: Mapping[str, str]
    put_there: set[str] = field(default_factory=set)  # files that were put there, and are no outputs
    settings: dict[str, str] = field(default_factory=dict)  # variables that an audit adds for every step
    folders: tuple[str, ...] = ()  # signed folders, which may hold no signed file
    launcher: Launcher = field(default_factory=Launcher)  # an audit replaces it

    @property
    def folder(self) -> Path:
        return self.scratch / "study"

    def copy_evidence(self, evidence: Mapping[str, bytes], challenge: Opened | None = None) -> None:
        """Put records and witnesses under signatures/, so that a step can verify its own folder."""
        for name, content in evidence.items():
            if name.startswith("history/"):  # earlier results, from which a step could copy its own
                continue
            atomic.write(self.folder / SIGNATURES / name, content)
            self.put_there.add(f"{SIGNATURES}/{name}")
        if challenge is not None:
            atomic.write(self.scratch / _CHALLENGE, challenge.content)

    def command(self, step: Step) -> list[str]:
        program, *arguments = step.command
        if program == "python":
            return [self.launcher.python, *arguments]
        if program == "prereg":  # this very one, whatever the study's files are called
            return [self.launcher.python, "-P", "-m", "prereg", *arguments]
        if "/" in program:
            path = Path(os.path.normpath(self.root / program))
            if is_of_the_study(program, self.root):  # the verified copy, or what an earlier step built
                return [str(self.folder / path.relative_to(self.root)), *arguments]
            program = str(path)
        if shutil.which(program) is None:
            raise BadInput(
                f"The step {step.name} needs the program {program}, which was not found. Install it."
            )
        return [program, *arguments]

    def run(self, step: Step, given: Given, log: Path, watch: Watcher, lookout: Lookout) -> StepOutcome:
        """Run a step to its end. Nothing that it started outlives it, or outlives this process."""
        progress = self.scratch / f"{step.name}.progress"
        progress.write_bytes(b"")
        self.forecast(step).write_bytes(b"")
        given = replace(given, progress=progress, forecast=self.forecast(step), visits=lookout.visits)
        began = time.monotonic()
        log.parent.mkdir(parents=True, exist_ok=True)
        guard = subprocess.Popen(["/bin/sh", "-c", _STOP_GROUP], stdin=subprocess.PIPE, process_group=0)
        with log.open("wb") as output, guard:
            try:
                variables = self.environment() | self._with_r_seed(step, given).as_variables()
                process = self.launcher.start(self.command(step), self.folder, variables, output, guard.pid)
            except OSError as error:
                output.write(f"Cannot start {step.command[0]}: {error.strerror}\n".encode())
                return StepOutcome(name=step.name, exit_code=127, seconds=0)
            try:
                while process.poll() is None:
                    watch(step.name, Progress.read(progress))
                    if lookout.should_stop(process.pid, began):
                        os.killpg(guard.pid, signal.SIGKILL)
                        process.wait()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
            except BaseException:  # the folder is safe to read only once the step has ended
                with contextlib.suppress(OSError):
                    os.killpg(guard.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # if it has left its group
                    process.wait(60)
                raise
        return StepOutcome(
            name=step.name, exit_code=process.returncode, seconds=round(time.monotonic() - began, 1)
        )

    def _with_r_seed(self, step: Step, given: Given) -> Given:
        """What startup/session.R needs to seed every R process of a step."""
        number = int.from_bytes(hashlib.sha256(f"{given.seed} {step.name}".encode()).digest()[:4]) >> 1
        claims = Path(tempfile.mkdtemp(prefix="seeds-", dir=self.scratch))
        (claims / str(number)).mkdir()
        profile = startup.FOLDER / "profile.R" if Path(step.command[0]).name in _R else None
        return replace(given, r_seed=number, r_claims=claims, r_profile=profile)

    def make_folders(self) -> None:
        for name in {*(name.rpartition("/")[0] for name in self.signed), *self.folders, f"{RESULTS}/tables"}:
            (self.folder / name).mkdir(parents=True, exist_ok=True)

    def tidy(self) -> None:
        """Once the outputs are collected: leave the folder as the steps first met it, but for compiled code."""
        for path in sorted(self.folder.rglob("*"), reverse=True):
            with contextlib.suppress(OSError):
                path.unlink() if path.is_symlink() else path.rmdir()
        self.make_folders()

    def forecast(self, step: Step) -> Path:
        return self.scratch / f"{step.name}.forecast"

    def environment(self) -> dict[str, str]:
        """The environment of every step, less the variables that are particular to one."""
        kept = {
            k: v for k, v in os.environ.items() if k not in _DROPPED and not k.startswith(_DROPPED_PREFIXES)
        }
        kept |= libraries.python_user_site() | self._r_libraries.variables
        kept |= libraries.own_r_package(self._programs, self.signed)
        kept["PYTHONPATH"] = os.pathsep.join(
            [str(startup.FOLDER), *libraries.python_path(self.root, self.folder)]
        )
        kept["R_TESTS"] = str(startup.FOLDER / "session.R")
        for variable, name, otherwise in (
            ("R_PROFILE_USER", ".Rprofile", os.devnull),
            ("R_ENVIRON_USER", ".Renviron", self._renviron),
        ):
            kept[variable] = str(self.folder / name) if name in self.signed else otherwise
        challenge = self.scratch / _CHALLENGE
        kept |= Given(folder=self.folder, challenge=challenge if challenge.exists() else None).as_variables()
        kept |= self.settings
        return kept | {
            "PWD": str(self.folder),
            "PYTHONHASHSEED": "0",
            "PYTHONUNBUFFERED": "1",
            "NUMBA_CACHE_DIR": str(self.scratch / "numba"),
            "MPLCONFIGDIR": str(self.scratch / "matplotlib"),
        }

    def unsigned_libraries(self) -> list[str]:
        """R's libraries that lie in the live study, or that its unsigned .Renviron names, by their path from it.

        One that the user's own variable names is left out.
        """
        return sorted({os.path.relpath(folder, self.root) for folder in self._r_libraries.unsigned})

    @functools.cached_property
    def _programs(self) -> list[str]:
        if protocol.FILE not in self.signed:
            return []
        plan = protocol.parse(files.read(self.folder / protocol.FILE, protocol.LARGEST))
        return [step.command[0] for step in plan.steps]

    @functools.cached_property
    def _r_libraries(self) -> libraries.RLibraries:
        rscript = libraries.rscript(self._programs, self.root)
        return self.launcher.r_libraries(self.root, self.folder, self.signed, rscript)

    @functools.cached_property
    def _renviron(self) -> str:
        path = self.scratch / "Renviron"
        path.write_bytes(libraries.as_renviron(self._r_libraries.variables))
        return str(path)

    @property
    def _is_v1(self) -> bool:
        """Whether the steps replay a run of format v1, in which an output could take the name of the plan."""
        starts = sorted((self.folder / SIGNATURES).glob("run-*.start.json"))
        with contextlib.suppress(IndexError, OSError, PreregError):
            content = files.read(starts[-1], store.LARGEST_RECORD)
            return records.read_as(RunStart, starts[-1].name, content).predicate.circumstances is None
        return False

    def altered(self) -> list[str]:
        """The signed files whose copies no longer match."""
        present = {name: str(self.folder / name) for name in self.signed if (self.folder / name).is_file()}
        hashes = files.digests(present)
        return [name for name, digest in self.signed.items() if hashes.get(name) != digest]

    def made(self, destination: Path) -> collecting.Made:
        """The files that the steps made, and the name that each would take in ``destination``."""
        return collecting.survey(self.folder, {*self.signed, *self.put_there}, destination, not self._is_v1)

    def hold(self) -> None:
        """From now on, keep this workspace until ``remove`` is called, however this process ends."""
        (self.scratch / _RESERVE).unlink(missing_ok=True)
        (self.scratch / HELD).mkdir()


def is_of_the_study(program: str, root: Path) -> bool:
    """Whether a command's first word is a path in the study, and not an installed program."""
    path = Path(os.path.normpath(root / program))
    return (
        "/" in program and path.is_relative_to(root) and not any(map(selection.is_environment, path.parents))
    )


def remove(scratch: Path) -> None:
    for folder, names, _ in os.walk(scratch):  # a step may have made a folder read-only
        for path in (Path(folder, name) for name in names):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def fresh(
    root: Path, paths: Mapping[str, str], signed: Mapping[str, str], folders: Iterable[str] = ()
) -> Iterator[Workspace]:
    """Copy the signed files to a new folder, hash the copies, and make the signed ``folders``.

    The folder lies outside the study, or tools that search upwards for a project would find the live one.
    """
    if os.name != "posix":
        raise StepFailed("Running a study needs Linux or macOS. On Windows, use WSL.")
    folders = tuple(folders)
    if unfit := [name for name in folders if not _can_be_folder(name, signed)]:
        raise BrokenEvidence("These signed folders have no place in a study. Ask the author:", unfit)
    scratch = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX)).resolve()
    sweeper = subprocess.Popen(
        ["/bin/sh", "-c", _SWEEP, "sh", scratch],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        space = Workspace(root.resolve(), scratch, signed, folders=folders)
        (scratch / _RESERVE).write_bytes(os.urandom(_RESERVE_SIZE))
        space.make_folders()
        for name in signed:
            shutil.copy(paths[name], space.folder / name)
        if changed := space.altered():
            raise BrokenEvidence("These files changed while they were being copied. Restore them:", changed)
        yield space
    finally:
        if not (scratch / HELD).exists():
            remove(scratch)
        sweeper.kill()
        sweeper.communicate()


def _can_be_folder(name: str, signed: Mapping[str, str]) -> bool:
    return (
        is_plain_path(name)
        and name.partition("/")[0] not in (SIGNATURES, STATE)
        and not any(str(path) in signed for path in (Path(name), *Path(name).parents))
    )
