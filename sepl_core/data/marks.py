"""Things in a picture that are not the patient: a dark border, a ruler's ticks, a skin marker's ink."""

import cv2
import numpy as np

SIDE = 384
RECIPE = "marks 1"
"""Part of each cache key. Change it with any change below."""
NAMES = ("a dark border", "a ruler", "an ink mark")

BLACK = 45
"""Of 255."""
INK_BLUENESS = 22
"""How much bluer than the rest of the skin, on CIELAB's b axis."""
INK_SHARE = 0.006
"""Of the whole picture."""
TICK_DEPTH = 14
"""Grey levels below its surroundings."""
THIN = 7
"""In pixels. A tick is narrower than this."""
SHORTEST_TICK = 5
LONGEST_TICK = SIDE // 6
"""In pixels. Shorter marks are specks, and longer ones hairs."""
SLACK_ALONG = 0.12
SLACK_ACROSS = 0.25
"""In steps. A long tick's centre lies off the line, so more is forgiven across it than along it."""
CLEARANCE = 3
"""In steps, to either side of a scale."""
MOST_TICKS = 120
"""The longest marks are tried, since the work is the square of their number."""
TICKS_TRIED = 8
TICKS_NEEDED = 7
"""Of TICKS_TRIED places in a row, so many must hold a mark."""
MOST_STRAYS = 10
"""Marks beside a scale that are not on it."""


def find(pixels: np.ndarray) -> tuple[bool, bool, bool]:
    """For a square RGB image, in the order of NAMES."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return _has_border(grey), _has_ruler(grey), _has_ink(pixels)


def _has_border(grey: np.ndarray) -> bool:
    """A lens rim and bars at the sides both blacken the corners."""
    edge = len(grey) // 24
    ends = (slice(edge), slice(-edge, None))
    black_corners = sum(np.median(grey[down, across]) < BLACK for down in ends for across in ends)
    return bool(black_corners >= 3 and np.median(grey) > BLACK)


def _has_ruler(grey: np.ndarray) -> bool:
    """Thin dark marks at equal steps along a line."""
    points = _thin_marks(grey)
    if len(points) < TICKS_NEEDED:
        return False
    # A scale may start at any mark, with the way to either of its two nearest as the step.
    gaps = points - points[:, None]
    steps = np.take_along_axis(gaps, np.argsort(np.abs(gaps))[:, 1:3], axis=1)
    in_steps = gaps[:, None] / (steps[..., None] + 1e-6)  # indexed by start, step and mark
    along = in_steps.real
    across = np.abs(in_steps.imag)
    place = along.round()
    on_scale = (np.abs(along - place) < SLACK_ALONG) & (across < SLACK_ACROSS)
    filled = sum((on_scale & (place == tick)).any(axis=2) for tick in range(TICKS_TRIED))
    # In a busy texture some row of dots always fits, so a scale must stand clear of others.
    beside = (np.abs(along - TICKS_TRIED / 2) < TICKS_TRIED / 2) & (across < CLEARANCE) & ~on_scale
    return bool(((filled >= TICKS_NEEDED) & (beside.sum(axis=2) <= MOST_STRAYS)).any())


def _thin_marks(grey: np.ndarray) -> np.ndarray:
    """Their centres, as complex numbers, so that dividing by a step turns and scales them."""
    depth = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((THIN, THIN), np.uint8))
    _, _, boxes, centres = cv2.connectedComponentsWithStats((depth > TICK_DEPTH).astype(np.uint8))
    length = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    ticks = np.flatnonzero((length >= SHORTEST_TICK) & (length <= LONGEST_TICK))
    longest = ticks[np.argsort(-length[ticks])[:MOST_TICKS]]
    return (centres[longest] @ [1, 1j]).astype(np.complex64)


def _has_ink(pixels: np.ndarray) -> bool:
    """Violet or blue, and away from the middle, where a lesion's own blue would be."""
    small = cv2.resize(pixels, (96, 96), interpolation=cv2.INTER_AREA)
    light, _, yellow = cv2.split(cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))
    across = np.linspace(-1, 1, len(small))
    skin = (np.hypot(across, across[:, None]) > 0.5) & (light > 20)
    if not skin.any():
        return False
    is_blue = yellow < min(np.median(yellow[skin]), 5) - INK_BLUENESS
    return bool((skin & is_blue & (light < np.median(light[skin]))).mean() > INK_SHARE)
