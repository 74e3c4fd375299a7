"""What is kept of a registered model's data, so that a later model can be compared with it fairly. It holds no text."""

import pandas as pd

from tasks.data.stored import Prepared
from ulmfit.text.splits import row_hashes


def census(prepared: Prepared) -> pd.DataFrame:
    """Each row's split, the hash of its text, and its labels' names. A number has none."""
    task, parts = prepared.facts().task, []
    for split in ("train", "validation", "test", "unlabeled"):
        rows = prepared.rows(split)
        if "label" not in rows or task == "regression":
            labels = [list[str]()] * len(rows)
        else:
            labels = [sorted(label) if task == "multi" else [label] for label in rows["label"]]
        if len(rows):
            parts.append(pd.DataFrame({"split": split, "hash": row_hashes(rows), "labels": labels}))
    return pd.concat(parts, ignore_index=True)
