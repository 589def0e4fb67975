"""The audit's verdict: no forgery is confirmed, and no honest author is contradicted.

Another machine is imitated in two halves. The author's records name another processor or package, and the study
draws other data, or changes a default, while LC_ELSEWHERE is set, as it would under another BLAS or release.
"""

import io
import json
import re
import shutil
import signal
import zlib
from contextlib import contextmanager, suppress
from dataclasses import replace

import pypdf
import pytest
from forging import edit, graft, in_html, seal_again, sign_again
from pypdf.actions import JavaScript
from pypdf.annotations import Link
from studies import CHECK, PROTOCOL, new_key, prereg, require, rows, write

from prereg.errors import PreregError
from prereg.evidence import records
from prereg.folder import environment
from prereg.tables import simulations
from report import document
from report.typesetting import toolchain

CODES = {"confirmed": 0, "contradicted": 1, "inconclusive": 4}
COVER, ROWS = "tables/cover.csv", "tables/by_condition/simulation.csv"
HEAD = """\
import gzip, json, os, random, statistics, time
ELSEWHERE = "$" not in os.path.expandvars("$LC_ELSEWHERE")
random.seed(os.environ["PREREG_SEED"] + "x" * ELSEWHERE)
def put(name, text): open(f"results/{name}", "w").write(text)
put("tables/cover.csv", "method,cover,cover_mcse\\nt,0.951,0.007\\nz,0.88,0.01\\n")
"""
PLAIN = """
put("tables/small.csv", "method,mse,count,share,seconds\\nours,9.1e-08,1234567,0.12344999999,1\\nrival,2.3e-08,7,0.5,2\\n")
put("draws.json", json.dumps({"b": [1.5, 2.5]}))
put("summary.tex", "0.88")
"""
MEANS = """
rows = ["n,bias,bias_mcse"]
for n in range(40):
    draws = [DRAW for _ in range(200)]
    rows.append(f"{n},{statistics.fmean(draws)},{statistics.stdev(draws) / 200 ** 0.5}")
put("tables/means.csv", "\\n".join(rows))
"""
NORMAL = MEANS.replace("DRAW", "random.gauss(0, 1)")
ENGINE = """
import os
from sim import simulate
ELSEWHERE = "$" not in os.path.expandvars("$LC_ELSEWHERE")
def generate(rng, n): return rng.normal(size=(2, n))[int(ELSEWHERE)]
def ours(data, n): return data.mean() + SHIFT, n ** -0.5
simulate(conditions={"n": [10, 20, 40, 80]}, generate=generate, methods={"ours": ours}, truth=0)
"""
CALIBRATED = """
import pandas
scale = 1e3 * pandas.read_csv("results/tables/by_condition/simulation.csv")["ours.bias"].mean()
simulate(name="later", conditions={"n": [10]}, generate=generate, methods={"ours": lambda data: data.mean() + scale}, truth=0)
"""
DECOYS = "for i in range(100): open(f'results/tables/by_condition/d{i}.csv', 'w').write('point\\n1\\n')"
FIGURE = "<p>It covers {{ cite('cover', 'cover', '.1%', method='z') }}.</p>{{ figure('cover', 'C.', kind='dots', x='cover', y='method') }}"
TEMPLATE = '[report]\ntemplate = "body.html"\n'
PUBLISHED = '[files]\npublish_results = ["*"]\n'


@contextmanager
def elsewhere(**recorded):
    describe = environment.describe

    def other(*arguments, **options):
        here = describe(*arguments, **options)
        merged = {k: (getattr(here, k) or {}) | v if isinstance(v, dict) else v for k, v in recorded.items()}
        return here.model_copy(update=merged)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(environment, "describe", other)
        patch.setenv("LC_ELSEWHERE", "1")
        yield


def ran(folder, script, extra=CHECK, files=(), command=None, report=True, jobs=1):
    text = "replications = 200\n" + PROTOCOL + extra
    text = text.replace('"python", "study.py"', command) if command else text
    write(
        folder, {"protocol.toml": text, "study.R" if "study.R" in text else "study.py": script, **dict(files)}
    )
    prereg("sign", folder)
    prereg("run", folder, "--jobs", jobs)
    if report:
        prereg("report", folder)
    return folder


def on_engine(folder, shift="1", more="", **options):
    return ran(
        folder,
        ENGINE.replace("SHIFT", shift) + more,
        TEMPLATE,
        {"body.html": "{{ measures('Bias.', ['bias']) }}"},
        **options,
    )


class Desk:
    """Studies that many cases start from, each made once and then copied."""

    def __init__(self, shared, folder, patch):
        self.shared, self.folder, self.patch = shared, folder, patch

    def copy(self, name):
        makers = {
            "plain": lambda folder: ran(
                folder, HEAD + PLAIN, CHECK + PUBLISHED, {"README.md": "", "notes.md": ""}
            ),
            "figure": lambda folder: ran(folder, HEAD, CHECK + TEMPLATE, {"body.html": FIGURE}),
            "engine": on_engine,
            "unbiased": lambda folder: on_engine(folder, "0", report=False),
        }
        if not (self.shared / name).exists():
            makers[name](self.shared / name)
        return shutil.copytree(self.shared / name, self.folder.with_name(name))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture
def desk(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(shared / "config"))
    return Desk(shared, tmp_path / "study", monkeypatch)


def audited(case, desk, verdict, words):
    """The audit and `verify --audit` must give the same verdict."""
    target, *options = made if isinstance(made := case(desk), tuple) else (made,)
    key, out = desk.folder.with_name("auditor"), desk.folder.with_name("certificate.json")
    auditor = new_key(key)
    prereg(
        "audit",
        target,
        "--key",
        key,
        "--out",
        out,
        "--jobs",
        1,
        *options,
        expect=CODES[verdict],
        saying=words,
    )
    told = prereg("verify", target, "--audit", out, "--auditor", auditor, "--json", expect=CODES[verdict])
    assert (
        json.loads(told.stdout)["audit"]["verdict"]
        == records.read("", out.read_bytes()).predicate.verdict
        == verdict
    )


def pdf_of(study):
    return study / "results/report.pdf"


def edited(name, old, new, start="plain", options=()):
    def forge(desk):
        edit(study := desk.copy(start), name, old, new)
        sign_again(study)
        return pdf_of(study), *options

    return forge


def refiled(change):
    def forge(desk):
        change((study := desk.copy("plain")) / "results")
        sign_again(study)
        return pdf_of(study)

    return forge


def resealed(*changes, **says):
    def forge(desk):
        seal_again(study := desk.copy("figure"), *changes, **says)
        return pdf_of(study)

    return forge


def painted(composed):
    blank = b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 1"><rect width="2" height="1" fill="#fff"/></svg>'
    cover = (
        '<img alt="x" src="asset:over.svg" style="position:absolute;z-index:9;left:0;top:20mm;width:160mm">'
    )
    composed = in_html("<h3>Signed files", '<h3 class="new-page">Signed files')(composed)
    return replace(
        in_html("</header>", f"</header>{cover}")(composed),
        assets=composed.assets | {"asset:over.svg": blank},
    )


def updated(change):
    """The same pages and the same attachment, and something more."""

    def rewritten(content):
        writer, out = pypdf.PdfWriter(io.BytesIO(content), incremental=True), io.BytesIO()
        change(writer)
        writer.write(out)
        return out.getvalue()

    return resealed(None, rewritten)


def unregistered_code(*options, other_machine=False):
    def forge(desk):
        if other_machine:
            with elsewhere(cpu="Another"):
                study = on_engine(desk.folder, report=False)
        else:
            study = desk.copy("engine")
        graft(study, desk.copy("unbiased"))
        sign_again(study)
        if other_machine:
            desk.patch.setenv("LC_ELSEWHERE", "1")
        return pdf_of(study), *options

    return forge


def decoys(desk):
    study = on_engine(desk.folder, more=DECOYS, report=False)
    shutil.copytree(desk.copy("unbiased") / "results", study / "results", dirs_exist_ok=True)
    sign_again(study, report=False)
    return study, "--sample", 1


def unsigned_interpreter(desk):
    files = {
        "env/pyvenv.cfg": "",
        "env/bin/python": f"#!/bin/sh\ntouch {desk.folder}.ran\nprintf 'cover\\n0.99\\n' > results/{COVER}",
    }
    (write(desk.folder, files) / "env/bin/python").chmod(0o755)
    ran(desk.folder, HEAD, "", command='"env/bin/python", "study.py"')
    desk.folder.with_suffix(".ran").unlink()
    return desk.folder


def in_r(script, extra="", **options):
    require("Rscript")
    design = 'write.csv(data.frame(n = 1:3), "results/tables/design.csv", row.names = FALSE)\n'
    return lambda desk: ran(desk.folder, design + script, extra, command='"Rscript", "study.R"', **options)


def edited_rds(desk):
    study = in_r(
        'saveRDS(list(fit = data.frame(b = c(1.5, 2.5))), "fit.rds", compress = FALSE)', report=False
    )(desk)
    path = study / "results/fit.rds"
    path.write_bytes(path.read_bytes().replace(bytes.fromhex("3ff8"), bytes.fromhex("3ff9")))
    sign_again(study, report=False)
    return study


def authored(script, extra=CHECK, forged=(), files=(), folder=False, **recorded):
    """A study from this machine or, if anything is ``recorded``, from another."""

    def make(desk):
        with elsewhere(**recorded):
            study = ran(desk.folder, HEAD + script, extra, files, report=not folder and not forged)
        if forged:
            edit(study, *forged)
            sign_again(study, report=not folder)
        return study if folder else pdf_of(study)

    return make


def hidden_table(desk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("prereg.tables.reading.PRINTED_WHOLE", 0)
        return pdf_of(ran(desk.folder, HEAD, ""))


def two_faced(content):
    """Some viewers take the index from the start of a file that calls itself linearised."""
    head, _, rest = content.partition(b"1 0 obj\n")
    extra = b"99999 0 obj\n<</Linearized 1>>\nendobj\n"
    rest = re.sub(
        rb"\d{10}(?= \d{5} n)|(?<=startxref\n)\d+",
        lambda at: b"%0*d" % (len(at[0]), int(at[0]) + len(extra)),
        rest,
    )
    return head + extra + b"1 0 obj\n" + rest


def made_without_its_input(desk):
    script = 'import glob\nput("tables/m.csv", f"m\\n{sum(len(open(f).read()) > 1 for f in sorted(glob.glob(\'*.txt\')))}")'
    study = ran(desk.folder, HEAD + script, PUBLISHED, {"hard.txt": "a scenario"}, report=False)
    edit(study, "tables/m.csv", "1", "0")
    sign_again(study)
    return pdf_of(study)


def standard_table_withheld(desk):
    study, names = desk.copy("engine"), simulations.names
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulations, "names", lambda tables: names(tables) - {"zip"})
        prereg("report", study)
    return pdf_of(study)


def pooled_from_varying_rows(desk):
    """The rows are exempt, and a last digit elsewhere invites the audit to rebuild the tables from them."""
    second = 'simulate(name="b", conditions={"n": [9]}, generate=generate, methods={"ours": ours}, truth=0)'
    exempt = '[[varying]]\ntable = "by_condition/simulation"\n'
    script = ENGINE + second.replace("ours}", "lambda data: data.mean()}")
    study = ran(desk.folder, script.replace("SHIFT", "1"), exempt, report=False)
    twin = ran(desk.folder.with_name("twin"), script.replace("SHIFT", "0"), exempt, report=False)
    for name in (ROWS, "tables/performance.csv", "tables/zip.csv"):
        shutil.copy(twin / "results" / name, study / "results" / name)
    value = rows(study / "results/tables/by_condition/b.csv")[0]["ours.thetamedian"]
    edit(study, "tables/by_condition/b.csv", value, repr(float(value) * (1 + 1e-9)))
    sign_again(study)
    return study


def forged_calibration(desk):
    study = on_engine(desk.folder, "1", CALIBRATED, report=False)
    graft(study, on_engine(desk.folder.with_name("twin"), "0", CALIBRATED, report=False))
    sign_again(study, report=False)
    return study, "--sample", "all"


def varying_table_never_made(desk):
    study = ran(desk.folder, HEAD, CHECK + '[[varying]]\ntable = "**/timing"\n', report=False)
    write(study, {"results/tables/timing.csv": "method,cover\nours,0.95\n"})
    sign_again(study)
    return study


TIMED = 'put("tables/speed.csv", f"bias,seconds\\n0.1,{time.perf_counter()}\\n")'
VARYING = '[[varying]]\ntable = "speed"\ncolumns = ["seconds"]\n'
SMALL = "tables/small.csv"
C, I = "contradicted", "inconclusive"  # noqa: E741
FORGERIES = {
    "tables pooled from rows that are registered as varying": (
        pooled_from_varying_rows,
        C,
        "performance.csv",
    ),
    "a campaign that calibrates another": (forged_calibration, C, "by_condition/simulation.csv"),
    "a varying table that the code never makes": (varying_table_never_made, I, "did not make it at all"),
    "a number": (edited(COVER, "0.88", "0.95"), C, "row 2, cover, was '0.95' and comes out as '0.88'"),
    "a tiny number": (edited(SMALL, "9.1e-08", "1.2e-10"), C, "small.csv (mse)"),
    "a count, by one in a million": (edited(SMALL, "1234567", "1234568"), C, "small.csv (count)"),
    "an error, to pass a check": (edited(COVER, "0.88,0.01", "0.88,0.03"), C, "cover.csv (cover_mcse)"),
    "a number made missing": (edited(COVER, "0.88", "NA"), C, "was 'NA'"),
    "two methods swapped": (edited(COVER, "t,0.951,0.007\nz", "z,0.951,0.007\nt"), C, "cover.csv (method)"),
    "a method renamed": (edited(SMALL, "rival", "baseline"), I, "small.csv (method)"),
    "a row dropped": (edited(COVER, "z,0.88,0.01\n", ""), C, "other rows or columns"),
    "rows put in another order": (
        edited(COVER, "t,0.951,0.007\nz,0.88,0.01", "z,0.88,0.01\nt,0.951,0.007"),
        I,
        "another order",
    ),
    "a number in a column named like a time": (edited(SMALL, "0.5,2", "0.5,20"), I, "looks like a time"),
    "last digits that tip a printed one": (
        edited(SMALL, "0.12344999999", "0.12345000001"),
        I,
        "a number that the report prints",
    ),
    "last digits that tip a check": (
        authored("", CHECK.replace(">= 0.95 - 3 * cover_mcse", "> 0.88"), (COVER, "0.88", "0.8800001")),
        I,
        "the check cover",
    ),
    "a table left out": (
        refiled(lambda results: (results / SMALL).unlink()),
        C,
        "the run record leaves it out",
    ),
    "a table made up": (
        refiled(lambda results: write(results, {"tables/new.csv": "a\n1\n"})),
        C,
        "do not make it",
    ),
    "a table passed off as too long": (hidden_table, C, "should print or carry: cover"),
    "a value in a JSON file": (edited("draws.json", "2.5", "3.5"), C, "draws.json: row 2, b"),
    "a value in an RDS file": (edited_rds, C, "fit.rds: row 1, fit.b"),
    "a file of no known format": (edited("summary.tex", "0.88", "0.95"), I, "summary.tex"),
    "an RDS file that never repeats": (
        lambda desk: pdf_of(in_r('set.seed(NULL); saveRDS(rnorm(5), "x.rds")')(desk)),
        I,
        "varies by itself",
    ),
    "a number beside a registered time": (
        authored(TIMED, VARYING, ("tables/speed.csv", "0.1,", "0.2,")),
        C,
        "speed.csv (bias)",
    ),
    "a number beside an unregistered time": (
        authored(TIMED, "", ("tables/speed.csv", "0.1,", "0.2,")),
        C,
        "speed.csv (bias)",
    ),
    "everything registered as varying": (
        authored("", '[[varying]]\ntable = "cover"', (COVER, "0.88", "0.95")),
        I,
        "registered as varying",
    ),
    "a number behind private data": (
        authored('open("data.csv").read()', CHECK + PUBLISHED, (COVER, "0.88", "0.95"), {"data.csv": "1"}),
        I,
        "the steps read data.csv",
    ),
    "a shift far beyond chance, from another machine": (
        authored(MEANS.replace("DRAW", "random.gauss(not ELSEWHERE, 1)"), "", folder=True, cpu="X"),
        C,
        "beyond Monte Carlo error",
    ),
    "a false version of a package": (
        authored("import numpy", CHECK, (COVER, "0.88", "0.95"), packages={"numpy": "1"}),
        I,
        "numpy: 1;",
    ),
    "results of unregistered code": (unregistered_code("--sample", 1), C, "by_condition/simulation.csv"),
    "the same, from another machine": (unregistered_code(other_machine=True), C, "beyond Monte Carlo error"),
    "a pooled table, with honest rows": (
        edited("tables/performance.csv", ",nsim,200", ",nsim,199", "engine", ("--sample", 1)),
        C,
        "performance.csv (value)",
    ),
    "decoy tables that soak up the sample": (decoys, C, "1 of 4 conditions"),
    "an unsigned interpreter": (unsigned_interpreter, I, "env/bin/python: unsigned, and not run"),
    "results made without a signed input": (made_without_its_input, I, "the steps read hard.txt"),
    "a table misquoted, so that no rule can read it": (
        edited(COVER, "z,", '"z" ,'),
        C,
        "other rows or columns",
    ),
    "a table padded, so that it is not printed": (
        edited(SMALL, "rival", " " * 2**20 + "rival"),
        C,
        "small.csv",
    ),
    "a standard table withheld": (standard_table_withheld, C, "should print or carry: zip"),
    "a second face for other viewers": (resealed(None, two_faced), I, "built otherwise"),
    "a printed number": (resealed(in_html("88.0%", "95.0%")), C, "where a fresh rendering reads"),
    "a mark made white": (
        resealed(in_html("</style>", ".mark { color: white }</style>")),
        C,
        "does not look like",
    ),
    "a figure's points": (
        resealed(
            lambda c: replace(c, assets={k: v.replace(b"#0072b2", b"#ffffff") for k, v in c.assets.items()})
        ),
        C,
        "page 2 has the right words",
    ),
    "a painted page and a moved break": (resealed(painted), C, "page 1 has the right words"),
    "the same, with a false release": (resealed(painted, product="0" * 64), I, "anything on any page"),
    "the same, with no word of the typesetter": (
        resealed(painted, typesetting=None),
        I,
        "anything on any page",
    ),
    "faint ink": (
        resealed(in_html("</style>", "h1 { background: #f4f4f4 }</style>")),
        I,
        "page 1 has the right words",
    ),
    "a page added": (updated(lambda pdf: pdf.add_blank_page()), C, "pages, and a fresh rendering has"),
    "a script that some viewers run": (
        updated(lambda pdf: pdf.add_open_action(JavaScript("app.alert(1)"))),
        I,
        "built otherwise",
    ),
    "an invisible link": (
        updated(lambda pdf: pdf.add_annotation(0, Link(rect=(0, 0, 9, 9), url="file:x"))),
        I,
        "built otherwise",
    ),
}


SLOW = {
    "a pooled table, with honest rows",
    "tables pooled from rows that are registered as varying",
    "the same, from another machine",
    "decoy tables that soak up the sample",
    "other draws on the engine",
    "a campaign that calibrates another",
    "other draws, in a campaign that calibrates another",
    "files in the disk's own order, after the engine",
    "a new default in an R package that another one calls",
}


def named(cases):
    return [pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else []) for name in cases]


@pytest.mark.parametrize("name", named(FORGERIES))
def test_no_forgery_is_confirmed(desk, name):
    audited(FORGERIES[name][0], desk, *FORGERIES[name][1:])
    assert not desk.folder.with_suffix(".ran").exists()


@pytest.mark.slow
def test_one_forged_condition_outside_the_sample_is_not_confirmed(desk):
    study, honest = desk.copy("engine"), desk.copy("unbiased")
    lines = [(folder / "results" / ROWS).read_text().splitlines()[-1] for folder in (study, honest)]
    edit(study, ROWS, *lines)
    for name in ("performance", "zip"):
        rows = (
            (folder / f"results/tables/{name}.csv").read_text().partition("\nn=80")
            for folder in (study, honest)
        )
        edit(study, f"tables/{name}.csv", *("".join(parts[1:]) for parts in rows))
    sign_again(study, report=False)

    desk.patch.setattr(
        "prereg.run.replay.sampling.draw",
        lambda sizes, count, by_share: {name: set(range(count or 4)) for name in sizes},
    )
    words = [
        "1 of 4 conditions were replayed",
        "3 of the 4 conditions of the campaign simulation",
        "probability 0.25",
    ]
    prereg("audit", study, "--sample", 1, expect=4, saying=words)
    prereg("audit", study, "--sample", "all", expect=1, saying="simulation.csv (ours.thetamean")


def test_an_interrupt_that_the_typesetter_swallows_accuses_nobody(desk):
    def swallowing(*arguments):
        with suppress(BaseException):
            signal.raise_signal(signal.SIGTERM)
        raise PreregError("A figure cannot be drawn.")

    study = desk.copy("figure")
    desk.patch.setattr("report.typesetting.pdf.write", swallowing)
    prereg("audit", pdf_of(study), expect=4, saying="Interrupted")
    assert not (study / "signatures/audits").exists() or not any((study / "signatures/audits").iterdir())


def under(start="figure", options=(), **variables):
    def change(desk):
        study = desk.copy(start)
        for name, value in variables.items():
            desk.patch.setenv(name, value)
        return pdf_of(study), *options

    return change


def laid_out_by(change, **versions):
    def make(desk):
        study, ours = desk.copy("figure"), toolchain.versions()
        with pytest.MonkeyPatch.context() as patch:
            compose = document.compose
            patch.setattr(document, "compose", lambda about: change(compose(about)))
            patch.setattr(toolchain, "versions", lambda: ours | versions)
            prereg("report", study)
        return pdf_of(study)

    return make


def fewer_instructions(desk):
    import numpy

    script = "import numpy\nput('tables/exp.csv', 'x\\n' + numpy.exp(numpy.linspace(0, 9, 10**5)).tobytes().hex()[::997])"
    script += "\nput('exp.bin', numpy.log1p(numpy.linspace(0, 9, 10**5)).tobytes().hex())"
    study = ran(desk.folder, HEAD + script)
    found = numpy.show_config("dicts")["SIMD Extensions"].get("found", [])
    desk.patch.setenv("NPY_DISABLE_CPU_FEATURES", " ".join(found))
    return pdf_of(study)


def engine_elsewhere(desk):
    with elsewhere(cpu="Another"):
        return pdf_of(on_engine(desk.folder))


def calibrated_elsewhere(desk):
    with elsewhere(cpu="Another"):
        return on_engine(desk.folder, "0", CALIBRATED, report=False)


def lists_a_folder_after_the_engine(desk):
    script = 'os.listdir(".")\nopen("results/tables/m.csv", "w").write(f"m\\n{1 + ELSEWHERE}")'
    with elsewhere():
        return ran(
            desk.folder,
            ENGINE.replace("SHIFT", "1").replace("int(ELSEWHERE)", "0") + script,
            "",
            report=False,
        )


def own_environment(desk):
    (write(desk.folder, {"env/pyvenv.cfg": "", "env/bin/x": ""}) / "env/bin/python").symlink_to(
        shutil.which("python3")
    )
    return pdf_of(ran(desk.folder, HEAD, command='"env/bin/python", "study.py"'))


def other_r_package(function, package):
    script = f'f <- {function}; write.csv(data.frame(m = 1 + nzchar(Sys.getenv("LC_ELSEWHERE"))), "results/tables/m.csv")'

    def case(desk):
        with elsewhere(r_packages={package: "0.1"}):
            return in_r(script, report=False)(desk)

    return case


def resumed(desk):
    """It is killed once, and does not save its generator with its progress."""
    script = """
if os.path.exists("progress.tmp"): random.random(); os.remove("progress.tmp")
elif ELSEWHERE: open("progress.tmp", "w").close(); os.kill(os.getpid(), 9)
"""
    script = HEAD.replace('+ "x" * ELSEWHERE', "") + script + DRAWN
    write(desk.folder, {"protocol.toml": PROTOCOL, "study.py": script})
    with elsewhere():
        prereg("sign", desk.folder)
        prereg("run", desk.folder, "--jobs", 1, expect=1)
        prereg("run", desk.folder, "--jobs", 1)
    return desk.folder


def with_more_jobs(desk):
    return ran(
        desk.folder, HEAD + 'put("tables/m.csv", "m\\n" + os.environ["PREREG_JOBS"])', report=False, jobs=3
    )


def in_another_locale(desk):
    """Where it is not installed, a factor has another reference level."""
    script = 'write.csv(data.frame(b = 1 - 2 * nzchar(Sys.getenv("LC_ELSEWHERE")), b_mcse = 0.01), "results/tables/b.csv")'
    usual = environment.circumstances
    with elsewhere(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            environment, "circumstances", lambda *a: usual(*a).model_copy(update={"locale": "xx_XX.UTF-8"})
        )
        return in_r(script, report=False)(desk)


def in_the_zone(name):
    def case(desk):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", name)
            script = 'put("tables/m.csv", f"m\\n{time.localtime(1e9).tm_hour}")'
            return ran(desk.folder, HEAD + script, report=False)

    return case


def compressed_otherwise(desk):
    study = desk.copy("figure")
    with pytest.MonkeyPatch.context() as patch:
        usual = zlib.compress
        patch.setattr(zlib, "compress", lambda content, level=1: usual(content, 1))
        patch.setattr("weasyprint.pdf.fonts.harfbuzz_subset", None)
        before = pdf_of(study).read_bytes()
        prereg("report", study)
    assert len(pdf_of(study).read_bytes()) != len(before)
    return pdf_of(study)


DRAWN = 'put("tables/m.csv", f"m\\n{random.random()}")'
DATED = 'put("summary.tex", f"% {time.time()}")'
LAST_DIGITS = (
    'put("tables/long.csv", "v\\n" + "".join(f"{i / 7 * (1 + 4e-16 * ELSEWHERE)}\\n" for i in range(300)))'
)
ARCHIVED = 'gzip.GzipFile("rows.csv.gz", "w", mtime=1 + ELSEWHERE).write(b"a\\n1\\n")'
K = "confirmed"
HONEST = {
    "the same machine, without its README": (under("plain"), K, "every page"),
    "every condition on the engine": (under("engine"), K, "4 of 4 conditions"),
    "a sample of them": (under("engine", ("--sample", 2)), I, "`--sample all`"),
    "another zone and language": (
        under(TZ="Pacific/Auckland", LC_ALL="C", LANG="de_DE.UTF-8"),
        K,
        "every page",
    ),
    "other threads": (under("engine", OPENBLAS_NUM_THREADS="2", OMP_NUM_THREADS="2"), K, "every page"),
    "fewer instructions in NumPy": (fewer_instructions, K, "every page"),
    "another processor, to no effect": (authored("", cpu="Another"), K, "every page"),
    "other draws": (
        authored(NORMAL, "", folder=True, cpu="X"),
        I,
        ["only within Monte Carlo error", "cpu: X;"],
    ),
    "other draws of a heavy tail": (
        authored(MEANS.replace("DRAW", "random.paretovariate(0.7)"), "", folder=True, cpu="X"),
        I,
        "only within Monte Carlo error",
    ),
    "other draws on the engine": (engine_elsewhere, I, "only within Monte Carlo error"),
    "other draws, in a campaign that calibrates another": (
        calibrated_elsewhere,
        I,
        "results of another campaign",
    ),
    "files in the disk's own order, after the engine": (
        lists_a_folder_after_the_engine,
        I,
        "the order of files",
    ),
    "other draws, and no error": (
        authored('put("tables/m.csv", f"m\\n{random.random()}")', cpu="X"),
        I,
        "no Monte Carlo error",
    ),
    "a kernel that cannot be had here": (
        authored(NORMAL, "", folder=True, arithmetic={"BLAS kernel": "Neoverse N1"}),
        I,
        "BLAS kernel: Neoverse N1;",
    ),
    "a residue of rounding": (
        authored('put("tables/m.csv", f"gap,gap_mcse\\n{3 + 2 * ELSEWHERE}e-16,1e-18")', cpu="X"),
        I,
        "rounding may be all of it",
    ),
    "a package with a new default": (
        authored(
            "import scipy" + MEANS.replace("DRAW", "random.gauss(ELSEWHERE, 1)"),
            "",
            folder=True,
            packages={"scipy": "1"},
        ),
        I,
        "what the study relies on: scipy",
    ),
    "a new default in a package that another one calls": (
        authored(
            "if False: import statsmodels" + MEANS.replace("DRAW", "random.gauss(ELSEWHERE, 1)"),
            "",
            folder=True,
            packages={"scipy": "1"},
        ),
        I,
        "what the study relies on: scipy",
    ),
    "a new default in an R package that another one calls": (
        other_r_package("stats4::mle", "graphics"),
        I,
        "relies on: R package graphics",
    ),
    "a fit that gives up after a time": (
        authored("if time.time() > 1e12: quit()" + NORMAL.replace("(0,", "(ELSEWHERE,"), "", folder=True),
        I,
        "depend on the machine's speed",
    ),
    "a step that resumed with other random numbers": (resumed, I, "the author's run was resumed"),
    "an R package with a new default": (
        other_r_package("splines::bs", "splines"),
        I,
        "R package splines: 0.1;",
    ),
    "a package that is not here": (
        authored("ELSEWHERE or __import__('absent')"),
        I,
        "No module named 'absent'",
    ),
    "an interpreter of the study's own": (own_environment, K, "every page"),
    "results that depend on the cores": (with_more_jobs, I, "jobs: 3; 1"),
    "cores from the cluster's variable": (
        authored('os.getenv("SLURM_CPUS_PER_TASK")\n' + DRAWN),
        I,
        "environment variables, which the code",
    ),
    "files in the disk's own order": (
        authored('os.listdir(".")\n' + DRAWN),
        I,
        "the order of files, which the code",
    ),
    "local times in another zone": (in_the_zone("Asia/Tokyo"), K, "TZ='Asia/Tokyo'"),
    "local times in a zone that has no name": (in_the_zone("ABC+7"), I, "time zone"),
    "a locale that is not installed here": (in_another_locale, I, "what the study relies on: locale"),
    "another compressor, and fonts cut down otherwise": (compressed_otherwise, K, "every page"),
    "no seed": (authored("random.seed()" + NORMAL, "", folder=True), I, "varies by itself"),
    "run times": (authored(TIMED), I, "[[varying]]"),
    "run times, registered": (
        authored(TIMED, CHECK + VARYING),
        K,
        "not compared: “seconds” in speed.csv",
    ),
    "whole seconds on a slower machine": (
        authored('put("tables/m.csv", f"elapsed\\n{1 + ELSEWHERE}")'),
        I,
        "looks like a time",
    ),
    "the day and the host": (
        authored('put("tables/m.csv", f"on,at\\n2027-01-0{1 + ELSEWHERE},node{ELSEWHERE}")'),
        I,
        "a date, a name",
    ),
    "a dated TeX file": (authored(DATED), I, "summary.tex"),
    "a dated TeX file, registered": (
        authored(DATED, CHECK + '[[varying]]\nfile = "*.tex"'),
        K,
        "not compared: the files “*.tex”",
    ),
    "a file named by the day": (
        authored('put(f"tables/m-{ELSEWHERE}.csv", "m\\n1")'),
        I,
        "only one of the two runs",
    ),
    "an archive with a date in it": (authored(ARCHIVED, CHECK + PUBLISHED), K, "every page"),
    "last digits in a withheld table": (authored(LAST_DIGITS), I, "only its hash is at hand"),
    "the same, in the study's folder": (authored(LAST_DIGITS, folder=True), K, "2 equal"),
    "a private file that the script can do without": (
        authored(
            "put(\"tables/m.csv\", f\"m\\n{len(open('x.txt').read()) if os.path.exists('x.txt') else 0}\")",
            PUBLISHED,
            files={"x.txt": "abc"},
        ),
        I,
        "the steps read x.txt",
    ),
    "a profile for R": (
        lambda desk: pdf_of(
            in_r('cat(runif(1), file = "u.txt")', files={".Rprofile": 'RNGkind("Knuth-TAOCP")'})(desk)
        ),
        K,
        "every page",
    ),
    "another matplotlib": (
        laid_out_by(
            lambda c: replace(c, assets={k: v.replace(b"#0072b2", b"#cc0000") for k, v in c.assets.items()}),
            matplotlib="3.10.0",
        ),
        I,
        "matplotlib: 3.10.0;",
    ),
    "another Pango, with other breaks": (
        laid_out_by(in_html("</style>", "html { font-size: 12pt }</style>"), Pango="1"),
        I,
        "Pango: 1;",
    ),
    "another Pango, to no effect": (laid_out_by(lambda c: c, Pango="1"), K, "every page"),
}


@pytest.mark.parametrize("name", named(HONEST))
def test_no_honest_author_is_contradicted(desk, name):
    audited(HONEST[name][0], desk, *HONEST[name][1:])
