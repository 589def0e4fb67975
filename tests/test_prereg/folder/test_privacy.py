"""Where an input stays private, so do the tables that could hold it."""

import io
import zipfile

import pypdf
import pytest
from studies import CHECK, SCRIPT, finished, make, pages, prereg, write

DATA = {"data/cohort.csv": "record,age\nR000007,27\n"}
COPIES = """
import shutil
for name in ("outliers", "performance", "by_condition/rows"):
    pathlib.Path("results/tables/by_condition").mkdir(exist_ok=True)
    shutil.copy("data/cohort.csv", f"results/tables/{name}.csv")
shutil.copy("data/cohort.csv", "results/tables/by_condition/rows.tsv")
"""
SUMMARISED = """
[[step]]
name = "summarise"
command = ["prereg", "summarise", "b.csv", "--estimate", "b", "--truth", "0"]
[[check]]
id = "failures"
title = "None fails"
table = "failures"
rule = "failed == 0"
"""


def everything_in(report):
    with zipfile.ZipFile(io.BytesIO(pypdf.PdfReader(report).attachments["study.zip"][0])) as archive:
        return " ".join([*pages(report), *(archive.read(name).decode() for name in archive.namelist())])


def test_no_table_travels_or_prints_unless_it_is_listed(tmp_path):
    make(tmp_path, '[files]\npublish_results = ["tables/cover.csv"]\n' + CHECK, SCRIPT + COPIES, DATA)
    prereg("sign", tmp_path, saying=["will carry these files", "  study.py", "so do all result tables but"])
    prereg("run", tmp_path)
    told = prereg("report", tmp_path, saying="  results/tables/cover.csv").output
    assert "outliers" not in told
    content = everything_in(report := tmp_path / "results/report.pdf")
    assert "0.951" in content
    assert "R000007" not in content
    prereg("audit", tmp_path, saying="Confirmed")
    prereg("audit", report, expect=4, saying="the steps read data/cohort.csv")


def test_the_standard_tables_travel_all_the_same(tmp_path):
    script = "open('b.csv', 'w').write('b\\n0.25\\n0.75\\n'); open('results/tables/x.csv', 'w').write(open('data/cohort.csv').read())"
    prereg("report", finished(tmp_path, SUMMARISED, script, DATA))
    content = everything_in(tmp_path / "results/report.pdf")
    assert ",bias,0.5," in content
    assert "R000007" not in content


@pytest.mark.parametrize(
    ("extra", "template", "table"),
    [
        (CHECK, "", "cover"),
        (CHECK.replace('"cover"\n', '"performance"\n'), "", "performance"),
        ('[report]\ntemplate = "t.html"', "{{ cite('outliers', 'age') }}", "outliers"),
    ],
)
def test_a_rule_or_a_citation_of_a_private_table_is_refused_before_the_run(tmp_path, extra, template, table):
    extra = extra.replace('{ table = "cover"', f'{{ table = "{table}"')
    make(tmp_path, extra, SCRIPT + COPIES, DATA | ({"t.html": template} if template else {}))
    for command in ("sign", "pilot"):
        prereg(
            command,
            tmp_path,
            expect=2,
            saying=["data/cohort.csv", f'publish_results = ["tables/{table}.csv"]'],
        )


def test_a_readme_is_no_input_unless_it_is_declared_one(tmp_path):
    prereg(
        "sign",
        make(tmp_path, CHECK, files={"README.md": "", "LICENSE": "", ".gitignore": "", "out/.gitkeep": ""}),
    )
    write(
        tmp_path,
        {"protocol.toml": (tmp_path / "protocol.toml").read_text() + '[files]\ninputs = ["README.md"]'},
    )
    prereg(
        "amend", tmp_path, "-m", "It holds data", expect=2, saying="README.md, which the study keeps private"
    )
