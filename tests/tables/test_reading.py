"""A file as people really save it reads as the clean one does, or is refused with its cause."""

import csv
import io
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulmfit.columns import Columns
from ulmfit.errors import UserError
from ulmfit.tables.labelled import read_labelled
from ulmfit.tables.reading import Reading
from ulmfit.text.limits import DOCUMENT_BYTES

ROWS = [
    ['Great, really "great"', "007"],
    ["The café was awful; never again", "NA"],
    ["two\nlines", "None"],
    ["It isn\N{RIGHT SINGLE QUOTATION MARK}t worth £5 | or €5", "007"],
    ["plain words", "NA"],
    ["more of them", "None"],
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
CSV = FRAME.to_csv(index=False)


def spreadsheet(**sheets):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream, engine="openpyxl") as book:
        for name, grid in sheets.items():
            pd.DataFrame(grid).to_excel(book, sheet_name=name, header=False, index=False)
    return stream.getvalue()


def labelled(path, content=None, text="text", label="label", **reading):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_labelled(Reading(**reading).open(path, [text, label]), Columns(text=(text,), label=(label,)), None)


def read(*arguments, **options):
    return labelled(*arguments, **options).rows.to_numpy().tolist()


SAVED = {
    "clean.csv": CSV,
    "BOM.CSV": CSV.encode("utf-8-sig"),
    "windows.csv": CSV.encode("cp1252"),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "pipes.csv": FRAME.to_csv(index=False, sep="|"),
    "tabs.csv": FRAME.to_csv(index=False, sep="\t"),
    "all-quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "apostrophes.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, quotechar="'"),
    "backslashes.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "spaced.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "old-mac.csv": FRAME.to_csv(index=False, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "titled.csv": "Reviews, March; final\nExported on,2024-03-01\n\n" + CSV,
    "quoted-title.csv": '"Best" reviews\n' + CSV,
    "sep-line.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "gaps.csv": "\n,\n" + CSV.replace("plain", ",\n  \nplain") + ",\n\n",
    "other-case.csv": CSV.replace("text,label", "Text ,LABEL"),
    "indexed.csv": FRAME.to_csv(),
    "trailing.csv": FRAME.assign(**{"": ""}).to_csv(index=False),
    "twice.csv": CSV.replace("plain", "\ufeffText,Label\nplain"),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True) + "\n",
    "wide.jsonl": FRAME.to_json(orient="records", lines=True, force_ascii=False).encode("utf-16"),
    "json-lines": FRAME.to_json(orient="records", lines=True),
    "table.parquet": FRAME.to_parquet(),
    "book.xlsx": spreadsheet(
        Notes=[["Read me"]],
        Data=[[None, "Title", None], [None] * 3, [None, "Text", "Label"], *([None, *row] for row in ROWS)],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_values_come_back_as_written(tmp_path, name):
    assert read(tmp_path / name, SAVED[name]) == ROWS


@pytest.mark.parametrize("header", ["", "text,label\n", "Review,Kind\n", "0,1\n", "A title\n\nReview,Kind\n"])
def test_columns_by_number_with_or_without_a_header(tmp_path, header):
    found = labelled(tmp_path / "a.csv", header + FRAME.to_csv(index=False, header=False), "1", "2")
    assert found.rows.to_numpy().tolist() == ROWS
    assert ("taken as the header" if header else "no header") in found.notes[0]


@pytest.mark.parametrize("encoding", ["gb18030", "utf-8", "utf-16"])
def test_chinese(tmp_path, encoding):
    rows = [["味道很好。送餐也快", "好评"], ["等了两个小时才到", "差评"]]
    content = pd.DataFrame(rows, columns=["评论", "类别"]).to_csv(index=False).encode(encoding)
    assert read(tmp_path / "a.csv", content, "评论", "类别") == rows


def test_what_first_shows_late_in_a_large_file_still_counts(tmp_path):
    content = "text,label\n" + f"{'plain words ' * 100},a\n" * 4000 + '"a café, at\nlast",b\n'
    assert read(tmp_path / "a.csv", content.encode("cp1252"))[-1] == ["a café, at\nlast", "b"]


def test_a_named_encoding_is_used(tmp_path):
    assert read(tmp_path / "a.csv", CSV.replace("€", "E").encode("mac-roman"), encoding="mac-roman")[1] == ROWS[1]


@pytest.mark.parametrize("texts", [['"Open', 'and "closed" it', "x"], ['"Open', "between", 'closed"']])
def test_bare_quotes_merge_no_rows(tmp_path, texts):
    rows = [[text, label] for text, label in zip(texts, "aba", strict=True)]
    assert read(tmp_path / "a.tsv", "".join(f"{text}\t{label}\n" for text, label in [["text", "label"], *rows])) == rows


@pytest.mark.parametrize("separator", ",\t")
def test_two_stray_quotes_swallow_no_rows(tmp_path, separator):
    rows = [['"great phone', "a"], *[["fine", "b"]] * 20, ['its screen is 5"', "a"]]
    content = "A title\n" + "".join(separator.join(row) + "\n" for row in [["text", "label"], *rows])
    assert read(tmp_path / "a.csv", content) == rows
    short = labelled(tmp_path / "a.csv", 'label,text\na,"one\ntwo, three"\nb,four\n')
    assert (len(short.rows), "read as one" in short.notes[0]) == (2, True)


@pytest.mark.parametrize("separator", "\t;|")
def test_commas_in_every_text_are_not_taken_for_the_separator(tmp_path, separator):
    rows = [[f"late, again, order {row}", "ab"[row % 2]] for row in range(20)]
    assert read(tmp_path / "a.csv", "".join(f"{label}{separator}{text}\n" for text, label in rows), "2", "1") == rows
    assert read(tmp_path / "a.csv", f"Why, then?{separator}label\na, b{separator}x\n", "Why, then?") == [["a, b", "x"]]


def test_unquoted_commas_in_most_texts_cut_none(tmp_path):
    assert read(tmp_path / "a.csv", "a,one, two\n" * 45 + "b,three\n" * 5, "2", "1")[0] == ["one, two", "a"]
    found = labelled(tmp_path / "a.csv", "text,label,note\nlate, again,a,\n" + "bad,b,\nfine,a,\n" * 2)
    assert (set(found.rows["label"]), len(found.row_notes)) == ({"a", "b"}, 2)


def test_a_value_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("id,message,type\n1,hello,voice\n2,bye,text\n3,again,voice\n")
    assert Reading().open(tmp_path / "a.csv", ["text"]).columns == ["id", "message", "type"]


def test_a_note_beside_a_spreadsheets_table_is_counted_and_changes_nothing(tmp_path):
    found = labelled(tmp_path / "a.xlsx", spreadsheet(One=[["label", "text", None], ["a", "x", "total: 3"]]))
    assert (found.rows.to_numpy().tolist(), len(found.row_notes)) == ([["x", "a"]], 1)


@given(
    st.lists(
        st.tuples(st.text("ab é,;|\t\n\"'\\").filter(str.strip).map(str.strip), st.sampled_from("xy")), min_size=1
    ),
    st.sampled_from(",;|\t"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator):
    content = pd.DataFrame(rows, columns=["text", "label"]).to_csv(index=False, sep=separator)
    assert read(tmp_path_factory.mktemp("csv") / "a.csv", content) == list(map(list, rows))


@pytest.mark.parametrize(("header", "text", "label"), [("label,text,,\n", "text", "label"), ("", "2", "1")])
def test_text_that_spilled_at_the_end_is_put_together_and_counted(tmp_path, header, text, label):
    found = labelled(tmp_path / "a.csv", header + "x,one, two,three\n" + "y,four,,\nx,five,,\n" * 10, text, label)
    assert found.rows.iloc[0].tolist() == ["one, two,three", "x"]
    assert found.row_notes == ["Rows whose text spilled into unnamed columns, and was put together again: 1 (row 1)."]


def test_text_that_spilled_into_the_label_makes_no_class(tmp_path):
    found = labelled(tmp_path / "a.csv", "text,label\none, two,x\nthree,x\nfour,y\nfive,y,a note\n")
    assert found.rows["text0"].tolist() == ["three", "four", "five"]
    assert [note.rpartition(": ")[2] for note in found.row_notes] == ["2 (rows 1, 4).", "1 (row 1)."]


def test_unusable_rows_are_counted(tmp_path):
    assert labelled(tmp_path / "a.csv", "text,label\na,x\n,x\n  ,y\nb,\nc\nd,y\n").row_notes == [
        "Rows skipped for lack of a text: 2 (rows 2, 3).",
        "Rows skipped for lack of a label: 2 (rows 4, 5).",
    ]


def test_fasttexts_format(tmp_path):
    assert read(tmp_path / "a.txt", "__label__a __label__b one, two\n\nthree __label__a\n") == [
        ["one, two", ["a", "b"]],
        ["three", ["a"]],
    ]
    assert read(tmp_path / "a.train", "__label__a one\n__label__b two\n") == [["one", "a"], ["two", "b"]]


def test_a_folder_for_each_class(tmp_path):
    files = {"007/a.txt": "the café is shut".encode("cp1252"), "b/deep/1": b"two\n", "b/.hidden": b"x", "README": b"r"}
    for name, content in (files | {"b/Thumbs.db": random.Random(0).randbytes(999)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    found = labelled(tmp_path)
    assert found.rows.to_numpy().tolist() == [["the café is shut", "007"], ["two", "b"]]
    assert "Thumbs.db" in found.notes[0]
    assert "lack of a label: 1" in found.row_notes[0]
    for split in ("train", "test"):
        (tmp_path / split / "class").mkdir(parents=True)
    with pytest.raises(UserError, match="splits, not classes"):
        labelled(tmp_path)


def test_a_sheet_is_chosen_where_several_fit(tmp_path):
    book = spreadsheet(One=[["text", "label"], ["a", 1]], Two=[["text", "label"], ["b", 2.0]])
    with pytest.raises(UserError, match=r"One, Two\. Choose one with --sheet"):
        read(tmp_path / "a.xlsx", book)
    assert read(tmp_path / "a.xlsx", sheet="two") == [["b", "2"]]
    with pytest.raises(UserError, match="Did you mean 'Two'"):
        read(tmp_path / "a.xlsx", sheet="Twoo")


def test_half_a_character_in_json_becomes_a_question_mark(tmp_path):
    assert read(tmp_path / "a.jsonl", r'{"text": "cut \ud83d", "label": 1}') == [["cut ?", "1"]]


REFUSED = {
    "names.csv": ("A title\nid,body,labels\n1,a,b\n", "no column 'text'. Its columns are 'id', 'body', 'labels'"),
    "near.jsonl": ('{"text": "a", "labels": 1}\n', "Did you mean 'labels'"),
    "double.csv": ("text,text,label\na,b,c\n", "several columns named 'text'"),
    "open.csv": ('text,label\n"a, b",x\n"open,x\nb,y\n', "line 3, has a quote that does not pair up"),
    "list.jsonl": ('{"text": "a", "label": 1}\n[1]\n', "line 2, is not a JSON object"),
    "junk.parquet": (b"junk", "cannot be read as Parquet"),
    "junk.xlsx": (b"junk", "cannot be read as a spreadsheet"),
    "binary.csv": (random.Random(0).randbytes(5000), "is a binary file"),
    "zip.csv": (spreadsheet(One=ROWS), "is a binary file"),
    "empty.csv": (b"", "is empty"),
    "blank.csv": ("\n \n", "is empty"),
    "long.csv": (f"text,label\na,b\n{'a' * (DOCUMENT_BYTES + 1)},b\n", "row 2, has a text of over 10,000,000 bytes"),
    "cut.csv": (
        ("text,label\n" + "味道很好,a\n" * 50).encode() + b"\xe5\x91,b\n",
        "not utf-8 text throughout: it breaks",
    ),
    "strays.csv": ('text,label\n"a, b",x\n"open,x\nb,y\nc,y\n5",x\n', "quote on line 3 closes on line 6"),
    "missing.csv": (None, "does not exist"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_safely_is_refused(tmp_path, name):
    with pytest.raises(UserError, match=REFUSED[name][1]):
        read(tmp_path / name, REFUSED[name][0])


def test_glues_original_files_keep_every_line(data):
    files = sorted((data / "glue-tsv").glob("*/*.tsv"))
    assert len(files) == 29
    for file in files:
        lines = [line.split("\t") for line in file.read_text("utf-8-sig").split("\n") if line]
        if file.parent.name == "QQP":  # the one task whose files have quoted cells
            lines = list(csv.reader(file.read_text("utf-8").splitlines(), delimiter="\t"))
        headed = file.parent.name != "CoLA" or file.stem == "test"
        table = Reading().open(file, lines[0][-2:] if headed else ["4", "2"])
        assert [list(row.values()) for row in table.rows(table.columns)] == lines[headed:], file
