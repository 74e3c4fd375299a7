"""The shipped language models. Each size is an ordinary language model's folder; README.md is their model card."""

from pathlib import Path
from typing import Literal, cast, get_args

from ulmfit.errors import UserError

Size = Literal["small", "base"]


def shipped(size: Size) -> Path:
    return Path(__file__).parent / size


def find_language_model(name: Path | str) -> Path:
    """A language model's folder, or else the shipped one of that size."""
    if isinstance(name, Path) and name.is_dir():
        return name
    if str(name) in get_args(Size):
        return shipped(cast("Size", str(name)))
    if not Path(name).is_dir():
        raise UserError(f"{name} is not a folder. Name a language model's folder, or small or base.")
    return Path(name)
