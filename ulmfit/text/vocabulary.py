"""Vocabulary growth: where a tokenizer cuts a text badly, pieces learnt from that text are added to it."""

import math
import re
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ulmfit.settings import About
from ulmfit.text.tokenizer import Tokenizer, TokenizerTraining, sample_excerpts, train_tokenizer
from ulmfit.text.words import Words, listed

type Piece = tuple[str, float]  # with its log-probability

SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # as pieces spell it
WORD = re.compile(rf"{SPACE}[^\W\d_]{{2,28}}(?![^\W\d_])")
SAMPLED_EXCERPTS = 20_000
SAMPLED_CHARACTERS = 2_000_000
FEWEST_CHARACTER_USES = FEWEST_WORD_USES = 2
# A longer piece has to be learnt anew, where its parts may be known. The bar rises in steps, because dropping a rare
# piece gives its uses to shorter ones.
FEWEST_PIECE_USES = (2, 5, 10)

# Protocol buffers merge when they are joined, so a stored tokenizer is changed by appending fields to it.
_NO_LEADING_SPACE = b"\x1a\x04\x18\x00\x20\x00"  # normalizer_spec {add_dummy_prefix, remove_extra_whitespaces: false}


@dataclass(frozen=True, kw_only=True)
class Growth:
    pieces: Annotated[int, About("are added at most; 0 never adds any", at_least=0)] = 8000
    least_saving: Annotated[
        float, About("subwords are added if they spare this share of the text's tokens", at_least=0, below=1)
    ] = 0.15


def grown_tokenizer(tokenizer: Tokenizer, texts: Iterable[str], settings: Growth) -> Tokenizer:
    """`tokenizer` itself if it cuts `texts` well enough. Its own pieces always keep their ids."""
    if tokenizer.words:
        return Tokenizer(tokenizer.serialized + listed(_new_words(tokenizer.words, texts, settings.pieces)))
    sample = sample_excerpts(texts, SAMPLED_EXCERPTS)
    sample = sample[:: sum(map(len, sample)) // SAMPLED_CHARACTERS + 1]
    before = _uses(tokenizer, sample).sum()
    if not settings.pieces or not before:
        return tokenizer
    offered = _new_pieces(tokenizer, sample, settings.pieces)
    characters = _used(tokenizer, [piece for piece in offered if len(piece[0]) == 1], sample, FEWEST_CHARACTER_USES)
    spelling = _with_pieces(tokenizer, characters[: settings.pieces])
    longer = [piece for piece in offered if len(piece[0]) > 1 and any(map(str.isalpha, piece[0]))]
    for fewest in FEWEST_PIECE_USES:
        longer = _used(spelling, longer, sample, fewest)
    grown = _with_pieces(tokenizer, (characters + longer)[: settings.pieces])
    return grown if _uses(grown, sample).sum() < (1 - settings.least_saving) * before else tokenizer


def replaced_pieces(earlier: Tokenizer, grown: Tokenizer) -> list[list[int]]:
    """For each added piece, the ids that `earlier` cuts it into. An added word has none."""
    if earlier.words:
        return [[] for _ in range(len(earlier), len(grown))]
    added = [piece.replace(SPACE, " ") for piece in grown.pieces()[len(earlier) :]]
    return [ids[1:] for ids in Tokenizer(earlier.serialized + _NO_LEADING_SPACE).encode(added)]


def _new_words(known: Words, texts: Iterable[str], count: int) -> list[str]:
    unknown = Counter(word for text in texts for word in known.split(text) if word not in known)
    return [word for word, uses in unknown.most_common(count) if uses >= FEWEST_WORD_USES]


def _new_pieces(tokenizer: Tokenizer, texts: list[str], count: int) -> list[Piece]:
    # The learner needs room for every character and byte, whatever is taken from it afterwards.
    room = count + len(set("".join(texts))) + TokenizerTraining.SMALLEST
    learnt = train_tokenizer(texts, TokenizerTraining(vocabulary_size=room))
    # It misses a word that is always followed by a space, so whole words are offered too. Rare ones are not: they
    # would leave their parts unused, and both would be dropped.
    words = Counter(word for text in texts for word in WORD.findall(tokenizer.normalised(text)))
    total = words.total()
    scores = {word: math.log(uses / total) for word, uses in words.most_common(count) if uses >= FEWEST_PIECE_USES[-1]}
    scores |= zip(learnt.pieces(), learnt.scores(), strict=True)
    known = set(tokenizer.pieces())
    return [piece for piece in scores.items() if piece[0] not in known]


def _used(tokenizer: Tokenizer, pieces: list[Piece], texts: list[str], fewest: int) -> list[Piece]:
    """Those that `tokenizer` would use often enough if it had them all, the most used first."""
    uses = _uses(_with_pieces(tokenizer, pieces), texts)[len(tokenizer) :]
    return [pieces[number] for number in np.argsort(-uses, kind="stable") if uses[number] >= fewest]


def _uses(tokenizer: Tokenizer, texts: list[str]) -> np.ndarray:
    ids = np.array([number for ids in tokenizer.encode(texts) for number in ids[1:]], int)
    return np.bincount(ids, minlength=len(tokenizer))


def _with_pieces(tokenizer: Tokenizer, pieces: list[Piece]) -> Tokenizer:
    """Appends `pieces {piece, score}` for each. A piece has under 120 bytes, so every length fits one byte."""

    def field(content: bytes) -> bytes:
        return b"\x0a" + bytes([len(content)]) + content

    entries = (field(field(piece.encode()) + b"\x15" + struct.pack("<f", score)) for piece, score in pieces)
    return Tokenizer(tokenizer.serialized + b"".join(entries))
