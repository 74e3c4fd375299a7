"""The held-out loss of `base` after pretraining from random weights with per-gate Muon. It is sized for a GPU.

The text is the `wikipedia` folder of the benchmark data, a section to a document, with the shipped tokenizer. The first
eighth of the first shard's documents is held out.
"""

import argparse
import itertools
from pathlib import Path

import pandas as pd

from benchmarks.common import announced_runtime, data_folder
from ulmfit.language_model import LanguageModel, Pretraining
from ulmfit.nn.encoder import Architecture
from ulmfit.pretrained import shipped
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import Tokenizer
from ulmfit.training.progress import show_progress

LONGEST_HEADING_WORDS = 8


def sections(shard: Path) -> list[str]:
    lines = (line.strip() for line in pd.read_parquet(shard)["text"])
    runs = itertools.groupby(lines, key=lambda line: len(line.split()) > LONGEST_HEADING_WORDS)
    return [" ".join(paragraphs) for is_prose, paragraphs in runs if is_prose]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=float, default=30e6)
    parser.add_argument("--batch-size", type=int, default=512)
    options = parser.parse_args()
    runtime, tokenizer = announced_runtime(), Tokenizer.load(shipped("base"))
    first, *others = map(sections, sorted((data_folder() / "wikipedia").glob("train-*.parquet")))
    held_out = Documents.encode(first[: len(first) // 8], tokenizer)
    train = Documents.encode([*first[len(first) // 8 :], *itertools.chain(*others)], tokenizer)
    settings = Pretraining(epochs=options.tokens / len(train.ids), batch_size=options.batch_size, learning_rate=1.2e-2)
    with show_progress() as progress:
        scores = LanguageModel.random(tokenizer, "forward", Architecture(), seed=0).fit(
            train, held_out, settings, runtime, progress
        )
    print(f"Held-out loss after {options.tokens:,.0f} tokens: {scores['loss']:.3f}")


if __name__ == "__main__":
    main()
