"""Where a model's texts and labels stood in the user's table, and how the labels were written there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from ulmfit.errors import UserError
from ulmfit.settings import About

LabelType = Literal["text", "integer", "number", "boolean"]


@dataclass(frozen=True, kw_only=True)
class Columns:
    text: Annotated[tuple[str, ...], About("the text's column; two for pairs")] = ("text",)
    join: Annotated[bool, About("read several columns as one text")] = False
    label: Annotated[tuple[str, ...], About("the label's column, or a 0/1 column for each label")] = ("label",)
    separator: Annotated[str, About("between the labels in a cell; by default found in the cells")] = ""

    @property
    def texts(self) -> int:
        return 1 if self.join else len(self.text)

    def changed(self, text: Sequence[str] | None, label: Sequence[str] | None = None) -> Self:
        return replace(self, text=tuple(text or self.text), label=tuple(label or self.label))

    def require_sound(self, where: str = "") -> None:
        if not self.text or self.texts > 2:
            raise UserError(
                f"{where or '--'}text must name one column, or two for pairs. To read more as one text, use join."
            )
        if not self.label:
            raise UserError(f"{where}label must name a column.")


@dataclass(frozen=True, kw_only=True)
class Origin(Columns):
    """Stored with a model, so that it finds its columns in new files and answers in the user's own terms."""

    label_type: Annotated[LabelType, About("of the classes' names")] = "text"

    def value(self, name: str) -> Any:
        """A class's name as the user gave it."""
        if self.label_type == "boolean":
            return name == "true"
        return {"text": str, "integer": int, "number": float}[self.label_type](name)
