"""Progress and output files for the command line."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import pandas as pd
from tqdm import tqdm

from sepl_core import spreadsheet
from sepl_core.errors import SeplError
from sepl_core.workspace import files, outputs


class Bars:
    """One bar for each stage, and only on a terminal, so that a script's standard error holds nothing but errors."""

    def __init__(self) -> None:
        self.stage = ""
        self.bar = tqdm(disable=True)

    def __call__(self, stage: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            return
        if stage != self.stage or done < self.bar.n:
            self.bar.close()
            self.stage = stage
            self.bar = tqdm(desc=stage, initial=done, leave=False, bar_format=None if total else "{desc}")
        self.bar.total = total or None
        self.bar.update(done - self.bar.n)


def check_out(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Before the work, not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise SeplError(f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}.")
    outputs.check(path, inputs)


def output(path: Path) -> AbstractContextManager[IO[bytes]]:
    check_out(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        return open(path, "wb")
    return files.replacing(path.resolve())


def write(path: Path, content: bytes | pd.DataFrame) -> None:
    if isinstance(content, pd.DataFrame):
        content = (
            spreadsheet.to_excel({"SEPL": content}) if path.suffix.lower() == ".xlsx" else spreadsheet.to_csv(content)
        )
    with output(path) as file:
        file.write(content)
    say(f"Wrote {path}.")


def say(text: str) -> None:
    """Names may hold control characters, which a terminal would obey."""
    tqdm.write("".join(c if c == "\n" or c.isprintable() else " " for c in text))
