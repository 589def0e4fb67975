"""How an auditor's machine differs from the one that ran a study, and which differences the study may feel."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from prereg import step
from prereg.evidence.records import Circumstances, Environment, RunStart
from prereg.folder import environment, source, time_zones
from prereg.folder.environment import R_PACKAGE, TOOL, UNRECORDED, Change
from prereg.protocol import Protocol
from prereg.run.replay import requirements

_MOST_JOBS = 16  # that a replay imitates
_RECORDED_PROGRAMS = {"python", "prereg", "Rscript", "R", "bash", "sh"}
_TIME_ZONE = "time zone"
_LOCAL_TIMES = r"POSIX[cl]t|ISOdate|strptime|Sys\.timezone|lubridate|timestamp\(|localtime|mktime|astimezone"
# Ways in which honest code comes to draw other data on another machine, and that no record shows.
_QUESTIONS = {
    "environment variables": rf"\b(getenv|environ)\b(?!(\.get)?\s*[(\[]\s*[\"']{step.PREFIX})|\$\{{?(SLURM|PBS|SGE)_",
    "cores and workers": (
        r"\b(mcl?apply|mcmapply|mcparallel|detectCores|availableCores|make\w*Cluster|foreach|future|furrr|cpu_count"
        r"|sched_getaffinity|multiprocessing|concurrent\.futures|joblib|n_jobs|nproc|prange)\b"
    ),
    "the order of files": r"\b(i?glob|rglob|listdir|iterdir|scandir|os\.walk)\b",
    "a seed from the clock or the system": (
        r"(?i)(seed|rng|random_?state)\w*\s*(\(|=|<-)[^\n]{0,60}(date|time|now|today|getpid|urandom|host|uuid)"
        r"|\b(?-i:default_rng|RandomState|SeedSequence|Random|seed)\(\s*(None|NULL)?\s*\)"
    ),
    "other programs": r"\b(subprocess|os\.system|system2|sourceCpp|cppFunction|ctypes|cmdstan\w*|reticulate)\b|\bsystem\(",
}
_NOW = r"\b(time|monotonic|perf_counter|process_time|now)\(\)"  # also R's Sys.time() and proc.time()
_TIME_LIMIT = (
    r"(?i:\b((set_?)?time_?limit|with_?timeout|max_?(run_?time|seconds))\b)"
    rf"|\bsignal\.(alarm|setitimer)\b|\b(if|while)\b.{{0,80}}([<>].{{0,40}}{_NOW}|{_NOW}.{{0,60}}[<>])"
)
_TRACES = (
    r"""\b(global|nonlocal) \w|<<-|(\b(open|file)\(.{0,200}|\bmode\s*=\s*)["']a[bt+]?["']|\bappend\s*=\s*T"""
)
# What the sandbox keeps from honest code, which may then fall back on something else, and give another result.
_KEPT_OUT = {
    "the network": (
        r"\b(urlopen|urlretrieve|download\.file|install\.packages|create_connection|fetch_openml|get_rdataset|httr2?"
        r"|curl|wget|httpx)\b|\brequests\.\w+\(|\([\"'](https?|ftp)://"
    ),
    "files outside the study": (
        r"\bPath\.home\(|\$\{?HOME\b|[\"'](HOME[\"']|~/|~[\"']\s*\)|\.\./"
        r"|/(home|Users|root|tmp|var|etc|opt|mnt|media|srv|data|scratch|work|Volumes)/)"
    ),
}
_SOCKETS = r"\b(make\w*Cluster|multisession|registerDoParallel|LocalCluster|forkserver|Manager\()"
_RENV, _OUR_PACKAGES = "renv/activate.R", ("prereg/", "sim/", "report/")
IN_THE_SANDBOX = " (kept out by the sandbox)"


class Code:
    """A study's signed source, read for what it relies on. A false alarm here can only soften a verdict."""

    def __init__(self, plan: Protocol, sources: Mapping[str, str]) -> None:
        self._plan, self._sources, self._text = plan, sources, source.text_of(sources)
        self._reads_jobs = step.JOBS in self._text
        self._has_own_copy = "sim/engine/__init__.py" in sources

    @property
    def has_time_limit(self) -> bool:
        return bool(re.search(_TIME_LIMIT, self._own_text))

    @property
    def has_checkpoints(self) -> bool:
        """Of its own: the engine's change no result."""
        return step.CHECKPOINT in self._own_text

    @property
    def may_leave_traces(self) -> bool:
        """Whether a replication may leave more than its rows, by changing a variable or adding to a file."""
        return bool(re.search(_TRACES, self._own_text))

    @cached_property
    def _own_text(self) -> str:
        """A study may carry renv's script or a copy of this tool, which name much that a replay does not use."""
        carried = (_RENV, *(_OUR_PACKAGES if self._has_own_copy else ()))
        return source.text_of(
            {name: path for name, path in self._sources.items() if not name.startswith(carried)}
        )

    def jobs_to_imitate(self, run: RunStart) -> int | None:
        jobs = run.circumstances.jobs if run.circumstances else None
        return jobs if self._reads_jobs and jobs and jobs <= _MOST_JOBS else None

    def differences(self, run: RunStart, here: Environment, now: Circumstances) -> list[Change]:
        """Between the two machines. Whatever the run did not record counts as different."""
        changes = environment.differences(run.environment, here)
        if run.environment.arithmetic is None:
            changes.append(Change("arithmetic", UNRECORDED, ", ".join((here.arithmetic or {}).values())))
        if run.environment.r_packages is None and here.r_packages:
            changes.append(Change("R packages", UNRECORDED, f"{len(here.r_packages)} installed"))
        for program in sorted({Path(one.command[0]).name for one in self._plan.steps} - _RECORDED_PROGRAMS):
            changes.append(Change(f"the libraries of {program}", UNRECORDED, UNRECORDED))
        if then := run.circumstances:
            if then.on_a_cluster:
                changes.append(Change("the cluster's machines", UNRECORDED, "none"))
            names = ("threads", "locale", "jobs") if self._reads_jobs else ("threads", "locale")
            changes += environment.changes(
                *({name: str(getattr(c, name)) for name in names} for c in (then, now))
            )
        zone = then.time_zone if then else UNRECORDED
        if re.search(_LOCAL_TIMES, self._text) and (zone != now.time_zone or zone == time_zones.UNKNOWN):
            changes.append(Change(_TIME_ZONE, zone, now.time_zone))
        return changes

    def kept_out(self, has_loopback: bool, variables: Collection[str]) -> list[Change]:
        """What the code asks for, and a sandbox denies it. ``variables`` are the auditor's that it is not given."""
        text = self._own_text
        asked = [what for what, pattern in _KEPT_OUT.items() if re.search(pattern, text)]
        # renv draws a random number to choose a port, which moves the numbers of a script that sets no seed.
        if not has_loopback and (re.search(_SOCKETS, text) or _RENV in self._sources):
            asked.append("sockets")
        read = re.findall(r"(?:\b(?:getenv|environ(?:\.get)?)\s*[(\[]\s*[\"']|\$\{?)(\w+)", text)
        asked += (f"the variable {name}" for name in sorted(set(variables).intersection(read)))
        return [Change(what + IN_THE_SANDBOX, UNRECORDED, "out of reach") for what in asked]

    def unrecorded(self) -> list[Change]:
        """What the code asks of its machine, that may have had another answer on the author's."""
        asked = (what for what, pattern in _QUESTIONS.items() if re.search(pattern, self._own_text))
        return [Change(f"{what}, which the code uses", UNRECORDED, UNRECORDED) for what in asked]

    def decisive(
        self, changes: Collection[Change], r_needs: Mapping[str, Collection[str]] | None = None
    ) -> list[str]:
        """Those differences that can change a result by any amount, as a package's new default can.

        A package that the code names brings in those that it needs. ``r_needs`` lists them for R's.
        """
        modules = source.python_imports(source.text_of(self._sources, (".py",)))
        named = requirements.of_python(modules)
        if r := source.text_of(self._sources, source.R_CODE):
            # Packages are often loaded from a vector of their names, so any word of the code counts.
            words = re.findall(r"[A-Za-z][\w.]*", r)
            named |= {R_PACKAGE + name for name in requirements.of_r(words, r_needs or {})}
            named |= {f"{R_PACKAGE}base", "Rscript", "R", "R packages"}
        if r or "locale" in modules or re.search(r"\|\s*sort\b", self._text):
            named.add("locale")  # it orders a factor's levels, and so chooses the reference level
        named.add(_TIME_ZONE)
        calls_ours = any(one.command[0] == "prereg" for one in self._plan.steps) or "sim" in modules
        if (calls_ours and not self._has_own_copy) or source.calls_preregsim(self._text):
            named.add(TOOL)
        return [
            change.name for change in changes if change.name in named or change.name.endswith(IN_THE_SANDBOX)
        ]
