"""A study's results as a table: each measure's mean and spread over the seeds, beside the paper's figure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flows.ablation.measures import MEASURES, Finished, error_meaning
from flows.ablation.study import Study
from flows.ablation.trials import LABELS, Trial, changed_kinds
from tasks.markdown import escaped, table
from tasks.summary import CAVEATS


class Result(NamedTuple):
    trial: Trial
    stages: list[Finished]  # none, if it failed
    values: dict[str, float]


class Row(NamedTuple):
    variant: str
    point: Any
    paper: float
    results: list[Result]

    def values(self, measure: str) -> np.ndarray:
        values = (result.values.get(measure, math.nan) for result in self.results)
        return np.array([value for value in values if not math.isnan(value)])

    def mean(self, measure: str) -> float:
        return float(values.mean()) if len(values := self.values(measure)) else math.nan

    def spread(self, measure: str) -> float:
        """The sample's standard deviation."""
        return float(values.std(ddof=1)) if len(values := self.values(measure)) > 1 else math.nan


@dataclass(frozen=True)
class Comparison:
    study: Study
    target: str
    results: list[Result]

    @property
    def title(self) -> str:
        return f"{self.study.name} on {self.target}"

    @property
    def axis_title(self) -> str:
        return "Labels" if self.study.axis == LABELS else self.study.axis

    def rows(self) -> list[Row]:
        rows: list[Row] = []
        for result in self.results:
            trial = result.trial
            if trial.seed == 0:
                paper = self.study.paper.get(trial.variant, {}).get(self.target, math.nan)
                rows.append(Row(trial.variant, trial.point, paper, []))
            rows[-1].results.append(result)
        return rows

    def measures(self) -> list[str]:
        """Those that the study shows, less any that no trial has."""
        return [measure for measure in self.study.show if any(len(row.values(measure)) for row in self.rows())]

    def markdown(self) -> str:
        return f"## {escaped(self.title)}\n\n{self.table()}\n\n{self.notes()}\n"

    def table(self) -> str:
        cells = [self._cells(row) for row in self.rows()]
        filled = [title for title in cells[0] if any(row[title] for row in cells)]
        return table(filled, [[row[title] for title in filled] for row in cells])

    def notes(self) -> str:
        return escaped(" ".join(dict.fromkeys(self._notes())))

    def _cells(self, row: Row) -> dict[str, str]:
        cells = {"Variant": row.variant, self.axis_title: "" if row.point is None else str(row.point)}
        cells["Paper"] = "" if math.isnan(row.paper) else f"{row.paper:.2f}"
        for measure in self.measures():
            (title, form), mean, spread = MEASURES[measure], row.mean(measure), row.spread(measure)
            cells[title] = "" if math.isnan(mean) else f"{mean:{form}}"
            if spread > 0 or (spread == 0 and measure.endswith("error")):
                cells[title] += f" ± {spread:{form}}"
        failed = sum(not result.stages for result in row.results)
        return cells | {"Failed": f"{failed} of {len(row.results)}" if failed else ""}

    def _notes(self) -> Iterator[str]:
        seeds, stages = len(self.rows()[0].results), [stage for result in self.results for stage in result.stages]
        yield self.study.about.strip()
        yield f"Mean ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed."
        yield from (error_meaning(stage.metrics["metric"]) for stage in stages if stage.kind == "finetune_classifier")
        if "validation_error" in self.measures():
            yield "The validation rows also choose the epoch, which flatters their error."
        if "seconds" in self.measures():
            yield f"Seconds are of training in {', '.join(changed_kinds(self.study))}."
        if tokens := max((stage.metrics["tokens"] for stage in stages if stage.kind == "pretrain"), default=0):
            yield f"Pretraining read up to {tokens:,.0f} tokens."
        # Where the number of labels varies, each row gives its own.
        caveats = [name for name in CAVEATS if name != "few_labels" or self.study.axis != LABELS]
        yield from (stage.metrics[name] for stage in stages for name in caveats if name in stage.metrics)
        yield from self._without_effect()

    def _without_effect(self) -> Iterator[str]:
        """A change that never came into play would look like one that is worth nothing."""
        first_with = dict[str, str]()
        for trial, stages, _ in self.results:
            if stages and (first := first_with.setdefault(stages[-1].fingerprint, trial.variant)) != trial.variant:
                yield f"{trial.variant} gave the very same model as {first}."
            yield from (
                f"{trial.name}: averaging never began in {stage.kind}."
                for stage in stages
                if 0 in stage.logged("averaged")
            )
