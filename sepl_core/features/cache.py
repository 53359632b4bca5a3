"""Feature vectors on disk, one SQLite file for each set of weights."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from sepl_core.data import in_use

CHUNK = 128


class Cache:
    """Anything damaged reads as absent, and is computed again."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, keys: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        for start in range(0, len(keys), CHUNK):
            chunk = keys[start : start + CHUNK]
            query = f"SELECT key, CAST(data AS BLOB), crc FROM vectors WHERE key IN ({','.join('?' * len(chunk))})"
            for key, data, crc in self._use(lambda db: db.execute(query, chunk).fetchall()):  # noqa: B023
                if data and _crc(key, data) == crc:
                    yield key, data

    def put(self, items: Sequence[tuple[str, bytes]]) -> None:
        rows = [(key, _crc(key, data), data) for key, data in items]
        self._use(lambda db: db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows))

    def _use[T](self, action: Callable[[sqlite3.Connection], T], retry: bool = True) -> T:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, crc, data)")
                return action(db)
        except sqlite3.DatabaseError as error:
            damaged = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if not retry or damaged not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise
            in_use.delete(self.path)
            return self._use(action, retry=False)


def fill(
    cache: Cache,
    keys: Sequence[str],
    load: Callable[[int], np.ndarray],
    run: Callable[[Iterable[Callable[[], np.ndarray]]], Iterable[np.ndarray]],
    tick: Callable[[int, int], None],
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Each key's positions in `keys` and its float16 vector. What is missing is computed, and saved on the way."""
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    for key, data in cache.get(list(rows)):
        yield rows.pop(key), np.frombuffer(data, np.float16)
    if rows:
        tick(0, len(rows))
        fresh = []
        for done, (key, vector) in enumerate(
            zip(rows, run(partial(load, places[0]) for places in rows.values()), strict=True), 1
        ):
            fresh.append((key, vector.tobytes()))
            if len(fresh) == CHUNK or done == len(rows):
                cache.put(fresh)
                fresh = []
            tick(done, len(rows))
            yield rows[key], vector


def _crc(key: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(str(key).encode()))
