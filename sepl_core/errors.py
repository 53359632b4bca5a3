"""Errors that a user can act on."""

import errno
import sqlite3


class SeplError(Exception):
    """A problem stated in one or two plain sentences, shown without a traceback."""


def plain_message(error: BaseException) -> str | None:
    """What to tell the user, or None when the error is a fault in SEPL itself."""
    if isinstance(error, SeplError):
        return str(error)
    if getattr(error, "errno", None) == errno.ENOSPC or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return "The disk is full. Free some space and try again; earlier work is safe."
    if isinstance(error, OSError):
        return f"Could not use {error.filename or 'a file'}: {error.strerror or error}."
    if isinstance(error, sqlite3.OperationalError):
        return f"Could not use the workspace: {error}. Check that its disk has space and can be written to."
    return None
