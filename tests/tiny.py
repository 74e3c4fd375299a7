"""A tiny model and made-up text. It needs nothing but the engine, so the GPU tests use it too."""

import functools
import random
import string

import numpy as np
import pandas as pd
import torch

from ulmfit.classifier_tuning import Examples
from ulmfit.hardware import Runtime
from ulmfit.language_model import LanguageModel
from ulmfit.nn.encoder import Architecture
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import TokenizerTraining, train_tokenizer

CPU = Runtime(torch.device("cpu"), torch.float32)
ARCHITECTURE = Architecture(width=16, hidden=24)
TOPICS = {"fruit": ["apple", "pear", "plum", "cherry"], "tool": ["hammer", "saw", "drill", "chisel"]}
FILLERS = ["the", "a", "old", "new", "one", "that"]


def rows(count, seed=0):
    """Texts and labels. One word in each text gives its label away."""
    chance = random.Random(seed)
    labels = [list(TOPICS)[number % 2] for number in range(count)]
    words = [[chance.choice(TOPICS[label]), *chance.choices(FILLERS, k=chance.randint(2, 8))] for label in labels]
    return [" ".join(chance.sample(text, len(text))) for text in words], labels


@functools.cache
def tokenizer():
    return train_tokenizer(rows(300)[0], TokenizerTraining(vocabulary_size=400))


def documents(texts):
    return Documents.encode(list(texts), tokenizer())


def examples(labels, *columns):
    return Examples([documents(texts) for texts in columns], np.array(labels, dtype=object))


def language_model(direction="forward", architecture=ARCHITECTURE):
    return LanguageModel.random(tokenizer(), direction, architecture, seed=0)


def table(count, seed=0):
    texts, labels = rows(count, seed)
    return pd.DataFrame({"text": texts, "label": labels})


def noise(count):
    """Rows whose labels can only be learnt by heart."""
    chance = random.Random(0)
    texts = ["".join(chance.choices(string.ascii_lowercase, k=200)) for _ in range(count)]
    return pd.DataFrame({"text": texts, "label": chance.choices(list(TOPICS), k=count)})


def ignore(report):
    """A listener."""
