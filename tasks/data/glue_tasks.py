"""GLUE's nine tasks: where their data is, and how they are scored and submitted."""

from dataclasses import dataclass, replace
from typing import Any

from tasks.data.source import GlueTask, Source

NLI = ("entailment", "neutral", "contradiction")
ENTAILMENT = ("entailment", "not_entailment")
SENTENCES = ("sentence1", "sentence2")


@dataclass(frozen=True)
class Task:
    source: Source
    metrics: tuple[str, ...]  # the official ones; their mean is the task's score
    files: dict[str, str]  # the submission's file for each predicted split
    submits_numbers: bool  # a class's place in `source.classes`, where others submit its name


def _task(
    name: GlueTask, file: str, rows: tuple[int, int], *metrics: str, numbers: bool = True, **columns: Any
) -> Task:
    published = {"train": rows[0], "test": rows[1]}
    source = Source(
        test="validation",
        predict={"submission": "test"},
        index="idx",
        published_rows=published,
        glue_task=name,
        **columns,
    )
    return Task(source, metrics, {"submission": file}, numbers)


def _mnli() -> Task:
    task = _task(
        "mnli", "MNLI-m", (392_702, 9_815), "accuracy", numbers=False, text=("premise", "hypothesis"), classes=NLI
    )
    # Its model also predicts the diagnostic set, which is another configuration: so its path is that of all GLUE.
    source = replace(
        task.source,
        train="mnli/train",
        test="mnli/validation_matched",
        more_tests={"mismatched": "mnli/validation_mismatched"},
        predict={
            "submission": "mnli/test_matched",
            "submission-mismatched": "mnli/test_mismatched",
            "diagnostic": "ax/test",
        },
        published_rows={**task.source.published_rows, "mismatched": 9_832},
    )
    return replace(task, source=source, files={**task.files, "submission-mismatched": "MNLI-mm", "diagnostic": "AX"})


GLUE_TASKS: dict[str, Task] = {
    "cola": _task(
        "cola", "CoLA", (8_551, 1_043), "matthews", text=("sentence",), classes=("unacceptable", "acceptable")
    ),
    "sst2": _task("sst2", "SST-2", (67_349, 872), "accuracy", text=("sentence",), classes=("negative", "positive")),
    "mrpc": _task(
        "mrpc",
        "MRPC",
        (3_668, 408),
        "accuracy",
        "f1",
        text=SENTENCES,
        classes=("not_equivalent", "equivalent"),
        positive="equivalent",
    ),
    "stsb": _task(
        "stsb", "STS-B", (5_749, 1_500), "pearson", "spearman", numbers=False, text=SENTENCES, task="regression"
    ),
    "qqp": _task(
        "qqp",
        "QQP",
        (363_846, 40_430),
        "accuracy",
        "f1",
        text=("question1", "question2"),
        classes=("not_duplicate", "duplicate"),
        positive="duplicate",
    ),
    "mnli": _mnli(),
    "qnli": _task(
        "qnli", "QNLI", (104_743, 5_463), "accuracy", numbers=False, text=("question", "sentence"), classes=ENTAILMENT
    ),
    "rte": _task("rte", "RTE", (2_490, 277), "accuracy", numbers=False, text=SENTENCES, classes=ENTAILMENT),
    "wnli": _task("wnli", "WNLI", (635, 71), "accuracy", text=SENTENCES, classes=("not_entailment", "entailment")),
}
