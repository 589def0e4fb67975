"""A study and its amendments, held in memory but for their tables."""

import hashlib

from studies import PROTOCOL

from prereg import protocol
from prereg.tables import Tables
from prereg.tables.checks import Assessment
from prereg.tables.deviations import table
from prereg.tables.deviations.rows import Run, Version

RULES = """
[[check]]
id = "size"
title = "The test is not liberal"
table = "size"
rule = "size <= 0.06"

[[finding]]
id = "level"
table = "size"
case = [
  { when = "size <= 0.05", text = "The {method} test holds its level: {size:.1%}." },
  { text = "The {method} test is baised: {size:.1%}." },
]
"""
FIRST = PROTOCOL + RULES
SIZE = "method,size\nt,0.28\n"


class Study:
    def __init__(self, folder, text=FIRST, **files):
        self.folder, self.versions, self.runs, self.texts = folder, [], [], {}
        self.text, self.files = text, {"study.py": "1"} | files
        self.amend()

    def amend(self, old="", new="", **files):
        assert old in self.text
        self.text, self.files = self.text.replace(old, new, 1), self.files | files
        contents = {n: t.encode() for n, t in (self.files | {"protocol.toml": self.text}).items()}
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        self.texts |= {digests[name]: content for name, content in contents.items()}
        plan, known = protocol.parse(self.text.encode()), "yes" if self.runs else "no"
        self.versions.append(
            Version(len(self.versions) + 1, plan, plan.seed, digests, self.texts, reason="Typo", known=known)
        )
        return self

    def run(self, is_complete=True, pictures=None, **tables):
        paths, digests = {}, {}
        for name, text in (tables or {"size": SIZE}).items():
            path, digest = f"results/tables/{name}.csv", hashlib.sha256(text.encode()).hexdigest()
            (self.folder / digest).write_text(text)
            paths[path], digests[path] = str(self.folder / digest), digest
        signed = Tables(paths, digests, self.versions[-1].plan.varying)
        self.runs.append(Run(len(self.runs) + 1, self.versions[-1], is_complete, signed, (), pictures or {}))
        return self

    @property
    def found(self):
        return table.compute(self.versions, self.runs)

    @property
    def rows(self):
        return [(row.label, row.change, row.what) for row in self.found.rows]

    @property
    def notices(self):
        return [notice.text for notice in self.found.notices]

    @property
    def assessed(self):
        assessment = Assessment(self.versions[-1].plan, self.runs[-1].tables)
        assessment.disclose(self.found.marks)
        return assessment

    @property
    def findings(self):
        return [self.assessed.plain(statement) for statement in self.assessed.statements]
