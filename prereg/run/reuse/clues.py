"""What the text of a step's code says of the files that it may depend on without reading them."""

import posixpath
import re
from collections.abc import Collection, Mapping

from prereg.evidence.records.common import Value
from prereg.folder import source
from prereg.protocol import Protocol, Step

_QUOTING = (".py", *source.R_CODE, ".jl")  # languages in which a file's name stands in quotation marks
_WORD = r"[\w.-]+"
_ASKS = r"exists|\bis_?file\b|file_test|file\.access|except\b|\btry(Catch)?\(|import_module|find_spec|\[ +!? *-[efrs] "
_MEASURES = r"getsize|st_size|file[._](size|info)|filesize|\b(stat|wc|du|ls) "
_LISTS = r"subprocess|\bsystem2?\(|popen|list\.(files|dirs)|\bdir(_ls)?\(|Sys\.glob|load_all|readdir"
_SHELL_LISTS = r"[*?]|\b(ls|find|wildcard)\b"


class Clues(Value):
    words: frozenset[str]  # that may be the name of a file, a folder or a variable
    imports: frozenset[str]  # the words on lines that import
    keys: frozenset[str]  # that it may take from the protocol
    asks: bool  # whether some file exists
    measures: bool  # some file's size
    lists: bool  # some folder, by other means than Python's own

    @classmethod
    def of(cls, step: Step, read: Mapping[str, str]) -> "Clues":
        """``read`` gives the path of each file that the step has read."""
        quoting = {name: path for name, path in read.items() if name.lower().endswith(_QUOTING)}
        others = {name: path for name, path in read.items() if name not in quoting}
        quoted = "\n".join(source.scripts(quoting))
        bare = "\n".join([" ".join(step.command), *source.scripts(others)])
        code = f"{quoted}\n{bare}"
        ends = re.findall(rf"""(?<![\w.-])({_WORD})(?=\$?["']|/)""", quoted)
        import_lines = " ".join(line for line in code.splitlines() if "import" in line)
        return cls(
            words=frozenset((*ends, *re.findall(_WORD, bare))),
            imports=frozenset(re.findall(r"\w+", import_lines)),
            keys=frozenset(re.findall(r"protocol\.(\w+)", code)).intersection(Protocol.model_fields),
            asks=bool(re.search(_ASKS, code)),
            measures=bool(re.search(_MEASURES, code)),
            lists=bool(re.search(_LISTS, code) or re.search(_SHELL_LISTS, bare)),
        )

    def spell(self, name: str) -> bool:
        """Whether the code has the last part of this path."""
        parts = re.findall(_WORD, posixpath.basename(name.rstrip("/")))
        return not parts or parts[-1] in self.words

    def could_compose(self, name: str, whole: Collection[str]) -> bool:
        """Whether the code has this path's stem or its ending, from which it could put the name together.

        The words in ``whole`` are the names of files that the step had, and so no pieces.
        """
        stem, ending = posixpath.splitext(posixpath.basename(name))
        return stem in self.words or bool(
            ending and any(word.endswith(ending) and word not in whole for word in self.words)
        )
