"""Manuscripts built from an export, by the real pdflatex, pandoc, R Markdown and Quarto.

`make test-manuscript` runs this. Its name keeps it out of `make test`.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import gallery
import pytest
import writing
from studies import PROTOCOL, needs, pages, prereg, rows, write

from report.export import contents, macros
from report.export.numbers import Number

AWKWARD = [
    r"\input{secret} 5% $x$ #1 a_b ~^ & co",
    "`r stop()` {{< include secret >}} *a* <b>|@k [x](y)",
    "=1+1",
    "Welch's t / Kaplan–Meier -- Müller β≥ą",
]
STUDY = """
import numpy as np
from sim import simulate

def generate(rng, n, errors):
    return rng.normal(size=n) if errors == "normal" else rng.exponential(size=n) - 1

def mean(x):
    return {"estimate": x.mean(), "se": x.std(ddof=1) / len(x) ** 0.5}

def narrow(x):
    return {"estimate": np.median(x), "se": 0.1 / len(x) ** 0.5}

simulate(
    conditions={"n": [10, 40], "errors": ["normal", "very skewed"]},
    generate=generate,
    methods={"Cox robust": mean, "Müller's t": narrow, "5% trimmed": mean},
    truth=0,
)
"""
CHECK = """
[[check]]
id = "cover"
title = "Intervals cover"
table = "performance"
where = "measure == 'cover'"
rule = "value > 0.7"
marks = [{ table = "performance", columns = ["value"], match = ["condition", "method"] }]
"""
# Each key, with the row and the column of the main table that prints its number.
CITED = {
    "performance/n=10,errors=very skewed/Cox robust/bias": (("10", "very skewed", "Cox robust"), "Bias"),
    "performance/n=40,errors=normal/Müller's t/cover": (("40", "normal", "Müller's t"), "Coverage"),
    "performance/n=40,errors=very skewed/Müller's t/bias": (("40", "very skewed", "Müller's t"), "Bias"),
    "performance/n=10,errors=normal/5<U+25> trimmed/cover": (("10", "normal", "5% trimmed"), "Coverage"),
}
FORMER = {"performance/n=10,errors=veryskewed/Coxrobust/bias": next(iter(CITED.values()))}
TABLE = "table-1-standard-table"
WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def run(folder, *command, fails=False, **variables):
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", env=os.environ | variables, timeout=600
    )  # fmt: skip
    said = done.stdout + done.stderr
    assert bool(done.returncode) == fails, said[-3000:]
    return said


def squeezed(text):
    return re.sub(r"[\s\u2060]", "", text).replace("−", "-").replace("’", "'")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("manuscript")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        folder = write(
            home / "study", {"protocol.toml": f"replications = 60\n{PROTOCOL}{CHECK}", "study.py": STUDY}
        )
        for command in ("sign", "run", "report"):
            prereg(command, folder)
        prereg("export", home / "study/results/report.pdf", "--to", home / "export")
    return home


@pytest.fixture
def paper(study, tmp_path):
    shutil.copytree(study / "export", tmp_path / "export")
    return tmp_path


def in_table(folder, place):
    labels, column = place
    table = rows(folder / f"export/{TABLE}.csv")
    (row,) = (row for row in table if tuple(row.values())[:3] == labels)
    return row[column], row[f"{column} MCSE"], row[f"{column} marks"]


def check_numbers(folder, study, text, cited=CITED):
    """Each cited number is the table's; and the table, row by row, is that of the report's PDF."""
    text, report = squeezed(text), squeezed(" ".join(pages(study / "study/results/report.pdf")))
    for place in cited.values():
        value, error, marks = in_table(folder, place)
        assert f"is{value}{marks}witherror{error}." in text
    table = rows(folder / f"export/{TABLE}.csv")
    assert len(table) == 12
    for row in table:
        cells = (f"({v})" if name.endswith("MCSE") else v for name, v in list(row.items())[2:])
        line = squeezed("".join(cells))
        assert line in report
        assert line in text
    assert "F1:thecheck“Intervalscover”failed." in text


def in_word(path):
    root = ElementTree.fromstring(zipfile.ZipFile(path).read("word/document.xml"))
    assert root.find(f".//{WORD}tbl") is not None
    return " ".join("".join(t.text or "" for t in p.iter(f"{WORD}t")) for p in root.iter(f"{WORD}p"))


def latex(folder, body, options=""):
    preamble = rf"\documentclass[{options}]{{article}}\input{{export/numbers}}\input{{export/tables}}"
    return write(folder, {"paper.tex": f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"})


def pdflatex(folder, fails=False):
    return run(folder, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper", fails=fails)


def in_pdf(folder):
    return run(folder, "pdftotext", "-raw", "paper.pdf", "-")


def sentences(form, cited=CITED):
    return "\n\n".join(f"It is {form('value', key)} with error {form('mcse', key)}." for key in cited)


IN_LATEX = sentences(lambda what, key: rf"\prereg{what}{{{key}}}", CITED | FORMER)
IN_LATEX += rf"\input{{export/{TABLE}}}"


@needs("pdflatex", "pdftotext")
def test_pdflatex(paper, study):
    figure = next((paper / "export").glob("figure-1*.pdf")).name
    moving = rf"\listoffigures\begin{{figure}}\includegraphics[width=5cm]{{export/{figure}}}"
    moving += rf"\caption{{At $\preregvalue{{{list(CITED)[1]}}}$}}\end{{figure}}"
    pdflatex(latex(paper, moving + IN_LATEX))
    assert "Overfull" not in pdflatex(paper)
    text = in_pdf(paper).replace("u\u0308", "ü").replace("¨u", "ü")
    check_numbers(paper, study, text, CITED | FORMER)


@needs("pandoc")
def test_pandoc_reads_the_same_latex(paper, study):
    key, place = next(iter(CITED.items()))
    nested = rf"\begin{{tabular}}{{ll}}cell & \textbf{{\preregvalue{{{key}}}}}\end{{tabular}}"
    run(latex(paper, nested + IN_LATEX), "pandoc", "--fail-if-warnings", "paper.tex", "-o", "paper.docx")
    text = in_word(paper / "paper.docx")
    check_numbers(paper, study, text, CITED | FORMER)
    assert "cell" + in_table(paper, place)[0] in squeezed(text)


@needs("pdflatex", "pandoc")
@pytest.mark.parametrize(
    ("what", "key"),
    [
        ("value", "performance/n=10,errors=normal/Cox/bias"),
        ("value", "performance/n=10,errors=normal/Cox robust"),
        ("value", "performance/n=10,errors=normal/Cox robust/bias/x"),
        ("value", ""),
        ("mcse", "performance/n=10,errors=normal/Cox robust/nsim"),
    ],
)
def test_an_unknown_key_stops_latex_and_pandoc(paper, what, key):
    latex(paper, rf"It is \prereg{what}{{{key}}}.")
    told = squeezed(f"There is no {what} for {key}")
    assert told in squeezed(pdflatex(paper, fails=True))
    assert told in squeezed(run(paper, "pandoc", "paper.tex", "-t", "plain", fails=True))


def r_markdown(tag="r"):
    return f"""---
title: A manuscript
---
```{{r, include=FALSE}}
source("export/prereg_numbers.R")
```

{sentences(lambda what, key: f'`{tag} prereg_{what}("{key}")`')}

"""


def child(table):
    return f'```{{r, child="export/{table}.md"}}\n```\n'


def render(folder, fails=False):
    call = 'rmarkdown::render("paper.Rmd", "word_document", quiet = TRUE)'
    return run(folder, "Rscript", "-e", call, fails=fails, LC_ALL="C.UTF-8")


@needs("Rscript", "pandoc")
def test_r_markdown_to_word(paper, study):
    render(write(paper, {"paper.Rmd": r_markdown() + child(TABLE)}))
    check_numbers(paper, study, in_word(paper / "paper.docx"))
    write(paper, {"paper.Rmd": r_markdown() + '`r prereg_value("none")`'})
    assert "There is no value for none" in render(paper, fails=True)


@needs("Rscript")
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_r_lookup_needs_no_package_and_no_locale(paper, locale):
    key = list(CITED)[1]
    script = f'source("export/prereg_numbers.R"); cat(sprintf("%.17g", prereg_number("{key}")))'
    said = run(write(paper, {"a.R": script}), "Rscript", "--default-packages=NULL", "a.R", LC_ALL=locale)
    (signed,) = (row["value"] for row in rows(paper / "export/numbers.csv") if row["key"] == key)
    assert float(said) == float(signed)


IN_PYTHON = f"""---
title: A manuscript
---
```{{python}}
#| include: false
import sys
sys.path.append("export")
from prereg_numbers import prereg_value, prereg_mcse
```

{sentences(lambda what, key: f'`{{python}} prereg_{what}("{key}")`')}

"""
INCLUDED = f"See @tbl-main.\n\n::: {{#tbl-main}}\n{{{{< include export/{TABLE}.md >}}}}\n:::\n"


def quarto(folder, text):
    run(write(folder, {"paper.qmd": text}), "quarto", "render", "paper.qmd", "--to", "docx", LC_ALL="C.UTF-8")
    return in_word(folder / "paper.docx")


@needs("quarto", "Rscript")
@pytest.mark.parametrize("opening", [r_markdown(), r_markdown("{r}"), IN_PYTHON], ids=["r", "{r}", "python"])
def test_quarto_to_word(paper, study, opening):
    """For Python, Quarto needs one with Jupyter: on PATH, or named in QUARTO_PYTHON."""
    text = quarto(paper, opening + INCLUDED)
    check_numbers(paper, study, text)
    assert "SeeTable1." in squeezed(text)


@needs("pandoc")
def test_the_python_lookup_needs_no_package(paper, study):
    calls = sentences(lambda what, key: f"{{prereg_{what}({key!r})}}")
    script = f'from prereg_numbers import *\nprint(f"""{calls}""")'
    text = run(paper / "export", sys.executable, "-S", "-B", "-X", "utf8", "-c", script)
    write(paper, {"paper.md": f"{text}\n" + (paper / f"export/{TABLE}.md").read_text()})
    run(paper, "pandoc", "paper.md", "-o", "paper.docx")
    check_numbers(paper, study, in_word(paper / "paper.docx"))


def exported(folder, example, **options):
    tables = gallery.write_tables(example, folder / "tables")
    write(folder / "export", contents.of(gallery.about(tables, **options)).files)
    return sorted(path.stem for path in (folder / "export").glob("table-*.tex"))


@needs("pdflatex", "pdftotext", "pandoc")
@pytest.mark.parametrize("name", ["long", "twenty", "test"])
def test_long_and_wide_tables_fit_and_lose_no_number(tmp_path, name):
    tables = exported(tmp_path, gallery.EXAMPLES[name])
    latex(tmp_path, "".join(rf"\input{{export/{table}}}\clearpage" for table in tables))
    pdflatex(tmp_path)
    assert not re.search("Overfull|too large", pdflatex(tmp_path))
    run(tmp_path, "pandoc", "paper.tex", "-o", "paper.docx")
    texts = squeezed(in_pdf(tmp_path)), squeezed(in_word(tmp_path / "paper.docx"))
    for table in tables:
        for row in rows(tmp_path / f"export/{table}.csv"):
            for column in (column for column in row if row.get(f"{column} MCSE")):
                number = squeezed(f"{row[column]}({row[f'{column} MCSE']})")
                assert [number in text for text in texts] == [True, True], number


@needs("pdflatex", "pdftotext", "pandoc")
@pytest.mark.parametrize("length", [3, 60])
def test_shared_headings_formulas_and_caveats(tmp_path, length):
    lines = (
        f"[{n}] {'W' * 70},{m},-0.{n + 100},0.002,{'a b_c ' * 9 * (n == 1)},1"
        for n in range(length)
        for m in "ab"
    )
    table = "\n".join(["who,method,x,x_mcse,x_note,y", *lines])
    template = """{{ table("perf", "Of " ~ formula("\\\\hat{\\\\beta}") ~ ".", keys=[("who", "Who")],
        columns=[("x", "First"), ("y", "Second")], across="method") }}"""
    study = writing.about(template, "body.html")
    files = contents.of(
        writing.after_a_run(study, tmp_path, {"results/tables/perf.csv": table.encode()})
    ).files
    assert rb"Of $\hat{\beta}$." in files["table-1.tex"]
    write(tmp_path / "export", files)
    pdflatex(latex(tmp_path, r"\input{export/table-1}"))
    assert not re.search("Overfull|too large", pdflatex(tmp_path))
    texts = [in_pdf(tmp_path)]
    for source in ("paper.tex", "export/table-1.md"):
        run(tmp_path, "pandoc", "--fail-if-warnings", source, "-o", "paper.docx")
        texts.append(in_word(tmp_path / "paper.docx"))
    for text in map(squeezed, texts):
        assert f"-0.{length + 99}(0.002)1" in text
        assert "(lr)" not in text
        assert f"[{length - 1}]" in text
        assert text.count("W") >= 70 * length
    assert "b:First" in squeezed(texts[-1])
    assert rows(tmp_path / "export/table-1.csv")[1]["b: First note"].startswith("a b_c")


@needs("pdflatex", "pdftotext")
def test_pdflatex_holds_the_numbers_of_a_large_study(tmp_path):
    """150,000, as many as 200 conditions, 6 methods and 3 estimands have."""
    numbers = [
        Number(
            f"performance/n={n}/method {m}/measure{k}{end}", "", None, f"−0.{n + m + k:03}", error, "", "", ""
        )
        for n in range(200)
        for m in range(18)
        for k in range(14)
        for end, error in (("", "0.002"), ("/lower", ""), ("/upper", ""))
    ]
    write(tmp_path / "export", {"numbers.tex": macros.of(numbers, ""), "tables.tex": macros.TABLES})
    pdflatex(latex(tmp_path, r"\preregvalue{performance/n=199/method 17/measure13/upper}"))
    assert squeezed(in_pdf(tmp_path)).startswith("-0.229")


@pytest.fixture
def awkward(tmp_path):
    """A table whose names would be commands in LaTeX, Markdown, knitr, Quarto or a spreadsheet."""
    example = gallery.Example({"n": [5]}, AWKWARD, replications=20)
    call = """table("performance", "Bias.", keys=[("method", "Name")], columns=[("value", "Bias")], where="measure == 'bias'")"""
    (table,) = exported(tmp_path, example, template="{{" + call + "}}")
    write(tmp_path, {"secret": "LEAKED", "secret.tex": "LEAKED"})
    return table


@needs("pdflatex", "pdftotext", "pandoc")
def test_names_stay_text_in_latex_and_every_key_finds_its_number(tmp_path, awkward):
    numbers = [row for row in rows(tmp_path / "export/numbers.csv") if row["key"].endswith("/empse")]
    body = "\n\n".join(
        rf"\preregvalue{{{row['key']}}};\preregvalue{{{row['former_key'] or row['key']}}};" for row in numbers
    )
    pdflatex(latex(tmp_path, body + rf"\input{{export/{awkward}}}"))
    run(tmp_path, "pandoc", "paper.tex", "-o", "paper.docx")
    for text in (in_pdf(tmp_path), in_word(tmp_path / "paper.docx")):
        assert "LEAKED" not in text
        assert r"\input{secret}5%$x$#1" in squeezed(text)
        assert squeezed("".join(f"{row['printed']};" * 2 for row in numbers)) in squeezed(text)


@needs("Rscript", "pandoc")
def test_names_stay_text_in_r_markdown(tmp_path, awkward):
    render(write(tmp_path, {"paper.Rmd": "---\ntitle: A\n---\n" + child(awkward)}))
    text = in_word(tmp_path / "paper.docx")
    assert [name for name in AWKWARD if name not in text] == []


@needs("quarto", "Rscript")
def test_names_stay_text_in_quarto(tmp_path, awkward):
    text = quarto(tmp_path, f"```{{r}}\n1\n```\n\n{{{{< include export/{awkward}.md >}}}}\n")
    assert [name for name in AWKWARD if name not in text] == []
