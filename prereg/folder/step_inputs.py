"""Which files a step sees, if it declares its ``inputs``."""

import difflib
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping

from prereg import protocol
from prereg.errors import BadInput
from prereg.folder import patterns, source
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.protocol import Protocol, Step

# The tool needs these in every step, and R needs them in order to start.
_ALWAYS = (protocol.FILE, ".Rprofile", ".Renviron", "renv.lock")
_ALWAYS_UNDER = (f"{SIGNATURES}/", "renv/")


def sees(step: Step) -> Callable[[str], bool]:
    """Says of a signed file, or of an earlier step's output, whether the step finds it in its folder."""
    if step.inputs is None:
        return lambda name: True
    declared, given = patterns.within(_patterns(step)), {*_ALWAYS, *named_in_command(step)}
    return lambda name: name in given or name.startswith(_ALWAYS_UNDER) or bool(declared(name))


def named_in_command(step: Step) -> set[str]:
    """The paths that the words of a command may stand for."""
    words = {posixpath.normpath(word) for word in step.command}
    modules = (word for flag, word in zip(step.command, step.command[1:], strict=False) if flag == "-m")
    return words | {f"{module.replace('.', '/')}.py" for module in modules}


def unmatched(step: Step, present: Collection[str]) -> list[str]:
    """A line for each of the step's patterns that matches none of these files."""
    return [_unmatched(step, pattern, present) for pattern in _idle(step, present)]


def require_sound(plan: Protocol, paths: Mapping[str, str]) -> None:
    """Refuse the mistakes in ``inputs`` that show before anything has run. ``paths`` are the signed files."""
    faults = []
    for place, step in enumerate(plan.steps):
        if step.inputs is None:
            continue
        for pattern in _idle(step, paths):
            # A later step's pattern may be for an output, unless it points into a folder of the study's own.
            if place == 0 or pattern.startswith(("../", "~")) or _is_misspelt(pattern, plan, paths):
                faults.append(_unmatched(step, pattern, paths))
        faults += _loaded_but_hidden(step, paths)
    if faults:
        raise BadInput(f"A step's `inputs` are mistaken. Correct them in {protocol.FILE}:", faults)


def _patterns(step: Step) -> tuple[str, ...]:
    return tuple(re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in step.inputs or ())


def _idle(step: Step, present: Collection[str]) -> list[str]:
    return [
        written
        for written, pattern in zip(step.inputs or (), _patterns(step), strict=True)
        if not pattern.startswith("!") and not any(map(patterns.within((pattern,)), present))
    ]


def _unmatched(step: Step, pattern: str, present: Collection[str]) -> str:
    near = difflib.get_close_matches(pattern, present, n=1)
    return f"{step.name}: {pattern!r} matches no file" + (f"; did you mean {near[0]!r}?" if near else "")


def _is_misspelt(pattern: str, plan: Protocol, paths: Mapping[str, str]) -> bool:
    """Whether it is all but the name of a signed file, and no script or command has a word of it."""
    if pattern.lstrip("./").startswith(RESULTS) or not difflib.get_close_matches(pattern, paths, 1, 0.9):
        return False
    code = "\n".join([*source.scripts(paths), *(" ".join(step.command) for step in plan.steps)])
    stem = posixpath.splitext(posixpath.basename(pattern.rstrip("/")))[0]
    return bool(re.fullmatch(r"[A-Za-z]+", stem)) and stem not in code


def _loaded_but_hidden(step: Step, paths: Mapping[str, str]) -> Iterator[str]:
    """Signed scripts that the step's own script loads without condition, and would not find."""
    is_seen = sees(step)
    for script in sorted(named_in_command(step) & paths.keys()):
        text, folder = source.text_of({script: paths[script]}), posixpath.dirname(script)
        imported = re.findall(r"(?m)^(?:import|from) +(\w+)", text) if script.endswith(".py") else []
        loaded = [
            *re.findall(r"""(?m)^source\(["']([^"']+)["']""", text),
            *(posixpath.join(folder, name + end) for name in imported for end in (".py", "/__init__.py")),
        ]
        for name in dict.fromkeys(map(posixpath.normpath, loaded)):
            if name in paths and not is_seen(name):
                yield f"{step.name}: {script} loads {name}, which is not among its inputs"
