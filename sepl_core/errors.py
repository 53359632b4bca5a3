"""Errors that a user can act on."""

import errno
import re
import sqlite3

NO_MEMORY = re.compile(
    r"out of memory|not enough memory|insufficient memory|(can't|unable to) allocate|bad_alloc", re.I
)
"""How torch, OpenCV, numpy and C++ say it, in errors of their own."""


class SeplError(Exception):
    """A problem stated in one or two plain sentences, shown without a traceback."""


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError):  # its text holds a file's name
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or bool(NO_MEMORY.search(str(error)))


def plain_message(error: BaseException) -> str | None:
    """What to tell the user, or None when the error is a fault in SEPL itself."""
    if isinstance(error, SeplError):
        return str(error)
    if is_out_of_memory(error):
        return "The computer ran out of memory. Close other programs and try again; earlier work is safe."
    if getattr(error, "errno", None) == errno.ENOSPC or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return "The disk is full. Free some space and try again; earlier work is safe."
    if isinstance(error, OSError):
        return f"Could not use {error.filename or 'a file'}: {error.strerror or error}."
    if isinstance(error, sqlite3.OperationalError):
        return f"Could not use the workspace: {error}. Check that its disk has space and can be written to."
    return None
