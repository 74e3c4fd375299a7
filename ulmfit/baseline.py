"""What a user would try first, as a yardstick: TF-IDF over n-grams, under a linear model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from ulmfit.labels import Labels, LabelSets, Numbers
from ulmfit.metrics import membership, objects
from ulmfit.text.splits import texts_of

# It fits a model for each label, and must not take longer than the training that it is shown beside.
MOST_LABELS_WITH_CHARACTERS = 50
MOST_WORK = 2e9  # characters of training text, times labels
MOST_CHARACTERS = 20e6  # its matrices take over 100 bytes for each


def ngram_predictions(labels: Labels, train: pd.DataFrame, scored: pd.DataFrame) -> np.ndarray | None:
    """None where there is too much text for it, or nothing that it can count."""
    characters = sum(len(text) for column in texts_of(train) for text in column)
    if characters > MOST_CHARACTERS or characters * labels.outputs > MOST_WORK:
        return None
    kinds: list[dict[str, Any]] = [{"ngram_range": (1, 2)}]
    if labels.outputs <= MOST_LABELS_WITH_CHARACTERS or np.mean([" " in text for text in train["text0"]]) < 0.5:
        kinds.append({"analyzer": "char_wb", "ngram_range": (1, 4), "min_df": 2})
    known, new = [], []
    for seen, unseen in zip(texts_of(train), texts_of(scored), strict=True):
        for kind in kinds:
            vectorizer = TfidfVectorizer(sublinear_tf=True, **kind)
            try:
                known.append(vectorizer.fit_transform(seen))
            except ValueError:  # no n-grams of this kind
                continue
            new.append(vectorizer.transform(unseen))
    if not known:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of convergence, which the user can do nothing about
        return _fitted(labels, sparse.hstack(known).tocsr(), train["label"].to_numpy(), sparse.hstack(new).tocsr())


def _fitted(labels: Labels, known: Any, answers: np.ndarray, new: Any) -> np.ndarray:
    if isinstance(labels, Numbers):
        return np.asarray(Ridge().fit(known, answers).predict(new))
    # One label at a time, so that the weights of thousands are never held together.
    margins = np.ones((new.shape[0], labels.outputs))
    given = membership(answers, labels.numbers).tocsc()
    for number in np.flatnonzero(np.array(labels.counts) < len(answers)):
        model = LinearSVC(C=0.5, random_state=0).fit(known, given[:, [number]].toarray()[:, 0])
        margins[:, number] = model.decision_function(new)
    if isinstance(labels, LabelSets):
        plain = LabelSets(labels.names, labels.counts, labels.rows, at_least_one=labels.at_least_one)
        return plain.decide(0.5 + margins / 2)
    return np.asarray(objects(labels.names)[margins.argmax(1)])
