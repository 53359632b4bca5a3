"""The largest input that SEPL accepts."""

from sepl_core.errors import SeplError

PIXELS = 120_000_000
FILE_BYTES = 500_000_000
TABLE_BYTES = 200_000_000
UNPACKED_BYTES = 200_000_000_000
ROWS = 500_000
CLASSES = 200
DOMAINS = 200


def check(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise SeplError(f"Too many {what}: {found:,}, and the limit is {limit:,}.")
