"""Stage `encode@target`: writes a target's token files."""

from collections.abc import Iterator

from tasks.data.stored import Prepared, text_columns
from tasks.layout import ENCODED, LANGUAGE_MODELS, PREPARED, PRETRAINED
from tasks.stage import Stage
from ulmfit.text.documents import write_documents
from ulmfit.text.tokenizer import Tokenizer


def run(stage: Stage) -> None:
    prepared, folder, tokenizer = Prepared(PREPARED / stage.target), ENCODED / stage.target, Tokenizer.load(PRETRAINED)
    facts = prepared.facts()
    columns = text_columns(facts.texts)

    def distinct_texts(*splits: str) -> Iterator[str]:
        # One text may stand in many pairs. The language model reads it once.
        return iter(
            dict.fromkeys(text for split in splits for name in columns for text in prepared.column(split, name) if text)
        )

    for split in ["train", "validation", *facts.scored, *facts.predicted]:
        for name in columns:
            write_documents(prepared.column(split, name), tokenizer, folder / split / name)
    write_documents(distinct_texts("train", "unlabeled"), tokenizer, folder / "train" / "language")
    write_documents(distinct_texts("validation"), tokenizer, folder / "validation" / "language")
    tokenizer.save(LANGUAGE_MODELS / stage.target)
