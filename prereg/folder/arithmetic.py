"""What decides the last digits of a computation on this machine, and imitating another machine's choice of it.

OpenBLAS and NumPy each pick their routines by the processor. A last digit can flip the sign of an eigenvector, and
with it every data set that is drawn from a multivariate normal distribution.
"""

import functools
import json
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from prereg.evidence.records import Circumstances
from prereg.folder.probing import OWN, Prober

KERNEL, INSTRUCTIONS = "BLAS kernel", "NumPy instructions"
_SETTINGS = ("OPENBLAS_", "GOTO", "OMP_", "MKL_", "VECLIB_", "NPY_", "LC_", "LANG", "LOCPATH")
_MOST_THREADS = 64
# The product comes first, since a kernel that this processor cannot run ends the process there.
_PROBE = f"""
import json, locale, platform, numpy, threadpoolctl
numpy.linalg.svd(numpy.eye(64) @ numpy.ones((64, 64)))
blas = next((one for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"), {{}})
try:
    collation = locale.setlocale(locale.LC_COLLATE, "")
except locale.Error:
    collation = "C"
facts = {{
    "BLAS": f"{{blas.get('internal_api', 'unknown')}} {{blas.get('version') or ''}}".strip(),
    "{KERNEL}": blas.get("architecture") or "unknown",
    "{INSTRUCTIONS}": " ".join(numpy.show_config("dicts").get("SIMD Extensions", {{}}).get("found", [])),
    "C library": " ".join(platform.libc_ver()).strip() or platform.release(),
}}
print(json.dumps([facts, blas.get("num_threads", 1), collation]))
"""


class Arithmetic(NamedTuple):
    facts: dict[str, str]
    threads: int
    locale: str  # which decides the order of sorted words


def probe(variables: Mapping[str, str], prober: Prober = OWN) -> Arithmetic | None:
    """As a step would meet it under these variables; None if NumPy cannot compute under them."""
    relevant = (*_SETTINGS, "PYTHONUSERBASE", "PYTHONNOUSERSITE", "LD_LIBRARY_PATH", "DYLD_")
    settings = frozenset(item for item in variables.items() if item[0].startswith(relevant))
    # The tool's own Python runs nothing of an author's here, so one answer serves every launcher.
    return _probe(settings, OWN if prober.python == OWN.python else prober)


@functools.lru_cache(64)
def _probe(variables: frozenset[tuple[str, str]], prober: Prober) -> Arithmetic | None:
    path = f"import sys; sys.path = {sys.path[1:]!r}" if prober is OWN else ""
    answer = prober.ask([prober.python, "-Pc", path + _PROBE], dict(variables), 300) or b""
    lines = re.findall(rb"(?m)^\[\{.*\]$", answer)
    return Arithmetic(*json.loads(lines[-1])) if lines else None


def imitation(
    facts: Mapping[str, str], run: Circumstances | None, variables: Mapping[str, str], prober: Prober = OWN
) -> dict[str, str]:
    """Further variables, which bring this machine as near as it can come to a recorded one."""
    here = probe(variables, prober)
    if here is None:
        return {}
    kept: dict[str, str] = {}
    theirs = Arithmetic(dict(facts), run.threads, run.locale) if run else here
    for trial in _trials(theirs, here, variables, prober):
        tried = probe({**variables, **kept, **trial}, prober)
        if tried and _likeness(tried, theirs) > _likeness(
            probe({**variables, **kept}, prober) or here, theirs
        ):
            kept |= trial
    return kept


def _likeness(one: Arithmetic, other: Arithmetic) -> int:
    return (
        len(one.facts.items() & other.facts.items())
        + (one.threads == other.threads)
        + (one.locale == other.locale)
    )


def _trials(
    theirs: Arithmetic, here: Arithmetic, variables: Mapping[str, str], prober: Prober
) -> list[dict[str, str]]:
    """The record is the author's, so only plain words of it reach a variable."""
    trials = []
    kernel = theirs.facts.get(KERNEL, "unknown")
    if kernel not in (here.facts[KERNEL], "unknown") and re.fullmatch(r"\w{1,30}", kernel, re.ASCII):
        trials.append({"OPENBLAS_CORETYPE": kernel})
    used = theirs.facts.get(INSTRUCTIONS, here.facts[INSTRUCTIONS])
    if used != here.facts[INSTRUCTIONS] and (
        able := probe({**variables, "NPY_DISABLE_CPU_FEATURES": ""}, prober)
    ):
        offered = able.facts[INSTRUCTIONS].split()
        # If not, they had more, or their NumPy has other names for them.
        if set(used.split()) <= set(offered):
            trials.append(
                {"NPY_DISABLE_CPU_FEATURES": " ".join(name for name in offered if name not in used.split())}
            )
    if theirs.threads != here.threads and theirs.threads <= _MOST_THREADS:
        trials.append(
            dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(theirs.threads))
        )
    if theirs.locale != here.locale and re.fullmatch(r"[\w.@-]{1,40}", theirs.locale, re.ASCII):
        characters = {"LC_CTYPE": variables["LC_ALL"]} if variables.get("LC_ALL") else {}
        trials.append(characters | {"LC_ALL": "", "LC_COLLATE": theirs.locale})
    return trials
