"""`ulmfit explain`."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from ulmfit.classifier import Classifier
from ulmfit.commands.terminal import print_figures, results
from ulmfit.errors import printable
from ulmfit.evaluation import Figures
from ulmfit.explanation import explain
from ulmfit.hardware import Hardware
from ulmfit.tables.table import cell_text
from ulmfit.tables.texts import joined
from ulmfit.task import names_in

READ_CHARACTERS = 1_000_000
LISTED_WORDS = 10
BLUE, ORANGE = (31, 119, 180), (255, 127, 14)
FAINTEST = 0.1


def print_explanation(model: Classifier, texts: Sequence[str], hardware: Hardware) -> None:
    row = joined([cell_text(text) for text in texts], model.origin.join)
    explanation = explain(model, row, hardware.activate(), READ_CHARACTERS)
    if explanation.subject:
        print(printable(f"Prediction: {', '.join(names_in(explanation.prediction)) or 'no label'}"))
        print(
            printable(
                f"Probability of {explanation.subject}: {explanation.estimate:.1%}. Blue speaks for it, orange against."
            )
        )
    else:
        print(f"Prediction: {explanation.estimate:.4g}. Blue raises it, orange lowers it.")
    print()
    largest = explanation.largest()
    for parts in explanation.texts:
        results().print(Text.assemble(*((printable(text), _tint(weight / largest)) for text, weight in parts)))
    heaviest = sorted((part for parts in explanation.texts for part in parts), key=lambda part: -abs(part.weight))
    print_figures(
        Figures(["Words", "Weight"], [[text.strip(), f"{weight:+.2f}"] for text, weight in heaviest[:LISTED_WORDS]])
    )


def _tint(share: float) -> Style:
    if abs(share) < FAINTEST:
        return Style()
    mixed = (round(255 + (full - 255) * (0.15 + 0.6 * abs(share))) for full in (BLUE if share > 0 else ORANGE))
    return Style(color="black", bgcolor="rgb({},{},{})".format(*mixed))
