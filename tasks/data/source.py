"""How `params.yaml` describes a target's data and the pretraining corpus."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from ulmfit.columns import Columns
from ulmfit.settings import About
from ulmfit.tables.reading import Reading
from ulmfit.task import Task
from ulmfit.text.splits import Validation

GlueTask = Literal["none", "cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"]
Markup = Literal["none", "html", "escaped"]

PATH = "a file, a folder with a file for each split, or a .hub file that names a Hugging Face data set"


@dataclass(frozen=True, kw_only=True)
class Source(Validation, Reading, Columns):
    path: Annotated[str, About(PATH)] = ""
    markup: Annotated[Markup, About("to undo. html: <br /> tags; escaped: backslashes")] = "none"
    task: Annotated[Task, About("one class for each row, several labels, or a number")] = "single"
    classes: Annotated[tuple[str, ...], About("names for labels stored as 0, 1, ...; -1 is then no label")] = ()
    positive: Annotated[str, About("the class whose F1 is reported as f1")] = ""
    train: Annotated[str, About("the training split")] = "train"
    test: Annotated[str, About("the scored split; by default the one named test, or else test_share of the rows")] = ""
    more_tests: Annotated[dict[str, str], About("further scored splits, by the name to report them under")] = field(
        default_factory=dict
    )
    unlabeled: Annotated[tuple[str, ...], About("splits with more text for the language model")] = ()
    predict: Annotated[dict[str, str], About("splits to predict where they exist, by name")] = field(
        default_factory=dict
    )
    index: Annotated[str, About("the column that numbers those splits' rows")] = ""
    test_share: Annotated[float, About("of the rows, where there is no test split", above=0, below=1)] = 0.2
    most_labels: Annotated[int, About("only so many training rows keep their labels", at_least=2)] = 10**12
    spare_text: Annotated[bool, About("the language model still reads the other rows")] = True
    seed: Annotated[int, About("chooses the rows that keep their labels", at_least=0, below=2**63)] = 0
    published_rows: Annotated[dict[str, int], About("for train, test and more_tests: fewer rows mark a sample")] = (
        field(default_factory=dict)
    )
    glue_task: Annotated[GlueTask, About("which of GLUE's tasks this is")] = "none"
    note: Annotated[str, About("shown beside the scores")] = ""


@dataclass(frozen=True, kw_only=True)
class Corpus:
    path: Annotated[str, About(PATH)] = ""
    text: Annotated[str, About("the text's column, in tables")] = "text"
    layout: Annotated[
        Literal["documents", "wikitext", "wikitext_verbatim"],
        About("a row is one of the documents, or a line of wikitext; wikitext_verbatim leaves it uncleaned"),
    ] = "documents"
    validation_share: Annotated[
        float, About("of the documents, where there is no validation split", at_least=0, below=1)
    ] = 0.02
