"""The settings of what follows the DAG. No stage depends on them."""

import shlex
from dataclasses import dataclass
from typing import Annotated

from ulmfit.errors import UserError
from ulmfit.settings import About


@dataclass(frozen=True, kw_only=True)
class Promotion:
    automatic: Annotated[bool, About("false: a flow only registers and compares, and `ulmfit promote` promotes")] = True
    most_shrinkage: Annotated[
        float, About("of the champion's labelled rows, this share may be gone; 1 is any", at_least=0)
    ] = 0.2
    most_relabelled: Annotated[float, About("of its texts, this share may have other labels", at_least=0)] = 0.2
    command: Annotated[str, About("runs after each promotion, without a shell: to restart your server, say")] = ""

    def words(self) -> list[str]:
        try:
            return shlex.split(self.command)
        except ValueError as error:
            raise UserError(f"promotion.command cannot be split into words: {error}.") from error
