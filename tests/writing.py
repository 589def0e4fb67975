"""A study's text in memory, as `sign` tries it and as `report` prints it."""

import hashlib
import json
import re
from dataclasses import replace

from markupsafe import Markup
from studies import PROTOCOL, write

from prereg import protocol
from prereg.errors import BadInput
from prereg.tables import Tables
from prereg.tables.checks import Assessment
from report import rehearsal
from report.citing import subject
from report.citing.ledger import Ledger
from report.document.body import Body

TABLE = "method,cover,cover_mcse\nt,0.873,0.01\nz,0.61,0.02\n"
COVER = "{{ cite('perf', 'cover', '.1%', method='t') }}"
CODE = "from sim import simulate\nsimulate(conditions={'n': [20, 50], 'rho': [-0.5, 0.25]}, generate=f, timeout=77)"


def about(template, name="body.md", aims="", extra="", bib="", code=CODE):
    report = f'[report]\ntemplate = "{name}"\n' + ('bibliography = "refs.bib"\n' if bib else "")
    text = f"replications = 2000\naims = {json.dumps(aims)}\n{PROTOCOL}{report}{extra}"
    plan = protocol.parse(text.encode())
    return subject.Subject(plan, "1", template, Tables({}, {}), None, bibliography=bib, code=code)


def after_a_run(study, folder, outputs=()):
    files = {"results/tables/perf.csv": TABLE.encode(), **dict(outputs)}
    write(folder, files)
    paths = {name: folder / name for name in files}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    made = {name: subject.Output(paths[name], digests[name]) for name in files}
    return replace(study, tables=Tables(paths, digests), outputs=made)


def body(study):
    return Body(study, Ledger(Assessment(study.protocol, study.tables)))


def refusals(study):
    try:
        rehearsal.rehearse_text(study)
    except BadInput as error:
        return "\n".join(error.details or [error.message])
    return ""


def words(page):
    """With each formula as its TeX, between bars."""
    page = re.sub(r'<img class="formula"[^>]* alt="([^"]*)"[^>]*>', r"|\1|", page)
    return Markup(re.sub(r"</(p|li|h\d|t[dh]|caption|div)>", " ", page)).striptags().replace("\u00a0", " ")
