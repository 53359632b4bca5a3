"""Progress and output files for the command line."""

import sys
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from sepl_core import spreadsheet
from sepl_core.errors import SeplError
from sepl_core.workspace import files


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


def check_out(path: Path) -> None:
    """Before the work, not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise SeplError(f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}.")


def write(path: Path, content: bytes | pd.DataFrame) -> None:
    check_out(path)
    if isinstance(content, pd.DataFrame):
        content = (
            spreadsheet.to_excel({"SEPL": content}) if path.suffix.lower() == ".xlsx" else spreadsheet.to_csv(content)
        )
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
    else:
        files.write_bytes(path.resolve(), content)
    say(f"Wrote {path}.")


def say(text: str) -> None:
    """Names may hold control characters, which a terminal would obey."""
    tqdm.write("".join(c if c == "\n" or c.isprintable() else " " for c in text))
