"""Time and private memory of the pretraining stages, on a corpus and on ten times as much.

The model is tiny, so that the data's handling is what counts. Private memory leaves out mapped files, which the system
can drop.
"""

import itertools
import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.common import data_folder
from tasks.data.cleaning import wikitext_sections

WORDS = 6_400_000
SETTINGS = [
    "directions=[forward]",
    "hardware.threads=1",
    "pretrain={epochs: 1, optimizer: adamw, sampled_softmax: true, negatives: 64, batch_size: 32}",
    "pretrain.architecture={width: 16, layers: 1}",
    "corpus.validation_share=0.002",
]


def write_corpus(file: Path, words: int) -> None:
    """The shards are read again when they run out."""
    with file.open("w") as lines:
        for shard in itertools.cycle(sorted((data_folder() / "wikipedia").glob("train-*.parquet"))):
            for text in wikitext_sections(pd.read_parquet(shard)["text"]):
                lines.write(json.dumps({"text": text}) + "\n")
                if (words := words - text.count(" ") - 1) <= 0:
                    return


def measured(folder: Path, stage: str) -> tuple[float, float]:
    """Seconds, and the peak in MB of DVC and the stage together."""
    started, peak = time.perf_counter(), 0
    dvc = psutil.Popen(["dvc", "repro", "--single-item", stage], cwd=folder, stdout=subprocess.DEVNULL)
    while dvc.poll() is None:
        with suppress(psutil.NoSuchProcess):
            used = [process.memory_info() for process in [dvc, *dvc.children(recursive=True)]]
            peak = max(peak, sum(memory.rss - memory.shared for memory in used))
        time.sleep(0.05)
    if dvc.returncode:
        raise SystemExit(f"{stage} failed.")
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    for words in (WORDS, 10 * WORDS):
        with tempfile.TemporaryDirectory() as scratch:
            write_corpus(corpus := Path(scratch, "corpus.jsonl"), words)
            options = [word for setting in SETTINGS for word in ("--set", setting)]
            subprocess.run(["ulmfit", "init", folder := Path(scratch, "ws"), "--corpus", corpus, *options], check=True)
            for stage in ("check", "prepare_corpus", "tokenize", "pretrain@forward"):
                seconds, megabytes = measured(folder, stage)
                print(f"{words:,} words, {stage}: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
