import pandas as pd
import pytest

from ulmfit.errors import UserError
from ulmfit.text.tables import read_rows

ROWS = [('a, "b"\nc', "007"), ("é", "NA")]
CSV = 'text,label\n"a, ""b""\nc",007\né,NA\n'


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_rows(tmp_path / name, ["text", "label"]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CSV),
        ("BOM.CSV", "\ufeff" + CSV),
        ("gaps.csv", "\n,\n" + CSV + ",\n\n"),
        ("numbered.csv", pd.DataFrame(ROWS, columns=["text", "label"]).to_csv(lineterminator="\r\n")),
        ("lines.jsonl", pd.DataFrame(ROWS, columns=["text", "label"]).to_json(orient="records", lines=True) + "\n"),
        ("table.parquet", pd.DataFrame(ROWS, columns=["text", "label"]).to_parquet()),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_values_come_back_as_written(tmp_path, name, content):
    assert read(tmp_path, name, content) == ROWS


def test_half_a_character_in_json_becomes_a_question_mark(tmp_path):
    assert read(tmp_path, "a.jsonl", r'{"text": "cut \ud83d", "label": 1}') == [("cut ?", 1)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "TEXT,label\na,b\n", "no column 'text'. Did you mean 'TEXT'"),
        ("a.csv", "text;label\na;b\n", "read as comma-separated"),
        ("a.csv", "text,text,label\n", "several columns named 'text'"),
        ("a.csv", "label,text\nx,one, two\n", "line 2, has more cells"),
        ("a.csv", "label,text,,\nx,one,two,\n", "line 2, has more cells"),
        ("a.csv", 'text,label\n"open,x\nb,y\n', "not valid CSV"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"text": "a", "label": 1}\n[1]\n', "line 2, is not a JSON object"),
        ("a.jsonl", '{"text": "a", "labels": 1}\n', "Did you mean 'labels'"),
        ("a.parquet", b"junk", "cannot be read"),
        ("a.xlsx", b"junk", "Save it as one of"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)
