"""Undoes the marks that public data sets left on their text, so that it reads as users' text does."""

import re
from collections.abc import Iterable, Iterator

from tasks.data.source import Markup

_HEADING = re.compile(r"\s*= .* =\s*")
_TITLE = re.compile(r"= [^=].* =")
_WIKITEXT_SPACING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r" @(\S)@ ", r"\1"),
        (r"(?<=\d) ([:\N{EN DASH}]) (?=\d)", r"\1"),
        (r" (?=[,.;:!?%)\]]+(?: |$))", ""),
        (r"(?<=[(\[$£€]) ", ""),
        (r" (?='(?:s|t|d|m|ll|re|ve)\b)", ""),
        (r"(?<=s) '(?= )", "'"),
        (r'"(?: ([^"]*) |([^"]*))"', r'"\1\2"'),  # takes unspaced quotes too, so that pairs are counted rightly
    ]
]


def without_markup(text: str, markup: Markup) -> str:
    if markup == "html":
        return re.sub(r"<br\s*/?>", " ", text)
    if markup == "escaped":
        return re.sub(r"\\n|\\", " ", re.sub(r'\\"+', '"', text))
    return text


def wikitext_sections(lines: Iterable[str]) -> Iterator[str]:
    """Each section of an article as one document, without its heading and with natural punctuation."""
    paragraphs: list[str] = []
    for line in lines:
        if line.strip() and not _HEADING.fullmatch(line):
            paragraphs.append(_natural_spacing(line.strip()))
        elif paragraphs:
            yield " ".join(paragraphs)
            paragraphs = []
    if paragraphs:
        yield " ".join(paragraphs)


def wikitext_articles(rows: Iterable[str]) -> Iterator[str]:
    """Each article as one document, with every line as it is, so that it has the published number of tokens."""
    article: list[str] = []
    for line in (line.strip() for row in rows for line in row.splitlines() or [""]):
        if _TITLE.fullmatch(line) and any(article):
            yield "\n".join(article)
            article = []
        article.append(line)
    if any(article):
        yield "\n".join(article)


def _natural_spacing(line: str) -> str:
    for pattern, replacement in _WIKITEXT_SPACING:
        line = pattern.sub(replacement, line)
    return line
