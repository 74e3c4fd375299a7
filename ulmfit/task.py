"""What is to be predicted. This stands apart from `labels`, so that naming a task does not load torch."""

from collections.abc import Sequence
from typing import Literal

Task = Literal["single", "multi", "regression"]


def names_in(label: str | Sequence[str]) -> Sequence[str]:
    """A row's class, or its several labels."""
    return [label] if isinstance(label, str) else label
