"""Finding a template's changed passages in its finished output, by their words."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from prereg.tables.deviations.marks import Labels
from prereg.tables.deviations.passages import CODE, ITEM

_BLOCK = re.compile(r"(</?(?:p|li|ul|ol|h[1-6]|caption|figcaption|blockquote|table|figure)\b[^>]*>)")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
# What Markdown prints in another form: an id, a link's address, a citation, mathematics.
_REWRITTEN = re.compile(r"\{#[^{}]*\}|\]\([^()]*\)|\[[^][]*@[^][]*\]|@[\w:-]+|\$[^$]+\$+")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_MARK = re.compile(r'(<span class="mark">&#8288;)(.*?)</span>')
_LABEL = re.compile(r'href="#deviation-(D\d+)"')
_TELLING = 12  # letters; fewer could be a part of any passage
_MOST = 2000  # passages that are looked for


def blocks(page: str) -> list[str]:
    """The page in pieces: the contents of its paragraphs, items, headings and captions, with their tags between."""
    return _BLOCK.split(page)


def find(
    pieces: Sequence[str], passages: Sequence[tuple[str, Labels]]
) -> tuple[dict[int, set[str]], set[str]]:
    """The marks of each piece, by its place; and the marks of passages that could not be found."""
    words = {
        place: letters
        for place in range(0, len(pieces), 2)
        if "<td" not in pieces[place] and (letters := _letters(pieces[place]))
    }
    marks: dict[int, set[str]] = {}
    lost = {label for _, labels in passages[_MOST:] for label in labels}
    for passage, labels in passages[:_MOST]:
        places = _places(passage, words)
        for place in places:
            marks.setdefault(place, set()).update(labels)
        if not places:
            lost.update(labels)
    return marks, lost


def without_repeats(passage: str, among: Collection[str]) -> tuple[str, set[str]]:
    """The passage without those of these marks that it has more than once, and their labels."""
    counts = Counter(label for _, links in _MARK.findall(passage) for label in _LABEL.findall(links))
    repeated = {label for label, count in counts.items() if count > 1 and label in among}

    def kept(mark: re.Match[str]) -> str:
        links = [link for link in mark[2].split(",") if repeated.isdisjoint(_LABEL.findall(link))]
        return f"{mark[1]}{','.join(links)}</span>" if links else ""

    return _MARK.sub(kept, passage), repeated


def _places(passage: str, words: dict[int, str]) -> list[int]:
    passage = re.sub(ITEM, "", passage)
    runs = [run for part in CODE.split(passage) for one in _REWRITTEN.split(part) if (run := _letters(one))]
    code = " ".join(CODE.findall(passage))
    if "$" in code or "`" in code:  # it may be a formula or a literal, whose braces are not code
        return []
    places = [] if code else [place for place, letters in words.items() if [letters] == runs]
    if not places and sum(map(len, runs)) >= _TELLING:
        places = [place for place, letters in words.items() if _holds_in_order(letters, runs)]
    # A caption is a string in the code. And where the code chooses among runs of words, only some are printed.
    alone = [_letters(text) for pair in _QUOTED.findall(code) for text in pair if " " in text]
    alone = [run for run in (*alone, *(() if places else runs)) if len(run) >= _TELLING]
    return places + [place for place, letters in words.items() if any(run in letters for run in alone)]


def _holds_in_order(letters: str, runs: Iterable[str]) -> bool:
    start = 0
    for run in runs:
        if (start := letters.find(run, start)) < 0:
            return False
        start += len(run)
    return True


def _letters(markup: str) -> str:
    return "".join(filter(str.isalnum, html.unescape(_TAG.sub("", markup))))
