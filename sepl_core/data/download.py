"""Fetch HAM10000 and the MedMNIST sets from their publishers."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock, Timeout

from sepl_core.data import in_use, npz
from sepl_core.errors import SeplError
from sepl_core.progress import Progress, silent

DATAVERSE = "https://dataverse.harvard.edu/api/access/datafile/"
SIZES = (28, 64, 128, 224)
"""MedMNIST's, in pixels a side."""
RETRIES = 3
"""Of tries that get no further. One that does costs none, so that a line which keeps dropping still gets there."""
CHUNK_BYTES = 1 << 18
"""Between reports, and so between looks at Cancel: two seconds on a line of 1 Mbit/s."""
SILENT_SECONDS = 30
"""A server that sends nothing for this long has dropped the line."""
HEADERS = {"User-Agent": "SEPL", "Accept-Encoding": "identity"}
"""Dataverse turns away Python's own User-Agent, and a range must count the file's bytes, not compressed ones."""


@dataclass(frozen=True)
class Offer:
    title: str
    licence: str
    size: str
    files: dict[str, tuple[str, str]]
    """File name to (address, MD5)."""
    findings: tuple[str, ...] = ()
    """If an image can have several, of which a study takes one."""


HAM10000 = Offer(
    "HAM10000",
    "CC BY-NC 4.0 (non-commercial use); Tschandl, Rosendahl and Kittler 2018",
    "2.8 GB",
    {
        "HAM10000_metadata.csv": (DATAVERSE + "4338392?format=original", "8f85fb1aa29d80a2797247e434deb79d"),
        "HAM10000_images_part_1.zip": (DATAVERSE + "3172585", "4639bfa73ab251610530a97c898e6e46"),
        "HAM10000_images_part_2.zip": (DATAVERSE + "3172584", "da43d6cc50f6613013be07e8986b384b"),
    },
)


def offers() -> dict[str, Offer]:
    """Every set that suits SEPL, by the name that `sepl download` takes."""
    found = {"ham10000": HAM10000}
    for flag, info in npz.catalogue().items():
        for side in SIZES if not flag.endswith("3d") else ():
            tail = "" if side == 28 else f"_{side}"
            megabytes = sum(info["n_samples"].values()) * side * side * info["n_channels"] / 1e6
            found[flag + tail] = Offer(
                f"{info['python_class']}, {side} px",
                f"{info['license']}; Yang et al. 2023",
                f"up to {megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"up to {megabytes + 0.5:.0f} MB",
                {f"{flag}{tail}.npz": (info[f"url{tail}"], info[f"MD5{tail}"])},
                tuple(info["label"].values()) if "multi-label" in info["task"] else (),
            )
    return found


def find_offer(name: str) -> Offer:
    if offer := HAM10000 if name.lower() == "ham10000" else offers().get(name.lower()):
        return offer
    if npz.flag_of(name) and npz.flag_of(name) not in offers():
        raise SeplError(f"{name} is 3D; SEPL works on 2D images.")
    raise SeplError(f'There is no data set "{name}". `sepl download` lists them.')


def download(offer: Offer, folder: Path, progress: Progress = silent) -> list[Path]:
    """Files that are already there and whole are kept. A file appears only once its checksum has passed."""
    folder = folder.expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    for name, (url, md5) in offer.files.items():
        if not _is_whole(folder / name, md5):
            with _alone(folder / name):
                _fetch(url, md5, folder / name, progress)
    return [folder / name for name in offer.files]


def _fetch(url: str, md5: str, path: Path, progress: Progress) -> None:
    """What has arrived outlasts a failure, Cancel or a shutdown, and the next try goes on from there."""
    import requests

    partial = path.with_name(f".{path.name}.partial")
    furthest = _size(partial)
    failures = 0
    while failures <= RETRIES:
        time.sleep(failures)
        try:
            _fetch_rest(url, partial, f"Downloading {path.name}", progress)
        except requests.RequestException:
            why = "could not be downloaded"
        else:
            if _is_whole(partial, md5):
                in_use.move(partial, path)
                return
            why = "arrived damaged"
            in_use.delete(partial)
        if _size(partial) <= furthest:
            failures += 1
        furthest = max(furthest, _size(partial))
    kept = " What has arrived is kept for the next try." if _size(partial) else ""
    raise SeplError(
        f"{path.name} {why}.{kept} To do it by hand, save {url} under that name in {path.parent}, then try again."
    )


def _fetch_rest(url: str, partial: Path, stage: str, progress: Progress) -> None:
    import requests

    done = _size(partial)
    progress(stage, done, 0)
    rest = {"Range": f"bytes={done}-"} if done else {}
    with requests.get(url, headers=HEADERS | rest, stream=True, timeout=SILENT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # there is no more
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server starts again
            done = 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else 0
        with open(partial, "ab" if done else "wb") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                done += file.write(chunk)
                progress(stage, done, total)


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    """Two downloads of one file would both add to its partial copy."""
    lock = path.with_name(f".{path.name}.lock")
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout as error:
        raise SeplError(f"{path.name} is already being downloaded. Try again when that has finished.") from error
    try:
        with held:
            yield
    finally:
        with suppress(OSError):
            lock.unlink()


def _is_whole(path: Path, md5: str) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
