import datetime
import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from pyarrow import parquet

from tests import tiny
from tests.commands.conftest import ulmfit
from tests.pipeline.workspaces import command, hashes
from ulmfit import UserError, load
from ulmfit.commands import predict
from ulmfit.tables import writing

TEXTS = ["the old saw " * 30, "", "a plum", "  ", "the old saw " * 30, '中文, "x"\ny']
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@x", " =1", "\t=1", "{=1}", "<r><t>x</t></r>", "http://127.0.0.1/"]
NUMBERS = ["-5", "+1.5", "-1e3", "007"]
SAVE = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "parquet": lambda rows, path: rows.to_parquet(path),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
}
READ = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
    "parquet": pd.read_parquet,
    "xlsx": lambda path: pd.read_excel(path, engine="openpyxl", dtype={"id": str}),
}


def printed(*words, stdin=None):
    return pd.read_csv(io.StringIO(ulmfit("predict", *words, stdin=stdin).stdout), keep_default_na=False)


@pytest.mark.parametrize("given", SAVE)
@pytest.mark.parametrize("written", READ)
def test_every_row_gets_its_own_answer_in_input_order(models, tmp_path, monkeypatch, given, written):
    monkeypatch.setattr(predict, "BATCH_ROWS", 4)
    rows = pd.DataFrame({"id": [f"00{row}" for row in range(len(TEXTS))], "Text": TEXTS})
    SAVE[given](rows, tmp_path / f"in.{given}")
    ulmfit("predict", models / "single", tmp_path / f"in.{given}", "-o", tmp_path / f"out.{written}")
    out, model = READ[written](tmp_path / f"out.{written}"), load(models / "single")
    assert list(out.columns) == ["id", "Text", "prediction", "confidence"]
    assert out["id"].tolist() == rows["id"].tolist()
    assert out["Text"].fillna("").str.strip().tolist() == [text.strip() for text in TEXTS]
    assert out["prediction"].tolist() == [model.predict([text])[0] for text in TEXTS]
    np.testing.assert_allclose(out["confidence"], [model.predict_proba([text]).max() for text in TEXTS], atol=0.01)


@pytest.mark.parametrize(
    ("name", "content"),
    [("-", "a plum, one\n\ntext\n"), ("a.txt", "a plum, one\r\n\r\ntext"), ("a.csv", "text\na plum, one\n\ntext\n\n")],
)
def test_plain_lines_and_single_columns_keep_their_blank_rows(models, tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content.encode())
    assert printed(models / "single", name, stdin=content)["text"].tolist() == ["a plum, one", "", "text"]


def test_standard_input_may_be_empty_or_a_table(models):
    assert printed(models / "single", "-", stdin="").empty
    assert printed(models / "single", "-", "--text", "body", stdin="id;body\n1;a saw\n")["prediction"].tolist() == [
        "tool"
    ]


def test_a_piped_table_is_known_by_its_header(models):
    out = printed(
        models / "single",
        "-",
        stdin='id, text, made at\n1, "a\rsaw", 2020\n2, a plum, 2021\n3, a, 2022\n4, b, 1\n5, c, 1\n',
    )
    assert out["text"].tolist() == ["a\rsaw", "a plum", "a", "b", "c"]
    assert len(printed(models / "single", "-", stdin="Text, please\nthe saw\na plum\n")) == 3


def test_a_column_of_mixed_kinds_loses_nothing_in_parquet(models, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a", "v": 1.5}\n{"text": "b", "v": true}\n')
    ulmfit("predict", models / "single", tmp_path / "in.jsonl", "-o", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["v"].tolist() == ["1.5", "true"]


def test_the_inputs_own_columns_are_never_overwritten(models):
    out = printed(models / "single", "-", "--text", "text", stdin="text,Confidence,a,a\na saw,mine,1,2\n")
    assert out.iloc[0].tolist()[:5] == ["a saw", "mine", 1, 2, "tool"]
    assert list(out.columns[-2:]) == ["prediction_2", "confidence_2"]


def test_probabilities_the_likeliest_labels_and_rows_to_review(models):
    options = ["--probabilities", "--top-k", 5, "--min-confidence", 0.8]
    out = printed(models / "single", "-", *options, stdin="\n".join([*tiny.rows(20)[0], "the", "a plum saw", "7", ""]))
    assert out["needs_review"].tolist() == (out["confidence"] < 0.8).tolist()
    assert out["needs_review"].nunique() == 2
    assert (out["top_1"] == out["prediction"]).all()
    assert (out["top_2_probability"] == out[["probability_fruit", "probability_tool"]].min(axis=1)).all()
    with pytest.raises(UserError, match="predicts a number"):
        ulmfit("predict", models / "regression", "-", *options, stdin="a")


def test_labels_come_back_as_they_were_written(models, tmp_path):
    def first(name):
        ulmfit("predict", models / name, models / f"{name}.parquet", "-o", tmp_path / "out.jsonl")
        return json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["prediction"]

    assert (first("pair"), "fruit" in first("multi"), type(first("regression"))) == (10, True, float)
    assert printed(models / "multi", "-", stdin="the old old saw")["prediction"].tolist() == ["old;tool"]


def test_no_cell_becomes_a_formula(models, tmp_path):
    cells = [*FORMULAS, *NUMBERS, "中文"]
    pd.DataFrame({"text": cells, "=name": 1}).to_parquet(tmp_path / "in.parquet")
    for suffix in READ:
        ulmfit("predict", models / "single", tmp_path / "in.parquet", "-o", tmp_path / f"out.{suffix}")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbftext,'=name,")
    assert pd.read_csv(tmp_path / "out.csv")["text"].tolist() == [f"'{cell}" for cell in cells[:6]] + cells[6:]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"][1:]] == [
        (cell, "s", None) for cell in cells
    ]
    assert sheet["B1"].data_type == "s"
    assert all(READ[suffix](tmp_path / f"out.{suffix}")["text"].tolist() == cells for suffix in ("jsonl", "parquet"))


def test_parquet_and_json_lines_keep_their_cells_exactly(models, tmp_path):
    table = pyarrow.table(
        {
            "text": pyarrow.array(["a saw", None]).dictionary_encode(),
            "big": [2**62 + 1, None],
            "day": [datetime.date(2024, 2, 29), None],
            "moment": pyarrow.array([1_700_000_000_123_456_789, 0], pyarrow.timestamp("ns", "UTC")),
            "nested": [{"a": [1.5]}, None],
        }
    )
    parquet.write_table(table, tmp_path / "in.parquet")
    records = [{"text": "a saw", "id": 2**70, "more": {"a": [1]}}, {"id": "x", "cut": "\ud83d"}]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    for given in ("parquet", "jsonl"):
        for written in READ:
            ulmfit("predict", models / "single", tmp_path / f"in.{given}", "-o", tmp_path / f"{given}.{written}")
    assert parquet.read_table(tmp_path / "parquet.parquet").select(table.column_names).equals(table)
    lines = map(json.loads, (tmp_path / "jsonl.jsonl").read_text().splitlines())
    assert [dict(list(line.items())[:-2]) for line in lines] == records
    assert openpyxl.load_workbook(tmp_path / "parquet.xlsx").active["B2"].value == str(2**62 + 1)


def test_a_refused_output_leaves_everything_as_it_was(models, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "EXCEL_ROWS", 2)
    (tmp_path / "in.csv").write_text("text\na\nb\nc\n")
    (tmp_path / "long.csv").write_text("text\n" + "a" * 40_000)
    (tmp_path / "out.xlsx").write_text("earlier")
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    before = hashes(tmp_path, "")
    for given, output, message in [
        ("in.csv", "link.csv", "would change the input"),
        ("in.csv", "out.doc", "End its name with"),
        ("in.csv", "out.xlsx", "at most 2 rows"),
        ("long.csv", "out.xlsx", "at most 32,767 characters"),
    ]:
        with pytest.raises(UserError, match=message):
            ulmfit("predict", models / "single", tmp_path / given, "-o", tmp_path / output)
    assert hashes(tmp_path, "") == before


PEAK = """
import resource, sys, flows.cli
try: flows.cli.main()
finally: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_memory_follows_neither_the_files_size_nor_a_huge_document(models, tmp_path):
    def megabytes(rows, last):
        with (tmp_path / "in.csv").open("w") as file:
            file.writelines(["text,more\n", *[f"a saw,{'x' * 5000}\n"] * rows, f"{last},x\n"])
        words = ["predict", models / "single", "in.csv", "-o", "out.parquet"]
        return int(command(tmp_path, sys.executable, "-c", PEAK, *words, OMP_NUM_THREADS="1").split()[-1])

    assert megabytes(50_000, "the old saw " * 50_000) < megabytes(5000, "a saw") + 100
