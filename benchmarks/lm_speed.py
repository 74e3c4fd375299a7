"""An epoch of language-model training, ours beside fastai's, each through its own loader and loop.

Both train 400-1152-1152-400 with 30,000 words, a window of 70, the five dropouts, AR, TAR and AdamW, on the same
documents of Zipf-distributed ids. The first epoch warms up, and the median of the others counts.
"""

import argparse
import importlib.util
import statistics
import sys
import time
from typing import Any

import numpy as np
import torch

from benchmarks.common import announced_runtime
from ulmfit.hardware import Runtime
from ulmfit.language_model import LanguageModel, LanguageTuning
from ulmfit.nn.encoder import Architecture
from ulmfit.nn.language_network import LanguageNetwork
from ulmfit.pretrained import shipped
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import PAD, Tokenizer
from ulmfit.training.reports import Report

WORDS, WINDOW, EPOCHS = 30_000, 70, 4


def our_epochs(documents: np.ndarray, batch_size: int, runtime: Runtime) -> list[float]:
    tokenizer = Tokenizer.load(shipped("base"))  # only for its identity: the ids are made up
    model = LanguageModel(LanguageNetwork(WORDS, Architecture()), tokenizer, "forward")
    offsets = np.arange(len(documents) + 1) * documents.shape[1]
    train = Documents(documents.ravel(), offsets, 0, tokenizer.fingerprint)
    settings = LanguageTuning(
        epochs=EPOCHS, batch_size=batch_size, window=WINDOW, learning_rate=1e-3, unfreezing="all", fewest_steps=1
    )
    ends = [time.perf_counter()]

    def note_time(report: Report) -> None:
        if report.tokens % documents.size == 0:
            ends.append(time.perf_counter())

    model.fit(train, Documents.encode([], tokenizer), settings, runtime, note_time)
    return list(np.diff(ends))


def fastai_epochs(documents: np.ndarray, batch_size: int, device: torch.device, precision: str) -> list[float]:
    from fastai.text import all as fastai

    loader = fastai.LMDataLoader(fastai.L((torch.tensor(ids),) for ids in documents), bs=batch_size, seq_len=WINDOW)
    loaders = fastai.DataLoaders(loader, fastai.TfmdDL([], bs=None, num_workers=0), device=device)
    loaders.vocab = list(map(str, range(WORDS)))
    learner = fastai.language_model_learner(loaders, fastai.AWD_LSTM, pretrained=False)
    learner.model.to(device)
    if precision != "fp32":
        getattr(learner, f"to_{precision}")()
    ends = [time.perf_counter()]

    def note_time(_: Any) -> None:
        if device.type == "cuda":
            torch.cuda.synchronize()
        ends.append(time.perf_counter())

    with learner.no_bar(), learner.no_logging():
        learner.fit_one_cycle(EPOCHS, 1e-3, cbs=fastai.Callback(after_epoch=note_time))
    return list(np.diff(ends))


def main() -> None:
    if not importlib.util.find_spec("fastai"):
        sys.exit("This benchmark needs fastai 2.8: pip install 'fastai>=2.8,<2.9'.")
    runtime = announced_runtime()
    on_gpu = runtime.device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=128 if on_gpu else 64)
    parser.add_argument("--steps", type=int, default=200 if on_gpu else 10, help="in an epoch")
    options = parser.parse_args()
    zipf = 1 / np.arange(1, WORDS - PAD)
    documents = (
        np.random.default_rng(0).choice(len(zipf), (options.batch_size, options.steps * WINDOW), p=zipf / zipf.sum())
        + PAD
        + 1
    )

    def rate(name: str, seconds: list[float]) -> float:
        rates = [documents.size / epoch for epoch in seconds[1:]]
        median = statistics.median(rates)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        print(f"{name:12} {median:10,.0f} tokens/s ({spread}); first epoch {seconds[0]:.1f} s", flush=True)
        return median

    ours = rate("ulmfit", our_epochs(documents, options.batch_size, runtime))
    # fastai's mixed precision applies to CUDA alone.
    precisions = ["fp32", "fp16", "bf16"] if on_gpu else ["fp32"]
    theirs = max(
        rate(f"fastai {name}", fastai_epochs(documents, options.batch_size, runtime.device, name))
        for name in precisions
    )
    print(f"Batch {options.batch_size}: {ours / theirs:.2f} times fastai at its fastest precision")


if __name__ == "__main__":
    main()
