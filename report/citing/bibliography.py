"""Citations of the literature, by author and year, and the list of the works that were cited."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from string import ascii_lowercase

from markupsafe import Markup, escape

from prereg.errors import BadInput
from report.citing import bibtex
from report.citing.bibtex import Entry, Name

KEY = r"\w(?:\w|[:.#$%&+?<>~/-](?=\w))*"  # as in pandoc: punctuation, but not at its end
_MOST_NAMES = 20  # in the list


@dataclass(frozen=True)
class Work:
    key: str
    authors: str  # as the text cites them
    year: str
    byline: str  # as the list gives them
    description: Markup

    @property
    def anchor(self) -> str:
        return f"reference-{self.key.encode().hex()}"

    @property
    def order(self) -> tuple[str, ...]:
        letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", self.byline.casefold()))
        return letters, self.year, self.description.striptags(), self.key


class Bibliography:
    def __init__(self, name: str | None, text: str, prose: Iterable[str]) -> None:
        """``prose`` is all that may cite it, so that two works of one author and year can be told apart."""
        self.name = name
        self._text = text
        self._mentioned = {key for passage in prose for key in re.findall(f"@({KEY})", passage)}
        self._cited: dict[str, Work] = {}

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        try:
            return bibtex.read(self._text) if self._text else {}
        except ValueError as error:
            raise BadInput(f"{self.name} cannot be read as BibTeX, at {error}. Correct it there.") from None

    def cite(self, key: str) -> Work:
        if self.name is None:
            raise ValueError(
                f'@{key} needs a BibTeX file; name it under [report], as bibliography = "refs.bib"'
            )
        if key not in self.entries:
            near = get_close_matches(key, self.entries, n=1)
            advice = f"did you mean @{near[0]}?" if near else "add it, or write \\@ for the sign itself"
            raise ValueError(f"{self.name} has no entry {key!r}; {advice}")
        if key not in self._cited:
            work = self._work(key)
            alike = [w.key for w in self._works if (w.authors, w.year) == (work.authors, work.year)]
            if key in alike and len(alike) > 1:
                turn, letter = divmod(alike.index(key), len(ascii_lowercase))
                work = replace(work, year=work.year + ascii_lowercase[letter] * (turn + 1))
            self._cited[key] = work
        return self._cited[key]

    def references(self, mark: Callable[[str], Markup]) -> Markup:
        """The cited works. ``mark`` gives what follows the entry that has a key."""
        if not self._cited:
            return Markup()
        lines = (
            Markup('<p id="{}">{} ({}). {}{}</p>').format(
                work.anchor, work.byline, work.year, work.description, mark(work.key)
            )
            for work in sorted(self._cited.values(), key=lambda work: work.order)
        )
        return Markup('<section class="references"><h2>References</h2>{}</section>').format(
            Markup().join(lines)
        )

    @cached_property
    def _works(self) -> list[Work]:
        works = []
        for key in self._mentioned & self.entries.keys():
            try:
                works.append(self._work(key))
            except ValueError:  # it is told where that work is cited
                continue
        return sorted(works, key=lambda work: work.order)

    def _work(self, key: str) -> Work:
        entry, *others = self.entries[key]
        if any(other != entry for other in others):
            raise ValueError(f"{self.name} has two different entries {key!r}; rename one")
        if parents := self.entries.get(entry.fields.get("crossref", "")):
            inherited = parents[0].fields
            entry = Entry(entry.kind, {"booktitle": inherited.get("title", "")} | inherited | entry.fields)
        try:
            return _described(key, entry)
        except ValueError as error:
            raise ValueError(f"in {self.name}, the entry {key!r}: {error}") from None


def _described(key: str, entry: Entry) -> Work:
    names = entry.names("author") or entry.names("editor")
    names = names or [Name(entry.text("organization", "institution", "shorttitle", "title"), "")]
    families = [name.family for name in names]
    is_many = len(names) > 2 or families[-1] == "others"
    authors = f"{families[0]} et al." if is_many else " and ".join(families)
    if not any(map(str.isalpha, authors)) or re.search(r"\d[.,]\d|%|\bF\d|\[", authors):
        raise ValueError(f"“{authors[:60]}” cannot be cited as an author; give it an author's name")
    dated = entry.text("year", "date", "pubstate")
    year = re.search(r"\b(1\d|20)\d\d(?!\d)", dated)
    words = dated if re.fullmatch(r"[A-Za-z .]{1,20}", dated) else "n.d."  # such as "in press"
    byline = _listed(names) + (", ed." if not entry.raw("author") and entry.raw("editor") else "")
    return Work(key, authors, year[0] if year else words, byline, _description(entry))


def _listed(names: list[Name]) -> str:
    written = [", ".join(filter(None, name)) for name in names if name.family != "others"]
    if len(written) < len(names) or len(written) > _MOST_NAMES:
        return ", ".join(written[:_MOST_NAMES]) + " et al."
    return " and ".join(filter(None, (", ".join(written[:-1]), written[-1])))


def _description(entry: Entry) -> Markup:
    """All that follows the year, as sentences."""
    title = ": ".join(filter(None, (entry.text("title"), entry.text("subtitle"))))
    journal, book = entry.text("journal", "journaltitle"), entry.text("booktitle")
    pages = re.sub(r"\s*[-–—]+\s*", "–", entry.text("pages", "eid"))
    volume, number = entry.text("volume"), entry.text("number", "issue")
    sentences = [escape(title) if journal or book else _italic(title)]
    if journal:
        sentences.append(_joined(_italic(journal), volume + (f"({number})" if number else ""), pages))
    else:
        if book:
            editors = entry.names("editor") if entry.raw("author") else []
            sentences.append(
                "In " + _joined(f"{_listed(editors)} (ed.)" if editors else "", _italic(book), pages)
            )
        edition = entry.text("edition")
        kinds = {
            "phdthesis": "PhD thesis",
            "mastersthesis": "Master’s thesis",
            "techreport": "Technical report",
        }
        kind = entry.text("type") or kinds.get(entry.kind, "")
        sentences += [
            escape(
                f"Edition {edition}"
                if edition.isdigit()
                else f"{edition} edition"
                if edition.isalnum()
                else edition
            ),
            _joined(f"{kinds.get(kind, kind)} {number}".strip() if kind else "", entry.text("howpublished")),
            _joined(
                entry.text("publisher", "school", "institution", "organization"),
                entry.text("address", "location"),
            ),
        ]
    if entry.kind in (
        "manual",
        "misc",
        "unpublished",
        "software",
    ):  # elsewhere, exporters keep private notes there
        sentences.append(escape(entry.text("note")))
    told = [s if s.striptags().endswith((".", "?", "!")) else s + "." for s in sentences if s]
    return Markup(" ").join(filter(None, (*told, _address(entry))))


def _address(entry: Entry) -> Markup:
    """Where the work can be found, as text and not as a link."""
    doi, url, eprint = (re.sub(r"[\\{}]", "", entry.raw(field)) for field in ("doi", "url", "eprint"))
    if doi:
        url = "doi:" + re.sub(r"(?i)^(https?://(dx\.)?doi\.org/|doi:\s*)", "", doi)
    elif eprint and not url:
        url = f"{entry.text('eprinttype', 'archiveprefix') or 'eprint'}:{eprint}"
    return Markup("<code>{}</code>").format(url) if url else Markup()


def _italic(text: str) -> Markup:
    return Markup("<i>{}</i>").format(text) if text else Markup()


def _joined(*parts: str) -> Markup:
    return Markup(", ").join(filter(None, parts))
