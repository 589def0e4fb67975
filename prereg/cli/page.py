"""What the page in a browser asks, and is told. Its sources are in ``page/``.

The page shows the lines that ``prereg verify`` prints, sorted into sections. A line that fits no section
goes under "remarks", so that nothing which the command says can be missing.
"""

import importlib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prereg.cli import deviation_summary, page_words, summary, verdicts
from prereg.cli.page_files import Files
from prereg.errors import AlteredPages, BadInput, PreregError, as_sentence
from prereg.evidence import grades
from prereg.folder import keyring
from prereg.terminal import printable
from prereg.verify import published, verification
from prereg.verify.verification import Verified

NOT_CHECKED = "not checked here"
_GIVEN = re.compile(r"/given/\d+/")  # the folder in which page/worker.js puts a file that the reader chose


@dataclass(frozen=True)
class Form:
    """What the reader has typed, and the paths of the files that they have chosen, by the ids of the fields."""

    typed: Mapping[str, str]
    chosen: Sequence[tuple[str, str]]

    def files(self, field: str) -> tuple[Path, ...]:
        return tuple(Path(path) for name, path in self.chosen if name == field)

    def fingerprints(self, field: str) -> list[str]:
        """What was pasted, less the spaces and punctuation around it."""
        typed = self.typed.get(field, "")
        words = re.findall(r"[^\s,;.\"'“”\u2018’<>()\u200b\ufeff]+", typed)
        for word in words or typed.split():
            if not word.startswith("SHA256:"):
                raise BadInput(
                    f"“{word[:80]}” is not a fingerprint. The {field}’s fingerprint is SHA256: followed by 43 characters, with no space."
                )
        return words

    def expectations(self) -> verification.Expectations:
        plans, digest = self.files("plan"), self.typed.get("registration", "").strip()
        if plans and digest:
            raise BadInput("Both a plan and a registration’s digest are given. Remove one of them.")
        if self.files("endorsement") and not self.fingerprints("endorser"):
            raise BadInput(
                "An endorsement counts only for a key that you name. Give the endorser’s fingerprint."
            )
        expected = verification.Expectations(
            verification.signers(self.fingerprints("signer")),
            str(plans[0]) if plans else digest or None,
            self.files("root"),
            challengers=keyring.named_fingerprints(self.fingerprints("challenger")),
            endorsers=keyring.named_fingerprints(self.fingerprints("endorser")),
            endorsements=self.files("endorsement"),
        )
        if certificates := self.files("certificate"):
            auditors = verification.signers(self.fingerprints("auditor"))
            expected = replace(expected, certificate=certificates[0], auditors=auditors)
        return expected


class Desk:
    """Answers the page's questions, and keeps the newest study open for browsing."""

    def __init__(self) -> None:
        importlib.import_module("pypdf")  # now, while the reader is still choosing a file
        self._open = ExitStack()
        self._files: Files | None = None

    def answer(self, question: str) -> str:
        """JSON in, JSON out."""
        asked = json.loads(question)
        if asked["ask"] == "read" and self._files:
            return json.dumps(self._files.read(asked["name"], asked["filter"], asked["page"]))
        return json.dumps(self.verify(Form(asked["typed"], asked["files"])))

    def verify(self, form: Form) -> dict[str, Any]:
        self._open.close()
        self._files = None
        (report,) = form.files("report")
        try:
            study, altered = self._open.enter_context(published.salvaged(report, form.expectations()))
            reply = _of_study(study, altered)
        except (PreregError, OSError) as raised:
            return _of_refusal(as_sentence(raised))
        self._files = Files(study)
        return reply | {"files": self._files.listed()}


def _error_lines(error: PreregError) -> list[str]:
    lines = (error.message, *(f"  {detail}" for detail in error.details))
    return [printable(_GIVEN.sub("", line)) for line in lines]


def _of_refusal(error: PreregError) -> dict[str, Any]:
    outcome = "unreadable" if isinstance(error, BadInput) else "refused"
    tone, advice = page_words.OUTCOMES[outcome]
    return {
        "exit_code": error.exit_code,
        "outcome": outcome,
        "tone": tone,
        "headline": page_words.HEADLINES[outcome],
        "faults": _blocks(_error_lines(error)),
        "advice": advice,
        "transcript": "\n".join(_error_lines(error)),
    }


def _objection(study: Verified, altered: AlteredPages | None) -> PreregError | None:
    """The error with which the command ends, after it has printed all."""
    try:
        if altered:
            raise altered
        study.require_trust()
        if study.audit:
            verdicts.require_confirmed(study.audit.verdict)
    except PreregError as error:
        return error
    return None


def _outcome(study: Verified, altered: AlteredPages | None, objection: PreregError | None) -> str:
    if altered:
        return "altered"
    if study.untrusted_keys:
        return "untrusted"
    if study.audit:
        return study.audit.verdict
    if objection:
        return "refused"
    return "plan" if study.plan else "verified"


def _left_open(study: Verified) -> set[str]:
    """The grades that turn on a time stamp which this browser could not confirm, and the command might."""
    genuine = {name: replace(stamp, authority="any") for name, stamp in study.witnesses.stamps.items()}
    at_best = {claim.id for claim in grades.grade_dating(study.chain, genuine) if claim.proved}
    return at_best - {claim.id for claim in study.claims if claim.proved}


def _of_study(study: Verified, altered: AlteredPages | None) -> dict[str, Any]:
    document, objection = summary.of_verification(study, altered), _objection(study, altered)
    outcome, left_open = _outcome(study, altered, objection), _left_open(study)
    for claim in document["claims"]:
        if claim["id"] in left_open:
            claim["detail"] = f"{NOT_CHECKED}, as this page could not confirm who signed the time stamp"

    def printed(**emptied: list[Any]) -> list[str]:
        return [printable(line) for line in summary.as_text(document | emptied, study.audit)]

    whole, rest = printed(), printed(claims=[])
    headline, *identity = rest[: rest.index("")]
    deviations, remaining = list(map(printable, deviation_summary.as_text(document))), rest[rest.index("") :]
    if deviations:
        first = remaining.index(deviations[0])
        del remaining[first : first + len(deviations)]
    remarks = _blocks(remaining)
    tone, advice = page_words.OUTCOMES[outcome]
    return {
        "exit_code": objection.exit_code if objection else 0,
        "outcome": outcome,
        "tone": tone,
        "headline": headline,
        "faults": [],
        "advice": [*advice, *page_words.pointers(document, bool(left_open))],
        "identity": [re.split(r"  +|$", line[2:], maxsplit=1) for line in identity],
        "grades": [_grade(claim, claim["id"] in left_open) for claim in document["claims"]],
        "findings": _take(remarks, "Findings:"),
        "failures": _take(remarks, "Declared failures:"),
        "deviations": _blocks(deviations, step=8),  # a row with no label is set in further than one with
        "remarks": remarks,
        "transcript": "\n".join(whole + (_error_lines(objection) if objection else [])),
    }


def _grade(claim: Mapping[str, Any], is_open: bool) -> dict[str, str]:
    return {
        "answer": NOT_CHECKED if is_open else "yes" if claim["proved"] else "no",
        "title": claim["title"],
        "detail": printable(claim["detail"]),
        "meaning": page_words.GRADES.get(claim["id"], ""),
    }


def _blocks(lines: Iterable[str], step: int = 1) -> list[dict[str, Any]]:
    """The lines as a tree, by their indentation in so many spaces."""
    top: list[dict[str, Any]] = []
    parents = [(-1, top)]
    for line in filter(str.strip, lines):
        depth = math.ceil((len(line) - len(line.lstrip())) / step)
        while parents[-1][0] >= depth:
            parents.pop()
        under: list[dict[str, Any]] = []
        parents[-1][1].append({"text": line.strip().removeprefix("- "), "under": under})
        parents.append((depth, under))
    return top


def _take(blocks: list[dict[str, Any]], heading: str) -> list[dict[str, Any]]:
    """Remove the block with this heading, and return what stood under it."""
    for block in blocks:
        if block["text"] == heading:
            blocks.remove(block)
            return list(block["under"])
    return []
