"""What an author who holds the real key can do to a study after its run."""

import shutil
from dataclasses import replace

from studies import prereg, write

from prereg.evidence import records, seal
from prereg.folder import keyring, store
from prereg.run import execution
from prereg.verify import verification
from report import document, publish
from report.citing import subject


def sign_again(study, report=True):
    """Sign the run record over whatever is now in results/."""
    (study / "results/report.pdf").unlink(missing_ok=True)
    run, made = store.load(study).current_run, execution.outputs(study / "results")[1]
    private = tuple(
        name
        for name in made
        if name in run.predicate.hash_only or (name not in run.files and "/tables/" not in name)
    )
    again = records.sign(
        run.predicate.model_copy(update={"hash_only": private}), made, keyring.signing_key(None, study)
    )
    write(study, {f"signatures/{run.name}": again.content})
    if report:
        prereg("report", study)


def edit(study, name, old, new):
    path = study / "results" / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def graft(study, twin):
    """Take the results of a study whose code was never registered."""
    shutil.rmtree(study / "results")
    shutil.copytree(twin / "results", study / "results")


def seal_again(study, change_document=None, change_pdf=None, **predicate):
    verified = verification.verify(study, verification.Expectations(verification.signers([])))
    composed, key = (
        document.compose(subject.of_run(verified, *verified.authors)),
        keyring.signing_key(None, study),
    )
    sealed = seal.find(
        "", publish.sealed(verified, change_document(composed) if change_document else composed, key)
    )
    pages = change_pdf(sealed.pages) if change_pdf else sealed.pages
    write(
        study,
        {"results/report.pdf": seal.apply(pages, sealed.record.predicate.model_copy(update=predicate), key)},
    )


def in_html(old, new):
    def change(composed):
        assert old in composed.html
        return replace(composed, html=composed.html.replace(old, new, 1))

    return change
