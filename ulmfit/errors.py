"""What the user is told on standard error: notes, and mistakes that they can put right."""

import errno
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(ValueError):
    """Its message names the cause and the remedy, and is shown without a traceback."""


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def tell(notes: Iterable[str], about: object = "") -> None:
    for note in notes:
        print(printable(f"{about}: {note}" if about else note), file=sys.stderr)


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them where none is near."""
    names = {name.lower(): name for name in valid}
    nearest = get_close_matches(str(wrong).lower(), names, n=1)
    return f"Did you mean {names[nearest[0]]!r}?" if nearest else f"Choose from: {', '.join(names.values())}."


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EACCES, errno.EROFS, errno.ENAMETOOLONG):
            raise
        sys.exit(f"error: {error.strerror}{f': {error.filename}' if error.filename else ''}.")
