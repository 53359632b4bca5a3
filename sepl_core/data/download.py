"""Fetch HAM10000 and the MedMNIST sets from their publishers."""

from dataclasses import dataclass
from pathlib import Path

from sepl_core.data import npz
from sepl_core.errors import SeplError
from sepl_core.progress import Progress, silent

DATAVERSE = "https://dataverse.harvard.edu/api/access/datafile/"
SIZES = (28, 64, 128, 224)
RETRIES = 3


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
    import pooch

    store = pooch.create(
        folder,
        base_url="",
        registry={name: f"md5:{md5}" for name, (_, md5) in offer.files.items()},
        urls={name: url for name, (url, _) in offer.files.items()},
        retry_if_failed=RETRIES,
    )
    pooch.get_logger().setLevel("ERROR")
    for name, (url, _) in offer.files.items():
        # Dataverse turns away Python's default User-Agent.
        fetch = pooch.HTTPDownloader(
            _Bar(f"Downloading {name}", progress), 1 << 18, headers={"User-Agent": "SEPL"}, timeout=30
        )
        try:
            store.fetch(name, downloader=fetch)
        except (ValueError, OSError) as error:
            if getattr(error, "errno", None):  # the disk, not the network
                raise
            why = "arrived damaged" if isinstance(error, ValueError) else "could not be downloaded"
            raise SeplError(
                f"{name} {why}. To do it by hand, save {url} under that name in {folder}, then try again."
            ) from error
    return [folder / name for name in offer.files]


class _Bar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, stage: str, progress: Progress) -> None:
        self.stage = stage
        self.progress = progress
        self.done = 0
        self.total = 0

    def update(self, amount: int) -> None:
        self.done += amount
        self.progress(self.stage, min(self.done, self.total), self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.done = 0
