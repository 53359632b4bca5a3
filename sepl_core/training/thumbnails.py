"""A large study of thumbnails, such as MedMNIST, is enlarged less than other images, which saves much of the time."""

import math

import numpy as np

from sepl_core.data.decode import decode
from sepl_core.features.pooling import SIDE
from sepl_core.settings import SMALL_VIT
from sepl_core.workspace.studies import Study

PATCH = 14
"""DINOv2's input is a whole number of patches of this side."""
ENLARGEMENT = 6
"""Five times already costs more than half a point in finding wrong labels."""
SMALLEST_SIDE = 168
"""No less was found harmless."""
FEWEST_IMAGES = 2500
"""A smaller study has little time to save, and was less well calibrated at a reduced size."""
MEASURED = 64
"""Images that stand for the study."""


def side_for(network: str, study: Study) -> int:
    """The pixels a side that a frozen network sees. Only DINOv2-S has been measured with fewer than SIDE."""
    if network != SMALL_VIT or len(study.images) < FEWEST_IMAGES:
        return SIDE
    side = SMALLEST_SIDE
    for row in np.argsort(study.images["sha"].to_numpy(object))[:MEASURED]:
        longest = max(decode(study.read(row), SIDE).size)
        side = max(side, PATCH * math.ceil(ENLARGEMENT * longest / PATCH))
        if side >= SIDE:
            return SIDE
    return side
