import bz2
import gzip
import io
import lzma
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from studies import needs_r

from prereg.errors import BadInput
from sim import reading

PLAIN = b"b,method,ok\n1.234,new,TRUE\n,old,FALSE\n-2,,NA\n"
ROWS = [["b", "method", "ok"], [1.234, "new", True], [None, "old", False], [-2, None, "NA"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*names):
    return reading.read([Path(name) for name in names], ["b"])


def labels(sheet, name):
    found = sheet.labels(name)
    return [found.levels[code] if code >= 0 else None for code in found.codes]


def assert_is_the_table(sheet):
    np.testing.assert_array_equal(sheet.numbers("b"), [1.234, np.nan, -2])
    np.testing.assert_array_equal(sheet.numbers("ok"), [1, 0, np.nan])
    assert labels(sheet, "method") == ["new", "old", None]


def zipped(**files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save("book.xlsx")
    return book


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped(table=data, **{"__MACOSX/._table": b"\0"}),
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_compressed_text_is_read_up_to_the_limit(pack, monkeypatch):
    Path("small").write_bytes(pack(PLAIN))
    assert_is_the_table(read("small"))
    Path("cut").write_bytes(pack(PLAIN)[:-9])
    with pytest.raises(BadInput, match="damaged"):
        read("cut")
    Path("large").write_bytes(pack(PLAIN + b"1,a,T\n" * 10_000))
    monkeypatch.setattr("sim.reading.unpacking.MAX_BYTES", 10_000)
    with pytest.raises(BadInput, match="when unpacked, which is the limit"):
        read("large")


@needs_r
def test_files_as_r_writes_them():
    script = """
        d <- data.frame(b = c(1.234, NA, -2), method = factor(c("new", "old", NA), c("old", "new")),
                        ok = c(TRUE, FALSE, NA), id = 1:3, n = factor(c(200, 50, 200)),
                        day = as.Date("2020-01-02") + 0:2, text = c("\\u00e9", NA, "x"), k = c(5L, NA, 7L))
        d$fit <- list(1, "a", NULL)
        d$pair <- matrix(1:6, 3)
        d$arm <- structure(c(0, 1, 0), labels = c(control = 0, drug = 1), class = "haven_labelled")
        saveRDS(d, "d.rds"); saveRDS(d, "old.rds", version = 2, compress = FALSE)
        saveRDS(d, "ascii.rds", ascii = TRUE)
        f <- function(x) x; model <- lm(dist ~ 1, cars)
        save(f, model, d, file = "d.rda", compress = "xz")
        m <- cbind(b = c(1, 2), se = c(3, NA))
        save(d, m, file = "two.rda")
        saveRDS(list(d[1, 1:3], d[2:3, 1:3]), "list.rds"); saveRDS(c(b = 1, se = 2), "one.rds")
        saveRDS(c(1, 2), "bare.rds"); saveRDS(d[0, ], "none.rds"); saveRDS(data.frame(b = 1:1e9), "long.rds")
    """
    subprocess.run(["Rscript", "-"], input=script, text=True, check=True)
    for name in ("d.rds", "old.rds", "ascii.rds", "d.rda", "two.rda::d"):
        assert_is_the_table(sheet := read(name))
        assert sheet.numbers("n").tolist() == [200, 50, 200]  # a factor's labels, not its codes
        assert sheet.numbers("id").tolist() == [1, 2, 3]
        np.testing.assert_array_equal(sheet.numbers("k"), [5, np.nan, 7])
        assert labels(sheet, "text") == ["é", None, "x"]
        assert labels(sheet, "arm") == ["control", "drug", "control"]
        for column, message in (("day", "'2020-01-02'"), ("fit", "holds list"), ("pair", "holds list")):
            with pytest.raises(BadInput, match=message):
                sheet.numbers(column)
    assert_is_the_table(read("list.rds::*"))
    np.testing.assert_array_equal(read("two.rda::m").numbers("se"), [3, np.nan])
    assert read("one.rds").numbers("se").tolist() == [2]
    Path("cut.rds").write_bytes(Path("old.rds").read_bytes()[:200])
    for name, message in {
        "two.rda": "holds 2 tables: 'd', 'm'. Name one, as in 'two.rda::d'",
        "two.rda::x": "has no table 'x'. Choose from 'd', 'm'",
        "bare.rds": "holds no data frame",
        "none.rds": "no rows of data",
        "long.rds": "which is the limit",
        "cut.rds": "damaged",
    }.items():
        with pytest.raises(BadInput, match=message):
            read(name)


@pytest.mark.parametrize("version", [114, 118])
def test_stata_values_are_read_by_their_labels(version):
    frame = pd.DataFrame(
        {"b": [1.234, None, -2], "method": [1, 2, None], "ok": [1, 0, None], "age": [50, 99, 60]}
    )
    named = {"method": {1: "new", 2: "old"}, "ok": {0: "no", 1: "yes"}, "age": {99: "unknown"}}
    frame.to_stata("d.dta", version=version, write_index=False, value_labels=named)
    assert_is_the_table(read("d.dta"))
    with pytest.raises(BadInput, match="row 2: 'unknown' in column 'age' is not a number"):
        read("d.dta").numbers("age")
    Path("cut.dta").write_bytes(Path("d.dta").read_bytes()[:300])
    with pytest.raises(BadInput, match="damaged"):
        read("cut.dta")


def test_a_workbook_with_a_title_a_margin_and_a_repeated_header():
    workbook(results=[["Pilot"], [], *([None, *row] for row in (*ROWS[:2], ROWS[0], *ROWS[2:]))])
    assert_is_the_table(sheet := read("book.xlsx"))
    assert sheet.where(1) == "book.xlsx, row 6"


def test_a_workbooks_sheets_are_chosen_by_name():
    workbook(first=ROWS[:2], second=[ROWS[0], *ROWS[2:]])
    with pytest.raises(BadInput, match="holds 2 tables: 'first', 'second'"):
        read("book.xlsx")
    assert read("book.xlsx::first").numbers("b").tolist() == [1.234]
    assert_is_the_table(read("book.xlsx::*"))


def test_a_workbooks_merged_cells_errors_and_stray_cells():
    book = workbook(results=[["method", "b"], ["new", 1], [None, 2], ["old", "#DIV/0!"], ["old", 4]])
    book["results"].merge_cells("A2:A3")
    book.save("book.xlsx")
    assert labels(read("book.xlsx"), "method") == ["new", "new", "old", "old"]
    with pytest.raises(BadInput, match="row 4: '#DIV/0!' in column 'b' is not a number"):
        read("book.xlsx").numbers("b")
    book["results"]["ZZ1000000"] = 1
    book.save("book.xlsx")
    with pytest.raises(BadInput, match="reaches to cell ZZ1000000"):
        read("book.xlsx")


def test_many_files_are_one_table_whatever_their_format_and_order_of_columns(monkeypatch):
    Path("job_1").write_text("b,method,ok\n1.234,new,T\n")
    pd.DataFrame({"ok": [False, None], "b": [None, -2], "method": ["old", None]}).to_parquet("job_2")
    for sheet in (read("job_1", "job_2"), read("job_*")):
        assert_is_the_table(sheet)
        assert labels(sheet, "file") == ["job_1", "job_2", "job_2"]
        assert sheet.where(2) == "job_2, row 2"
    Path("fewer").write_text("b,method\n1,a\n")
    Path("commas").write_text("b;method;ok\n0,5;a;T\n")
    for other, message in {
        "fewer": "fewer lacks 'ok', which job_1 has",
        "commas": "commas has decimal commas",
        "job_?": "job_1 is given twice",
        "absent_*": "No such file",
    }.items():
        with pytest.raises(BadInput, match=message):
            read("job_1", other)
    monkeypatch.setattr("sim.reading.unpacking.MAX_BYTES", 30)
    with pytest.raises(BadInput, match="and the files before it hold more"):
        read("job_1", "commas")


@pytest.mark.parametrize(
    "job", ["b,se\n{},1\n{},1\n", '\ufeff"b","se"\n{},1\n{},1\n', '"b" "se"\n"{0}" {0} 1\n"{1}" {1} 1\n']
)
def test_joined_files_lose_their_repeated_headers(job):
    Path("joined").write_text(job.format(1, 2) + job.format(3, 4) + job.format(5, 6), encoding="utf-8")
    sheet = read("joined")
    assert sheet.numbers("b").tolist() == [1, 2, 3, 4, 5, 6]
    assert sheet.where(2) == "joined, line 5"
    assert "Repeats of the header, skipped in joined: 2, first at line 4." in sheet.notes


def test_a_second_header_in_another_order_is_named():
    Path("joined").write_text("b,se\n1,2\nse,b\n3,4\n5,6\n")
    with pytest.raises(BadInput, match=r"line 3: .* a second header starts here"):
        read("joined").numbers("b")


def test_tables_under_titles_of_their_own_are_not_pooled():
    workbook(results=[["Scenario 1"], *ROWS, [], ["Scenario 2"], *ROWS])
    with pytest.raises(BadInput, match="7 starts another table, under the title 'Scenario 2'"):
        read("book.xlsx")


def test_an_opendocument_workbook():
    cells = (
        'office:value-type="string" office:string-value="b"',
        'office:value-type="float" office:value="1.234"',
    )
    rows = "".join(f"<table:table-row><table:table-cell {cell}/></table:table-row>" for cell in cells)
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>',
    }
    Path("book.ods").write_bytes(zipped(**parts))
    assert read("book.ods").numbers("b").tolist() == [1.234]
