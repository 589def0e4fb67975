"""What can be told of a study from the text of its code, without running it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from prereg import protocol, step

_CODE = (
    *(".py", ".r", ".rprofile", ".rmd", ".qmd", ".jl", ".do", ".sas", ".m", ".sh", ".pl", ".js"),
    *(".c", ".cpp", ".f90", ".rs", ".go", ".java", "makefile"),
)
R_CODE = (".r", ".rprofile", ".rmd", ".qmd")
_LARGEST = 4 << 20


def scripts(paths: Mapping[str, str], endings: tuple[str, ...] = _CODE) -> Iterator[str]:
    """The text of each, less lines that are comments."""
    for name, path in paths.items():
        if name.lower().endswith(endings) and os.path.getsize(path) <= _LARGEST:
            yield re.sub(r"(?m)^[ \t]*(#|//|%).*$", "", Path(path).read_text(errors="replace"))


def text_of(paths: Mapping[str, str], endings: tuple[str, ...] = (*_CODE, protocol.FILE)) -> str:
    """The scripts and the protocol, as one text."""
    return "\n".join(scripts(paths, endings))


def mentions(code: str, name: str) -> bool:
    """Whether the name stands in the code, and not merely as a part of a longer one."""
    return name in code and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", code))


def python_imports(code: str) -> set[str]:
    """The top-level names."""
    imports = re.findall(r"(?m)(?:^|;|:)[ \t]*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w., ]+))", code)
    return {word for first, listed in imports for word in re.findall(r"(?<![\w.])\w+", first or listed)}


def calls_preregsim(code: str) -> bool:
    return mentions(code, "preregsim") and mentions(code, "simulate_study")


def writes_standard_tables(code: str) -> bool:
    return (
        "sim" in python_imports(code) or calls_preregsim(code) or bool(re.search(r"prereg\W+summarise", code))
    )


def ignores_the_seed(code: str, uses_r: bool) -> bool:
    """R starts from the registered seed unless a script sets its own. Any other program has to ask for it."""
    if (
        step.SEED in code
        or calls_preregsim(code)
        or not python_imports(code).isdisjoint(("sim", "prereg"))
        or re.search(r"-m\W+sim\b", code)
    ):
        return False
    return bool(re.search(r"\b(set\.seed|clusterSetRNGStream)\b", code)) if uses_r else True
