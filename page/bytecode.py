"""Compile the standard library and the packages, so that the page need not. The build runs this in Pyodide."""

import importlib.util
import io
import marshal
import sys
import zipfile
from pathlib import Path

_UNCHECKED = (1).to_bytes(4, "little")  # PEP 552: the header holds no date, so every build is the same


def compiled(name: str, content: bytes) -> tuple[str, bytes]:
    if not name.endswith(".py"):
        return name, content
    header = importlib.util.MAGIC_NUMBER + _UNCHECKED + importlib.util.source_hash(content)
    return f"{name}c", header + marshal.dumps(compile(content, name, "exec", dont_inherit=True))


def standard_library() -> bytes:
    """Only the modules that have been imported so far are compiled: bytecode is twice the size of its source."""
    path = next(entry for entry in sys.path if entry.endswith(".zip"))
    used = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    out = io.BytesIO()
    with zipfile.ZipFile(path) as sources, zipfile.ZipFile(out, "w") as archive:
        for name in sorted(sources.namelist()):
            content = sources.read(name)
            if f"{path}/{name}" in used:
                name, content = compiled(name, content)
            archive.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


def packages(folder: str) -> list[tuple[str, bytes]]:
    return [
        compiled(path.relative_to(folder).as_posix(), path.read_bytes())
        for path in sorted(Path(folder).rglob("*"))
        if path.is_file() and {"RECORD", "sboms", "__pycache__"}.isdisjoint(path.parts)
    ]
