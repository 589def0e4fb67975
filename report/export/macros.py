r"""``numbers.tex`` and ``tables.tex``: the macros of a LaTeX manuscript. TeX and pandoc both read them.

pandoc has no ``\csname``, so a key cannot name a macro. The keys form a tree instead, with a macro for each node,
which compares the next part of the key with each of its children. A lookup so reads only a small part of the file.

pandoc expands both branches of a comparison before it chooses. So a branch holds only a macro's name, and the ``=``
without which that macro cannot expand comes after the comparison. pandoc skips ``\@firstofone``, which it does not
know, and takes the ``\providecommand`` of each macro that TeX has by then defined there.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from report.export import latex
from report.export.numbers import Number

OURS = "% Written by `prereg export`."
_IN_A_LINE = 8  # entries of a node
_TEXT = r"""\makeatletter
\@firstofone{% A character that pdflatex has no font for is printed as its code.
  \protected\def\preregchar#1#2{\ifdefined\Umathcode#2\else\ifcsname u8:\detokenize{#2}\endcsname
    {\def\prereg@a{OT1}\ifx\f@encoding\prereg@a\fontencoding{T1}\selectfont\fi#2}\else[U+#1]\fi\fi}
  \protected\def\preregminus{\ensuremath{-}}}
\makeatother
\providecommand\preregminus{−}
\providecommand\preregchar[2]{#2}
\providecommand\preregmark[1]{\textsuperscript{#1}}% the declared failures and deviations that a number depends on
\providecommand\preregnote[1]{ (#1)}% its caveat
"""
_LOOKUP = r"""\makeatletter
\@firstofone{%
  \def\preregif#1#2{\edef\prereg@a{\detokenize{#1}}\edef\prereg@b{\detokenize{#2}}%
    \ifx\prereg@a\prereg@b\expandafter\@firstoftwo\else\expandafter\@secondoftwo\fi}
  \def\preregerror#1#2{\PackageError{prereg}{There is no #1 for \detokenize{#2}}{numbers.csv lists the keys.}}
  \protected\def\preregvalue#1{\preregget{value}{#1}}
  \protected\def\preregmcse#1{\preregget{mcse}{#1}}}
\makeatother
\providecommand\preregif[4]{\ifstrequal{#1}{#2}{{}#3}{{}#4}}% pandoc 3 does not expand what opens a branch
\providecommand\preregerror[2]{\iftoggle{There is no #1 for #2}{}{}\preregif{}{}{\preregUnknownKey}{}=}
\providecommand\preregvalue[1]{\preregget{value}{#1}}
\providecommand\preregmcse[1]{\preregget{mcse}{#1}}
\def\preregUnknownKey={\preregUnknownKey=}% pandoc stops for nothing but a loop
\def\preregget#1#2{\preregAa=#2//|\preregif{}{}{\preregmissing}{}=|!{#1}{#2}}
\def\preregmissing=|!#1#2{\preregerror{#1}{#2}}
\def\preregskip=#1|{}
\def\preregB#1/#2|#3#4{\preregif{#1}{#3}{#4}{\preregskip}=#2|}
\def\preregN#1#2#3#4{\preregif{#1}{#2//}{\preregfound}{\preregskip}={#3}{#4}|}
\def\preregfound=#1#2|#3|!#4#5{\preregif{#4}{value}{\preregshow}{\preregother}={#1}{#2}{#5}}
\def\preregshow=#1#2#3{#1}
\def\preregother=#1#2#3{\preregif{.#2}{.}{\preregnone}{\preregshow}={#2}{}{#3}}
\def\preregnone=#1#2#3{\preregerror{mcse}{#3}}
"""
TABLES = rf"""{OURS} Put it in the preamble of a manuscript that has any of the tables.
\RequirePackage{{array,booktabs,longtable,graphicx,amsmath,amssymb}}
{_TEXT}""" + (
    r"""\makeatletter
\@firstofone{%
  \newsavebox\prereg@box
  % A table is set small, and is shrunk if it is still wider than the text.
  \long\def\preregfit#1{\par\smallskip\sbox\prereg@box{\small\tabcolsep=4pt #1}%
    \ifdim\wd\prereg@box>\linewidth\resizebox{\linewidth}{!}{\usebox\prereg@box}\else\usebox\prereg@box\fi}
  % A table that runs over pages is shrunk cell by cell, by as much as its widest rows need.
  \long\def\preregmeasure#1{\par\small\tabcolsep=4pt \LTcapwidth=\linewidth\sbox\prereg@box{#1}%
    \ifdim\wd\prereg@box>\linewidth
      \edef\prereg@scale{\strip@pt\dimexpr0.99pt*\linewidth/\wd\prereg@box\relax}%
      \tabcolsep=\prereg@scale\tabcolsep\let\arraystretch\prereg@scale
      \def\preregopen{\begin{lrbox}\prereg@box}%
      \def\preregclose{\end{lrbox}\scalebox\prereg@scale{\usebox\prereg@box}}%
    \fi}
  \def\preregrule{\cmidrule(lr)}
  \long\def\preregagain#1{#1}}
\makeatother
\providecommand\preregfit[1]{#1}
\providecommand\preregmeasure[1]{}
\providecommand\preregopen{}
\providecommand\preregclose{}
\providecommand\preregrule[1]{}
\providecommand\preregagain[1]{}% the headings, on each further page
"""
)


@dataclass
class _Node:
    numbers: dict[str, Number] = field(default_factory=dict)
    children: "dict[str, _Node]" = field(default_factory=dict)


def of(numbers: Iterable[Number], origin: str) -> str:
    """``numbers.tex``. Each comparison is defined once and then named, since TeX must hold the whole tree."""
    comparisons: dict[str, str] = {}

    def named(definition: str) -> str:
        return comparisons.setdefault(definition, _name("C", len(comparisons)))

    definitions, nodes = [], [_tree(numbers)]
    for place, node in enumerate(nodes):
        entries = []
        for part, number in node.numbers.items():
            if number.error:
                comparison = named(rf"#1|#2#3{{\preregN{{#1}}{{{part}}}{{#2}}{{#3}}}}")
                entries.append((comparison, f"{{{_value(number)}}}{{{latex.text(number.error)}}}"))
            else:
                comparison = named(rf"#1|#2{{\preregN{{#1}}{{{part}}}{{#2}}{{}}}}")
                entries.append((comparison, f"{{{_value(number)}}}"))
        for part, child in node.children.items():
            entries.append((named(rf"#1|#2{{\preregB#1|{{{part}}}{{#2}}}}"), _name("A", len(nodes))))
            nodes.append(child)
        # A line ends before an argument, where neither reader takes that for a space.
        body = "".join(
            f"{comparison}#1|" + ("" if count % _IN_A_LINE else "\n") + arguments
            for count, (comparison, arguments) in enumerate(entries, 1)
        )
        definitions.append(rf"\def{_name('A', place)}=#1|{{{body}}}%")
    shared = (rf"\def{name}{definition}%" for definition, name in comparisons.items())
    return "\n".join([f"{OURS} {origin}", _TEXT + _LOOKUP + "%", *shared, *definitions, ""])


def _tree(numbers: Iterable[Number]) -> _Node:
    root = _Node()
    for number in numbers:
        for key in filter(None, (number.key, number.former_key)):
            *path, last = key.split("/")
            node = root
            for part in path:
                node = node.children.setdefault(part, _Node())
            node.numbers[last] = number
    return root


def _value(number: Number) -> str:
    value = latex.text(number.value)
    value += rf"\preregmark{{{number.marks}}}" if number.marks else ""
    return value + (rf"\preregnote{{{latex.text(number.note)}}}" if number.note else "")


def _name(kind: str, serial: int) -> str:
    """A macro's name can hold no digit."""
    return rf"\prereg{kind}" + str(serial).translate(str.maketrans("0123456789", "abcdefghij"))
