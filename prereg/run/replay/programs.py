"""Keeping an audit from running a program that came with the study and is not signed."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from prereg.folder import selection
from prereg.folder.environment import Change
from prereg.protocol import Step


def with_our_own(
    steps: Sequence[Step], root: Path, signed: Collection[str]
) -> tuple[list[Step], list[Change]]:
    """The steps with the auditor's program of the same name in place of each unsigned one, and those changes."""
    ours, replaced = [], {}
    for step in steps:
        program, *arguments = step.command
        if (
            "/" in program
            and os.path.normpath(program) not in signed
            and _may_be_the_authors(program, root.resolve())
        ):
            name = Path(program).name
            own = "python" if re.fullmatch(r"python[\d.]*", name) else name
            replaced[program] = Change(f"the program {program}", "unsigned, and not run", f"your own {own}")
            program = own
        ours.append(step.model_copy(update={"command": (program, *arguments)}))
    return ours, list(replaced.values())


def _may_be_the_authors(program: str, root: Path) -> bool:
    """Any other program inside the study is built by an earlier step."""
    path = Path(os.path.normpath(root / program))
    if os.path.isabs(program):
        return path.is_relative_to(root) or not path.exists()
    # A report does not carry the environment, so an interpreter is also known by its name.
    if not path.is_relative_to(root) or re.fullmatch(r"(.+/)?bin/(python[\d.]*|Rscript|R|julia)", program):
        return True
    return any(selection.is_environment(folder) for folder in path.parents if folder.is_relative_to(root))


def path_outside(root: Path) -> str:
    """This process's PATH, less any folder in the study."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(
        f for f in folders if os.path.isabs(f) and not Path(f).resolve().is_relative_to(root.resolve())
    )
