"""The commands that make or use one model. They need no workspace, and load none of the pipeline's libraries."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows import options

if TYPE_CHECKING:
    from ulmfit.classifier import Classifier

commands = typer.Typer()


@commands.command()
def train(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, fastText's format, or a folder per class.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model's folder.")] = Path(
        "model"
    ),
    text: options.Text = None,
    join: options.Join = False,
    label: options.Label = None,
    task: options.Task = None,
    separator: options.Separator = "",
    test: options.Test = None,
    unlabeled: options.Unlabeled = None,
    sheet: options.Sheet = "",
    encoding: options.Encoding = "",
    size: options.Size = None,
    start: options.Start = None,
    device: options.Device = "auto",
    assignments: options.Assignments = None,
) -> None:
    """Train a classifier on your own file, and score it."""
    from flows.assignments import parsed
    from ulmfit.commands.train import train
    from ulmfit.hardware import this_machine
    from ulmfit.recipe import Recipe
    from ulmfit.settings import nested, override

    recipe = Recipe(hardware=this_machine(device))
    for assignment in assignments or ():
        recipe = override(recipe, nested(*parsed(assignment)))
    data = options.users_data(file, text, join, label, task, separator, test, unlabeled, sheet, encoding)
    train(data, output, recipe, start, size)


@commands.command()
def predict(
    model: options.Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Or - for standard input, with a text on each line.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=".csv, .tsv, .jsonl, .parquet or .xlsx. By default, CSV on standard output."
        ),
    ] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each label.")] = False,
    top_k: Annotated[int, typer.Option(min=0, metavar="K", help="Add the K likeliest labels.", show_default=False)] = 0,
    min_confidence: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="P", help="Add needs_review, true below this confidence.")
    ] = None,
    text: options.Text = None,
    sheet: options.Sheet = "",
    encoding: options.Encoding = "",
    device: options.Device = "auto",
) -> None:
    """Write each row of a file with its prediction and confidence."""
    from ulmfit.answers import Answers
    from ulmfit.commands.predict import opened, predict
    from ulmfit.files import require_room_for
    from ulmfit.hardware import this_machine
    from ulmfit.tables.reading import Reading
    from ulmfit.tables.writing import keeps_lists, require_writable

    if output:
        require_room_for(output, [file, Path(model)])
        require_writable(output)
    classifier = _loaded(model)
    answers = Answers(classifier, probabilities, top_k, min_confidence, keeps_lists(output))
    columns = classifier.origin.changed(text)
    with opened(file, columns, Reading(sheet=sheet, encoding=encoding), may_be_lines=not text) as table:
        predict(answers, table, columns, output, this_machine(device))


@commands.command()
def evaluate(
    model: options.Model,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Labelled rows, by default in the training file's columns.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON, in fractions.")] = False,
    text: options.Text = None,
    label: options.Label = None,
    sheet: options.Sheet = "",
    encoding: options.Encoding = "",
    device: options.Device = "auto",
) -> None:
    """Score a model on labelled rows, in all and for each class."""
    from ulmfit.commands.evaluate import evaluate
    from ulmfit.hardware import this_machine
    from ulmfit.tables.reading import Reading

    classifier = _loaded(model)
    columns, reading = classifier.origin.changed(text, label), Reading(sheet=sheet, encoding=encoding)
    evaluate(classifier, file, columns, reading, this_machine(device), as_json)


@commands.command()
def explain(
    model: options.Model,
    texts: Annotated[list[str], typer.Argument(metavar="TEXT", help="In quotes. Two for a pair.")],
    device: options.Device = "auto",
) -> None:
    """Show each word's weight in the prediction for one text."""
    from ulmfit.commands.explain import print_explanation
    from ulmfit.hardware import this_machine

    print_explanation(_loaded(model), texts, this_machine(device))


@commands.command()
def export(
    model: options.Model,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
) -> None:
    """Write an int8 ONNX model, which runs with onnxruntime and sentencepiece alone."""
    from ulmfit.export import export
    from ulmfit.files import require_room_for

    require_room_for(output, [Path(model)])
    export(_loaded(model), output)
    print(f"Exported to {output}.", file=sys.stderr)


@commands.command()
def generate(
    folder: Annotated[Path, typer.Argument(metavar="LANGUAGE_MODEL", help="Its folder, or small or base.")],
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The text to go on from.")] = "",
    tokens: Annotated[int, typer.Option(min=1, help="At most this many.")] = 60,
    temperature: Annotated[float, typer.Option(min=0, help="0 always takes the likeliest token.")] = 0.8,
    seed: Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="For the same text each time.")] = None,
) -> None:
    """Sample text from a language model."""
    from ulmfit.generation import continuation
    from ulmfit.language_model import LanguageModel
    from ulmfit.pretrained import find_language_model
    from ulmfit.tables.table import cell_text

    model, prompt = LanguageModel.load(find_language_model(folder), "forward"), cell_text(prompt).rstrip()
    print(prompt + continuation(model, prompt, tokens, temperature, seed))


def _loaded(model: str) -> Classifier:
    from ulmfit.classifier import Classifier

    if "@" not in Path(model).name or Path(model).exists():
        return Classifier.load(Path(model))
    from tasks.registry import open_registry

    with open_registry() as registry:
        return registry.classifier(*model.rsplit("@", 1))
