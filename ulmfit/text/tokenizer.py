"""A tokenizer of subwords, or of whole words.

Subwords are sentencepiece's unigram pieces: NFKC with case folding, digits split, and bytes for what was never seen.
"""

import hashlib
import io
import random
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import sentencepiece

from ulmfit.errors import UserError
from ulmfit.settings import About
from ulmfit.text.words import HEADER, Words, learn_words

UNKNOWN, PAD, START, END = range(4)
TOKENIZER_FILE = "tokenizer.model"
EXCERPT_CHARACTERS = 1000


@dataclass(frozen=True, kw_only=True)
class TokenizerTraining:
    SMALLEST: ClassVar[int] = 400
    unit: Annotated[
        Literal["subword", "word", "spaced_word"], About("subword, word, or spaced_word: what stands between spaces")
    ] = "subword"
    vocabulary_size: Annotated[int, About("pieces; fewer if the text is too small for them", at_least=SMALLEST)] = (
        16_384
    )
    excerpts: Annotated[
        int,
        About(f"learn subwords from this many random excerpts of up to {EXCERPT_CHARACTERS} characters", at_least=1),
    ] = 50_000


class Tokenizer:
    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self.fingerprint = hashlib.sha256(serialized).hexdigest()
        self.words = Words(serialized) if serialized.startswith(HEADER) else None
        self._processor: Any = self.words
        if not self.words:
            self._processor = sentencepiece.SentencePieceProcessor()
            self._processor.load_from_serialized_proto(serialized)

    def __len__(self) -> int:
        return len(self._processor)

    def encode(self, texts: list[str]) -> list[list[int]]:
        ids: list[list[int]] = self._processor.encode(texts, add_bos=True)
        return ids

    def decode(self, ids: list[int]) -> str:
        return str(self._processor.decode(ids))

    def normalised(self, text: str) -> str:
        """As it is spelt in pieces."""
        return str(self._processor.normalize(text))

    def pieces(self) -> list[str]:
        return list(self._processor.id_to_piece(list(range(len(self)))))

    def scores(self) -> list[float]:
        return list(self._processor.get_score(list(range(len(self)))))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / TOKENIZER_FILE).write_bytes(self.serialized)

    @classmethod
    def load(cls, folder: Path) -> Tokenizer:
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder}. Name a model's folder.")
        try:
            return cls((folder / TOKENIZER_FILE).read_bytes())
        except (OSError, RuntimeError, UnicodeDecodeError) as error:
            raise UserError(
                f"{folder} is not a whole model folder: its {TOKENIZER_FILE} is missing or damaged."
            ) from error


def train_tokenizer(texts: Iterable[str], settings: TokenizerTraining) -> Tokenizer:
    if settings.unit != "subword":
        return Tokenizer(learn_words(texts, settings.vocabulary_size, spaced=settings.unit == "spaced_word"))
    serialized = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample_excerpts(texts, settings.excerpts)),
            model_writer=serialized,
            vocab_size=settings.vocabulary_size,
            hard_vocab_limit=False,
            max_sentence_length=4 * EXCERPT_CHARACTERS,  # in bytes; longer lines would be dropped silently
            normalization_rule_name="nmt_nfkc_cf",
            split_digits=True,
            byte_fallback=True,
            unk_id=UNKNOWN,
            pad_id=PAD,
            bos_id=START,
            eos_id=END,
            control_symbols=["<sep>"],
            num_threads=4,  # the pieces depend on it, so it is the same on every machine
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"No tokenizer could be learnt. Give it more text, or raise vocabulary_size. ({error})"
        ) from error
    return Tokenizer(serialized.getvalue())


def sample_excerpts(texts: Iterable[str], count: int) -> list[str]:
    """A reservoir sample, because sentencepiece's own sampling is not repeatable."""
    excerpts = (text[at : at + EXCERPT_CHARACTERS] for text in texts for at in range(0, len(text), EXCERPT_CHARACTERS))
    chance, sample = random.Random(0), list[str]()
    for seen, excerpt in enumerate(excerpts):
        if seen < count:
            sample.append(excerpt)
        elif (slot := chance.randrange(seen + 1)) < count:
            sample[slot] = excerpt
    return sample
