"""`TextClassifier` and `TextRegressor`: the recipe behind scikit-learn's conventions."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ulmfit.arrays import class_labels, label_column, number_labels, text_names, text_rows
from ulmfit.classifier import Classifier
from ulmfit.classifier_tuning import ClassifierTuning
from ulmfit.columns import Origin
from ulmfit.errors import UserError
from ulmfit.hardware import this_machine
from ulmfit.labels import LabelSets, Named, Numbers
from ulmfit.metrics import membership, objects
from ulmfit.pretrained import Size
from ulmfit.recipe import Recipe
from ulmfit.settings import nested, override
from ulmfit.tables.labelled import Labelled, require_trainable
from ulmfit.task import Task, names_in
from ulmfit.text.splits import texts_of
from ulmfit.training.progress import show_progress


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: Classifier

    def __init__(
        self,
        *,
        size: Size | None = None,
        start: str | Path | None = None,
        epochs: float | str = "auto",
        lm_epochs: float | str = "auto",
        learning_rate: float = ClassifierTuning.learning_rate,
        batch_size: int = ClassifierTuning.batch_size,
        metric: str = "auto",
        directions: Sequence[str] = (),
        device: str = "auto",
        random_state: int | None = 0,
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.size, self.start, self.epochs, self.lm_epochs = size, start, epochs, lm_epochs
        self.learning_rate, self.batch_size, self.metric, self.directions = (
            learning_rate,
            batch_size,
            metric,
            directions,
        )
        self.device, self.random_state, self.settings, self.verbose = device, random_state, settings, verbose

    def save(self, folder: str | Path) -> None:
        """Writes the folder that `load` and the `ulmfit` command read."""
        check_is_fitted(self)
        self.model_.save(Path(folder))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags

    def _recipe(self) -> Recipe:
        seed = {"seed": self.random_state or 0}
        tuning = {name: getattr(self, name) for name in ("epochs", "learning_rate", "batch_size", "metric")}
        changes = {
            "directions": self.directions,
            "finetune_lm": {"epochs": self.lm_epochs} | seed,
            "finetune_classifier": tuning | seed,
        }
        recipe = override(Recipe(hardware=this_machine(self.device)), changes)
        for key, value in (self.settings or {}).items():
            recipe = override(recipe, nested(key, value))
        return recipe

    def _fit(self, texts: Any, task: Task, labels: np.ndarray, origin: dict[str, Any], unlabeled: Any) -> Self:
        recipe, rows = self._recipe(), text_rows(texts)
        if len(rows) != len(labels):
            raise UserError(f"There are {len(rows):,} rows of text, but {len(labels):,} labels.")
        names = text_names(texts, rows.shape[1])
        if shared := set(names) & set(origin.get("label", ())):
            raise UserError(f"The texts have the column {shared.pop()!r}, which is also the label. Leave it out.")
        usable = rows.assign(label=labels)[(rows != "").any(axis=1) & ~pd.isna(labels)]
        if len(usable) < len(rows):
            warnings.warn(f"Rows skipped for lack of a text or a label: {len(rows) - len(usable):,}.", stacklevel=3)
        source = Origin(text=names, **origin)
        require_trainable(Labelled(usable, task, source, len(rows), [], []), "The training data")
        more = usable[:0] if unlabeled is None else text_rows(unlabeled)
        # Training seeds torch, which must not make the caller's own random numbers repeat.
        with show_progress() if self.verbose else nullcontext(lambda _: None) as listener, torch.random.fork_rng([]):
            starts = recipe.starting_models(self.start, self.size)
            self.model_ = recipe.train(starts, task, *recipe.split(usable, task), more, source, listener).model
        return self

    def _estimates(self, texts: Any) -> np.ndarray:
        check_is_fitted(self)
        hardware = self._recipe().hardware
        rows = text_rows(texts, self.model_.origin)
        return self.model_.estimates_for(texts_of(rows), hardware.activate())


class TextClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts a class, or several labels, for a text or a pair of texts. docs/python.md has the parameters."""

    def fit(self, X: Any, y: Any, unlabeled: Any = None) -> Self:
        """`y` has for each row a class, a list of labels, or a row of a 0/1 matrix."""
        return self._fit(X, *class_labels(y), unlabeled)

    @property
    def classes_(self) -> np.ndarray:
        values = list(map(self.model_.origin.value, self._names()))
        return np.array(values, object if self.model_.origin.label_type == "text" else None)

    def predict(self, X: Any) -> np.ndarray:
        """In the form that `fit` was given."""
        estimates = self._estimates(X)
        decided, numbers = self.model_.labels.decide(estimates), self._places()
        if not isinstance(self.model_.labels, LabelSets):
            return np.asarray(self.classes_[[numbers[name] for name in decided]])
        if self._has_matrix():
            return np.asarray(membership(decided, numbers).toarray())
        return objects(sorted(map(self.model_.origin.value, row)) for row in decided)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated, with a column for each of `classes_`."""
        estimates, places = self._estimates(X), self._places()
        probabilities = np.zeros((len(estimates), len(places)))
        probabilities[:, [places[name] for name in self._labels().names]] = estimates
        return probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several labels, a row is right if all of them are."""
        check_is_fitted(self)
        if self._has_matrix():
            return float(super().score(X, y, sample_weight))
        # By name, so that the labels of a model from a CSV file match the same numbers read by pandas.
        actual, predicted = class_labels(y)[1], self.model_.labels.decide(self._estimates(X))
        right = [
            given is not None and set(names_in(given)) == set(names_in(found))
            for given, found in zip(actual, predicted, strict=True)
        ]
        return float(np.average(right, weights=sample_weight))

    def _labels(self) -> Named:
        assert isinstance(self.model_.labels, Named)
        return self.model_.labels

    def _has_matrix(self) -> bool:
        return isinstance(self.model_.labels, LabelSets) and len(self.model_.origin.label) > 1

    def _names(self) -> Sequence[str]:
        origin = self.model_.origin
        return origin.label if self._has_matrix() else sorted(self._labels().names, key=origin.value)

    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._names())}


class TextRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts a number for a text or a pair of texts. docs/python.md has the parameters."""

    def fit(self, X: Any, y: Any, unlabeled: Any = None) -> Self:
        return self._fit(X, "regression", number_labels(y), label_column(y), unlabeled)

    def predict(self, X: Any) -> np.ndarray:
        return self._estimates(X)[:, 0]


def load(folder: str | Path, device: str = "auto") -> TextClassifier | TextRegressor:
    """A model that `save`, `ulmfit train` or a workspace wrote."""
    model = Classifier.load(Path(folder))
    estimator = (TextRegressor if isinstance(model.labels, Numbers) else TextClassifier)(device=device)
    estimator.model_ = model
    return estimator
