"""How an auditor's machine differs from the one that ran a study, and which differences the study may feel."""

import importlib.metadata
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from prereg.evidence.records import Circumstances, Environment, RunStart
from prereg.folder import environment, source
from prereg.folder.environment import R_PACKAGE, TOOL, UNRECORDED, Change
from prereg.protocol import Protocol

MOST_JOBS = 16  # that a replay imitates
_RECORDED_PROGRAMS = {"python", "prereg", "Rscript", "R", "bash", "sh"}


def differences(plan: Protocol, run: RunStart, here: Environment, now: Circumstances) -> list[Change]:
    """Whatever the run did not record counts as different."""
    changes = environment.differences(run.environment, here)
    if run.environment.arithmetic is None:
        changes.append(Change("arithmetic", UNRECORDED, ", ".join((here.arithmetic or {}).values())))
    if run.environment.r_packages is None and here.r_packages:
        changes.append(Change("R packages", UNRECORDED, f"{len(here.r_packages)} installed"))
    for program in sorted({Path(step.command[0]).name for step in plan.steps} - _RECORDED_PROGRAMS):
        changes.append(Change(f"the libraries of {program}", UNRECORDED, UNRECORDED))
    if then := run.circumstances:
        if then.on_a_cluster:
            changes.append(Change("the cluster's machines", UNRECORDED, "none"))
        if then.jobs != now.jobs and then.jobs > MOST_JOBS:
            changes.append(Change("jobs", str(then.jobs), str(now.jobs)))
        changes += environment.changes(
            *({"threads": str(c.threads), "locale": c.locale} for c in (then, now))
        )
    return changes


def named_by_the_study(changes: Collection[Change], plan: Protocol, sources: Mapping[str, str]) -> list[str]:
    """Those that are of software which the study's code calls. A new default there can change any result."""
    modules = source.python_imports(source.text_of(sources, (".py",)))
    r = source.text_of(sources, (".r", ".rprofile", ".rmd", ".qmd"))
    owners = importlib.metadata.packages_distributions()
    named = {
        re.sub(r"[-.]", "_", name).lower() for module in modules for name in (module, *owners.get(module, ()))
    }
    # Packages are often loaded from a vector of their names, so any word of the code counts.
    named |= {R_PACKAGE + word for word in re.findall(r"[A-Za-z][\w.]*", r)}
    if r:
        named |= {f"{R_PACKAGE}base", "Rscript", "R", "R packages"}
    calls_ours = any(step.command[0] == "prereg" for step in plan.steps) or "sim" in modules
    if calls_ours and "sim/engine/__init__.py" not in sources:  # the flagship carries its own copy
        named.add(TOOL)
    return [change.name for change in changes if change.name in named]
