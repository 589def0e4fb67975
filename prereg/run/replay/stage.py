"""Setting up the place in which an audit runs the author's code."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from prereg.folder import arithmetic, environment, time_zones
from prereg.folder.environment import R_PACKAGE, Change
from prereg.protocol import Step
from prereg.run import workspace
from prereg.run.execution import Resources
from prereg.run.replay import machines, programs
from prereg.run.replay.judgement import Reason
from prereg.run.sandbox import mechanisms, r_versions, software, variables
from prereg.run.sandbox.launcher import Sandbox
from prereg.run.sandbox.order import SAYS
from prereg.run.sandbox.same_versions import SameVersions, listed
from prereg.step import Given
from prereg.verify.verification import Verified

_UNCONFINED = "none"
_AGENT = ("SSH_AUTH_SOCK", "SSH_AGENT_PID")  # it may hold the key that signs the certificate


@dataclass(frozen=True)
class Isolation:
    """How the author's code is kept apart from the auditor's machine. One serves a whole audit."""

    is_confined: bool = True
    same_versions: bool = False
    packages: SameVersions = field(default_factory=SameVersions, compare=False)


@dataclass(frozen=True)
class Stage:
    space: workspace.Workspace
    steps: Sequence[Step]
    given: Given
    code: machines.Code
    changes: list[Change]  # between the author's machine and this one
    r_needs: Mapping[str, Sequence[str]]  # the packages that each R package needs, if any differs
    replaced: list[Change]  # programs of the author's for which ours stand in
    imitated: dict[str, str]
    confinement: str = _UNCONFINED  # in a few plain words, for the output and the certificate
    # Sentences for the auditor: what --same-versions installed, and what it could not.
    notes: Sequence[str] = ()

    @property
    def decisive(self) -> list[str]:
        """The changes that can alter a result by any amount."""
        return self.code.decisive(self.changes, self.r_needs)

    def why_failed(self, log: Sequence[str]) -> Reason | None:
        """The sandbox's part in the failure of a step, given the end of its log. None if nothing confined it."""
        if not isinstance(self.space.launcher, Sandbox):
            return None
        unconfined = "audit with --no-sandbox, on a machine that holds nothing private"
        # The step can write such a line too, so only plain text is taken.
        if log and log[-1].startswith(SAYS):
            cause = "".join(filter(str.isprintable, log[-1].removeprefix(SAYS)))[:200]
            return Reason(f"the sandbox stopped a step: {cause}", "any change to them", unconfined)
        return Reason(
            "a step could not run here, in the sandbox",
            "any change to them",
            f"install what the study needs; if it needs the network or files outside its folder, {unconfined}",
        )


@contextmanager
def prepared(study: Verified, resources: Resources, isolation: Isolation) -> Iterator[Stage]:
    registration, start, plan = study.chain.newest, study.chain.attempts[-1].start.predicate, study.protocol
    present = {name: digest for name, digest in registration.files.items() if name in study.sources.paths}
    absent_folders = {name.rpartition("/")[0] for name in study.sources.not_checked} - {""}
    folders = sorted({*registration.predicate.folders, *absent_folders})
    code = machines.Code(plan, study.sources.paths)
    resources = replace(resources, jobs=resources.jobs or code.jobs_to_imitate(start))
    mechanism = mechanisms.choose() if isolation.is_confined else None
    with ExitStack() as stack:
        space = stack.enter_context(workspace.fresh(study.root, study.sources.paths, present, folders))
        space = stack.enter_context(_confined(mechanism, space))
        # The steps meet the folder as it was when the run started.
        space.copy_evidence({k: v for k, v in study.evidence.items() if k != study.run.name}, study.challenge)
        steps, replaced = programs.with_our_own(plan.steps, study.root, registration.files)
        space.settings["PATH"] = programs.path_outside(study.root)
        if mechanism is None:
            space.settings.update({name: "" for name in _AGENT if name in os.environ})
        elif not mechanism.has_loopback:  # renv would spend a minute looking for a port
            space.settings["RENV_WATCHDOG_ENABLED"] = "FALSE"
        if isolation.same_versions:
            isolation.packages.build(start.environment, space, functools.partial(_confined, mechanism))
            space = isolation.packages.apply(space)
        launcher = space.launcher
        if isinstance(launcher, Sandbox):  # one step may call the program of another
            launcher.show(software.of_programs((step.command[0] for step in steps), space.environment()))
        imitated = arithmetic.imitation(
            start.environment.arithmetic or {}, start.circumstances, space.environment(), launcher
        )
        imitated |= time_zones.imitation(start.circumstances, space.environment())
        space.settings.update(imitated)
        setting = space.environment()
        here = environment.describe(steps, registration.files, setting, for_run=True, prober=launcher)
        changes = code.differences(
            start, here, environment.circumstances(setting, resources.cores, False, launcher)
        )
        if mechanism:
            withheld = os.environ.keys() - variables.passed(setting).keys()
            changes += code.kept_out(mechanism.has_loopback, withheld)
        has_other_r = any(change.name.startswith(R_PACKAGE) for change in changes)
        r_needs = environment.r_needs(steps, setting, launcher) if has_other_r else {}
        notes = list(isolation.packages.notes)
        if isolation.same_versions and r_versions.LOCK not in present:
            notes += _r_packages_to_install(code.decisive(changes, r_needs), changes)

        given = resources.given(str(study.witnesses.seed), plan.replications, study.chain.fingerprints)
        confinement = mechanism.description if mechanism else _UNCONFINED
        if count := len(isolation.packages.installed):
            confinement += f"; packages installed in the author's versions: {count}"
        yield Stage(space, steps, given, code, changes, r_needs, replaced, imitated, confinement, notes)


@contextmanager
def _confined(
    mechanism: mechanisms.Mechanism | None, space: workspace.Workspace
) -> Iterator[workspace.Workspace]:
    if mechanism is None:
        yield space
        return
    with closing(Sandbox(mechanism.name, space.scratch, space.root)) as sandbox:
        yield replace(space, launcher=sandbox)


def _r_packages_to_install(used: Sequence[str], changes: Sequence[Change]) -> list[str]:
    packages = [
        f"{change.name.removeprefix(R_PACKAGE)} {change.before}"
        for change in changes
        if change.name.startswith(R_PACKAGE) and change.name in used and change.before != "absent"
    ]
    return (
        [listed("The study has no renv.lock. Install these R packages yourself", packages)]
        if packages
        else []
    )
