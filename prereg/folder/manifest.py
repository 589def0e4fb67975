"""A study's files as they would be signed today: their hashes, and which may travel."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prereg import files, protocol
from prereg.errors import BadInput
from prereg.evidence.records import Selection
from prereg.folder import attachment, leaks, output_folders, patterns, privacy, selection, source, step_inputs
from prereg.folder.shadowed_imports import shadows
from prereg.protocol import authors, sentences
from prereg.tables.fairness import require_fair

# What a reader needs in order to judge the study. All else is private unless the protocol publishes it.
_SOURCE_ENDINGS = (
    *(".py", ".pyi", ".pyx", ".r", ".jl", ".do", ".ado", ".sas", ".m", ".stan", ".bug", ".jags", ".sh"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".f", ".f90", ".rs", ".go", ".java", ".js", ".ts", ".pl", ".mk"),
    *(".lock", ".j2", ".jinja", "/makefile", "/pyproject.toml", "/project.toml", "/manifest.toml"),
    *("/requirements.txt", "/pylock.toml", "/environment.yml", "/.rprofile", "/renv/settings.json"),
)
# Mathematics, a citation, a figure or a table.
_RICH_TEXT = re.compile(r"\$|\[-?@|!\[|\\[(\[]|-\s*\||\|\s*:?-")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class Manifest:
    protocol: protocol.Protocol
    rule: Selection
    listing: selection.Listing
    files: dict[str, str]
    hash_only: tuple[str, ...]
    folders: tuple[str, ...]

    @property
    def text(self) -> str:
        """All that a report would print of the protocol and of the files' names."""
        printed = self.protocol.model_dump_json(exclude={"study", "steps", "files"})
        return printed + " ".join(self.files)


def build(root: Path, earlier_folders: Iterable[str] = ()) -> Manifest:
    """Refuses whatever could not be signed, or could not be reported after the run."""
    if not (root / protocol.FILE).is_file():
        raise BadInput(
            f"{root} has no {protocol.FILE}. Name the study's folder, or start one with `prereg init`."
        )
    written = files.read(root / protocol.FILE, protocol.LARGEST)
    plan = protocol.parse(written)
    require_fair(plan)
    authors.require_fair(plan.authors)
    rule, listing = selection.choose(root, plan.files)
    refused = listing.refused | _case_collisions(listing.paths) | _empty_submodules(root, listing)
    refused |= shadows(plan, listing.paths)

    def inspect(name: str, head: bytes) -> None:
        if leaks.holds_private_key(head):
            refused[name] = "it holds a private key"
        elif head.startswith(_LFS_POINTER):
            refused[name] = "it is a Git LFS pointer, not the data; run `git lfs pull`"

    digests = files.digests(listing.paths, inspect)
    for pattern in plan.files.inputs:
        if not pattern.startswith("!") and not any(map(patterns.within((pattern,)), digests)):
            refused[pattern] = "it is declared under [files] inputs, but matches no file"
    template = plan.report.template
    if template is not None and template not in digests:
        refused[template] = "it is the report's template, but is missing or left out"
    bibliography = plan.report.bibliography
    if bibliography is not None and bibliography not in digests:
        refused[bibliography] = "it is the report's bibliography, but is missing or left out"
    if refused:
        raise BadInput(
            "These cannot be signed. Correct them, remove them, or list them under [files] exclude:",
            [f"{name}: {fault}" for name, fault in sorted(refused.items())],
        )
    step_inputs.require_sound(plan, listing.paths)

    is_input, published = patterns.within(plan.files.inputs), patterns.within(plan.files.publish)

    def travels(name: str) -> bool:
        if name in (protocol.FILE, template, bibliography):
            return True
        return not is_input(name) and bool(f"/{name.lower()}".endswith(_SOURCE_ENDINGS) or published(name))

    travelling = {name: listing.paths[name] for name in digests if travels(name)}
    attachment.check_size(0, sum(map(os.path.getsize, travelling.values())), len(travelling))
    _refuse_leaks(travelling, digests, leaks.allowed(written.decode("utf-8-sig")))
    hash_only = tuple(sorted(digests.keys() - travelling.keys()))
    study = Manifest(
        plan,
        rule,
        listing,
        digests,
        hash_only,
        output_folders.output_folders(root, listing.paths, earlier_folders),
    )
    is_standard = source.writes_standard_tables(source.text_of(listing.paths))
    privacy.require_may_travel(plan, hash_only, _rehearse(study), is_standard)
    return study


def _rehearse(study: Manifest) -> set[str]:
    """Have the report try the template and the letters, and say which tables the template cites."""
    plan = study.protocol
    is_plain = study.text.isascii() and not _RICH_TEXT.search(" ".join(plan.ademp.values()))
    told = [case.text for finding in plan.findings for case in finding.cases]
    told += [finding.if_no_rows or "" for finding in plan.findings]
    is_plain = is_plain and not any(map(sentences.INTERVAL_LEVEL.search, told))
    if plan.report.template is None and plan.report.bibliography is None and is_plain:
        return set()  # importing it takes longer than signing does
    from importlib.metadata import distribution

    (rehearsal,) = distribution("prereg-verifier").entry_points.select(group="prereg.report")
    cited: set[str] = rehearsal.load()(study)
    return cited


def _refuse_leaks(paths: dict[str, str], digests: dict[str, str], allowed: set[tuple[str, int]]) -> None:
    refused = [
        leak
        for name, path in paths.items()
        for leak in leaks.scan(
            name, files.read_signed(Path(path), digests[name], attachment.LARGEST_UNPACKED)
        )
        if (name, leak.line) not in allowed
    ]
    if refused:
        raise BadInput(
            f"These lines would be published in the report. {leaks.ADVICE}",
            [str(leak) for leak in sorted(refused)],
        )


def _case_collisions(names: Iterable[str]) -> dict[str, str]:
    """Names, of files or of folders, that macOS and Windows would take for one."""
    seen = set(names)
    for folder in {name.rpartition("/")[0] for name in seen}:
        while folder:
            seen.add(folder)
            folder = folder.rpartition("/")[0]
    spellings = defaultdict(list)
    for name in seen:
        spellings[name.casefold()].append(name)
    clashes = (sorted(group) for group in spellings.values() if len(group) > 1)
    return {first: f"its name differs only by letter case from {second}" for first, second, *_ in clashes}


def _empty_submodules(root: Path, listing: selection.Listing) -> dict[str, str]:
    modules = root / ".gitmodules"
    text = files.read(modules, 1 << 20).decode("utf-8", "replace") if modules.is_file() else ""
    return {
        path: "it is an empty submodule; run `git submodule update --init`"
        for path in re.findall(r'^\s*path\s*=\s*"?(.+?)"?\s*$', text, re.MULTILINE)
        if not f"{path}/".startswith(tuple(listing.left_out))
        and not any(name.startswith(f"{path}/") for name in listing.paths)
    }
