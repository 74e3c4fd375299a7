import functools
import itertools
from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from ulmfit.pretrained import shipped
from ulmfit.text import ngram_keys
from ulmfit.text.ngram_keys import NO_KEY, PAIRS, RUNS, keys_in, spellings_of
from ulmfit.text.tokenizer import PAD, Tokenizer
from ulmfit.text.words import learn_words

TOKENIZER = Tokenizer.load(shipped("small"))
SPELLINGS = spellings_of(TOKENIZER)
some_text = st.lists(st.sampled_from(["the", "responsibilities", " ", "é", "味", "<s>", "7"]), max_size=12).map("".join)


def expected(ids):
    """Each piece, pair and run, by the format that docs/engine.md gives."""
    letters = [letter for piece in ids for letter in SPELLINGS[piece].tolist() if letter]
    runs = [letters[start : start + size] for size in (1, 2, 3, 4) for start in range(len(letters) - size + 1)]
    return sorted(
        {
            *ids,
            *((first + 1) * PAIRS + second for first, second in itertools.pairwise(ids)),
            *(RUNS + functools.reduce(lambda key, letter: key * 2**15 + letter, run) for run in runs),
        }
    )


@given(st.lists(some_text, min_size=1, max_size=3), st.sampled_from([5, 7, 1000]))
def test_a_row_has_each_of_its_keys_once_whatever_its_batch_or_its_chunks(texts, chunk):
    rows = TOKENIZER.encode(texts)
    with patch.object(ngram_keys, "CHUNK", chunk):
        found = keys_in(pad_sequence(list(map(torch.tensor, rows)), True, PAD), SPELLINGS)
    assert [keys[keys != NO_KEY].tolist() for keys in found] == list(map(expected, rows))


def test_a_letter_has_one_number_in_all_pieces_and_a_byte_or_a_marker_has_its_own():
    numbers = {}
    for piece, row in zip(TOKENIZER.pieces(), SPELLINGS.tolist(), strict=True):
        letters = [] if piece == "<pad>" else [piece] if piece[0] + piece[-1] == "<>" else piece
        assert [numbers.setdefault(*pair) for pair in zip(letters, row, strict=False)] == list(filter(None, row))
    assert len(set(numbers.values())) == len(numbers)


def test_a_word_longer_than_any_subword_is_spelt_by_its_beginning():
    tokenizer = Tokenizer(learn_words(["a" * 16 + "b"], 400, spaced=False))
    keys = keys_in(torch.tensor([[4, 4]]), spellings_of(tokenizer))
    assert (keys >= RUNS).sum() == 4
