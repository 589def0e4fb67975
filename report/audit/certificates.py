"""An audit's certificate in two unsigned forms: a page for people, and a CODECHECK configuration file."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from prereg.cli import verdicts
from prereg.evidence.records import Certificate, Record
from prereg.evidence.trust_rules.packages import DISPLAYS, STUDY
from prereg.protocol.authors import Author
from prereg.terminal import printable
from report.citing.subject import TEMPLATES

_SPECIFICATION = "https://codecheck.org.uk/spec/config/2.0/"


@dataclass(frozen=True)
class Audited:
    """A certificate, with what a reader must know of the study that it is about."""

    certificate: Record[Certificate]
    file_name: str  # of the signed certificate
    title: str
    authors: Sequence[Author]
    registration: str
    signers: Sequence[str]  # the fingerprints that a reader must name
    is_package: bool
    by_an_author: bool
    equal: Sequence[str]  # the outputs that were made again, by their paths in the study


def page(audited: Audited) -> bytes:
    """One HTML file, which runs and loads nothing. Like the certificate, it quotes no value."""
    predicate = audited.certificate.predicate
    frame = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(str(value)),
    )
    word, _, meaning = verdicts.headline(predicate, predicate.verdict).partition(": ")
    template = frame.get_template("certificate.html")
    told = {
        "compared": list(verdicts.compared(predicate)),
        "time": predicate.seconds and verdicts.time(predicate.seconds),
    }
    return template.render(audited=audited, found=predicate, word=word, meaning=meaning, **told).encode()


def codecheck(audited: Audited) -> bytes:
    """Version 2.0 of the specification. What only a person can know is left empty, and marked."""
    return "\n".join([*_codecheck_lines(audited), ""]).encode()


def _quoted(text: str) -> str:
    """A JSON string of printable characters is also one of YAML."""
    return json.dumps(printable(text), ensure_ascii=False)


def _codecheck_lines(audited: Audited) -> Iterator[str]:
    certificate, predicate = audited.certificate, audited.certificate.predicate
    yield from ("%YAML 1.1", "---", "# Written by `prereg audit`. Complete each line that says TO FILL IN.")
    yield from (f"version: {_SPECIFICATION}", "", "manifest:")
    yield from _manifest(audited)
    yield from ("", "paper:", f"  title: {_quoted(audited.title)}")
    yield "  authors:  # in the protocol's order; the corresponding author must come first"
    for name, orcid in [(author.name, author.orcid) for author in audited.authors] or [("", None)]:
        yield (
            f"    - name: {_quoted(name)}"
            if name
            else "    - name:  # TO FILL IN: the protocol names no author"
        )
        yield f"      ORCID: {_quoted(orcid)}" if orcid else "      ORCID:  # TO FILL IN"
    yield "  reference:  # TO FILL IN: the article's DOI, or where it is under review"
    yield from ("", "codechecker:", "  - name:  # TO FILL IN: your name", "")
    yield "report:  # TO FILL IN: the DOI or address of your published CODECHECK certificate"
    yield "certificate:  # TO FILL IN: the identifier that the CODECHECK register awards"
    summary = [
        verdicts.headline(predicate, predicate.verdict),
        f"Compared: {'; '.join(verdicts.compared(predicate))}.",
    ]
    if audited.by_an_author:
        summary.insert(0, "An author of the study made this audit, so it is no independent check.")
    if predicate.contradictions:
        summary.append(f"Contradicted: {', '.join(predicate.contradictions)}.")
    summary += [f"Not confirmed: {', '.join(doubt.parts)} ({doubt.why})." for doubt in predicate.doubts]
    summary += [
        *predicate.proves,
        *(f"Not seen by the audit: {sentence}" for sentence in predicate.cannot_see),
    ]
    yield f"summary: {_quoted(' '.join(summary))}"
    yield f'check_time: "{predicate.signed_at:%Y-%m-%d %H:%M:%S}"  # UTC'
    yield from (
        "",
        "prereg:",
        f"  verdict: {predicate.verdict}",
        f"  registration: {_quoted(audited.registration)}",
    )
    yield f"  signed_certificate: {_quoted(audited.file_name)}"
    yield f"  auditor_key: {_quoted(certificate.fingerprint)}"


def _manifest(audited: Audited) -> Iterator[str]:
    """Only what the audit made again and found equal, by its path in the unzipped package or the study."""
    predicate = audited.certificate.predicate
    how = f"Equal to the signed file. Replayed: {predicate.extent}."
    entries = [((STUDY if audited.is_package else "") + name, how) for name in audited.equal]
    entries += [
        (name, "Made again from the signed tables, and equal.")
        for name in predicate.remade
        if name.startswith(DISPLAYS)
    ]
    for name, comment in entries:
        yield from (f"  - file: {_quoted(name)}", f"    comment: {_quoted(comment)}")
    if not entries:
        yield '  - comment: "The audit found no output file to be equal. The summary says why."'
