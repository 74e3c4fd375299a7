"""The data sets that are known by name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasks.data.glue_tasks import GLUE_TASKS
from tasks.data.source import Source


@dataclass(frozen=True)
class HubSet:
    id: str
    config: str | None = None
    revision: str = "main"

    def folder_in(self, mirror: Path) -> Path:
        return mirror / self.id / (self.config or "")


def _source(train: int, test: int, classes: str, **columns: Any) -> Source:
    return Source(test="test", published_rows={"train": train, "test": test}, classes=tuple(classes.split()), **columns)


WIKITEXT_103 = HubSet("Salesforce/wikitext", "wikitext-103-raw-v1")

_DBPEDIA = (
    "company school artist athlete office_holder transport building "
    "natural_place village animal plant album film written_work"
)

PAPER_SETS = {
    "imdb": (
        HubSet("stanfordnlp/imdb"),
        _source(25_000, 25_000, "negative positive", markup="html", unlabeled=("unsupervised",)),
    ),
    "trec": (
        HubSet("CogComp/trec", revision="refs/convert/parquet"),  # its main branch holds only a loading script
        _source(5_452, 500, "ABBR ENTY DESC HUM LOC NUM", label=("coarse_label",)),
    ),
    "ag": (HubSet("fancyzhx/ag_news"), _source(120_000, 7_600, "world sports business sci_tech", markup="escaped")),
    "dbpedia": (
        HubSet("fancyzhx/dbpedia_14"),
        _source(560_000, 70_000, _DBPEDIA, text=("title", "content"), join=True),
    ),
    "yelp-bi": (HubSet("fancyzhx/yelp_polarity"), _source(560_000, 38_000, "negative positive", markup="escaped")),
    "yelp-full": (HubSet("Yelp/yelp_review_full"), _source(650_000, 50_000, "1 2 3 4 5", markup="escaped")),
}

KNOWN_TARGETS = PAPER_SETS | {
    name: (HubSet("nyu-mll/glue", None if "/" in task.source.train else name), task.source)
    for name, task in GLUE_TASKS.items()
}
GROUPS = {"paper": list(PAPER_SETS), "glue": list(GLUE_TASKS)}
