import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.data.source import Corpus
from tasks.prepare_corpus import read_corpus
from tests import tiny
from ulmfit.language_model import LanguageModel
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import END, PAD, START, UNKNOWN, Tokenizer, TokenizerTraining, train_tokenizer
from ulmfit.text.vocabulary import Growth, grown_tokenizer


def learnt(texts, unit="word", size=400):
    return train_tokenizer(texts, TokenizerTraining(unit=unit, vocabulary_size=size))


def spelt(tokenizer, text):
    return [tokenizer.decode([number]) for number in tokenizer.encode([text])[0][1:]]


def test_words_keep_their_case_and_are_split_from_punctuation():
    tokenizer = learnt(["The well-read cat didn't sit, the end."])
    assert spelt(tokenizer, "the cat, The well-read.\ndidn't") == [
        "the",
        "cat",
        ",",
        "The",
        "well-read",
        ".",
        "\n",
        "didn't",
    ]
    assert tokenizer.encode(["Cat dog <unk>\n", ""]) == [[START, UNKNOWN, UNKNOWN, UNKNOWN, END], [START]]


def test_combining_marks_stay_in_their_word():
    words = ["किताब", ",", "cafe\N{COMBINING ACUTE ACCENT}"]
    assert spelt(learnt(["".join(words)]), "".join(words)) == words


def test_spaced_words_stay_whole_and_still_serve_for_natural_text():
    tokenizer = learnt(["the U.S. 's @-@ war ."], "spaced_word")
    assert spelt(tokenizer, "U.S. 's @-@ war.") == ["U.S.", "'s", "@-@", "war", "."]


def test_the_commonest_words_are_kept(tmp_path):
    learnt([" ".join(f"w{number}" for number in range(1000)), "w999"]).save(tmp_path)
    tokenizer = Tokenizer.load(tmp_path)
    assert len(tokenizer) == 400
    assert spelt(tokenizer, "w999 w998") == ["w999", "<unk>"]


@given(st.text(), st.sampled_from(["word", "spaced_word"]))
def test_no_text_is_unknown_to_its_own_vocabulary_or_makes_a_special_token(text, unit):
    text += " <padding token> <start token>"
    assert {UNKNOWN, PAD, START}.isdisjoint(learnt([text], unit).encode([text])[0][1:])


def test_a_targets_repeated_words_are_added_at_the_mean_vector():
    model = LanguageModel.random(learnt(["an old saw"]), "forward", tiny.ARCHITECTURE, 0)
    grown = grown_tokenizer(model.tokenizer, ["an old plum", "a plum, a pear"], Growth())
    assert spelt(grown, "a plum pear saw") == ["a", "plum", "<unk>", "saw"]
    assert grown.encode(["an old saw"]) == model.tokenizer.encode(["an old saw"])
    assert model.with_tokenizer(grown).network.embedding[-1].tolist() == pytest.approx(
        model.network.embedding.mean(0).tolist()
    )


def test_wikitext_2_has_its_published_words_and_tokens(data):
    folder = data / "hub/Salesforce/wikitext/wikitext-2-v1"
    corpus = Corpus(path=str(folder), layout="wikitext_verbatim")
    tokenizer = learnt(read_corpus(corpus, "train"), "spaced_word", 300_000)
    assert len(tokenizer) == 33_278 + 2  # with padding and the start token
    for split, published in {"train": 2_088_628, "validation": 217_646, "test": 245_569}.items():
        ids = Documents.encode(list(read_corpus(corpus, split)), tokenizer).ids
        assert len(ids) == published
        assert (ids == UNKNOWN).sum() == pd.read_parquet(folder / f"{split}.parquet")["text"].str.count("<unk>").sum()
