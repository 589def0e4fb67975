"""Writing an export into a folder. It replaces what an earlier export wrote there, and nothing else."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput
from prereg.folder import patterns
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.verify.verification import Verified
from report.export.macros import OURS

_LIST = ".exported"  # the names of the files that an export wrote


def require_apart(study: Verified, out: Path) -> None:
    """Refuse a folder whose files would count as added to a study, which would then no longer verify."""
    place = out.resolve()
    for root in (place, *place.parents):
        if (root / SIGNATURES / "registration-001.json").exists():
            inside, rule = place.relative_to(root).as_posix(), study.chain.newest.predicate.selection
            left_out = patterns.signed_within((*rule.gitignore.get("", ()), *rule.exclude))
            if inside.split("/")[0] in (".", RESULTS, SIGNATURES) or not left_out(f"{inside}/numbers.csv"):
                raise BadInput(
                    f"Files in {out} would count as added to the study. Name a folder outside it with --to."
                )
            return


def write(out: Path, files: Mapping[str, bytes]) -> None:
    earlier = _earlier(out)
    if taken := [name for name in files if name not in earlier and (out / name).exists()]:
        raise BadInput(
            f"{out} holds files that no export wrote. Move them, or name another folder with --to:", taken
        )
    _list(out, {*earlier, *files})  # first, so that an export which is cut short can be repeated
    for name, content in files.items():
        atomic.write(out / name, content)
    for stale in earlier - files.keys():
        (out / stale).unlink(missing_ok=True)
    _list(out, files)


def _list(out: Path, names: Iterable[str]) -> None:
    atomic.write(out / _LIST, "".join(f"{name}\n" for name in sorted(names)).encode())


def _earlier(out: Path) -> set[str]:
    if listed := re.findall(r"(?m)^\w[\w.-]*$", _text(out / _LIST)):
        return set(listed)
    if not _text(out / "numbers.tex").startswith(OURS):
        return set()
    # The first release kept no list.
    stems = re.findall(r"(?m)^(figure-[\w-]+),", _text(out / "figures.csv"))
    figures = (f"{stem}.{kind}" for stem in stems for kind in ("pdf", "svg", "png"))
    return {"numbers.tex", "numbers.csv", "figures.csv", *figures}


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
