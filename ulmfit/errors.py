"""What the user is told on standard error: notes, and mistakes that they can put right."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

PASSING_STATUS = 75  # EX_TEMPFAIL


class UserError(ValueError):
    """Its message names the cause and the remedy, and is shown without a traceback."""


class PassingError(UserError):
    """One that may go away by itself, such as a failed download."""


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
def explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENAMETOOLONG):
            raise
        raise UserError(f"{os.strerror(error.errno)}{f': {error.filename}' if error.filename else ''}.") from error


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        with explaining_os_errors():
            yield
    except PassingError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(PASSING_STATUS)
    except UserError as error:
        sys.exit(f"error: {error}")
