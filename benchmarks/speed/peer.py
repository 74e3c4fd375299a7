"""fastai's side, through its own loaders and `Learner`. Each function returns a job that makes one pass."""

from typing import Any

import numpy as np
import torch
from fastai.text import all as fastai

from benchmarks.speed.ours import Job
from benchmarks.speed.work import WINDOW, WORDS, Rows, tokenizer


def language_training(ids: np.ndarray, device: torch.device, precision: str) -> Job:
    loader = fastai.LMDataLoader(fastai.L((torch.tensor(row),) for row in ids), bs=len(ids), seq_len=WINDOW)
    loaders = _loaders(loader, list(map(str, range(WORDS))), device)
    learner = _ready(fastai.language_model_learner(loaders, fastai.AWD_LSTM, pretrained=False), device, precision)
    return lambda: learner.fit_one_cycle(1, 1e-3)


def classifier_training(rows: Rows, batch_size: int, device: torch.device, precision: str) -> Job:
    learner = _classifier(rows, batch_size, device, precision, shuffle=True)
    return lambda: learner.fit_one_cycle(1, 1e-3)


def prediction(rows: Rows, batch_size: int, device: torch.device, precision: str) -> Job:
    learner = _classifier(rows, batch_size, device, precision, shuffle=False)
    return lambda: learner.get_preds(dl=learner.dls.train)


def single_predictions(rows: Rows, device: torch.device) -> Job:
    """By the bare model, which spares fastai the loader that its `predict` builds for each text."""
    model = _classifier(rows, 1, device, "fp32", shuffle=False).model.eval()
    texts = [torch.tensor(ids, device=device)[None] for ids in rows.ids()]
    return torch.no_grad()(lambda: [model(text)[0].softmax(1).cpu() for text in texts])


def _classifier(rows: Rows, batch_size: int, device: torch.device, precision: str, *, shuffle: bool) -> Any:
    names, numbers = np.unique(rows.labels, return_inverse=True)
    items = [(fastai.TensorText(ids), torch.tensor(number)) for ids, number in zip(rows.ids(), numbers, strict=True)]
    loader = fastai.SortedDL(
        items,
        bs=batch_size,
        shuffle=shuffle,
        res=rows.documents.lengths().tolist(),
        before_batch=fastai.Pad_Chunk(),
        num_workers=0,
    )
    loaders = _loaders(loader, fastai.L([list(map(str, range(len(tokenizer())))), list(names)]), device)
    learner = fastai.text_classifier_learner(
        loaders, fastai.AWD_LSTM, pretrained=False, n_out=len(names), loss_func=fastai.CrossEntropyLossFlat()
    )
    return _ready(learner, device, precision)


def _loaders(train: Any, vocabulary: Any, device: torch.device) -> Any:
    loaders = fastai.DataLoaders(train, fastai.TfmdDL([], bs=None, num_workers=0), device=device)
    loaders.vocab = vocabulary
    return loaders


def _ready(learner: Any, device: torch.device, precision: str) -> Any:
    learner.model.to(device)
    learner.remove_cb(fastai.ProgressCallback).logger = fastai.noop
    return learner if precision == "fp32" else getattr(learner, f"to_{precision}")()
