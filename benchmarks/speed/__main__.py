"""Times ulmfit beside fastai, and prints a table of real tokens a second.

Each job first runs on a little data, to warm up. The two libraries then take turns, so that both meet the same
machine, and the median of their passes counts. Our training passes each build their network, optimizer and graphs
anew, which fastai's need not. So they are timed after a lead, and that set-up is given apart.
"""

import argparse
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from benchmarks.common import announced_runtime
from benchmarks.speed import ours, work
from benchmarks.speed.ours import Job, Steady
from ulmfit.hardware import Runtime
from ulmfit.kernels.memory import reusing_memory
from ulmfit.kernels.products import product

BATCH_SIZE, PREDICTION_BATCH_SIZES = 64, (32, 128, 512)
WARMING_SHARE = 1 / 8


class Race(NamedTuple):
    tokens: int
    operations: int  # in matrix products, for each token
    ours: dict[str, Job]
    theirs: dict[str, Job]


def races(runtime: Runtime, scale: float) -> dict[str, Callable[[], Race]]:
    from benchmarks.speed import peer

    device, threads, on_gpu = runtime.device, torch.get_num_threads(), runtime.device.type == "cuda"
    precisions = ["fp32", "fp16", "bf16"] if on_gpu else ["fp32"]  # fastai's mixed precision is for CUDA alone

    def language(batch_size: int) -> Race:
        ids = work.language_ids(batch_size, max(2, round(scale * (32_000 / batch_size if on_gpu else 10))))
        theirs = {name: peer.language_training(ids, device, name) for name in precisions}
        operations = 6 * (work.LSTM_WEIGHTS + work.DECODER_WEIGHTS)
        return Race(ids.size, operations, {"": ours.language_training(ids, runtime)}, theirs)

    def classifier(kind: str, count: int) -> Race:
        rows = work.labelled_rows(kind, round(scale * count))
        theirs = {name: peer.classifier_training(rows, BATCH_SIZE, device, name) for name in precisions}
        job = ours.classifier_training(rows, BATCH_SIZE, runtime)
        return Race(len(rows.documents.ids), 6 * work.LSTM_WEIGHTS, {"": job}, theirs)

    def prediction(kind: str, count: int, singly: bool = False) -> Race:
        rows = work.labelled_rows(kind, round(scale * count))
        jobs = {"": ours.prediction(rows, runtime, singly=singly)}
        if not on_gpu:
            jobs[", int8 export"] = ours.exported_prediction(rows, runtime, threads, singly=singly)
        theirs = {
            f"{name}, batch {size}": peer.prediction(rows, size, device, name)
            for name in precisions
            for size in PREDICTION_BATCH_SIZES
            if not singly and size <= count
        }
        theirs = theirs or {"fp32": peer.single_predictions(rows, device)}
        return Race(len(rows.documents.ids), 2 * work.LSTM_WEIGHTS, jobs, theirs)

    return {
        **{f"lm-{size}": partial(language, size) for size in ([128, 512] if on_gpu else [BATCH_SIZE])},
        "train-sentences": partial(classifier, "sentences", 12_800 if on_gpu else 3200),
        "train-reviews": partial(classifier, "reviews", 6400 if on_gpu else 384),
        "predict-sentences": partial(prediction, "sentences", 12_800 if on_gpu else 2048),
        "predict-reviews": partial(prediction, "reviews", 6400 if on_gpu else 512),
        **({} if on_gpu else {"predict-one": partial(prediction, "sentences", 64, singly=True)}),
    }


def timed(job: Job) -> tuple[float, object]:
    started = time.perf_counter()
    result = job()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


@reusing_memory()
def hardware_limit(runtime: Runtime) -> float:
    """Operations a second, in the best of a few large matrix products."""
    size = 8192 if runtime.device.type == "cuda" else 2048
    square = torch.randn(size, size, dtype=runtime.dtype, device=runtime.device)
    return 2 * size**3 / min(timed(lambda: product(square, square.T))[0] for _ in range(20))


def table_rows(name: str, warming: Race, race: Race, passes: int, limit: float) -> Iterator[str]:
    warm_up = {key: timed(job)[0] for key, job in (warming.ours | warming.theirs).items()}
    jobs, set_up = race.ours | race.theirs, ""
    rates: dict[str, list[float]] = {key: [] for key in jobs}
    for _ in range(passes):
        for key, job in jobs.items():
            seconds, result = timed(job)
            rates[key].append(result.tokens / result.seconds if isinstance(result, Steady) else race.tokens / seconds)
            if isinstance(result, Steady):
                set_up = f"{seconds - result.all_tokens / rates[key][-1]:.1f}"
        best = max(race.theirs, key=lambda key: statistics.median(rates[key]))
        jobs = race.ours | {best: race.theirs[best]}  # fastai goes on at its fastest alone

    def shown(key: str) -> str:
        return f"{statistics.median(rates[key]):,.0f} ({min(rates[key]):,.0f} to {max(rates[key]):,.0f})"

    for key in race.ours:
        rate = statistics.median(rates[key])
        cells = [name + key, f"{race.tokens:,}", shown(key), f"{shown(best)}, {best}"]
        cells += [
            f"{rate / statistics.median(rates[best]):.2f}",
            "" if key else f"{rate * race.operations / limit:.0%}",
        ]
        yield f"| {' | '.join(cells)} | {warm_up[key]:.1f}, {warm_up[best]:.1f} | {set_up} |"


def main() -> None:
    if not importlib.util.find_spec("fastai"):
        sys.exit("This benchmark needs fastai: pip install '.[benchmarks]'.")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the beginnings of the rows to run, such as lm or predict")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the amount of data")
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    options = parser.parse_args()
    runtime = announced_runtime("float32" if options.float32 else "auto")
    limit = hardware_limit(runtime)
    print(f"The limit is {limit / 1e9:,.0f} GFLOP/s.\n")
    print("| Work | Tokens | ulmfit | fastai | Ratio | Of the limit | Seconds to warm up | Seconds of set-up |")
    print("|---" * 8 + "|")
    warming = races(runtime, options.scale * WARMING_SHARE)
    for name, race in races(runtime, options.scale).items():
        if name.startswith(tuple(options.names) or ""):
            print(*table_rows(name, warming[name](), race(), options.passes, limit), sep="\n", flush=True)


if __name__ == "__main__":
    main()
