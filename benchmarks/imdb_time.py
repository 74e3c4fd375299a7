"""IMDb from the shipped weights to a classifier, tokenizing included. The goal on an H100 is 94% within 80 seconds.

It trains one direction, with untuned settings. The test split is scored afterwards, off the clock.
"""

import argparse
import time

from benchmarks.common import announced_runtime, known_rows
from ulmfit import TextClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of each split's rows")
    parser.add_argument("--lm-epochs", type=float, default=4)
    parser.add_argument("--epochs", type=float, default=2)
    options = parser.parse_args()
    announced_runtime()

    def split(name: str) -> tuple[list[str], list[str]]:
        rows = known_rows("imdb", name).sample(frac=options.share, random_state=0)
        return rows["text0"].tolist(), rows["label"].tolist()

    train, (unlabeled, _), test = map(split, ("train", "unsupervised", "test"))
    model = TextClassifier(
        size="base",
        directions=["forward"],
        lm_epochs=options.lm_epochs,
        epochs=options.epochs,
        settings={"finetune_lm.batch_size": 256},
    )
    started = time.perf_counter()
    model.fit(*train, unlabeled=unlabeled)
    print(f"{time.perf_counter() - started:.0f} s; test accuracy {model.score(*test):.2%}")


if __name__ == "__main__":
    main()
