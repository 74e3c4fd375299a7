import itertools
import random

import pytest
import torch

from ulmfit.errors import UserError
from ulmfit.language_model import LanguageModel
from ulmfit.pretrained import shipped
from ulmfit.text.vocabulary import Growth, grown_tokenizer

WORDS = ["味道", "很好", "送餐", "太慢", "米饭", "难吃", "下次", "再来"]
CHINESE = ["".join(random.Random(row).choices(WORDS, k=6)) for row in range(100)]
ENGLISH = ["The river runs through the old town.", "He was born in a small village near the coast."] * 20


@pytest.fixture(scope="module")
def model():
    return LanguageModel.load(shipped("small"), "forward")


def tokens(tokenizer, texts):
    return sum(map(len, tokenizer.encode(texts)))


@pytest.mark.parametrize("texts", [ENGLISH, [], [" "], ["a"]])
def test_text_that_is_cut_well_or_too_short_to_learn_from_changes_nothing(model, texts):
    assert grown_tokenizer(model.tokenizer, texts, Growth()) is model.tokenizer


@pytest.mark.parametrize(
    "texts",
    [CHINESE, ["".join(CHINESE) * 10], [f"gave {row} mg of pembrolizumab and hydroxychloroquine" for row in range(30)]],
    ids=["chinese", "one long line", "jargon"],
)
def test_badly_cut_text_gets_pieces_and_known_text_keeps_its_ids(model, texts):
    grown = grown_tokenizer(model.tokenizer, texts, Growth())
    assert tokens(grown, texts) < 0.75 * tokens(model.tokenizer, texts)
    assert [grown.decode(ids) for ids in grown.encode(texts)] == texts
    assert grown.encode(ENGLISH) == model.tokenizer.encode(ENGLISH)
    assert grown_tokenizer(model.tokenizer, texts, Growth()).serialized == grown.serialized


def test_a_frequent_word_becomes_one_piece(model):
    grown = grown_tokenizer(model.tokenizer, [f"{row} Pembrolizumab given" for row in range(30)], Growth())
    assert tokens(grown, ["pembrolizumab"]) == tokens(grown, [""]) + 1


def test_words_that_are_each_used_once_leave_their_common_parts(model):
    stems = map("".join, itertools.product("бвгдзклмнп", "аеиоу", "рстх"))
    grown = grown_tokenizer(model.tokenizer, [f"{stem}{end}" for stem in stems for end in ("овать", "ение")], Growth())
    assert tokens(grown, ["жжение"]) - tokens(grown, ["жж"]) == 1


def test_the_number_of_pieces_is_a_setting(model):
    sizes = [len(grown_tokenizer(model.tokenizer, CHINESE, Growth(pieces=pieces, least_saving=0))) for pieces in (0, 5)]
    assert sizes == [len(model.tokenizer), len(model.tokenizer) + 5]


def test_an_added_piece_starts_as_the_mean_of_those_that_it_replaces(model):
    tokenizer = grown_tokenizer(model.tokenizer, CHINESE, Growth())
    before, after, known = (
        model.network.embedding,
        model.with_tokenizer(tokenizer).network.embedding,
        len(model.tokenizer),
    )
    replaced = [model.tokenizer.pieces().index(f"<0x{byte:02X}>") for byte in tokenizer.pieces()[known].encode()]
    torch.testing.assert_close(after[known], before[replaced].mean(0))
    assert torch.equal(after[:known], before)
    assert after.isfinite().all()


def test_a_stranger_tokenizer_is_refused(model, tiny_start):
    with pytest.raises(UserError, match="nor grown from it"):
        LanguageModel.load(tiny_start, "forward").with_tokenizer(model.tokenizer)
