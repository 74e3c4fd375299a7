"""From bytes to lines of text."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ulmfit.errors import UserError
from ulmfit.tables.table import explaining_unreadable
from ulmfit.text.limits import DOCUMENT_BYTES

SAMPLE_BYTES = 2**22
LONGEST_LINE = 10 * DOCUMENT_BYTES


class NotTextError(UserError):
    pass


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str  # for messages
    encoding: str
    notes: list[str]

    @classmethod
    def open(cls, path: Path, encoding: str = "", name: str = "") -> TextFile:
        name = name or str(path)
        if encoding:
            try:
                "".encode(encoding)
            except LookupError:
                raise UserError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gb18030.") from None
            return cls(path, name, encoding, [])
        found = codecs.lookup(_detected(path, name)).name
        doubt = f"Read as {found}. If that is wrong, give --encoding."
        return cls(path, name, found, [] if found.startswith("utf") else [doubt])

    def lines(self) -> Iterator[str]:
        """With their line ends, as they are."""
        with explaining_unreadable(self.name), self.path.open(encoding=self.encoding, newline="") as stream:
            try:
                line = stream.readline(LONGEST_LINE).removeprefix("\ufeff")
                while line:
                    if len(line) >= LONGEST_LINE - 1:
                        raise UserError(f"{self.name} has a line of over {LONGEST_LINE:,} characters, the limit.")
                    yield line
                    line = stream.readline(LONGEST_LINE)
            except UnicodeError as error:
                raise UserError(
                    f"{self.name} is not {self.encoding} text throughout{_place(error)}. Mend that, or give --encoding."
                ) from error


def _place(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    before = error.object[max(0, error.start - 40) : error.start]
    return f": it breaks after {before.decode(error.encoding, 'ignore')!r}"


def _detected(path: Path, name: str) -> str:
    import chardet

    with explaining_unreadable(name), path.open("rb") as stream:
        # The first accent may come late in the file, and plain ASCII tells nothing.
        sample = stream.read(SAMPLE_BYTES)
        while sample.isascii() and b"\0" not in sample and (more := stream.read(SAMPLE_BYTES)):
            sample = more
        sample += stream.read(SAMPLE_BYTES)
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=era, max_bytes=len(sample) or 1, prefer_superset=True)["encoding"]
    if found is None:
        raise NotTextError(
            f"{name} is a binary file, not text. ulmfit reads CSV, TSV, .xlsx, .jsonl, .parquet and plain text."
        )
    # A damaged character must not turn all the sound ones into another script.
    as_utf8 = sample.decode(errors="replace")
    mostly_utf8 = len(sample) - len(as_utf8) >= 20 * as_utf8.count("\ufffd")
    return "utf-8" if mostly_utf8 and not found.lower().startswith("utf") else found
