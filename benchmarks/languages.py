"""The defaults on small sets in other languages, with many classes, beside the n-gram baseline. It prints a table.

The texts are from Debian's packages: a saying's class is its collection, and a LibreOffice message's is its module.
"""

import argparse
import re
import time
from collections.abc import Iterator
from gettext import GNUTranslations
from pathlib import Path

import pandas as pd

from benchmarks.common import announced_runtime
from ulmfit import TextClassifier
from ulmfit.baseline import ngram_predictions
from ulmfit.evaluation import Evaluation
from ulmfit.labels import learn_labels
from ulmfit.metrics import class_scores

SCORED_ROWS = 2000
CHARACTERS = 15, 400
FEWEST_CLASS_ROWS, MOST_CLASS_ROWS = 40, 1200


def sayings(root: Path, language: str) -> Iterator[tuple[str, str]]:
    for index in sorted((root / "usr/share/games/fortunes" / language).glob("*.dat")):
        for saying in re.split(r"\n%\s*\n", index.with_suffix("").read_text("utf-8", "replace")):
            yield re.sub(r"(?s)\n\s+-- .*", "", saying), index.stem  # less its author


def messages(root: Path, language: str) -> Iterator[tuple[str, str]]:
    for module in sorted((root / "usr/lib/libreoffice/program/resource" / language).rglob("*.mo")):
        with module.open("rb") as file:
            catalog = vars(GNUTranslations(file))["_catalog"]
        yield from ((re.sub("[~_]", "", text), module.stem) for key, text in catalog.items() if key)  # less shortcuts


def shuffled_rows(root: Path, package: str) -> pd.DataFrame:
    read = sayings if package.startswith("fortunes") else messages
    found = [(" ".join(text.split()), label) for text, label in read(root, package.rpartition("-")[2])]
    rows = pd.DataFrame(found, columns=["text0", "label"]).drop_duplicates("text0", keep=False)
    rows = rows[rows["text0"].str.len().between(*CHARACTERS)]
    rows = rows.sample(frac=1, random_state=0).groupby("label").head(MOST_CLASS_ROWS)
    return rows[rows.groupby("label")["label"].transform("size") >= FEWEST_CLASS_ROWS].sample(frac=1, random_state=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="where the packages are installed or unpacked")
    parser.add_argument("packages", nargs="+", help="such as fortunes-es or libreoffice-l10n-ko")
    parser.add_argument("--rows", type=int, default=800, help="to train on, with the validation rows")
    options = parser.parse_args()
    runtime = announced_runtime()
    print("| Package | Classes | Accuracy | Macro-F1 | Calibration error | Minutes |", "|---" * 6 + "|", sep="\n")
    for package in options.packages:
        rows, started = shuffled_rows(options.root, package), time.perf_counter()
        scored, train = rows[:SCORED_ROWS], rows[SCORED_ROWS:][: options.rows]
        model = TextClassifier(size="small").fit(train["text0"], train["label"]).model_
        minutes, ours = (time.perf_counter() - started) / 60, Evaluation.of(model, scored, runtime).scores()
        predicted = ngram_predictions(learn_labels("single", train["label"].to_numpy()), train, scored)
        assert predicted is not None
        theirs = class_scores(scored["label"].to_numpy(), predicted)
        cells = [f"{100 * ours[metric]:.1f} / {100 * theirs[metric]:.1f}" for metric in ("accuracy", "macro_f1")]
        cells += [f"{100 * ours['calibration_error']:.1f}", f"{minutes:.0f}"]
        print(f"| {package} | {model.labels.outputs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
