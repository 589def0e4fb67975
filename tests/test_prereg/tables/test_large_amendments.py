"""An amendment that changes nearly everything is told in few rows, and with few marks."""

from amending import FIRST, Study

from prereg.tables import Cell


def test_many_files_are_counted_by_folder_and_an_edited_one_keeps_its_row(tmp_path):
    added = {f"{folder}/{n}.py": "1" for folder in ("code/a", "code/b") for n in range(20)}
    study = Study(tmp_path).run().amend(**added, **{"study.py": "2"})
    assert study.rows == [
        ("D1", "changed", "file “study.py”"),
        ("D2", "added", "20 more files in “code/a”"),
        ("D3", "added", "20 more files in “code/b”"),
    ]
    assert study.found.marks.of("file", "code/b/7.py") == ("D3",)


def test_many_new_names_share_a_row_and_a_changed_one_does_not(tmp_path):
    study = Study(tmp_path, FIRST + '[report.names]\nt = "first"\n').run()
    study.amend('t = "first"', 't = "second"\n' + "".join(f'{word} = "name"\n' for word in "abcd"))
    assert study.rows == [("D1", "changed", "name of “t”"), ("D2", "added", "4 names for readers")]
    assert study.found.marks.of_word("c") == ("D2",)


def test_a_long_list_of_tables_is_compared_by_its_lines(tmp_path):
    claims = "".join(f'[[study.claim]]\nwords = "claim number {n}"\nholds = "x > {n}"\n' for n in range(30))
    (row,) = Study(tmp_path, FIRST + claims).run().amend(claims, claims.replace(">", "<")).found.rows
    assert '  "holds": "x > 29"' in row.texts[0].splitlines()
    assert '  "holds": "x < 29"' in row.texts[1].splitlines()


def test_a_rewritten_template_is_marked_once_and_its_later_edits_are_marked_in_place(tmp_path):
    old, new = ("\n\n".join(f"{word} passage {'x' * n}." for n in range(12)) for word in ("Old", "Fresh"))
    study = Study(tmp_path, FIRST + '[report]\ntemplate = "t.md"\n', **{"t.md": old}).run()
    study.amend(**{"t.md": new}).amend(**{"t.md": new + "\n\nOne more."})
    assert [change for _, change, _ in study.rows] == ["rewritten", "changed"]
    assert study.found.marks.of("template", "logic") == ("D1",)
    assert study.found.passages == [("One more.", ("D2",))]


def test_a_mark_that_every_row_has_is_left_to_the_caption(tmp_path):
    old, new = ("method,size\n" + "".join(f"m{n},{size}\n" for n in range(12)) for size in (0.1, 0.2))
    study = Study(tmp_path).run(size=old).amend(**{"study.py": "2"}).run(size=new)
    marks, cell = study.found.marks, Cell(study.runs[-1].tables["size"], 0, "size")
    assert marks.throughout(cell.table) == marks.of_cell(cell) == ("D2",)
    assert marks.in_table(cell, is_key=False) == ()


def test_many_new_settings_of_one_table_share_a_row(tmp_path):
    study = Study(tmp_path, FIRST + "[study]\nn = 1\n").run()
    study.amend("n = 1", "n = 2\n[study.more]\n" + "".join(f"{key} = 5\n" for key in "abcd"))
    assert study.rows == [
        ("D1", "changed", "setting “study.n”"),
        ("D2", "added", "4 settings under “study.more”"),
    ]
    assert study.found.rows[1].after == "a: 5; b: 5; c: 5; d: 5"
    assert study.found.marks.of("setting", "study.more.c") == ("D2",)
