"""Stage `prepare_corpus`: reads the pretraining text as documents, a few at a time."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from tasks.data.cleaning import wikitext_sections
from tasks.data.source import Corpus
from tasks.data.splits import HUB_SUFFIX, MissingSplitError, require_path, split_files, split_rows
from tasks.data.stored import CORPUS_SPLITS, corpus_line
from tasks.layout import CORPUS
from tasks.stage import Stage
from ulmfit.errors import UserError
from ulmfit.files import files_in
from ulmfit.text.splits import text_hash
from ulmfit.text.tables import TABLE_SUFFIXES, explaining_unreadable, read_rows

TEXT_SUFFIXES = (".txt", ".md", "")
PARAGRAPH_CHARACTERS = 20_000
HELD_OUT = re.compile(r"(validation|test)(-\d+-of-\d+)?", re.IGNORECASE)


def run(stage: Stage) -> None:
    corpus, counts = stage.settings("corpus", Corpus()), Counter[str]()
    CORPUS.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = {
            split: stack.enter_context((CORPUS / f"{split}.jsonl").open("w", encoding="utf-8"))
            for split in CORPUS_SPLITS
        }
        if not stage.params["pretrain.enabled"]:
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
    return wikitext_sections(rows) if corpus.layout == "wikitext" else filter(None, map(str.strip, rows))


def _rows(path: Path, split: str, column: str) -> Iterator[str]:
    require_path(path)
    if path.suffix == HUB_SUFFIX:
        with suppress(MissingSplitError):
            yield from _cells(split_rows(path, split, [column]))
        return
    for file in _folder_files(path, split) if path.is_dir() else split_files(path, split):
        yield from _paragraphs(file) if file.suffix.lower() in TEXT_SUFFIXES else _cells(read_rows(file, [column]))


def _cells(rows: Iterable[tuple[object, ...]]) -> Iterator[str]:
    return ("" if cell is None else str(cell) for (cell,) in rows)


def _folder_files(folder: Path, split: str) -> list[Path]:
    """At any depth, files named validation or test form those splits. All others are training text."""
    visible = [file for file in files_in(folder) if not any(part[0] == "." for part in file.relative_to(folder).parts)]
    others = Counter(file.suffix for file in visible if file.suffix.lower() not in TEXT_SUFFIXES + TABLE_SUFFIXES)
    if others and split == "train":
        counts = ", ".join(f"{count} {suffix} files" for suffix, count in others.items())
        print(f"Not read from {folder}: {counts}", file=sys.stderr)
    sides = {file: match[1].lower() if (match := HELD_OUT.fullmatch(file.stem)) else "train" for file in visible}
    return [file for file, side in sides.items() if side == split and file.suffix not in others]


def _paragraphs(file: Path) -> Iterator[str]:
    """A blank line ends a document. So does any line end once it is long, for files that have no blank lines."""
    with explaining_unreadable(file), file.open(encoding="utf-8-sig") as lines:
        paragraph = ""
        for line in lines:
            if "\0" in line:
                raise UnicodeError
            paragraph += line
            if not line.strip() or len(paragraph) > PARAGRAPH_CHARACTERS:
                yield paragraph
                paragraph = ""
        yield paragraph
