"""Stage `tokenize`: trains or copies the tokenizer, and encodes the corpus."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tasks.data.stored import CORPUS_SPLITS, corpus_documents
from tasks.layout import CORPUS, CORPUS_TOKENS, PRETRAINED
from tasks.stage import Stage
from ulmfit.settings import About
from ulmfit.text.documents import write_documents
from ulmfit.text.tokenizer import Tokenizer, TokenizerTraining, train_tokenizer


@dataclass(frozen=True, kw_only=True)
class Tokenize(TokenizerTraining):
    train: Annotated[bool, About("learn a new tokenizer from the corpus; otherwise keep that of `start`")] = False


def run(stage: Stage) -> None:
    settings = stage.settings("tokenize", Tokenize())
    if settings.train:
        tokenizer = train_tokenizer(corpus_documents(CORPUS, "train"), settings)
    else:
        tokenizer = Tokenizer.load(Path(stage.params["start"]))
    tokenizer.save(PRETRAINED)
    for split in CORPUS_SPLITS:
        write_documents(corpus_documents(CORPUS, split), tokenizer, CORPUS_TOKENS / split)
