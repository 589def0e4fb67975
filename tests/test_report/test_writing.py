"""Markdown, formulas and typed numerals, in the protocol's answers and in templates."""

import re

import pytest
from studies import CHECKOUT, pages, prereg, write
from writing import COVER, about, after_a_run, body, refusals, words

from prereg.errors import PreregError
from prereg.protocol import sentences
from report.citing.numerals import Design
from report.typesetting import mathematics


def answer(text):
    study = about("", aims=text)
    assert refusals(study) == ""
    return body(study).passage("aims")


@pytest.mark.parametrize(
    "text",
    [
        "y = 2*x + 3*z, and a*b*c, and (a)*(b) + (c)*(d), and x**2 + y**2",
        "theta* and y*, x_1 and x_2, max_iter and min_iter, beta_{1} and beta_{2}",
        "It costs $5, or $10 to $20; US$3 or 4$. We read df$x and df$y, and a[1]$b[2]$c.",
        "p < 0.05 & n > 20, <b>not bold</b>, <!-- no comment -->, <img src='/x.png'>",
        "x[i](t), [1], a@example.org, @someone, 50% ~ 60%, a -- b, 'quoted'",
        "y = a\n+ b x\n- c z\n* d, if bias is\n> 0.1",
        "The first line\n\n        an indented one\n\n[1]: Morris",
        "# of events is 5",
        "2000. That gives an error of 0.5%.",
        "200. in the pilot\n500. in the study",
        "{{ cite('perf') }} {% raw %} {# x #}",
    ],
)
def test_plain_text_prints_as_it_was_typed(text):
    assert words(answer(text)) == " ".join(text.split())


def test_an_answer_is_markdown():
    page = answer(
        "## Plan\nWe *vary* **two**:\n- $n_1$\n- `a*b`\n\n| a | b |\n|--|--:|\n| $P(Y|X)$ | 0.3 |\n\nEnd."
    )
    assert re.findall(r"<(\w+)", page) == [
        *("div", "h4", "p", "em", "strong", "ul", "li", "img", "li", "code", "table", "caption", "span"),
        *("thead", "tr", "th", "th", "tbody", "tr", "td", "img", "td", "p"),
    ]
    assert words(page) == "Plan We vary two: |n_1| a*b Typed by the author a b |P(Y|X)| 0.3 End."


def test_one_paragraph_stays_inside_an_html_templates_sentence():
    page = body(about('<p>Aim: {{ registered("aims") }}</p>', "body.html", "To *see*.")).render()
    assert page == '<p>Aim: <span class="passage">To <em>see</em>.</span></p>'


@pytest.mark.parametrize("text", ["Of $\\foo x$.", "See [@nobody].", "a | b\n--|--\n1 | 2 | 3", "![a](b)"])
def test_a_faulty_answer_is_refused_at_signing_and_printed_as_typed_afterwards(text):
    study = about("", aims="First.\n\n" + text)
    assert re.match("aims, line [35]: ", refusals(study))
    assert words(body(study).passage("aims")) == " ".join(f"First. {text}".split())


@pytest.mark.parametrize("text", ["$\theta$", "$a \times b$", "$\frac{a}{b}$", "$\rho$", "$a + \nu$"])
def test_a_command_whose_backslash_toml_took_is_refused(text):
    assert "three single quotes" in refusals(about("", aims=text))


def test_jinja_leaves_tex_and_ids_alone(tmp_path):
    template = (
        "## Bias {#sec-bias}\n$\\frac{{a}}{b}$ and ${\\#} x^{{2}} {#}$ {# a note #}<!-- 77 {{ -->\n"
        "$$\na\n- b\n$$\n\n| m |\n|---|\n{% for m in ['t', 'z'] %}\n| {{ cite('perf', 'method', method=m) }} |\n{% endfor %}\n"
    )
    study = about(template)
    assert refusals(study) == ""
    built = body(after_a_run(study, tmp_path))
    assert (
        words(built.render())
        == "Bias |\\frac{{a}}{b}| and |{\\#} x^{{2}} {#}| | a - b | Typed by the author m t z"
    )
    assert built.floats.tables[0].rows == [["t"], ["z"]]


def test_tables_are_numbered_as_they_stand_and_remembered(tmp_path):
    template = "@tbl-a, {{ ref('b') }}\n\n| a |\n|---|\n| x |\n\nTable: Mine. {#tbl-a}\n\n"
    study = about(template + "{{ table('perf', 'Its.', columns=[('cover', 'Cover', '.2f')], id='b') }}")
    assert refusals(study) == ""
    built = body(after_a_run(study, tmp_path))
    assert re.match(r"Table 1, Table 2 Table 1\. Mine\..* Table 2\. Its\.", words(built.render()))
    its, mine = built.floats.tables
    assert (mine.number, mine.id, its.number, its.head) == (1, "tbl-a", 2, [["Cover"]])
    assert [words(cell) for (cell,) in its.rows] == ["0.87 (0.01)", "0.61 (0.02)"]


@pytest.mark.parametrize("name", ["body.md", "body.html"])
@pytest.mark.parametrize(
    "text",
    [
        "95% intervals, at the 5% level, or 0.05, or .95, or 95 per cent",
        "n = 20 or 50, 20–50, n=20,50; rho = −0.5, -0.50 or 0.25; 25% of them",
        "2,000 or 2000 replications, and 12.5 months",
        "Student (1908), Morris et al. (2019a, 2020) and others (Müller and Li, 2001; Efron 1979)",
        f"Coverage is {COVER} (95% intervals).",
    ],
)
def test_a_value_of_the_design_may_be_typed(tmp_path, name, text):
    study = about(text, name, aims="Over 12.5 months.")
    assert refusals(study) == ""
    page = body(after_a_run(study, tmp_path)).render()
    assert words(page) == text.replace(COVER, "87.3% ± 1.0%")
    assert page.count('class="number"') == text.count(COVER)


@pytest.mark.parametrize("name", ["body.md", "body.html"])
@pytest.mark.parametrize(
    "text",
    [
        *(
            "Coverage was 87.3%.",
            "20%",
            "95",
            "0.5",
            "-20",
            "77",
            "20.50",
            "2 000",
            "20e50",
            "٢٠",
            "m²",
            "F20",
        ),
        *("It failed 2019 times", "in (2019)", "0.95 ± 0.05", "[cited: 0.95]", "2&#48;0", "20\u00ad50"),
        *(f"20{COVER}", f"{COVER}.20", "20{# #}50", "{% if tables %}87{% endif %}"),
    ],
)
def test_any_other_numeral_is_refused_by_sign_with_its_line_and_by_report(tmp_path, name, text):
    study = about(f"Words\n{{#\n#}}and\n{text}\nmore.", name)
    assert re.match(r"line 4: bare figure .* cite\(\)", refusals(study))
    with pytest.raises(PreregError, match="bare figure"):
        body(after_a_run(study, tmp_path)).render()


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("20`50`", 1, "bare figure"),
        ("$$\na\n$$\n\n| a |\n|---|\n| 20 |\n| 0.87 |", 8, "bare figure"),
        ("a\n\n87. per cent", 3, "bare figure"),
        ("```\na\n  87\n```", 3, "bare figure"),
        ("# Top 87", 1, "bare figure"),
        ("a\n$x\n$ $y = 0.87$", 3, "bare figure"),
        ("$8\\,7$", 1, "bare figure"),
        ("$0{.}8{7}$", 1, "bare figure"),
        ("$\\text{87}$", 1, "bare figure"),
        ("$7\\%$", 1, "bare figure"),
        ("[87](https://example.org)", 1, "bare figure"),
        ("a\n$n = {{ setting('n') }}$", 2, "inside a formula"),
        ("a\n\n@fig-none", 3, "no table or figure has the id"),
        ("---\ntitle: x\n---\n", 1, "YAML"),
        ("a\n&#xE000;a&#xE001;", 2, "private use"),
        ("a\n<!-- open", 2, "no end"),
        ("a ![b](results/a.png)", 1, "paragraph of its own"),
        ("".join("  " * n + "- a\n" for n in range(9)), 7, "nested"),
    ],
)
def test_a_mistake_in_markdown_is_refused_with_its_line(text, line, cause):
    assert re.match(f"line {line}: .*{cause}", refusals(about(text)))


def test_markup_cannot_join_two_values_in_html():
    assert "2050" in refusals(about("<p>20<b></b><!-- -->50</p>", "body.html"))
    assert refusals(about("<ul><li>20</li><li>50</li></ul>", "body.html")) == ""


def test_sign_finds_a_numeral_that_a_loop_prints():
    assert refusals(about("{% for n in [20, 50] %}{{ n }} {% endfor %}")) == ""
    assert "87 is not a value" in refusals(about("{% for n in [20, 87] %}{{ n }} {% endfor %}"))


@pytest.mark.parametrize(
    ("tex", "spaced"),
    [
        (r"\operatorname{logit}\Pr(Y)", r"\mathrm{logit}\,\mathrm{Pr}(Y)"),
        (r"2\log_2 n", r"2\,\mathrm{log}_2\,n"),
    ],
)
def test_an_operators_name_stands_apart(tex, spaced):
    close = mathematics.formula(spaced.replace("\\,", " "), False).width
    assert mathematics.formula(tex, False).width >= close + 0.15 * spaced.count("\\,")


def test_formulas_may_hold_notation_and_values():
    assert (
        refusals(
            about(r"$\beta_{12} x^2 / 10 \sim N(0,1)$, $\rho = -0.5$, $95\%$, $\frac{2}{3}$, $n = 2{,}000$")
        )
        == ""
    )


@pytest.mark.parametrize(
    ("code", "accepted"),
    [
        (
            "import sim\nNS = [\n  20,  # not 30\n  1_000]\nD = {'n': NS}\nsim.simulate(conditions=D, level=0.9)",
            "20 1000 90% 5%",
        ),
        (
            "ns <- c(20L, 1e3)\npreregsim::simulate_study(list(n = ns), function(n) rnorm(30), alpha = c(.01))",
            "20 1000 95% 1%",
        ),
        ("def simulate(n=30): ...\nsimulate(conditions=20)", ""),
    ],
)
def test_the_design_is_read_from_the_call(code, accepted):
    design = Design(None, code)
    tried = ["20", "30", "1000", "90%", "95%", "5%", "1%"]
    assert [numeral for numeral in tried if not any(design.faults(numeral))] == accepted.split()


def test_a_finding_may_name_the_level_of_its_intervals_and_nothing_else():
    finding = '[[finding]]\nid = "f"\ntable = "perf"\ncase = [{ text = "The %s interval covers." }]\n'
    assert refusals(about("", extra=finding % "95%")) == ""
    assert "90% is not a value" in refusals(about("", extra=finding % "90%"))
    for text in ("Of all, 95% of intervals cover.", "It covers 95%.", "The 0.95% interval"):
        with pytest.raises(ValueError, match="no typed number"):
            sentences.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        '<a class="number" href="#failure">x</a><span class="mark">F</span><style>p{}</style>',
        "<img src='results/a.png'> <link rel=stylesheet href=style.css> &lt;b&gt; </main>",
        '[x](#failure) [y](notes.txt) [z](https://example.org) <https://example.org/"onload=>',
        "# A {.band #failure}\n\n```{=html}\n<b>\n```",
        "| <b> |\n|---|\n| </table> |\n\n\n<i>",
        "$\\text{<image href='x'/>}$",
    ],
)
def test_an_authors_markup_stays_text(text):
    for page in (body(about(text)).render(), answer(text)):
        tags = " ".join(re.findall(r"<[^>]*>", re.sub(r'alt="[^"]*"', "", page)))
        assert not re.search(r"href|id=|number|mark|band|<(b|i|a|link|style|/main)\b|src=\"(?!asset:)", tags)


def test_a_sign_before_a_cited_number_sets_it_apart_in_markdown_too(tmp_path):
    for before in ("*−*", "$-$", "20 "):
        assert "[cited: 87.3%" in words(
            body(after_a_run(about(f"It is {before}{COVER}."), tmp_path)).render()
        )


@pytest.mark.parametrize(
    ("tex", "symbols"),
    [
        (r"\operatorname{Var}(\boldsymbol{\beta}) \le \mathbb{E}", "Var(β)≤\U0001d53c"),
        (r"\begin{cases} a & \text{if $x<y$ \& z} \\ b \end{cases}", "{a;if x<y & z;;b;;"),
        (r"\begin{aligned} a &= 5% \\ b &= c \\ \end{aligned}", "a;=5%;;b;=c;;"),
        (r"\begin{split} a \not= b \\[4pt] c \end{split}", "a≠b;;c;;"),
        (r"\mathds{1} \perp\!\!\!\perp x", "\U0001d7d9⫫x"),
    ],
)
def test_a_formula_keeps_every_symbol_as_an_outline(tex, symbols):
    drawn = mathematics.formula(tex, True)
    assert drawn.symbols.replace("\u00a0", " ") == symbols
    assert set(re.findall(rb"<(\w+)", drawn.svg)) <= {b"svg", b"path", b"rect"}


@pytest.mark.parametrize(
    "tex",
    [
        *(
            r"\input{a}",
            r"\href{a}{b}",
            r"\color{red} x",
            r"\def\a{\a\a}\a",
            r"\phantom{x}",
            r"a \not\propto b",
            r"\llap{-}",
            "漢",
        ),
        *(
            r"\frac{a}",
            "a}",
            "x^",
            r"\begin{tikzpicture}\end{tikzpicture}",
            "x" * 400,
            "{" * 1500 + "}" * 1500,
        ),
    ],
)
def test_a_formula_that_cannot_be_drawn_faithfully_is_refused(tex):
    with pytest.raises(ValueError, match="in the formula"):
        mathematics.formula(tex, False)


@pytest.mark.slow
def test_the_manuals_example_is_reported_audited_and_drafted(tmp_path):
    manual = (CHECKOUT / "docs/writing.md").read_text(encoding="utf-8")
    estimands, publish, tables, draw, bib, paper = re.findall(r"(?ms)^```\w+\n(.*?)^```$", manual)[:6]
    folder = tmp_path / "study"
    prereg("init", folder)
    text = re.sub(r"(?ms)^estimands = '''.*?'''", lambda _: estimands, (folder / "protocol.toml").read_text())
    text = text.replace("[files]\n", "[files]\n" + publish).replace(
        "replications = 2000", "replications = 20"
    )
    write(folder, {"protocol.toml": text + tables, "draw.py": draw, "refs.bib": bib, "paper.md": paper})
    prereg("sign", folder)
    prereg("report", folder, "--draft", expect=1, saying="needs the results of a complete run")
    prereg("run", folder)
    prereg("report", folder, saying=["refs.bib", "results/coverage.png"])
    report = folder / "results/report.pdf"
    sealed, printed = report.read_bytes(), " ".join(pages(report))
    for expected in ("follows Morris et al. (2019)", "The author’s own drawing", "38(11), 2074–2102"):
        assert expected in printed
    assert b"/Interpolate true" not in sealed  # which PDF/A forbids
    prereg("audit", report, saying="onfirmed")

    write(folder, {"paper.md": paper + "\nSecond thoughts.\n"})
    prereg("report", folder, "--draft", saying="unsigned and unsealed")
    draft = pages(folder / ".prereg/draft.pdf")
    assert all("DRAFT" in page for page in draft)
    assert "Second thoughts." in " ".join(draft)
    assert b"study.zip" not in (folder / ".prereg/draft.pdf").read_bytes()
    write(folder, {"paper.md": paper + "\nIt was 87.3%.\n"})
    prereg("report", folder, "--draft", expect=2, saying="bare figure")
    write(folder, {"paper.md": paper})
    assert report.read_bytes() == sealed
    prereg("verify", folder)

    write(folder, {"results/coverage.png": b"another"})
    prereg("report", folder, "--draft", expect=1, saying="changed: results/coverage.png")


def test_an_id_that_a_macro_brings_is_refused_at_signing():
    template = "{% macro told(id) %}{{ finding(id) }}{% endmacro %}{{ told('lost') }}"
    assert "the protocol has no finding 'lost'" in refusals(about(template))


def test_a_diagonal_guide_leaves_the_limits_alone(tmp_path):
    def axes(guides):
        call = f"{{{{ figure('perf', 'Both.', kind='points', x='cover', y='cover_mcse', guides={guides}) }}}}"
        made = body(after_a_run(about(call), tmp_path))
        made.render()
        return made.floats.illustrations[0].drawing._figure.axes[0]

    plain, guided = axes([]), axes([{"axis": "diagonal"}])
    assert guided.get_ylim() == plain.get_ylim()
    assert guided.lines[-1].get_xydata().tolist() == [[0.61, 0.61], [0.873, 0.873]]


@pytest.mark.parametrize(
    ("text", "is_accepted"),
    [
        ("HC3 is best.", True),
        ("HC4 is best.", False),
        ("HC3.5 it is.", False),
        ("HC3% cover.", False),
        ("3 it is.", False),
    ],
)
def test_a_name_with_digits_may_be_typed_if_an_answer_holds_it(text, is_accepted):
    assert (refusals(about(text, aims="To try HC3.")) == "") == is_accepted
