"""The most that is accepted. Input beyond these is far more often a mistake than a need."""

from ulmfit.errors import UserError

DOCUMENT_BYTES = 10_000_000
CLASSES = 10_000


def require_within_limit(text: str, where: object, row: int) -> None:
    if len(text) > DOCUMENT_BYTES // 4 and len(text.encode()) > DOCUMENT_BYTES:
        raise UserError(f"{where}, row {row:,}, has a text of over {DOCUMENT_BYTES:,} bytes, the limit. Split it.")
