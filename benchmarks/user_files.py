"""`ulmfit train` with no settings on real users' files, beside the n-gram baseline. Every fifth row is held out."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import data_folder
from ulmfit.columns import Columns
from ulmfit.tables.labelled import read_labelled
from ulmfit.tables.reading import Reading

# Each file, with its text's and its label's column.
FILES = {
    "sms-spam": ("sms-spam/spam.csv", "v2", "v1"),
    "disaster-tweets": ("disaster-tweets/train.csv", "text", "target"),
    "unfair-tos": ("unfair-tos/ToS-100-cleaned.csv", "text", "label"),
    "waimai": ("waimai/waimai_10k.csv", "review", "label"),
    "bbc": ("bbc", "text", "label"),
    "news-category": ("news-category/Data_Train.xlsx", "STORY", "SECTION"),
    "goemotions": ("goemotions/dev.tsv", "1", "2"),
    "cooking": ("cooking/cooking.stackexchange.txt", "text", "label"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the splits, the models and the reports")
    parser.add_argument("names", nargs="*", default=list(FILES))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    ulmfit = Path(sys.executable).with_name("ulmfit")
    for name in arguments.names:
        file, text, label = FILES[name]
        table = Reading().open(data_folder() / "user-files" / file, [text, label])
        rows = read_labelled(table, Columns(text=(text,), label=(label,)), None).rows.rename(columns={"text0": "text"})
        model, train, test = (arguments.folder / f"{name}{ending}" for ending in ("", "-train.jsonl", "-test.jsonl"))
        for part, path in [(rows[rows.index % 5 > 0], train), (rows[rows.index % 5 == 0], test)]:
            part.to_json(path, orient="records", lines=True)
        print(f"\n== {name}", flush=True)
        started = time.perf_counter()
        subprocess.run([ulmfit, "train", train, "--test", test, "-o", model], check=True)
        print(f"Seconds: {time.perf_counter() - started:.0f}", flush=True)
        print(json.loads(subprocess.check_output([ulmfit, "evaluate", model, test, "--json"])), flush=True)


if __name__ == "__main__":
    main()
