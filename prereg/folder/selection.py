"""Which files of a folder belong to the study."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from prereg import atomic, files, protocol
from prereg.errors import BadInput
from prereg.evidence.records import Selection, is_plain_path
from prereg.folder import git_patterns, package_zip, patterns

SIGNATURES, RESULTS, STATE = "signatures", "results", ".prereg"
PILOT, EARLIER = "pilot", "runs"  # under results/
MOST_FILES = 500_000
DEEPEST = 100

LEFT_OUT = {
    "version control": (".git", ".hg", ".svn", ".jj"),
    "environment": (".venv", ".tox", ".nox", ".pixi", "node_modules", "*.egg-info"),
    "cache": (
        *("__pycache__", "*.pyc", "*.pyo", "*.nbi", "*.nbc", ".ipynb_checkpoints", ".Rproj.user"),
        *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"),
    ),
    "system litter": (
        ".DS_Store",
        "._*",
        "__MACOSX",
        "Thumbs.db",
        "desktop.ini",
        "*~",
        ".*.swp",
        atomic.PARTIAL,
    ),
    "secret": (".env", ".env.*", ".envrc", ".Renviron", ".RData", ".Rhistory", ".Rapp.history", ".netrc"),
}
_RENV = ("/renv/library", "/renv/staging", "/renv/sandbox")


@dataclass
class Listing:
    paths: dict[str, str] = field(default_factory=dict)  # name in NFC -> where the file is
    left_out: dict[str, str] = field(default_factory=dict)  # name -> why
    refused: dict[str, str] = field(default_factory=dict)  # name -> what is wrong with it
    gitignore: dict[str, tuple[str, ...]] = field(default_factory=dict)


def is_environment(folder: str | Path) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")


def choose(root: Path, wanted: protocol.Files) -> tuple[Selection, Listing]:
    """Apply today's rule to a folder, and return the rule with the folder's ``.gitignore`` files in it."""
    written = (*wanted.exclude, *wanted.include, *wanted.inputs, *wanted.publish, *wanted.publish_results)
    if void := [line for line in written if line.strip()[:1] not in "#" and not git_patterns.plain([line])]:
        raise BadInput(
            "These patterns under [files] can match nothing. Look for an open bracket, a doubled slash or a "
            "backslash at the end:",
            void,
        )
    rule = Selection(
        names=LEFT_OUT,
        gitignore={},
        exclude=git_patterns.plain(wanted.exclude),
        include=git_patterns.plain(wanted.include + wanted.inputs),
    )
    listing = _Walk(root, rule, read_gitignore=True).run()
    return rule.model_copy(update={"gitignore": listing.gitignore}), listing


def apply(root: Path, rule: Selection, signed: Collection[str]) -> Listing:
    """Apply a signed rule. A signed file is listed wherever it stands."""
    return _Walk(root, rule, signed=signed).run()


def outputs(folder: Path, skip: Iterable[str] = ()) -> Listing:
    """Every file in a folder of results, less caches and litter."""
    names = {reason: LEFT_OUT[reason] for reason in ("cache", "system litter")}
    rule = Selection(names=names, gitignore={}, exclude=(), include=())
    return (
        _Walk(folder, rule, reserved=tuple(skip), environments=False).run() if folder.is_dir() else Listing()
    )


class _Walk:
    def __init__(
        self,
        root: Path,
        rule: Selection,
        *,
        signed: Collection[str] = (protocol.FILE,),
        read_gitignore: bool = False,
        reserved: tuple[str, ...] = (SIGNATURES, RESULTS, STATE),
        environments: bool = True,
    ) -> None:
        self.root, self.rule, self.signed, self.reserved = root.resolve(), rule, signed, reserved
        self.read_gitignore, self.environments = read_gitignore, environments
        self.signed_folders = {
            str(parent)
            for folder in {name.rpartition("/")[0] for name in signed}
            for parent in Path(folder, "x").parents
        }
        self.reasons = {
            reason: re.compile("|".join(map(fnmatch.translate, names)) or "(?!)")
            for reason, names in rule.names.items()
        }
        self.any_reason = re.compile("|".join(p.pattern for p in self.reasons.values()) or "(?!)").match
        self.excluded, self.included = patterns.itself(rule.exclude), patterns.signed_within(rule.include)
        self.listing = Listing()

    def run(self) -> Listing:
        self._folder(str(self.root), "", [], dropped=False, above=(str(self.root),))
        return self.listing

    def _folder(
        self,
        path: str,
        prefix: str,
        ignores: list[tuple[str, patterns.Matcher]],
        dropped: bool,
        above: tuple[str, ...],
    ) -> None:
        """List a folder. A dropped one is entered only for the files that the protocol brings back."""
        if len(above) > DEEPEST or len(self.listing.paths) > MOST_FILES:
            raise BadInput(
                f"{self.root} holds over {MOST_FILES:,} files, or folders nested over {DEEPEST} deep. "
                "Pack the data into an archive, or exclude it."
            )
        if not dropped and (lines := self._gitignore(path, prefix)):
            ignores = [(prefix, patterns.itself(lines)), *ignores]
        with os.scandir(path) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            name = prefix + unicodedata.normalize("NFC", entry.name)
            if name in self.reserved:
                continue
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
            wanted = name in (self.signed_folders if is_folder else self.signed)
            shown = name + "/" if is_folder else name
            by_kind = self._kind(entry, name, is_folder)
            reason = by_kind or ("ignored" if dropped else self._by_pattern(shown, ignores))
            if reason and not wanted and (by_kind or not self.included(shown)):
                if not dropped:
                    self.listing.left_out[shown] = reason
                if by_kind or not is_folder or not self.rule.include or is_link:
                    continue

            target = os.path.realpath(entry.path) if is_link else f"{above[-1]}/{entry.name}"
            if fault := self._fault(entry, name, target if is_link else None, is_folder, above):
                self.listing.refused[name] = fault
            elif is_folder:
                self._folder(entry.path, shown, ignores, reason is not None, (*above, target))
            else:
                self.listing.paths[name] = entry.path

    def _gitignore(self, path: str, prefix: str) -> tuple[str, ...]:
        if not self.read_gitignore:
            return self.rule.gitignore.get(prefix, ())
        file = Path(path, ".gitignore")
        text = files.read(file, 1 << 20).decode("utf-8-sig", "replace") if file.is_file() else ""
        if kept := git_patterns.plain(git_patterns.split(text)):
            self.listing.gitignore[prefix] = kept
        return kept

    def _kind(self, entry: os.DirEntry[str], name: str, is_folder: bool) -> str | None:
        """What is left out by its nature. Only its exact path brings a secret or a package back, and nothing else returns."""
        asked = name in self.rule.include or f"/{name}" in self.rule.include
        if self.any_reason(entry.name):
            reason = next(reason for reason, pattern in self.reasons.items() if pattern.match(entry.name))
            return None if reason == "secret" and asked else reason
        if is_folder and self.environments and (is_environment(entry.path) or f"/{name}".endswith(_RENV)):
            return None if name in self.signed_folders else "environment"
        if self.environments and name.lower().endswith(".zip") and package_zip.was_written_here(entry.path):
            return None if asked else "package"
        return None

    def _by_pattern(self, shown: str, ignores: list[tuple[str, patterns.Matcher]]) -> str | None:
        if self.excluded(shown):
            return "excluded by the protocol"
        for base, ignored in ignores:
            if (verdict := ignored(shown[len(base) :])) is not None:
                return "ignored by .gitignore" if verdict else None
        return None

    def _fault(
        self, entry: os.DirEntry[str], name: str, target: str | None, is_folder: bool, above: tuple[str, ...]
    ) -> str | None:
        if not is_plain_path(name):
            return "its name holds a control character, a backslash or bytes that are not UTF-8"
        if name in self.listing.paths:
            return "two files have this name, in different Unicode forms"
        if target is not None:
            if not os.path.exists(entry.path):
                return "it is a link to nothing"
            if not Path(target).is_relative_to(self.root):
                return "it is a link that leaves the study"
            if is_folder and any(Path(folder).is_relative_to(target) for folder in above):
                return "it is a link to a folder that contains it"
        return None if is_folder or entry.is_file() else "it is not a regular file"
