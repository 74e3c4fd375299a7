"""The time of what users call, as whole processes from a cold start, with `small` in both directions.

The model is trained on the sample. The texts that it is given are AG News's, which nothing was tuned on.
"""

import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.common import data_folder
from tasks.mlflow_store import open_experiment
from ulmfit import load
from ulmfit.classifier import Classifier
from ulmfit.hardware import this_machine
from ulmfit.text.documents import Documents

SAMPLE = Path(__file__).parents[1] / "sample/tickets.csv"
MODEL, LINE = "models/tickets", "My parcel was due on Monday, and nobody can tell me where it is."
ROWS, CHARACTERS = 3_000, 500_000  # and ten times as many


def timed(work: Callable[[], object], runs: int = 1) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(runs))


def command(*words: object, runs: int = 1, given: str = "") -> float:
    return timed(
        lambda: subprocess.run(list(map(str, words)), input=given.encode(), capture_output=True, check=True), runs
    )


def show(what: str, seconds: float, remark: str = "") -> None:
    print(f"| {what} | {seconds:.3g} | {remark} |", flush=True)


def time_workspace() -> None:
    command("ulmfit", "init", ".", "--data", SAMPLE)
    show("`ulmfit run`, the first time", command("ulmfit", "run"))
    show("`ulmfit run` with nothing to do", command("ulmfit", "run"))
    show("`dvc repro` with nothing to do", command("dvc", "repro", runs=3))
    client, experiment = open_experiment()
    for stage in ("prepare@tickets", "encode@tickets", "finetune_lm@tickets-forward", "finetune_classifier@tickets"):
        seconds = command("dvc", "repro", "--force", "--single-item", stage)
        runs = client.search_runs([experiment], f"attributes.run_name = '{stage}'")
        training = sum(value for run in runs[:1] for key, value in run.data.metrics.items() if key.endswith("seconds"))
        show(f"`{stage}`, less its training steps", seconds - training)


def time_single_texts() -> None:
    show("`predict`, one line", command("ulmfit", "predict", MODEL, "-", given=LINE, runs=5))
    show("`explain`, one line", command("ulmfit", "explain", MODEL, LINE, runs=3))
    estimator = load(MODEL)
    show("`predict` in Python, one line, model loaded", timed(lambda: estimator.predict([LINE]), 50))
    with served() as ask:
        show("The served model, one line", timed(ask, 50))


@contextmanager
def served() -> Iterator[Callable[[], bytes]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    body, headers = json.dumps({"dataframe_records": [{"text": LINE}]}).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, headers)
    server = subprocess.Popen(
        ["mlflow", "models", "serve", "-m", "models:/tickets@champion", "--env-manager", "local", "--port", str(port)],
        env=os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while server.poll() is None:
            time.sleep(0.5)
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
        yield lambda: urllib.request.urlopen(request).read()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)


def time_large_inputs() -> None:
    news = pd.read_parquet(next((data_folder() / "hub/fancyzhx/ag_news").rglob("train*.parquet")))["text"]
    model, runtime = Classifier.load(Path(MODEL)), this_machine().activate()
    for times in (1, 10):
        texts = news.sample(times * ROWS, replace=True, random_state=0).tolist()
        pd.DataFrame({"text": texts, "label": "billing"}).to_csv("rows.csv", index=False)
        Path("document.txt").write_text(" ".join(texts)[: times * CHARACTERS])
        started = time.perf_counter()
        documents = Documents.encode(texts, model.tokenizer)
        show(f"Tokenizing {len(texts):,} rows", time.perf_counter() - started, f"{len(documents.ids):,} tokens")
        bare = timed(partial(model.estimates, [documents], runtime))
        for words in (["predict", MODEL, "rows.csv", "-o", "out.csv"], ["evaluate", MODEL, "rows.csv"]):
            seconds = command("ulmfit", *words)
            show(f"`{words[0]}`, {len(texts):,} rows", seconds, f"{bare / seconds:.0%} of the engine's bare rate")
        show(
            f"`predict`, one text of {times * CHARACTERS / 1e6:g} MB",
            command("ulmfit", "predict", MODEL, "document.txt"),
        )


def main() -> None:
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL"):
        os.environ.pop(name, None)  # nothing of this belongs on the user's servers
    print("| What | Seconds | |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        show("`train` on the sample's 450 rows", command("ulmfit", "train", SAMPLE, "-o", "trained"))
        time_workspace()
        time_single_texts()
        time_large_inputs()


if __name__ == "__main__":
    main()
