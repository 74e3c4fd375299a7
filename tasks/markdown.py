"""Markdown that reads well as plain text too, and in which users' text stays text."""

import re


def escaped(text: str) -> str:
    return re.sub(r"([\\|<\[`*])", r"\\\1", " ".join(text.split()))


def table(header: list[str], rows: list[list[str]]) -> str:
    """Empty if there are no rows."""
    first, *others = ([escaped(cell) for cell in row] for row in [header, *rows])
    widths = [max(3, *map(len, column)) for column in zip(first, *others, strict=True)]
    lines = [first, ["-" * width for width in widths], *others]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths, strict=True))} |" for cells in lines) if rows else ""
