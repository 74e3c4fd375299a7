"""A vocabulary of whole words, as in published perplexities: case is kept, and each line's end is a token.

It is stored as UTF-8 text: a header, and then a word on each line.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

HEADER = b"ulmfit words\n"
# Unknown, padding, start and end, at the ids that they have among subwords. Only the first can occur in a text.
SPECIAL = ["<unk>", "<padding token>", "<start token>", "\n"]
SPACED = re.compile(r"\n|\S+")


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, with which many scripts write their vowels.
    marks = "".join(mark for mark in map(chr, range(0x20000)) if unicodedata.category(mark).startswith("M"))
    letters = rf"[\w{marks}]+"
    return re.compile(rf"<unk>|{letters}(?:['\N{{RIGHT SINGLE QUOTATION MARK}}-]{letters})*|\S")


class Words:
    """It answers the calls that `Tokenizer` makes of sentencepiece."""

    def __init__(self, serialized: bytes) -> None:
        self._words = SPECIAL + serialized.removeprefix(HEADER).decode().split()
        self._ids = {word: number for number, word in enumerate(self._words)}

    def __len__(self) -> int:
        return len(self._words)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def split(self, text: str) -> Iterator[str]:
        """At spaces. What is then unknown is split at its punctuation too."""
        for chunk in SPACED.findall(text):
            yield from [chunk] if chunk in self._ids else _word_pattern().findall(chunk)

    def encode(self, texts: list[str], add_bos: bool) -> list[list[int]]:
        start = [self._ids["<start token>"]] * add_bos
        return [start + [self._ids.get(word, 0) for word in self.split(text)] for text in texts]

    def id_to_piece(self, ids: list[int]) -> list[str]:
        return [self._words[number] for number in ids]

    def decode(self, ids: list[int]) -> str:
        return " ".join(self._words[number] for number in ids if self._words[number] not in SPECIAL[1:3])


def learn_words(texts: Iterable[str], size: int, *, spaced: bool) -> bytes:
    """The commonest words, up to `size` tokens in all. A `spaced` text has spaces around its punctuation already."""
    counts = Counter[str]()
    for text in texts:
        counts.update(text.split() if spaced else _word_pattern().findall(text))
    del counts[SPECIAL[0]]
    return HEADER + listed(word for word, _ in counts.most_common(size - len(SPECIAL)))


def listed(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
