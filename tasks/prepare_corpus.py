"""Stage `prepare_corpus`: reads the pretraining text as documents, a few at a time."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from tasks.data.cleaning import wikitext_articles, wikitext_sections
from tasks.data.source import Corpus
from tasks.data.splits import (
    HUB_SUFFIX,
    SHARD,
    MissingSplitError,
    require_all_shards,
    require_path,
    split_files,
    split_of,
    split_table,
)
from tasks.data.stored import CORPUS_SPLITS, corpus_line
from tasks.layout import CORPUS
from tasks.stage import Stage
from ulmfit.columns import Columns
from ulmfit.errors import UserError, tell
from ulmfit.files import visible_files
from ulmfit.tables.reading import TABLE_SUFFIXES, Reading
from ulmfit.tables.table import Table
from ulmfit.tables.text_file import TextFile
from ulmfit.tables.texts import TextReader
from ulmfit.text.splits import text_hash

TEXT_SUFFIXES = (".txt", ".md", "")
PARAGRAPH_CHARACTERS = 20_000


def run(stage: Stage) -> None:
    corpus, counts = stage.settings("corpus", Corpus()), Counter[str]()
    CORPUS.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = {
            split: stack.enter_context((CORPUS / f"{split}.jsonl").open("w", encoding="utf-8"))
            for split in CORPUS_SPLITS
        }
        if not (stage.params["pretrain.enabled"] or stage.params["tokenize.train"]):
            return
        for split in ("validation", "test", "train"):
            holding_out = split == "train" and not counts["validation"]
            for document in read_corpus(corpus, split):
                side = "validation" if holding_out and text_hash([document]) < corpus.validation_share else split
                files[side].write(corpus_line(document))
                counts[side] += 1
    if not counts["train"]:
        suffixes = ", ".join(filter(None, TEXT_SUFFIXES + TABLE_SUFFIXES))
        raise UserError(
            f"{corpus.path} has no training text. That is any file ({suffixes}) not named validation or test."
        )
    print("Documents:", ", ".join(f"{counts[split]:,} {split}" for split in CORPUS_SPLITS), file=sys.stderr)


def read_corpus(corpus: Corpus, split: str) -> Iterator[str]:
    """Nothing, if there is no such split."""
    rows = _rows(Path(corpus.path), split, corpus.text)
    if corpus.layout == "documents":
        return filter(None, map(str.strip, rows))
    return wikitext_sections(rows) if corpus.layout == "wikitext" else wikitext_articles(rows)


def _rows(path: Path, split: str, column: str) -> Iterator[str]:
    require_path(path)
    if path.suffix == HUB_SUFFIX:
        with suppress(MissingSplitError):
            yield from _cells(split_table(path, split, [column], Reading()), column)
        return
    for file in _folder_files(path, split) if path.is_dir() else split_files(path, split):
        is_text = file.suffix.lower() in TEXT_SUFFIXES
        yield from _paragraphs(file) if is_text else _cells(Reading().open(file, [column]), column)


def _cells(table: Table, column: str) -> Iterator[str]:
    reader = TextReader(table, Columns(text=(column,)))
    yield from (text for _, _, (text,) in reader.read())
    tell([*table.notes, *reader.notes.sentences()], table.name)


def _folder_files(folder: Path, split: str) -> list[Path]:
    """At any depth, files named validation or test form those splits. All others are training text."""
    visible = visible_files(folder)
    others = Counter(file.suffix for file in visible if file.suffix.lower() not in TEXT_SUFFIXES + TABLE_SUFFIXES)
    if others and split == "train":
        counts = ", ".join(f"{count} {suffix} files" for suffix, count in others.items())
        print(f"Not read from {folder}: {counts}", file=sys.stderr)
    sides = {file: split_of(file) if split_of(file) in CORPUS_SPLITS else "train" for file in visible}
    files = [file for file, side in sides.items() if side == split and file.suffix not in others]
    shards = defaultdict(list)
    for file in files:
        if SHARD.search(file.stem):
            shards[file.parent, split_of(file)].append(file)
    for group in shards.values():
        require_all_shards(group, folder)
    return files


def _paragraphs(path: Path) -> Iterator[str]:
    """A blank line ends a document. So does any line end once it is long, for files that have no blank lines."""
    file, paragraph = TextFile.open(path), ""
    tell(file.notes, file.name)
    for line in file.lines():
        paragraph += line.rstrip("\r\n") + "\n"
        if not line.strip() or len(paragraph) > PARAGRAPH_CHARACTERS:
            yield paragraph
            paragraph = ""
    yield paragraph
