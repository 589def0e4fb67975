"""``--same-versions``: the author's packages, installed once for an audit, and removed with it."""

import os
import shlex
import shutil
import sys
import weakref
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from prereg.evidence.records import Environment
from prereg.folder import environment
from prereg.run import workspace
from prereg.run.sandbox import r_versions
from prereg.run.sandbox.launcher import Sandbox
from prereg.run.sandbox.python_versions import Throwaway
from prereg.run.workspace import Workspace
from prereg.step import Given

_SHOWN = 30  # packages in a note
Confiner = Callable[[Workspace], AbstractContextManager[Workspace]]


class SameVersions:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.installed: list[str] = []
        self._python: Throwaway | None = None
        self._r_variables: dict[str, str] = {}
        self._is_built = False
        self._folders = ExitStack()
        weakref.finalize(self, self._folders.close)

    def build(self, recorded: Environment, space: Workspace, confine: Confiner) -> None:
        """Only the first call does anything."""
        if self._is_built:
            return
        self._is_built = True
        variables = space.environment()
        python = Throwaway(self._workspace(space).scratch / "python")
        sources = {name: str(space.folder / name) for name in space.signed}
        python.build(recorded.packages, sources, variables["PATH"])
        self._python = python if python.installed else None
        self.installed += python.installed
        self._note("Installed for this audit", python.installed)
        self._note(
            "No wheel could be installed, so your own version is used if you have one", python.unavailable
        )
        if r_versions.LOCK in space.signed and (space.folder / r_versions.LOCK).is_file():
            self._restore(r_versions.locked(space.folder / r_versions.LOCK), space, confine)

    def _restore(self, locked: Mapping[str, str], space: Workspace, confine: Confiner) -> None:
        # The study's own start-up files and library have no part in this.
        variables = space.environment() | {
            "R_ENVIRON_USER": os.devnull,
            "R_PROFILE_USER": os.devnull,
            "R_TESTS": "",
        }
        variables.pop("RENV_PATHS_LIBRARY", None)
        rscript = shutil.which("Rscript", path=variables["PATH"])
        with confine(self._workspace(space)) as site:
            here = environment.of_r((), variables, site.launcher)[0]
            wanted = {name: version for name, version in locked.items() if here.get(name) != version}
            installed = []
            if rscript:
                library = r_versions.Library(site.scratch / "r", rscript, site.launcher, variables)
                installed = library.restore(wanted, locked)
                self._r_variables = library.variables
        self.installed += installed
        self._note(
            "Installed for this audit, from renv.lock", [f"{name} {wanted[name]}" for name in installed]
        )
        self._note(
            "These R packages of renv.lock could not be fetched from your repositories, or built. Install them yourself",
            [f"{name} {version}" for name, version in wanted.items() if name not in installed],
        )

    def apply(self, space: Workspace) -> Workspace:
        """The workspace, with steps that find these packages first."""
        variables, launcher, shown = space.environment(), space.launcher, []
        if self._python:
            launcher.python, launcher.packages = self._python.python, [str(self._python.packages)]
            shown.append(str(self._python.folder))
            space.settings["PATH"] = f"{self._python.folder}/bin{os.pathsep}{variables['PATH']}"
            for name in Given(r_python="").as_variables().keys() & variables.keys():
                ours, theirs = shlex.quote(sys.executable), shlex.quote(launcher.python)
                space.settings[name] = variables[name].removesuffix(ours) + theirs
        launcher.restored = self._r_variables
        if isinstance(launcher, Sandbox):
            launcher.show(shown)
        return replace(space)  # which forgets the libraries that it had found

    def _workspace(self, beside: Workspace) -> Workspace:
        """An empty one, which is removed however this process ends."""
        return self._folders.enter_context(workspace.fresh(beside.root, {}, {}))

    def _note(self, words: str, packages: Collection[str]) -> None:
        if packages:
            self.notes.append(listed(words, packages))


def listed(words: str, packages: Collection[str]) -> str:
    more = f", and {len(packages) - _SHOWN} more" if len(packages) > _SHOWN else ""
    return f"{words}: {', '.join(sorted(packages)[:_SHOWN])}{more}."
