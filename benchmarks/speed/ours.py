"""ulmfit's side. Each function returns a job that makes one pass over its data."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed.work import HEAD_WIDTH, SPAN, WINDOW, WORDS, Rows, tokenizer
from ulmfit.classifier import Classifier
from ulmfit.classifier_tuning import ClassifierTuning, Examples, finetune_classifier
from ulmfit.export import GRAPH, export
from ulmfit.hardware import Runtime
from ulmfit.language_model import LanguageModel, LanguageTuning
from ulmfit.nn.classifier_network import Head
from ulmfit.nn.encoder import Architecture
from ulmfit.nn.language_network import LanguageNetwork
from ulmfit.pretrained import shipped
from ulmfit.text.batches import Texts
from ulmfit.text.documents import Documents
from ulmfit.training.reports import Listener, Report

type Job = Callable[[], object]
LEAD = 0.15  # of an epoch
# Rows of like length, a batch to each thread, as the export's users are told.
SHORT_TEXT, SHORT_ROWS, LONG_ROWS = 100, 16, 6


class Steady(NamedTuple):
    """Training's tokens and seconds once it has warmed up. Each run builds its optimizer and graphs anew."""

    tokens: int
    seconds: float
    all_tokens: int


def _after_lead(train: Callable[[float, Listener], object], lead: float) -> Steady:
    """Trains for `lead` epochs, and one more that counts."""
    reports = list[Report]()
    train(1 + lead, reports.append)
    first, last = next(each for each in reports if each.step >= each.steps * lead / (1 + lead)), reports[-1]
    return Steady(last.tokens - first.tokens, last.seconds - first.seconds, last.tokens)


def language_training(ids: np.ndarray, runtime: Runtime) -> Job:
    model = LanguageModel(LanguageNetwork(WORDS, Architecture()), tokenizer(), "forward")
    train = Documents(ids.ravel(), np.arange(len(ids) + 1) * ids.shape[1], 0, model.tokenizer.fingerprint)
    settings = LanguageTuning(batch_size=len(ids), window=WINDOW, learning_rate=1e-3, unfreezing="all", fewest_steps=1)

    def fit(epochs: float, listener: Listener) -> None:
        model.fit(train, Documents.encode([], model.tokenizer), replace(settings, epochs=epochs), runtime, listener)

    return lambda: _after_lead(fit, LEAD)


def classifier_training(rows: Rows, batch_size: int, runtime: Runtime) -> Job:
    # A GPU records a graph for each length of batch, and needs an epoch to meet them all.
    lead = 1 if runtime.device.type == "cuda" else LEAD
    return lambda: _after_lead(partial(_classifier, rows, batch_size, runtime), lead)


def _classifier(rows: Rows, batch_size: int, runtime: Runtime, epochs: float, listener: Listener) -> Classifier:
    start = LanguageModel.load(shipped("base"), "forward")
    settings = ClassifierTuning(
        epochs=epochs,
        batch_size=batch_size,
        fewest_steps=1,
        unfreezing="all",
        adversarial=0,
        ngrams=False,
        token_budget=batch_size * SPAN,
        head=Head(width=HEAD_WIDTH, span=SPAN),
    )
    train = Examples([rows.documents], rows.labels)
    nothing = Examples([Documents.encode([], start.tokenizer)], rows.labels[:0])
    return finetune_classifier([start], "single", train, nothing, settings, runtime, listener).model


def prediction(rows: Rows, runtime: Runtime, *, singly: bool) -> Job:
    model, whole = _classifier(rows, 1, runtime, 0, print), rows.documents
    parts = [Documents(ids, np.array([0, len(ids)]), 0, whole.tokenizer) for ids in rows.ids()] if singly else [whole]
    return lambda: [model.estimates([documents], runtime) for documents in parts]


def exported_prediction(rows: Rows, runtime: Runtime, threads: int, *, singly: bool) -> Job:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads if singly else 1
    with tempfile.TemporaryDirectory() as scratch:
        export(_classifier(rows, 1, runtime, 0, print), Path(scratch))
        session = onnxruntime.InferenceSession(Path(scratch, GRAPH), options)
    lengths = rows.documents.lengths()
    size = 1 if singly else SHORT_ROWS if lengths.mean() < SHORT_TEXT else LONG_ROWS

    def predict(batch: np.ndarray) -> None:
        ids = Texts(rows.documents, batch, "forward").span(0, int(lengths[batch].max()))
        session.run(None, {"ids": ids.numpy().T.copy()})

    def predict_all() -> None:
        with ThreadPoolExecutor(1 if singly else threads) as pool:
            list(pool.map(predict, np.split(np.argsort(-lengths), range(size, len(lengths), size))))

    return predict_all
