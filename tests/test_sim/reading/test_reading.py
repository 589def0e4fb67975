import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereg.errors import BadInput
from sim import reading

PLAIN = "time,arm,dose\n0.5,a,10\n1.25,b b,\n3,a,-2\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, *wanted):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reading.read(path, wanted)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",,\r\n") + ",,,,\r\n  \r\n",
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", " | ").encode("utf-8-sig"),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("-", "−"),
        ("Résumé des données\nRows,3\n\n" + PLAIN).encode("cp1252"),
        PLAIN.replace("dose\n", "dose\n(months),-,[mg]\n"),
        f"```csv\n{PLAIN}```\n",
        ',time,arm,dose\n0,0.5,a,10\n1,1.25, "b b",NaN\n2,3.0,a ,-2\n',
        '"time" "arm" "dose"\n"1" 0.5 "a" 10\n"2"   1.25 "b b" NA\n"3" 3 "a" -2\n',
    ],
)
@pytest.mark.parametrize("wanted", [(), ("TIME", "dose")])
def test_a_table_reads_alike_however_it_is_saved(read, content, wanted):
    sheet = read(content, *wanted)
    assert sheet.numbers("Time ").tolist() == [0.5, 1.25, 3]
    np.testing.assert_array_equal(sheet.numbers("dose"), [10, np.nan, -2])
    assert sheet.labels("arm").levels == ("a", "b b")
    assert sheet.labels("arm").codes.tolist() == [0, 1, 0]
    assert sheet.is_numeric("dose")
    assert not sheet.is_numeric("arm")


@pytest.mark.parametrize("content", ["0; 1\n1,5; 0,9\n", "My curve,\n0,1\n1.5,0.9", "0,0 1,0\n1,5  0,9\n"])
def test_a_file_with_no_header_keeps_its_first_row(read, content):
    sheet = read(content)
    assert not sheet.has_header
    assert [sheet.numbers(name).tolist() for name in sheet.columns] == [[0, 1.5], [1, 0.9]]


@pytest.mark.parametrize("content", ["id,x\n1,1.200\n2,2.045\n", "y\tx\n0.5\t1.200\n2\t2.045\n"])
def test_commas_between_columns_or_another_column_settle_a_decimal_point(read, content):
    assert read(content).numbers("x").tolist() == [1.2, 2.045]


def test_a_header_may_hold_numbers(read):
    assert read("time,0,1\n0,50,60\n6,40,45\n").columns == ("time", "0", "1")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234", "1'000"], [1234, 1000]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1", "0.987", "100"], [1, 0.987, 100]),
        (["0", "1.2340", "5.678", "24"], [0, 1.234, 5.678, 24]),
        (["850", "1.200", "2.04"], [850, 1.2, 2.04]),
        (["95%", "0"], [0.95, 0]),
        (["-Inf", "#N/A"], [-np.inf, np.nan]),
    ],
)
def test_spellings_of_numbers(read, cells, values):
    sheet = read("id\tx\n" + "".join(f"{n}\t{cell}\n" for n, cell in enumerate(cells)))
    np.testing.assert_array_equal(sheet.numbers("x"), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,x\n1,7\n2,"1,234"\n', "line 3: '1,234' .* decimal mark or a thousands"),
        ("id;x\n1;1.234\n2;987\n", "line 2: '1.234' .* decimal mark or a thousands"),
        ("id\tx\n1\t850\n2\t1.200\n3\t2.045\n", "line 3: '1.200' .* decimal mark or a thousands"),
        ("y;x\n1.5;850\n2;NA\n3;2.045\n", "line 4: '2.045' .* decimal mark or a thousands"),
        ("y;x\n1,5;850\n2;1,200\n", "line 3: '1,200' .* decimal mark or a thousands"),
        ("id\tx\n1\t1.200\n2\t2.045\n", "line 2: '1.200' .* decimal mark or a thousands"),
        ("x\n1.200\n2.045\n", "line 2: '1.200' .* decimal mark or a thousands"),
        ("id,x\n1,1.200\n2,12.050\n", "line 2: '1.200' .* decimal mark or a thousands"),
        ("x,e,a\n1,5,1,0\n", "4 cells under 3 names"),
        ("x,e,a\n1,5,1,0\n7,25,0,1\n", "4 cells under 3 names"),
        ("id;x\n1;1.5\n2;2.5\n3;2,5\n", "line 4: '2,5' .* another decimal mark"),
        ("id,x\n1,50%\n2,40\n", "line 3: '40' .* no percent sign"),
        (
            'Title\n\nid,x\n"two\nlines",1\n\nb,about 3\nc,4\n',
            "line 7: 'about 3' in column 'x' is not a number",
        ),
        ("id,x\n1,oops\n2,3\n3,4\n", "line 2: 'oops'"),
        ("id,x,y\n1,2,3\n4,5\n6,7,8\n9,9,9\n", "line 3 has 2 cells where most have 3"),
        ("id,x,y\n1,2\n4,5,6\n6,7,8\n9,9,9\n", "line 2 has 2 cells where most have 3"),
        ('x,note\n1,a\n2,b\n3,"open\n4,c\n5,d\n', "line 4 opens a quotation mark"),
        ("id,x\n1,0,5\n1,0,7\n", "3 cells under 2 names"),
        ("x,x\n1,2\n", "2 columns that 'x' could mean"),
        ("id,xx\n1,2\n", "Did you mean 'xx'"),
        ("id,x\n", "no rows of data"),
        ("", "is empty"),
        (b"PK\x03\x04....", "Excel workbook"),
        (bytes(range(256)), "is not text"),
        (b"PAR1....PAR1", "damaged Parquet"),
    ],
)
def test_what_cannot_be_read_safely_is_named(read, content, message):
    with pytest.raises(BadInput, match=message):
        read(content, "x").numbers("x")


@pytest.mark.parametrize("content", ["x,y\n1,5,0\n2,6,1\n", '"x","y"\n"7",5,0\n"b",6,1\n'])
def test_row_names_as_r_writes_them(read, content):
    assert read(content).numbers("x").tolist() == [5, 6]


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
def test_text_that_is_not_utf_8_is_noted(read, encoding, name):
    assert f"is read as {name}" in read("n,x\n1,é\n".encode(encoding)).notes[0]
    assert not read("n,x\n1,é\n".encode("utf-8-sig")).notes


def test_the_size_limit(read, monkeypatch):
    monkeypatch.setattr("sim.reading.unpacking.MAX_BYTES", len(PLAIN) - 1)
    with pytest.raises(BadInput, match="which is the limit"):
        read(PLAIN)


def test_labels_merge_only_what_is_certainly_the_same(read):
    labels = read("n,x\n1,é\n2,e\u0301\n3,NA\n4,None\n5,1\n6,1.0\n", "n", "x").labels("x")
    assert labels.levels == ("é", "None", "1")
    assert labels.codes.tolist() == [0, 0, -1, 1, 2, 2]
    with pytest.raises(BadInput, match=r"line 3: .* 'yes', and 'Yes' earlier"):
        read("n,x\n1,Yes\n2,yes\n").labels("x")


def test_parquet_and_frames_keep_their_missing_values(read):
    frame = pd.DataFrame(
        {"x": [1.5, None, 3], "m": pd.Categorical(["b", None, "a"]), "ok": [True, False, True]}
    )
    for sheet in (read(frame.to_parquet()), reading.from_frame(frame)):
        np.testing.assert_array_equal(sheet.numbers("x"), [1.5, np.nan, 3])
        assert sheet.numbers("ok").tolist() == [1, 0, 1]
        assert sheet.labels("m").codes.tolist() == [0, -1, 1]


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('ab,;"| é', max_size=6)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(read, rows, separator):
    text = io.StringIO()
    written = [(f"{x:.17e}", f"<{word}>") for x, word in rows]
    csv.writer(text, delimiter=separator).writerows([("x", "label"), *written])
    sheet = read(text.getvalue(), "x", "label")
    labels = sheet.labels("label")
    assert sheet.numbers("x").tolist() == [x for x, _ in rows]
    assert [labels.levels[code] for code in labels.codes] == [" ".join(w.split()) for _, w in written]


def test_real_files_read_as_pandas_reads_them(reference):
    for path in [*reference.glob("km/digitised/*/*.csv"), *reference.glob("rsimsum/*.csv")]:
        sheet, frame = reading.read(path), pd.read_csv(path)
        assert sheet.columns == tuple(frame.columns)
        for name in frame.select_dtypes("number"):
            np.testing.assert_allclose(sheet.numbers(name), frame[name], rtol=1e-12)
