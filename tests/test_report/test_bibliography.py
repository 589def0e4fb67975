"""Citations, from BibTeX as reference managers write it."""

import re

import pytest
from writing import about, body, refusals, words

BIB = r"""
% Encoding: UTF-8, from someone@example.org
@String{SiM = "Statistics in"}
@article{zotero_2019,
	title = {Using {Monte} {Carlo}: 95% of {\textless}cases{\textgreater} & more},
	volume = {38}, number = {11}, pages = {2074--2102}, doi = {https://doi.org/10.1000/a\_b},
	journal = sim # " Medicine", month = June, year = {2019}, note = {private},
	author = {First, Ann B. and Second, C. and Third, D.}, file = {PDF:storage/a.pdf},
}
@book{scholar1993,
  title={An introduction},
  author={M{\"u}ller, Jean-Fran\c{c}ois and van der Garc{\'\i}a, {\'A}ngel},
  year={1993}, edition={2nd}, publisher={Press \& Sons}
}
@InCollection{jabref:a, author = {Ann Østergård and others}, title = {Why?}, crossref = {whole}, pages = {1-3}}
@Collection{whole, editor = {Editor, First}, title = {A \emph{Book}}, date = {2020-03-01}, location = {Z\"urich}}
@Manual{R, title = {\href{https://example.org}{R}}, author = {{R Core Team}}, year = 2024, url = {https://example.org/~r}}
@online{R2, title = {S}, author = {{R Core Team}}, date = {2024}, eprint = {2401.00001}, eprinttype = {arXiv}}
@misc{odd, author = {Author, A.}, title = {<a href="x">A</a> \input{refs.bib}\today}}
@misc{figure, author = {{87.3\%}}, title = {T}}
@misc{twice, title = {One}} @misc{twice, title = {Two}}
@Comment{jabref-meta: databaseType:bibtex;}
"""


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("[@zotero_2019]", "(First et al., 2019)"),
        (
            "[see @scholar1993, pp. 3--7; @jabref:a]",
            "(see Müller and van der García, 1993, pp. 3–7; Østergård et al., 2020)",
        ),
        ("As @zotero_2019.", "As First et al. (2019)."),
        (
            "@zotero_2019 [sec. 4.2] and theirs [-@scholar1993, 17]",
            "First et al. (2019, sec. 4.2) and theirs (1993, 17)",
        ),
        ("[@R]", "(R Core Team, 2024)"),
        ("[@R2; @R]", "(R Core Team, 2024b; R Core Team, 2024a)"),
        ("a@example.org, \\@R, `@R`", "a@example.org, @R, @R"),
    ],
)
def test_citations_read_as_pandocs(written, printed):
    study = about(written, bib=BIB)
    assert refusals(study) == ""
    assert words(body(study).render()) == printed


def test_the_list_has_the_cited_works_in_order_and_as_text():
    built = body(
        about("[@R; @jabref:a; @odd] {{ registered('aims') }}", aims="@zotero_2019 @scholar1993", bib=BIB)
    )
    page, listed = built.render(), built.references()
    assert list(map(words, re.findall("<p .*?</p>", listed))) == [
        'Author, A. (n.d.). <a href="x">A</a>.',
        "First, A. B., Second, C. and Third, D. (2019). Using Monte Carlo: 95% of <cases> & more. "
        "Statistics in Medicine, 38(11), 2074–2102. doi:10.1000/a_b",
        "Müller, J.-F. and van der García, Á. (1993). An introduction. 2nd edition. Press & Sons.",
        "R Core Team (2024). R. https://example.org/~r",
        "Østergård, A. et al. (2020). Why? In Editor, F. (ed.), A Book, 1–3. Zürich.",
    ]
    assert "<a" not in listed
    assert set(re.findall('href="#(.*?)"', page)) == set(re.findall('id="(.*?)"', listed))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("[@zotero2019]", "did you mean @zotero_2019?"),
        ("@twice", "two different entries"),
        ("@figure", "cannot be cited as an author"),
        ("[@R, 0.87]", "bare figure"),
        ("[@R, who found 87%]", "bare figure"),
        ("[87 in @R]", "bare figure"),
    ],
)
def test_a_faulty_citation_is_refused_with_its_line(written, cause):
    assert re.match(f"line 2: .*{re.escape(cause)}", refusals(about(f"Words\n{written}", bib=BIB)))


def test_a_broken_file_is_refused_with_its_line():
    study = about("", bib="@misc{a,\n title = {A}\n year = 2020}")
    assert "refs.bib cannot be read as BibTeX, at line 3" in refusals(study)
