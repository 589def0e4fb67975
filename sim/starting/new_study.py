"""Starting a study: from an example, or around a script that is already there."""

import json
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

import jinja2

from prereg import atomic, files, protocol, step
from prereg.errors import BadInput
from prereg.folder import selection, source
from sim.starting import offered_examples

_EXAMPLES = Path(__file__).parent / "examples"
_PROGRAMS = {".py": "python", ".r": "Rscript", ".jl": "julia", ".sh": "bash"}
_MAIN = re.compile(r"main|run(_?all)?|study|sim(ulat(e|ions?))?")
_ATTRIBUTES = ".gitattributes"


@dataclass(frozen=True)
class Started:
    written: list[str]
    advice: list[str]


def start(folder: Path, example: str | None, script: Path | None) -> Started:
    if os.path.lexists(folder / protocol.FILE):
        raise BadInput(
            f"{folder} has a {protocol.FILE} already, which is left as it is. Name another folder."
        )
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. Name a folder, and give a script of yours with --script.")
    present = selection.choose(folder, protocol.Files())[1].paths if folder.is_dir() else {}
    advice: list[str] = []
    if example and example in offered_examples().names:
        contents: dict[str, bytes] = offered_examples()[example].load()()
    elif own := _own_script(folder, present, example, script):
        contents = {protocol.FILE: _wrapping(folder, own, present, advice)}
    else:
        name = "study.R" if example == "r" else "study.py"
        text = _protocol(
            "Coverage of three intervals for a mean", _command(name), example or "python", on_engine=True
        )
        contents = {name: (_EXAMPLES / name).read_bytes(), protocol.FILE: text}
    if taken := [name for name in contents if os.path.lexists(folder / name)]:
        raise BadInput(
            f"These are in {folder} already, and nothing is overwritten. Name a new folder:", taken[:10]
        )

    if not os.path.lexists(folder / _ATTRIBUTES):
        contents = {_ATTRIBUTES: b"* -text\n"} | contents
    elif b"* -text" not in files.read(folder / _ATTRIBUTES, protocol.LARGEST):
        advice.append(
            f"Add the line `* -text` to {_ATTRIBUTES}, or git may change line endings that are signed."
        )
    for name, content in contents.items():
        atomic.write(folder / name, content, replace=False)
    return Started(list(dict.fromkeys(re.sub("/.*", "/", name) for name in contents)), advice)


def _own_script(
    folder: Path, present: dict[str, str], example: str | None, script: Path | None
) -> str | None:
    scripts = [
        name for name in present if Path(name).suffix.lower() in _PROGRAMS and not name.startswith("renv/")
    ]
    if script:
        meant = {(folder / script).resolve(), script.resolve()}
        for name in scripts:
            if (folder / name).resolve() in meant:
                return name
        raise BadInput(
            f"{script} is no Python, R, Julia or shell script among the files of {folder}. Check the name."
        )
    if example:
        scripts = [
            name for name in scripts if _command(name)[0] == ("Rscript" if example == "r" else "python")
        ]
    top = [name for name in scripts if "/" not in name] or scripts
    likely = [name for name in top if _MAIN.fullmatch(Path(name).stem.lower())] or top
    if likely[1:]:
        raise BadInput(
            "The folder has several scripts. Name the one that runs the study with --script:", top[:20]
        )
    return likely[0] if likely else None


def _command(script: str) -> list[str]:
    return [_PROGRAMS[Path(script).suffix.lower()], f"./{script}" if script.startswith("-") else script]


def _wrapping(folder: Path, script: str, present: dict[str, str], advice: list[str]) -> bytes:
    command, code = _command(script), files.read(folder / script, 64 << 20)
    title = os.fsencode(folder.resolve().name).decode(errors="replace").strip() or "A simulation study"
    on_engine = _is_on_engine(code.decode(errors="replace"), present)
    if on_engine:
        advice.append(
            f"The protocol runs your {script}. Set its `replications`, and read its check on failures."
        )
    else:
        advice.append(
            f"The protocol runs your {script}. For the standard report, complete its step `summarise`."
        )
        advice += _on_seeding(command[0], code)
    if named := [
        name for name in present if name.endswith((".csv", ".rds")) and Path(name).name.encode() in code
    ]:
        advice.append(
            f"These would be signed as inputs: {', '.join(named[:10])}. Move away any that the script writes, or "
            "list them under [files] exclude."
        )
    return _protocol(title, command, None, on_engine)


def _is_on_engine(code: str, present: dict[str, str]) -> bool:
    """Whether a script hands its study to ``simulate`` or ``simulate_study``, which write the standard tables."""
    has_own_sim = "sim.py" in present or "sim/__init__.py" in present
    imports_ours = "sim" in source.python_imports(code) and not has_own_sim
    return source.calls_preregsim(code) or (imports_ours and bool(re.search(r"\bsimulate\(", code)))


def _on_seeding(program: str, code: bytes) -> list[str]:
    if program == "Rscript" and b"set.seed" not in code:
        return ["The script sets no seed, so R starts with one that comes from the protocol's."]
    if re.search(step.SEED.encode() + rb"|sim import|import sim\b", code):
        return []
    return [
        f"It does not read {step.SEED}. Until it does, the protocol's seed has no effect, and a pilot "
        "shows the very results that you mean to register."
    ]


def _protocol(title: str, command: list[str], example: str | None, on_engine: bool) -> bytes:
    texts = jinja2.Environment(loader=jinja2.FileSystemLoader(_EXAMPLES), keep_trailing_newline=True)
    texts.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    given = {
        "title": title,
        "command": command,
        "example": example,
        "on_engine": on_engine,
        "publish": [_ATTRIBUTES, ".gitignore"],
    }
    return (
        texts.get_template("protocol.toml.j2")
        .render(seed=10**8 + secrets.randbelow(9 * 10**8), **given)
        .encode()
    )
