import io
import sys

import pytest
from studies import CHECK, PROTOCOL, SCRIPT, finished, make, new_key, pages, prereg, write

from prereg.errors import PreregError
from prereg.folder import store
from prereg.verify import verification
from report import document
from report.citing import subject
from report.typesetting import pdf

CUSTOM = CHECK + '\n[report]\ntemplate = "body.html"\n[study]\nlevel = 0.95\n'


@pytest.fixture(scope="module")
def about(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        folder = finished(tmp_path_factory.mktemp("study"), CUSTOM, files={"body.html": ""})
        return subject.of_run(
            verification.verify(folder, verification.Expectations(verification.signers([]))), ""
        )


def compose(about, template):
    return document.compose(subject.Subject(about.protocol, about.seed, template, about.tables, about.study))


def body(about, template):
    return compose(about, template).html.partition("<main>")[2].partition("</main>")[0]


def test_any_study_gets_a_report_with_its_failures_claims_and_hashes(tmp_path):
    finished(tmp_path, CHECK)
    prereg("report", tmp_path)
    first = (tmp_path / "results/report.pdf").read_bytes()
    text, chain = pages(io.BytesIO(first)), store.load(tmp_path)
    for words in (
        "Intervals cover",
        "Fails in 1 of 2 (z)",
        "undercovers",
        "self-dated",
        "1 attempt disclosed",
    ):
        assert words in text[0]
    assert chain.fingerprints[0] in text[0].replace(" ", "")
    assert "Verified" not in text[0]
    assert all(chain.newest.digest in page for page in text)
    assert chain.current_run.files["results/tables/cover.csv"][:16] in " ".join(text)
    prereg("report", tmp_path)
    assert (tmp_path / "results/report.pdf").read_bytes() == first
    prereg("verify", tmp_path)


def test_an_edited_result_is_not_reported(tmp_path):
    write(finished(tmp_path), {"results/tables/cover.csv": "method,cover\nz,0.95\n"})
    prereg("report", tmp_path, expect=1, saying="changed: results/tables/cover.csv")
    assert not (tmp_path / "results/report.pdf").exists()


def test_a_cited_number_has_its_error_its_id_and_its_mark(about):
    sound, failed = (
        compose(about, f"{{{{ cite('cover', 'cover', '.2f', method='{m}') }}}}").html for m in "tz"
    )
    assert "0.95<span" in sound
    assert "cover:1:cover" in sound
    assert "#failure-1" not in sound.partition("<main>")[2].partition("</main>")[0]
    assert "#failure-1" in failed.partition("<main>")[2].partition("</main>")[0]


@pytest.mark.parametrize(
    "call",
    [
        "cite('cover', 'cover_mcse', method='z')",
        "finding('cover')",
        "check('cover')",
        "whole_table('cover')",
        "table('cover', 'A caption', columns=[('cover', 'Coverage')], across='method')",
        "figure('cover', 'A caption', kind='dots', x='cover', y='method')",
        "figure('cover', '', where=\"method == 't'\", kind='dots', x='cover', y='method',"
        " guides=[{'axis': 'x', 'at': ('cover', 'cover', {'method': 'z'})}])",
    ],
)
def test_no_way_of_printing_a_failed_number_drops_its_mark(about, call):
    assert "#failure-1" in body(about, f"{{{{ {call} }}}}")


def test_labels_and_settings_may_hold_digits(about):
    assert (
        body(about, "<p>{{ label('ZUMA-7') }} at {{ setting('level', '.0%') }}</p>") == "<p>ZUMA-7 at 95%</p>"
    )


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("<p>Coverage was 0.93.</p>", "bare figure in “Coverage was 0.93.”"),
        ("{{ 18 / 20 }}", "bare figure"),
        ("&#57;&#51;%", "bare figure"),
        ("٩٥", "bare figure"),
        ("{{ label('0.95') }}", "a figure, not a label"),
        ("{{ label('coverage was 99 per cent') }}", "a figure, not a label"),
        ("{{ setting(3) }}", "line 1"),
        ("{{ formula('p = 0.95') }}", "a figure, not a label"),
        ("{{ table('cover', 'All above 90', columns=[('cover', '')]) }}", "bare figure"),
        ("{{ cite('cover', 'cover', method='z') | upper }}", "cannot be altered"),
        ("{% if cite('cover', 'cover', method='z') > 0 %}{% endif %}", "line 1"),
        ("\n{{ cite('cover', 'cover') }}", "line 2: 2 rows of cover"),
        ("{{ cite('cover', 'bias', method='z') }}", "no column 'bias'"),
        ("{{ cite('other') }}", "no results/tables/other.csv"),
        ("{{ ref('nothing') }}", "no table or figure has the id"),
        ("<style>.mark { display: none }</style>", "<style> is not allowed"),
        ("<p style='display: none'>x</p>", "no attribute"),
        ("<img src='file:///etc/hostname'>", "<img> is not allowed"),
        ("{% include 'frame.html' %}", "no loader"),
        ("{{ cite.__self__ }}", "unsafe"),
        ("{% for %}", "line 1"),
    ],
)
def test_a_template_that_breaks_the_rules_fails_the_build(about, template, message):
    with pytest.raises(PreregError) as caught:
        compose(about, template)
    assert message in str(caught.value)


def test_a_template_cannot_swallow_the_failures_or_the_appendix(about):
    text = pages(io.BytesIO(pdf.write(compose(about, "<p>Nothing failed. </main></body><!--"))))
    assert "Intervals cover" in text[0]
    assert "Appendix: provenance" in text[-1]


def test_users_text_stays_text(tmp_path):
    title = "<b>x</b> & {{ 7*7 }} $a$"
    template = "{{ figure('cover', '', kind='dots', x='cover', y='method') }}{{ whole_table('cover') }}"
    make(tmp_path, CUSTOM, SCRIPT.replace("nz,", "n<img src=x>$\\\\\\\\frac$,"), {"body.html": template})
    write(tmp_path, {"protocol.toml": (PROTOCOL + CUSTOM).replace("Coverage of the t interval", title)})
    prereg("pilot", tmp_path)
    text = pages(tmp_path / "results/pilot/report.pdf")
    assert title in text[0]
    assert "<img src=x>$" in text[1]


def test_a_missing_glyph_is_an_error(about):
    with pytest.raises(PreregError, match="cannot be typeset faithfully"):
        pdf.write(compose(about, "<p>\U0010fffd</p>"))


def test_a_pilot_is_marked_and_leaves_no_evidence(tmp_path):
    prereg("pilot", make(tmp_path, CHECK))
    assert (tmp_path / "results/pilot/seed.txt").read_text() != "20270102"
    assert all("PILOT" in page for page in pages(tmp_path / "results/pilot/report.pdf"))
    assert [path.name for path in (tmp_path / "signatures").iterdir()] == ["pilots.jsonl"]
    prereg("sign", tmp_path)
    prereg("run", tmp_path)
    prereg("verify", tmp_path)


def test_missing_pango_names_the_install_command(tmp_path, monkeypatch):
    write(tmp_path, {"weasyprint.py": "raise OSError('cannot load library libpango')"})
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "weasyprint"]:
        monkeypatch.delitem(sys.modules, name)
    prereg("report", "--check-tools", expect=1, saying=["needs the Pango library", "pango"])


def test_the_standard_report_keeps_keys_notes_and_marked_errors_and_names_its_sealer(tmp_path):
    rows = "dose,bias,bias_mcse,bias_note\\n0.10000001,0.5,0.2,\\n1000.5,,,diverged\\n"
    script = f"open('results/tables/t.csv', 'w').write('{rows}')\nopen('results/tables/long.csv', 'w').write('x\\n' * 10**6)"
    check = '[[check]]\nid="a"\ntitle="Precise"\ntable="t"\nrule="bias_mcse < 0.01"\nmarks=[{table="t",columns=["bias_mcse"]}]'
    folder, sealer = finished(tmp_path / "study", check, script), new_key(tmp_path / "other")
    prereg("report", folder, "--key", tmp_path / "other")
    front, results, *_ = (
        page.replace(" ", "").replace("\u2060", "") for page in pages(folder / "results/report.pdf")
    )
    assert sealer in front
    for shown in ("0.10000001", "1000.5", "(0.2)F1", "diverged", "long.csvisnotprinted"):
        assert shown in results
