"""Setting up the place in which an audit runs the author's code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from prereg.folder import arithmetic, environment, time_zones
from prereg.folder.environment import Change
from prereg.protocol import Step
from prereg.run import workspace
from prereg.run.execution import Resources
from prereg.run.replay import machines, programs
from prereg.run.replay.judgement import Reason
from prereg.step import Given
from prereg.verify.verification import Verified


@dataclass(frozen=True)
class Isolation:
    """How the author's code is kept apart from the auditor's machine."""

    is_confined: bool = True
    same_versions: bool = False


@dataclass(frozen=True)
class Stage:
    space: workspace.Workspace
    steps: Sequence[Step]
    given: Given
    code: machines.Code
    changes: list[Change]  # between the author's machine and this one
    replaced: list[Change]  # programs of the author's for which ours stand in
    imitated: dict[str, str]
    confinement: str = "none"  # in a few plain words, for the output and the certificate
    notes: Sequence[
        str
    ] = ()  # sentences for the auditor: what --same-versions installed, and what it could not

    def why_failed(self, log: Sequence[str]) -> Reason | None:
        """The sandbox's part in the failure of a step, given the end of its log. None if nothing confined it."""
        return None


@contextmanager
def prepared(study: Verified, resources: Resources, isolation: Isolation) -> Iterator[Stage]:
    registration, start, plan = study.chain.newest, study.chain.attempts[-1].start.predicate, study.protocol
    present = {name: digest for name, digest in registration.files.items() if name in study.sources.paths}
    absent_folders = {name.rpartition("/")[0] for name in study.sources.not_checked} - {""}
    folders = sorted({*registration.predicate.folders, *absent_folders})
    code = machines.Code(plan, study.sources.paths)
    resources = replace(resources, jobs=resources.jobs or code.jobs_to_imitate(start))
    with workspace.fresh(study.root, study.sources.paths, present, folders) as space:
        # The steps meet the folder as it was when the run started.
        space.copy_evidence({k: v for k, v in study.evidence.items() if k != study.run.name}, study.challenge)
        steps, replaced = programs.with_our_own(plan.steps, study.root, registration.files)
        space.settings["PATH"] = programs.path_outside(study.root)
        imitated = arithmetic.imitation(
            start.environment.arithmetic or {}, start.circumstances, space.environment()
        )
        imitated |= time_zones.imitation(start.circumstances, space.environment())
        space.settings.update(imitated)
        here = environment.describe(steps, registration.files, space.environment(), for_run=True)
        changes = code.differences(
            start, here, environment.circumstances(space.environment(), resources.cores)
        )

        given = resources.given(str(study.witnesses.seed), plan.replications, study.chain.fingerprints)
        yield Stage(space, steps, given, code, changes, replaced, imitated)
