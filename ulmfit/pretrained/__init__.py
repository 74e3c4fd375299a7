"""The shipped language models. Each size is an ordinary language model's folder; README.md is their model card."""

from pathlib import Path
from typing import Literal

Size = Literal["small", "base"]


def shipped(size: Size) -> Path:
    return Path(__file__).parent / size
