"""What a flow run leaves in Prefect: its stages, failures, scores and decisions, with links into MLflow."""

import re
import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from flows.promotion import Decision
from tasks.credentials import redacted
from tasks.layout import METRICS
from tasks.markdown import escaped, table
from tasks.summary import scores_table
from ulmfit.errors import UserError, explaining_os_errors
from ulmfit.files import read_json


class RunPage:
    def __init__(self) -> None:
        self.stages: dict[str, str] = {}
        self.failures: list[str] = []
        self._scores: dict[str, dict[str, object]] = {}
        self._decisions: list[str] = []

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            with explaining_os_errors():
                yield
        except Exception as error:  # whatever it is, the other targets go on, and the page is written
            message = redacted(str(error) if isinstance(error, UserError) else traceback.format_exc())
            if message not in self.failures:
                self.failures.append(message)

    def add_scores(self, target: str) -> None:
        self._scores[target] = read_json(METRICS / f"{target}.json")

    def add_decision(self, target: str, decision: Decision) -> None:
        self._decisions.append(f"- {escaped(f'{target}: {decision}')} In MLflow: {', '.join(decision.links)}.")

    def publish(self) -> None:
        sections = {
            "Failures": textwrap.indent("\n\n".join(self.failures), "    "),
            "Promotion": "\n".join(self._decisions),
            "Scores": scores_table(self._scores),
            "Stages": table(["Stage", "Outcome"], list(map(list, self.stages.items()))),
        }
        page = "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)
        create_markdown_artifact(page, key=f"ulmfit-{workspace_name()}")


def workspace_name() -> str:
    """In the few characters that Prefect takes everywhere."""
    return re.sub(r"[^a-z0-9]+", "-", Path.cwd().name.lower()).strip("-") or "workspace"
