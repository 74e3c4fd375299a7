"""Stage `summary`: all scores on one page. It reads the listed targets, because a removed one leaves its files."""

from collections.abc import Iterator
from typing import Any

from tasks.layout import METRICS, RESULTS
from tasks.markdown import table
from tasks.stage import Stage
from ulmfit.files import read_json

SHOWN = ("accuracy", "f1", "micro_f1", "macro_f1", "matthews", "pearson", "spearman")
CAVEATS = ("sampled", "few_labels", "skipped", "note")


def run(stage: Stage) -> None:
    pretraining = {name: read_json(METRICS / "pretrain" / f"{name}.json") for name in stage.params["directions"]}
    targets = {name: read_json(METRICS / f"{name}.json") for name in sorted(stage.params["targets"])}
    sections = {
        "Pretraining": table(
            ["Direction", "Split", "Loss", "Unigram loss", "Perplexity", "Bits per byte"],
            list(_pretraining_rows(pretraining)),
        ),
        "Targets": scores_table(targets),
        "GLUE, dev sets": _glue(read_json(RESULTS / "glue.json")),
    }
    page = "# Results\n" + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items() if text)
    (RESULTS / "summary.md").write_bytes(page.encode())
    print(page)


def scores_table(targets: dict[str, dict[str, Any]]) -> str:
    return table(["Target", "Test rows", "Scores, in %", "Notes"], list(_target_rows(targets)))


def _pretraining_rows(directions: dict[str, dict[str, float]]) -> Iterator[list[str]]:
    for direction, scores in directions.items():
        for split in ("validation", "test"):
            if f"{split}_loss" in scores:
                names = ("loss", "unigram_loss", "perplexity", "bits_per_byte")
                yield [direction, split, *(f"{scores[f'{split}_{name}']:.3f}" for name in names)]


def _target_rows(targets: dict[str, dict[str, Any]]) -> Iterator[list[str]]:
    for target, metrics in targets.items():
        notes = " ".join(metrics[name] for name in CAVEATS if name in metrics)
        more_tests = {f"{target} ({name})": scores for name, scores in metrics.items() if isinstance(scores, dict)}
        for name, scores in ({target: metrics} | more_tests).items():
            yield [
                name,
                f"{scores['rows']:,}",
                ", ".join(f"{key} {100 * scores[key]:.1f}" for key in SHOWN if key in scores),
                notes,
            ]


def _glue(results: dict[str, Any]) -> str:
    mark = " (sampled)" if "sampled" in results["notes"] else ""
    rows = [
        [
            task + " (sampled)" * (task in results["sampled"]),
            f"{results[task]:.1f}",
            ", ".join(f"{name} {value:.1f}" for name, value in official.items()),
        ]
        for task, official in results["details"].items()
    ]
    if "wnli_majority" in results:
        rows.append(["wnli, majority class", f"{results['wnli_majority']:.1f}", ""])
    if "score" in results:
        rows.append([f"overall{mark}", f"{results['score']:.1f}", ""])
    return "\n\n".join([table(["Task", "Score", "Official metrics"], rows), *results["notes"].values()]) if rows else ""
