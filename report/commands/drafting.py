"""A draft: the study's text as it stands, signed or not, on the verified results of its last run."""

from dataclasses import replace
from pathlib import Path

from prereg import atomic
from prereg.errors import PreregError, UntrustedSigner
from prereg.evidence import changes, trust_rules
from prereg.folder import manifest, store
from prereg.folder.selection import STATE
from prereg.protocol import FILE
from prereg.verify.inspection import inspect_results
from report import document
from report.citing import subject
from report.typesetting import pdf

DRAFT = f"{STATE}/draft.pdf"  # a new file anywhere else would fail the study's verification
_ON_EVERY_PAGE = """<style>@page { @top-center {
  content: "DRAFT: unsigned and unsealed"; font: bold 9pt Text; color: #a3241c; white-space: nowrap } }</style>"""


def draft(root: Path, trusted: trust_rules.Signers) -> list[str]:
    """Write the draft, and return the files besides the text that have changed since the run."""
    with store.locked(root), pdf.rarely_collecting():
        chain = store.load(root)
        attempt = chain.attempts[-1] if chain.attempts else None
        if attempt is None or attempt.end is None or attempt.outcome != "complete":
            raise PreregError("A draft needs the results of a complete run. Until then, use `prereg pilot`.")
        if strangers := trust_rules.untrusted_keys(list(chain.records), trusted):
            raise UntrustedSigner(
                "The results are signed by a key that is not yours. Confirm its fingerprint, and pass it to --signer:",
                strangers,
            )
        results = inspect_results(root, chain, ())
        trust_rules.check_files([], results.faults)
        study = manifest.build(root)  # which refuses whatever `amend` would
        seed = chain.graded.predicate.seed or "from the beacon"
        composed = document.compose(subject.of_draft(study, seed, results.paths, attempt.end.files))
        marked = replace(composed, html=composed.html.replace("</head>", _ON_EVERY_PAGE + "</head>", 1))
        atomic.write(root / DRAFT, pdf.write(marked))
    text = {FILE, study.protocol.report.template, study.protocol.report.bibliography}
    since = changes.compare(chain.graded.files, study.files, ())
    return sorted({*since.changed, *since.added, *since.missing} - text)
