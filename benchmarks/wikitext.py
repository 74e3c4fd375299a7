"""The shipped models on WikiText-103's test split, cleaned as the DAG cleans it: the model card's figures."""

from dataclasses import replace
from typing import get_args

import pandas as pd
import torch

from benchmarks.common import announced_runtime, data_folder
from tasks.data.cleaning import wikitext_sections
from ulmfit.language_model import LanguageModel, directions_in
from ulmfit.pretrained import Size, shipped
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import Tokenizer


def main() -> None:
    runtime = announced_runtime()
    rows = pd.read_parquet(data_folder() / "hub/Salesforce/wikitext/wikitext-103-raw-v1/test.parquet")
    test = Documents.encode(list(wikitext_sections(rows["text"])), Tokenizer.load(shipped("base")))
    print(f"{len(test):,} documents, {len(test.ids):,} tokens, {test.text_bytes:,} bytes")
    for size in get_args(Size):
        for direction in directions_in(shipped(size)):
            for dtype in dict.fromkeys([torch.float32, runtime.dtype]):
                scores = LanguageModel.load(shipped(size), direction).score(test, replace(runtime, dtype=dtype))
                print(
                    size,
                    direction,
                    dtype,
                    ", ".join(f"{name} {value:.4f}" for name, value in scores.items()),
                    flush=True,
                )


if __name__ == "__main__":
    main()
