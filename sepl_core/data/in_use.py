"""Moving, deleting and reading what something else may have open.

Windows refuses to replace or delete an open file, to rename a folder that holds one, and to open a file at the moment
when it is replaced. The holder is usually a page, a virus scanner or the search index, and soon lets go.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from sepl_core.data.sources import close_zips

PAUSE_SECONDS = 0.05
CHANGE_TRIES = 200
"""Ten seconds, which outlasts a page reading the largest study."""
READ_TRIES = 10
"""A replacement is over in an instant, and a file that is barred for good must not hold up every list."""
REFUSED = "it is open in another program or another SEPL window, or is protected. Close it there and try again"


def move(source: Path, target: Path) -> Path:
    """Rename a file or folder in one step. A file that is at `target` is replaced."""
    return _patiently(lambda: source.replace(target), target if target.exists() else source, CHANGE_TRIES)


def move_all(places: Mapping[Path, Path]) -> None:
    """To places that are free. If one is refused, those before it go back."""
    with ExitStack() as undo:
        for source, target in places.items():
            move(source, target)
            undo.callback(move, target, source)
        undo.pop_all()


def delete(path: Path) -> None:
    """A file, if it is there."""
    _patiently(lambda: path.unlink(missing_ok=True), path, CHANGE_TRIES)


def read_bytes(path: Path) -> bytes:
    return _patiently(path.read_bytes, path, READ_TRIES)


def _patiently[T](action: Callable[[], T], path: Path, tries: int) -> T:
    while True:
        try:
            return action()
        except PermissionError as error:
            tries -= 1
            if not tries:
                raise PermissionError(error.errno, REFUSED, str(path)) from error
        close_zips()  # the holder may be this process
        time.sleep(PAUSE_SECONDS)
