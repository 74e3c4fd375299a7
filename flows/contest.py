"""Whether a new classifier may take the champion's place."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tasks.promotion import Promotion
from ulmfit.classifier import Classifier
from ulmfit.evaluation import Evaluation
from ulmfit.hardware import Runtime
from ulmfit.metrics import merit
from ulmfit.text.splits import row_hashes

# A smaller class may halve by chance.
LARGE_CLASS, LEAST_CLASS_SHARE = 20, 0.5


@dataclass(frozen=True)
class Entrant:
    model: Classifier
    census: pd.DataFrame  # of the data that it came from

    def labelled(self) -> pd.DataFrame:
        return self.census[self.census["split"] != "unlabeled"]

    def seen(self) -> pd.Series:
        return self.census["hash"][self.census["split"] != "test"]

    def class_sizes(self) -> Counter[str]:
        return Counter(name for names in self.labelled()["labels"] for name in names)

    def labels_by_text(self) -> dict[float, set[tuple[str, ...]]]:
        found: dict[float, set[tuple[str, ...]]] = {}
        for text, names in self.labelled()[["hash", "labels"]].itertuples(index=False):
            found.setdefault(text, set()).add(tuple(names))
        return found


def contest(
    challenger: Entrant, champion: Entrant, test: pd.DataFrame, settings: Promotion, runtime: Runtime
) -> tuple[bool, str]:
    """Whether the challenger wins, and why."""
    if objection := _objection(challenger, champion, settings):
        return False, objection
    rows, metric = test[~np.isin(row_hashes(test), [*challenger.seen(), *champion.seen()])], challenger.model.metric
    if rows.empty:
        return False, "There is no test row that neither it nor the champion was trained on."
    ours, theirs = (Evaluation.of(entrant.model, rows, runtime).scores() for entrant in (challenger, champion))
    return merit(ours, metric) >= merit(theirs, metric), (
        f"On {len(rows):,} test rows that neither was trained on, "
        f"its {metric} is {ours[metric]:.4f} and the earlier champion's {theirs[metric]:.4f}."
    )


def _objection(challenger: Entrant, champion: Entrant, settings: Promotion) -> str:
    """Damage to an export is in its test rows too, so no score would show it."""
    models = (challenger.model, champion.model)
    if len({(model.labels.task, model.origin.text, model.origin.join) for model in models}) > 1:
        return "Its task or its text columns differ from the champion's."
    if lost := set(champion.model.labels.names) - set(challenger.model.labels.names):
        return f"It lacks {len(lost):,} of the champion's labels, such as {min(lost)!r}."
    now, before = len(challenger.labelled()), len(champion.labelled())
    if now < (1 - settings.most_shrinkage) * before:
        return f"Its data has {now:,} labelled rows, where the champion's had {before:,}."
    sizes = challenger.class_sizes()
    for name, size in champion.class_sizes().most_common():
        if size >= LARGE_CLASS and sizes[name] < min(LEAST_CLASS_SHARE, 1 - settings.most_shrinkage) * size:
            return f"Its data has {sizes[name]:,} rows labelled {name!r}, where the champion's had {size:,}."
    new, old = challenger.labels_by_text(), champion.labels_by_text()
    common = new.keys() & old.keys()
    if (changed := sum(new[text].isdisjoint(old[text]) for text in common)) > settings.most_relabelled * len(common):
        return f"Of {len(common):,} texts that were in the champion's data too, {changed:,} have other labels now."
    return ""
