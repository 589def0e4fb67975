"""An author's text never passes for the tool's, or for a result."""

import hashlib
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup
from studies import CHECKOUT, PROTOCOL, finished, pages, prereg, rows, write

from prereg import protocol
from prereg.errors import BadInput
from prereg.protocol import legibility
from prereg.tables import Tables, names, path_of
from prereg.tables.checks import Assessment
from prereg.tables.fairness import require_fair
from report import document
from report.citing import subject
from report.citing.ledger import Ledger
from report.standard import design
from report.typesetting import pdf

PERF = "method,cover,cover_note,bias\nours,0.61,,0.3\nrival,0.95,unreliable,0.1\nthird,NA,,0.2\n"
SWAP = '[report]\nnames = { ours = "rival", rival = "ours" }\n'
BIAS = "{{ cite('perf', 'bias', method='ours') }}"
PERFORMANCE = "condition,method,measure,value,mcse,lower,upper,value_note,target,reference\nall,t,bias,0.1,0.01,0.08,0.12,,0,\n"


def finding(text, where="method == 'ours'"):
    return f'[[finding]]\nid = "f"\ntable = "perf"\nwhere = "{where}"\ncase = [{{ text = {json.dumps(text)} }}]\n'


def check(table="perf", rule="bias < 0.15", id="c", title="Unbiased", more=""):
    return (
        f'[[check]]\nid = "{id}"\ntitle = {json.dumps(title)}\ntable = "{table}"\nrule = "{rule}"\n{more}\n'
    )


def parsed(extra):
    return protocol.parse((PROTOCOL + extra).encode())


def simulation(prefix, failed=0):
    counts = f"condition,method,attempted,failed,causes\nall,t,10,{failed},\n"
    return {f"{prefix}performance": PERFORMANCE, f"{prefix}failures": counts}


@pytest.fixture
def study(tmp_path):
    def made(extra="", template="", tables=None):
        plan, files = parsed(extra), {path_of(n): text for n, text in (tables or {"perf": PERF}).items()}
        write(tmp_path, files)
        digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
        signed = Tables({name: tmp_path / name for name in files}, digests, plan.varying)
        return subject.Subject(plan, "1", template, signed, None)

    return made


def assessed(about):
    return Assessment(about.protocol, about.tables)


def said(about):
    found = assessed(about)
    return " ".join(map(found.plain, found.statements))


def shown(about, part="main"):
    html = document.compose(about).html
    front, _, rest = html.partition("<body")[2].partition("<main>")
    body, _, appendix = rest.partition("</main>")
    text = Markup({"front": front, "main": body, "appendix": appendix}[part]).striptags()
    return " ".join(text.replace("\u2060", "").split())


def test_a_swap_of_two_methods_shows_wherever_they_are_named(study):
    about = study(SWAP + finding("Best is {method}.") + check(more='by = ["method"]'))
    assert said(about) == "Best is rival [ours]."
    assert "Best is rival [ours]." in shown(about, "front")
    assert "Fails in 2 of 3 (rival [ours], third)" in shown(about, "front")
    assert shown(study(SWAP, "{{ cite('perf', 'method', bias=0.3) }}")) == "rival [ours]"


@pytest.mark.parametrize(
    "call",
    [
        "whole_table('perf')",
        "table('perf', '', columns=[('bias', 'Bias')], across='method')",
        "figure('perf', '', kind='dots', x='bias', y='method')",
    ],
)
def test_every_caption_gives_the_signed_words(study, call):
    assert "rival [ours]; ours [rival]" in shown(study(SWAP, f"{{{{ {call} }}}}" * 2)).partition(" 2.")[2]


def test_a_caption_gives_the_columns_behind_the_authors_headings(study):
    call = "{{ table('perf', '', columns=[('bias', '%s'), ('cover', '%s')]) }}"
    assert "columns: bias, cover" in shown(study("", call % ("Cover", "Bias")))
    assert "columns:" not in shown(study("", call % ("Bias", "Cover")))


@pytest.mark.parametrize(
    ("word", "name", "printed"),
    [
        ("non_linear", "Non-linear", "Non-linear"),
        ("zuma", "ZUMA-7", "ZUMA-7 [zuma]"),
        ("rho05", "rho = 0.5", "rho = 0.5 [rho05]"),
        ("rho=-0.5", "rho=0.5", "rho=0.5 [rho=-0.5]"),
        ("ER-", "ER", "ER [ER-]"),
        ("ours", "not ours", "not ours [ours]"),
    ],
)
def test_a_fair_name_hides_no_more_than_case_and_punctuation(word, name, printed):
    assert names.Names({word: name}).inline(word) == printed


def test_case_is_a_difference_where_two_words_differ_only_by_it(study):
    extra = '[report]\nnames = { a = "A", A = "a" }\n' + finding("{method}", "True")
    assert said(study(extra, tables={"perf": "method\na\nA\n"})) == "A [a] a [A]"


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("NA", "excellent"),
        ("", "excellent"),
        ("n/a", "excellent"),
        ("0.61", "excellent"),
        ("bias", "Coverage"),
        ("ours", "95.2%"),
        ("ours", "ours, 95 of 100"),
        ("ours", "\u0669\u0665"),
        ("n100", "n = 1000"),
        ("ours", "rival [rival]"),
        ("ours", "\u202esruo"),
        ("ours", "x" * 61),
    ],
)
def test_an_unfair_name_is_refused_at_signing_and_ignored_afterwards(word, name):
    plan = parsed(f"[report.names]\n{json.dumps(word)} = {json.dumps(name)}\n")
    with pytest.raises(BadInput, match="could mislead"):
        require_fair(plan)
    assert names.Names(plan.report.names).inline(word) == word


def test_names_leave_caveats_and_the_tools_headings_alone(study):
    extra = '[report]\nnames = { unreliable = "reliable" }\n' + finding("{cover}", "method == 'rival'")
    assert said(study(extra)) == "0.95 (unreliable)"
    assert set(design.HEADINGS) <= names.TOOL_WORDS


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("a\u202eb\u202c", "a\ufffdb\ufffd"),
        ("ou\u200b\u200drs", "ou\ufffdrs"),
        ("a" + "\u00a0\u2003 \n" * 50 + "b", "a b"),
        ("a" + "\u2800 \u3164" * 50 + "b", "a\ufffdb"),
        ("e" + "\u0301" * 50, "e\u0301\u0301\ufffd"),
        ("0\u0338", "0\ufffd"),
        ("not\u0336", "not\ufffd"),
        ("Vie\u0323\u0302t, β\u0302 in\u00a0cm²", "Vie\u0323\u0302t, β\u0302 in\u00a0cm²"),
    ],
)
def test_nothing_hides_reorders_or_pads(text, printed):
    assert legibility.legible(text) == printed


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_legible_text_is_settled(text):
    once = legibility.legible(text)
    assert legibility.hidden_character(once) is None
    assert legibility.legible(once) == once


def test_hidden_characters_reach_no_page_by_any_way(study):
    odd = "x\u202e\u200b\u2800\u00a0\u00a0y"
    extra = f'[report]\nsubtitle = "{odd}"\n[study]\nword = "{odd}"\n' + finding(odd + " {method}", "True")
    template = (
        f"{odd}&#8238;{{{{ setting('word') }}}}{{{{ label('a\u202e1') }}}}{{{{ whole_table(tables[1]) }}}}"
    )
    table = f"method,{odd},{odd}_note\n{odd},1,{odd}\n"
    about = study(extra + check(title=odd), template, {"perf": table, odd: table})
    assert not re.search(
        "[\u202e\u200b\u2800]|\u00a0\u00a0|#8238", document.compose(about).html + said(about)
    )


@pytest.mark.parametrize(
    "text",
    [
        "Bias is -{bias:.1f}.",
        "Bias is \u2212{bias}.",
        "Bias is \u2500 {bias:.1f}.",
        "Bias is \u2212({bias:.1f}).",
        "Bias is .{bias:.1f}",
        "Bias is {bias:.1f}{'e5'}.",
        "Bias is {bias} ± {cover}.",
        "Bias is {bias:.1f} months +/- a little.",
        "Bias is {bias:.1f} ({'F1'}).",
        "Bias is {bias:.1f}{cover:.1f}.",
        "Bias is {bias:.1f},{cover:.1f}.",
    ],
)
def test_a_crowded_number_is_refused_at_signing_and_set_apart_afterwards(study, text):
    about = study(finding(text))
    with pytest.raises(BadInput, match="could mislead"):
        require_fair(about.protocol)
    assert "[cited:\u00a00.3]" in said(about)
    assert "[cited: 0.3]" in shown(about, "front")


@pytest.mark.parametrize(
    "text",
    [
        "From {bias:.1f}–{cover:.1f}, or {bias:.1f} to {cover:.1f}.",
        "{bias:.1f} ({cover:.0%}), a {bias:.1f}-fold gain; n={bias:.1f}; {bias}%.",
        "The sign holds in {n} of {n}.",
        "The {method}-based {method} {bias:.1f}: in {'ZUMA-7'}, {bias:.1f}/{cover:.1f}.",
    ],
)
def test_ordinary_sentences_are_left_alone(study, text):
    about = study(finding(text), tables={"perf": "method,cover,bias,n\nours,0.6,0.3,3\n"})
    require_fair(about.protocol)
    assert not re.search(r"\[cited|author’s words|evaluated", said(about) + shown(about, "front"))


@pytest.mark.parametrize(
    "template",
    [
        "<b>-</b><i></i>BIAS",
        "&minus;<br>BIAS",
        "BIAS<sup>x</sup>",
        "<sub><b>a BIAS b</b></sub>",
        "BIAS{{ label('e5') }}",
        "{{ setting('sign') }}BIAS",
        "{{ formula('-x') }}BIAS",
        "BIAS <em>±</em> {{ setting('error') }}",
        "BIAS ({{ setting('error') }})",
        "-{{ finding('f') }}",
        "{{ table('perf', '-' ~ cite('perf', 'bias', method='ours'), columns=[('cover', '')]) }}",
    ],
)
def test_a_template_cannot_change_a_cited_number(study, template):
    extra = finding("{bias} it is.") + '[study]\nsign = "-"\nerror = 0.01\n'
    assert shown(study(extra, template.replace("BIAS", BIAS))).count("[cited: 0.3]") == 1


def test_a_cell_cannot_lend_a_sign_and_a_label_cannot_pass_for_a_number(study):
    assert (
        said(study(finding("{method}{bias}", "True"), tables={"perf": "method,bias\n-,3\n"}))
        == "-[cited:\u00a03]"
    )
    assert said(study(finding("It covers {'95 percent'}."))) == "It covers “95 percent”."


def test_the_tools_phrases_are_refused_at_signing_and_attributed_afterwards(study):
    about = study(finding("Every registered check passed.") + check(title="Cover”. Holds in 3 of 3. “So"))
    with pytest.raises(BadInput) as caught:
        require_fair(about.protocol)
    assert [line.partition(":")[0] for line in caught.value.details] == [
        "check[1].title",
        "finding[1].case[1].text",
    ]
    assert said(about) == "In the author’s words: Every registered check passed."
    assert assessed(about).failures[0].check.title == "In the author’s words, “Cover'. Holds in 3 of 3. 'So”"


def test_a_checks_rule_is_printed_as_it_is_evaluated(study):
    about = study(check(rule="bias < 9  # and cover >= 0.93", title="Intervals cover"))
    assert re.search("“Intervals cover” ?perf: bias < 9 Holds", shown(about, "appendix"))
    found = assessed(about)
    told = Ledger(found).outcome(found.outcomes[0]).striptags()
    assert told == "The check “intervals cover” (perf: bias < 9) holds in 3 of 3."


@pytest.mark.parametrize("filler", ["word ", "W", "\u2031"])
def test_no_padding_pushes_the_failures_off_the_first_page(study, filler):
    long = filler * 900
    checks = "".join(check(id=f"c{n}", title=long, more=f'consequence = "{long}"') for n in range(20))
    about = study(f'[report]\nsubtitle = "{long}"\n' + checks, "<h2>Declared failures</h2><p>None.</p>")
    plan = about.protocol.model_copy(update={"title": long})
    with pytest.raises(BadInput, match="could mislead"):
        require_fair(plan)
    composed = document.compose(subject.Subject(plan, "1", about.template, about.tables, None))
    first, *rest = pages(io.BytesIO(pdf.write(composed)))
    assert "20 of 20 registered checks failed" in first.partition("The author’s title")[0]
    listed = int(re.search(r"room for (\d+) of the 20 failures", first)[1])
    assert first.count("Not met:") == listed > 0
    assert "F20" in " ".join(rest)
    assert "The author’s pages" in next(page for page in rest if "None." in page)


def test_the_flagship_is_fair():
    for path in (CHECKOUT / "protocol.toml", CHECKOUT / "sim/study/flagship.toml"):
        require_fair(protocol.parse(path.read_bytes()))


def test_a_check_may_read_one_simulation_or_all(study):
    tables = simulation("") | simulation("second/", failed=3)
    every = assessed(study(check("**/failures", "failed == 0"), tables=tables))
    assert [(o.check.title, o.passed) for o in every.outcomes] == [
        ("Unbiased", True),
        ("Unbiased (in second)", False),
    ]
    assert every.unchecked == []
    one = assessed(study(check("second/failures", "failed < 5"), tables=tables))
    assert one.unchecked == ["No check reads the results of the simulation that has no name."]


def test_an_all_clear_says_what_no_check_read(study):
    tables = simulation("") | simulation("second/", failed=3)
    about = study(check("failures", "failed == 0"), "{{ failure_counts('second') }}", tables)
    assert assessed(about).unchecked == [
        "No check reads the results of the simulation “second”.",
        "Some replications failed, and no check reads their count in second/failures.csv.",
    ]
    assert " ".join(assessed(about).unchecked) in shown(about, "front")
    beside_the_point = study(check("**/failures", "attempted > 0"), tables=tables)
    assert assessed(beside_the_point).unchecked == assessed(about).unchecked[1:]


def test_a_table_that_does_not_travel_gives_the_auditor_the_same_first_page(study):
    about = study(tables=simulation("", failed=3) | {"performance": "bias\n0.1\n"})  # the author's own form
    withheld = Tables({}, {path_of(name): about.tables.digest(name) for name in about.tables.names})
    theirs = subject.Subject(about.protocol, "1", "", withheld, None)
    assert shown(about, "front") == shown(theirs, "front")
    assert "the report does not show it" in shown(theirs, "front")


def test_what_varies_is_listed_on_the_first_page_and_in_captions(study):
    extra = '[[varying]]\ntable = "perf"\ncolumns = ["bias"]\n[[varying]]\nfile = "*.tex"\n'
    about = study(
        extra, BIAS + "{{ whole_table('perf') }}{{ figure('perf', '', kind='dots', x='bias', y='method') }}"
    )
    assert "no audit compares them: “bias” in perf.csv; the files “*.tex”." in shown(about, "front")
    assert shown(about).startswith("0.3 (varies by run, unaudited)")
    assert shown(about).count("Registered as varying by run, and not audited: “bias” in perf.csv.") == 2


def test_a_varying_entry_says_what_it_really_exempts(study):
    entry = protocol.parse(
        f"""{PROTOCOL}[[varying]]\ntable = "t"\ncolumns = ["bias_note"]\nwhere = "m=='a' # all"\n""".encode()
    )
    assert entry.varying[0].label == "“bias” in t.csv, only where “m == 'a'”"
    with pytest.raises(BadInput, match="failures cannot vary"):
        study('[[varying]]\ntable = "**/failures"\ncolumns = ["failed_note"]\n')


def test_nothing_may_rest_on_what_varies(study):
    varying = '[[varying]]\ntable = "perf"\ncolumns = ["bias"]\n'
    with pytest.raises(BadInput):
        parsed(varying + check())
    about = study(varying + "where = \"method == 'ours'\"\n" + check(rule="bias < 9") + finding("{bias}"))
    assert "registered as varying" in assessed(about).failures[0].obstacle
    assert "could not be evaluated" in said(about)


@pytest.mark.parametrize(
    ("raw", "printed"),
    [
        ("0.123456789012", "0.123457"),
        ("123456789012", "123456789012"),
        ("1234567.0", "1234567"),
        ("1.23456789e-12", "1.23457e-12"),
    ],
)
def test_the_appendix_prints_six_significant_digits(study, raw, printed):
    about = study("", "{{ cite('perf', 'x') }}", {"perf": f"x\n{raw}\n"})
    assert f"perf:1:x {printed} " in shown(about, "appendix")


def test_verify_explain_and_export_show_the_signed_words(tmp_path):
    table = PERF.replace("unreliable", "un\u202ereliable")
    script = f"open('results/tables/perf.csv', 'w', encoding='utf-8').write({table!a})"
    marks = 'by = ["method"]\nmarks = [{ table = "perf", columns = ["cover"] }]'
    extra = SWAP + 'template = "body.html"\n' + finding("Best is {method}.") + check(more=marks)
    template = "{{ figure('perf', 'Bias.', kind='dots', x='bias', y='method') }}"
    folder = finished(tmp_path / "study", extra, script, {"body.html": template})
    prereg("verify", folder, saying=["Best is rival [ours].", "(rival [ours], third)"])
    prereg("explain", folder, "perf:2:cover", saying=["(un\ufffdreliable)", "perf: bias < 0.15"])
    prereg("export", folder, "--to", tmp_path / "out")
    assert "rival [ours]" in rows(tmp_path / "out/figures.csv")[0]["caption"]
    assert "un\ufffdreliable" in {row["note"] for row in rows(tmp_path / "out/numbers.csv")}
