"""A classifier as an MLflow model. MLflow stores this file and runs it to load the model, so nothing is pickled."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel  # type: ignore[attr-defined]


class ServedClassifier(PythonModel):
    def load_context(self, context: Any) -> None:
        # An installed ulmfit comes first. The stored copy serves where there is none.
        sys.path.append(context.artifacts["engine"])
        from ulmfit.answers import Answers
        from ulmfit.classifier import Classifier
        from ulmfit.hardware import this_machine

        self._answers = Answers(Classifier.load(Path(context.artifacts["classifier"])))
        self._runtime = this_machine().activate()

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        from ulmfit.arrays import text_rows
        from ulmfit.text.splits import texts_of

        model = self._answers.model
        estimates = model.estimates_for(texts_of(text_rows(model_input, model.origin)), self._runtime)
        return pd.DataFrame(self._answers.of(estimates).to_pydict())


set_model(ServedClassifier())
