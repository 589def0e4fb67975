"""Computing chunks on a Dask cluster.

Each of Dask's workers gets the signed files and the public records, verifies them, and runs them in
processes of their own. Nothing of the study is imported into Dask, and no key leaves home.
"""

import os
import platform
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import distributed

from prereg import atomic, gate, step
from prereg.errors import BrokenEvidence, StepFailed
from prereg.evidence.records import is_plain_path
from prereg.folder import access_times, environment, store
from prereg.folder.selection import SIGNATURES
from prereg.run import workspace
from sim.engine.campaign import Computed
from sim.engine.workers import Launch, Task, Workers

LARGEST = 1 << 30
TOOL = "prereg-verifier's code"
_opened: "weakref.WeakKeyDictionary[Bundle, Workers]" = weakref.WeakKeyDictionary()
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Bundle:
    """All that a worker is sent. Dask drops it when the run ends, and its folder and processes go with it."""

    files: dict[str, tuple[bytes, int]]  # content and mode
    given: step.Given
    versions: dict[str, str]
    launch: Launch  # with paths relative to the study

    @classmethod
    def of(cls, folder: Path, launch: Launch | None = None) -> "Bundle":
        here = launch or Launch.like_this_process()
        evidence = (path for path in (folder / SIGNATURES).rglob("*") if path.is_file())
        paths = [
            *filter(Path.is_file, (folder / name for name in store.load(folder).newest.files)),
            *evidence,
        ]
        if sum(path.stat().st_size for path in paths) > LARGEST:
            raise StepFailed("The signed files are over the limit of 1 GB for a cluster. Run without one.")

        told = step.given()
        return cls(
            {str(path.relative_to(folder)): (access_times.read(path), path.stat().st_mode) for path in paths},
            step.Given(seed=told.seed, replications=told.replications, signers=told.signers),
            versions(),
            replace(
                here,
                path=tuple(os.path.relpath(p, folder) for p in here.path if Path(p).is_relative_to(folder)),
            ),
        )

    def open(self, scratch: Path) -> Workers:
        if differing := differences(self.versions):
            raise StepFailed("A worker's software is not what this run records. Install the same:", differing)
        space = workspace.Workspace(scratch, scratch, dict.fromkeys(self.files, ""))
        for name, (content, mode) in self.files.items():
            if not is_plain_path(name):
                raise BrokenEvidence(
                    f"A worker was sent {name!r}, which is not a path inside a study. Run again."
                )
            atomic.write(space.folder / name, content, mode=mode & 0o700)
        space.copy_evidence({}, gate.admit(space.folder, " ".join(self.given.signers)).challenge)
        launch = replace(
            self.launch,
            path=tuple(str(space.folder / entry) for entry in self.launch.path),
            folder=str(space.folder),
            environment=space.environment() | self.given.as_variables(),
        )
        return Workers(launch)


def versions() -> dict[str, str]:
    """The versions of Python, this tool, and each package that this process has imported."""
    owners = metadata.packages_distributions()
    used = {name for module in list(sys.modules) for name in owners.get(module, ())}
    return {name: _version(name) for name in ("Python", TOOL, *sorted(used))}


def differences(wanted: dict[str, str]) -> list[str]:
    """The packages whose versions are not those wanted.

    It is run on a machine of the cluster, and worded for the one that asked. ``prereg.run.scheduler`` asks too.
    """
    installed = {name: _version(name) for name in wanted}
    return [
        f"{name}: {installed[name]} there, {wanted[name]} here"
        for name in wanted
        if installed[name] != wanted[name]
    ]


def _version(name: str) -> str:
    if name in ("Python", TOOL):
        return platform.python_version() if name == "Python" else environment.product_digest()[:16]
    return next((package.version for package in metadata.distributions(name=name)), "absent")


def _compute(bundle: Bundle, task: Task) -> Computed:
    with _lock:
        if bundle not in _opened:
            scratch = Path(tempfile.mkdtemp(dir=distributed.get_worker().local_directory)).resolve()
            weakref.finalize(bundle, shutil.rmtree, scratch, ignore_errors=True)
            _opened[bundle] = bundle.open(scratch)
            weakref.finalize(bundle, _opened[bundle].close)
    return _opened[bundle].compute(task)


def _held(bundle: Bundle) -> Bundle:
    return bundle


@contextmanager
def connected(address: str, launch: Launch) -> Iterator[Callable[[Task], "Future[Computed]"]]:
    """Yield a way to submit a task. Dask gives the tasks of a worker that dies to another."""
    bundle = Bundle.of(step.given().folder or Path.cwd(), launch)
    with distributed.Client(address, set_as_default=False) as client:
        # As a task's result, the bundle outlives any worker, and reaches those that join later.
        held, executor = client.submit(_held, bundle, pure=False), client.get_executor(pure=False)
        try:
            yield lambda task: executor.submit(_compute, held, task)
        except distributed.KilledWorker as error:
            raise StepFailed(f"{error} Put the cluster right, and run again to resume.") from None
