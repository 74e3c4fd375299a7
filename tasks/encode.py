"""Stage `encode@target`: grows the vocabulary where the target's text needs it, and writes its token files."""

import sys

from tasks.data.stored import Prepared
from tasks.layout import ENCODED, LANGUAGE_MODELS, PREPARED, PRETRAINED
from tasks.stage import Stage
from ulmfit.text.documents import write_documents
from ulmfit.text.splits import distinct_texts, text_columns, texts_of
from ulmfit.text.tokenizer import Tokenizer
from ulmfit.text.vocabulary import Growth, grown_tokenizer


def run(stage: Stage) -> None:
    prepared, folder, general = Prepared(PREPARED / stage.target), ENCODED / stage.target, Tokenizer.load(PRETRAINED)
    train, validation, unlabeled = map(prepared.rows, ("train", "validation", "unlabeled"))
    language = distinct_texts(train, unlabeled)
    tokenizer = grown_tokenizer(general, language, stage.settings("vocabulary", Growth()))
    if added := len(tokenizer) - len(general):
        print(
            f"{stage.target}: {added:,} pieces were learnt from its text and added to the vocabulary.", file=sys.stderr
        )
    for split, rows, texts in [("train", train, language), ("validation", validation, distinct_texts(validation))]:
        for name, column in zip(text_columns(2), texts_of(rows), strict=False):
            write_documents(column, tokenizer, folder / split / name)
        write_documents(texts, tokenizer, folder / split / "language")
    tokenizer.save(LANGUAGE_MODELS / stage.target)
