"""The ULMFiT engine. It knows nothing of DVC, Prefect or MLflow.

The public names load on first use, because they bring torch with them and `ulmfit --help` must not wait for it.
"""

from typing import TYPE_CHECKING, Any

from ulmfit.errors import UserError

if TYPE_CHECKING:
    from ulmfit.estimators import TextClassifier, TextRegressor, load

__all__ = ["TextClassifier", "TextRegressor", "UserError", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ulmfit' has no attribute {name!r}")
    from ulmfit import estimators

    return getattr(estimators, name)
