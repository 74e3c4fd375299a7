"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ulmfit import pretrained, task

if TYPE_CHECKING:
    from ulmfit.commands.train import Data

DATA = "Data"

Text = Annotated[
    list[str] | None,
    typer.Option(
        "--text", metavar="COL", help="The text's column, by name or number. Twice for a pair.", rich_help_panel=DATA
    ),
]
Join = Annotated[bool, typer.Option("--join", help="Read the --text columns as one text.", rich_help_panel=DATA)]
Label = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="COL", help="The label's column. Repeat it for 0/1 columns.", rich_help_panel=DATA),
]
Task = Annotated[
    task.Task | None,
    typer.Option(
        "--task", help="One class, several labels or a number. By default the labels show it.", rich_help_panel=DATA
    ),
]
Separator = Annotated[
    str,
    typer.Option(
        "--separator", metavar="MARK", help="Between the labels in a cell.", show_default=False, rich_help_panel=DATA
    ),
]
Test = Annotated[
    Path | None,
    typer.Option("--test", metavar="FILE", help="Labelled rows to score, and not to train on.", rich_help_panel=DATA),
]
Unlabeled = Annotated[
    Path | None,
    typer.Option("--unlabeled", metavar="FILE", help="More text to learn from, without labels.", rich_help_panel=DATA),
]
Sheet = Annotated[
    str, typer.Option("--sheet", metavar="NAME", help="Of a spreadsheet.", show_default=False, rich_help_panel=DATA)
]
Encoding = Annotated[
    str,
    typer.Option(
        "--encoding", metavar="NAME", help="By default it is detected.", show_default=False, rich_help_panel=DATA
    ),
]

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's folder or, in a workspace, TARGET@champion or TARGET@VERSION.")
]
Size = Annotated[pretrained.Size | None, typer.Option("--size", help="By default base with a GPU, and small without.")]
Start = Annotated[
    Path | None,
    typer.Option("--from", help="A language model to start from, such as a workspace's pretrained/, or small or base."),
]
Device = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Changes a setting. May be repeated.")
]


def users_data(
    file: Path,
    text: Text,
    join: Join,
    label: Label,
    task: Task,
    separator: Separator,
    test: Test,
    unlabeled: Unlabeled,
    sheet: Sheet,
    encoding: Encoding,
) -> Data:
    from ulmfit.columns import Columns
    from ulmfit.commands.train import Data
    from ulmfit.tables.reading import Reading

    columns = Columns(join=join, separator=separator).changed(text, label)
    return Data(
        file=file,
        columns=columns,
        task=task,
        test=test,
        unlabeled=unlabeled,
        reading=Reading(sheet=sheet, encoding=encoding),
    )
