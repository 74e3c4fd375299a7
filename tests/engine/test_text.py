import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from ulmfit.text import documents as documents_module
from ulmfit.text.batches import Limits, Texts, prediction_batches, training_batches
from ulmfit.text.documents import Documents, write_documents
from ulmfit.text.splits import stratified_holdout, text_hash
from ulmfit.text.tokenizer import PAD, START, TokenizerTraining, train_tokenizer
from ulmfit.text.windows import Windows

some_texts = st.lists(st.text(max_size=12), min_size=1, max_size=8)
directions = st.sampled_from(["forward", "backward"])


def as_read(texts, direction):
    pieces = tiny.tokenizer().encode(texts)
    return pieces if direction == "forward" else [[START, *ids[:0:-1]] for ids in pieces]


def test_training_a_tokenizer_is_repeatable_when_it_samples():
    settings = TokenizerTraining(vocabulary_size=400, excerpts=50)
    first, second = (train_tokenizer(tiny.rows(300)[0], settings) for _ in range(2))
    assert first.serialized == second.serialized


def test_a_corpus_of_one_long_line_trains_a_smaller_vocabulary():
    tokenizer = train_tokenizer([" ".join(tiny.rows(2000)[0])], TokenizerTraining(vocabulary_size=30_000))
    assert len(tokenizer) < 1000
    assert len(tokenizer.encode(["hammer"])[0]) == 2


def test_unseen_scripts_survive_and_special_tokens_cannot_be_typed():
    text = "<pad> <s> </s> <sep> 你好"
    (ids,) = tiny.tokenizer().encode([text])
    assert tiny.tokenizer().decode(ids) == text
    assert min(ids[1:]) > 4


@pytest.mark.parametrize("count", [0, 50])
def test_token_files_hold_what_memory_would(tmp_path, monkeypatch, count):
    monkeypatch.setattr(documents_module, "CHUNK_CHARACTERS", 100)
    texts = [f"{text} é" for text in tiny.rows(count)[0]]
    write_documents(iter(texts), tiny.tokenizer(), tmp_path)
    stored, expected = Documents.open(tmp_path), tiny.documents(texts)
    assert isinstance(stored.offsets, np.memmap)
    assert (list(stored.ids), list(stored.offsets)) == (list(expected.ids), list(expected.offsets))
    assert stored.text_bytes == len("".join(texts).encode())


@given(some_texts, directions, st.integers(1, 4), st.integers(1, 6))
def test_scoring_windows_make_every_token_a_target_once(texts, direction, rows, window):
    batches = list(Windows(tiny.documents(texts), direction, rows, window))
    targets = torch.cat([batch[1:] for batch in batches]).T.flatten().tolist()
    stream = list(itertools.chain(*as_read(texts, direction)))
    assert [token for token in targets if token != PAD] == [*stream[1:], START]
    assert all(torch.equal(before[-1], after[0]) for before, after in itertools.pairwise(batches))


@given(some_texts, directions, st.integers(1, 4), st.integers(1, 6))
def test_training_windows_are_full_and_cover_the_text(texts, direction, rows, window):
    batches = list(Windows(tiny.documents(texts), direction, rows, window, np.random.default_rng(0)))
    targets = Counter(torch.cat([batch[1:] for batch in batches]).flatten().tolist())
    assert {batch.shape for batch in batches} == {(window + 1, rows)}
    assert PAD not in targets
    assert targets >= Counter(itertools.chain(*as_read(texts, direction)))


@given(some_texts, directions, st.integers(0, 5), st.integers(1, 9))
def test_a_span_is_a_padded_slice(texts, direction, start, size):
    span = Texts(tiny.documents(texts), np.arange(len(texts)), direction).span(start, size)
    assert span.T.tolist() == [(ids[start:] + [PAD] * size)[:size] for ids in as_read(texts, direction)]


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 60)), max_size=80),
    st.integers(1, 16),
    st.integers(1, 400),
    st.booleans(),
)
def test_batches_hold_each_row_once_within_both_limits(lengths, rows, budget, shuffled):
    lengths = np.array(lengths, int).reshape(-1, 2)
    if shuffled and len(lengths):
        batches = training_batches(lengths, lengths[:, 0] % 3, rows, budget, np.random.default_rng(0))
    else:
        batches = prediction_batches(lengths, 60, Limits(rows, budget, 50))
    assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= rows and len(batch) * lengths[batch].max(0).sum() <= budget)


def test_training_batches_waste_little_on_padding():
    chance = np.random.default_rng(0)
    lengths = chance.lognormal(3, 0.7, (20_000, 1)).astype(int) + 1
    batches = training_batches(lengths, chance.integers(5, size=20_000), 64, 10**6, chance)
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.35 * lengths.sum()


def test_prediction_batches_waste_little_on_padding_and_are_not_tiny():
    lengths = np.random.default_rng(0).lognormal(3, 0.7, (3000, 1)).astype(int) + 1
    batches = prediction_batches(lengths, 1024, Limits(256, 8192, 300))
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.1 * lengths.sum()
    assert len(batches) < 30


def test_a_text_hashes_alike_in_any_case_and_spacing():
    assert text_hash(["Ｈello  World\n"]) == text_hash(["hello world"]) != text_hash(["hello", "world"])  # noqa: RUF001


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 4)), min_size=1, max_size=60), st.floats(0, 0.99))
def test_a_holdout_keeps_duplicates_together_and_every_class_in_training(rows, share):
    texts, classes = np.array(rows).T
    held = stratified_holdout(np.array([text_hash([str(text)]) for text in texts]), classes, share)
    assert set(texts[held]).isdisjoint(texts[~held])
    assert set(classes[~held]) == set(classes)


def test_a_holdout_takes_its_share_of_each_class():
    classes = np.array([0] * 200 + [1] * 20)
    held = stratified_holdout(np.array([text_hash([str(row)]) for row in range(220)]), classes, 0.1)
    assert Counter(classes[held]) == {0: 20, 1: 2}
