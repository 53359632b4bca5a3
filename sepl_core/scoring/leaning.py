"""Whether a reader or a domain gives higher grades than the others do to like images.

Each way of comparing is misled by something else. So more than one is made, and the interval spans those of all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sepl_core.scoring.excess import FALSE_ALARMS
from sepl_core.scoring.rates import FEW, Estimate
from sepl_core.scoring.severity import Severity, centred

LEAST_GAP = 0.1
"""In grades. A large study makes trifles significant."""
LENIENT = 0.2
"""The level of a test that can only make the answer more cautious."""
BANDS = 10
"""Of apparent severity. Images within one count as alike."""
LEAST_CORRELATION = 0.3
"""Below this, the images say too little about the grade to tell which are alike."""


class Gradings(NamedTuple):
    """One entry for each grade that was given."""

    grades: np.ndarray
    sources: np.ndarray
    """The reader or the domain that gave it."""
    groups: np.ndarray


class Leaning(NamedTuple):
    source: str
    images: int
    others: list[str]
    """Those that it was compared with."""
    gap: Estimate | None
    """In grades above them. None with too few like cases."""

    @property
    def stands_out(self) -> bool:
        gap = self.gap
        return gap is not None and abs(gap.value) >= LEAST_GAP and not gap.low <= 0 <= gap.high


class Contrast(NamedTuple):
    """The entries `own` against the rest of those `among`, with intervals that miss at the rate `level`."""

    own: np.ndarray
    among: np.ndarray
    groups: np.ndarray
    level: float

    def gap(self, values: np.ndarray, strata: np.ndarray, drift: float = 0.0) -> Estimate | None:
        """How much higher the own values are within a stratum, by least squares. `drift` is a further deviation.

        gap = Σ side · value / Σ side², where side is `own` less its stratum's mean. The variance is clustered by group.
        """
        values, strata, groups, own = (column[self.among] for column in (values, strata, self.groups, self.own))
        side = centred(own, strata)
        cases = min(len(np.unique(groups[side > 0])), len(np.unique(groups[side < 0])))
        if cases < FEW:
            return None
        weights = side / (side @ side)
        gap = float(weights @ values)
        residuals = centred(values, strata) - gap * side
        by_group = np.bincount(groups, weights * residuals)
        # A few cases can be alike by chance. So they count as varying at least as all do, and one more is imagined.
        degrees_of_freedom = len(values) - len(np.unique(strata)) - 1
        pooled = residuals @ residuals / degrees_of_freedom * (weights @ weights)
        variance = max(by_group @ by_group, pooled) + 1 / cases**2 + drift**2
        reach = float(stdtrit(cases - 1, 1 - self.level / 2) * np.sqrt(variance))
        return Estimate(gap, gap - reach, gap + reach)


def on_the_same_images(given: Gradings, images: np.ndarray) -> list[Leaning]:
    """Where a high grade earns an image a second reading, the first reader looks high on those images by chance alone.

    So if the images with more readings have other grades, a reader's grades must lean the same way overall too.
    """
    readings = np.bincount(images)[images]
    everything = np.ones(len(images), bool)
    readers = np.unique(given.sources, return_inverse=True)[1]
    choice = Contrast(readings > readings.min(), everything, given.groups, LENIENT).gap(given.grades, readers)
    were_chosen = choice is not None and not choice.low <= 0 <= choice.high
    ways = [images, np.zeros_like(images)] if were_chosen else [images]
    return _in_turn(given, lambda contrast: [contrast.gap(given.grades, strata) for strata in ways])


def on_like_images(given: Gradings, embedding: np.ndarray) -> list[Leaning]:
    """Empty if the images do not show the grade.

    Severity is seen with error, so a source with worse cases has higher grades at the same apparent severity. But it
    also has worse-looking images at the same grade, which says that it grades low. The truth lies between (Frisch).
    """
    severity = Severity(embedding, given.grades, np.unique(given.sources, return_inverse=True)[1], given.groups)
    if severity.correlation < LEAST_CORRELATION:
        return []
    bands = np.digitize(severity.seen, np.quantile(severity.seen, np.linspace(0, 1, BANDS + 1)[1:-1]))

    def compare(contrast: Contrast) -> list[Estimate | None]:
        drift = severity.drift(contrast.own, contrast.among & ~contrast.own)
        at_the_same_look = contrast.gap(given.grades, bands, drift)
        at_the_same_grade = contrast.gap(-severity.seen / severity.slope, given.grades, drift / severity.slope)
        return [at_the_same_look, at_the_same_grade]

    return _in_turn(given, compare)


def _in_turn(given: Gradings, compare: Callable[[Contrast], list[Estimate | None]]) -> list[Leaning]:
    """One that grades high makes all the others look low. So while any stands out, the furthest out is set aside."""
    names, codes = np.unique(given.sources, return_inverse=True)
    waiting = names.tolist()
    level = FALSE_ALARMS / (len(names) if len(names) > 2 else 1)  # Bonferroni, where two make one comparison

    def leaning(source: str) -> Leaning:
        own = (names == source)[codes]
        gaps = compare(Contrast(own, np.isin(names, waiting)[codes], given.groups, level))
        return Leaning(source, int(own.sum()), [other for other in waiting if other != source], _spanning(gaps))

    set_aside: list[Leaning] = []
    found = list(map(leaning, waiting))
    while len(found) > 2 and any(one.stands_out for one in found):
        set_aside.append(max(found, key=lambda one: abs(one.gap.value) if one.gap else 0))
        waiting.remove(set_aside[-1].source)
        found = list(map(leaning, waiting))
    return set_aside + found


def _spanning(gaps: list[Estimate | None]) -> Estimate | None:
    """With the first one's value."""
    made = [gap for gap in gaps if gap]
    if len(made) < len(gaps):
        return None
    return Estimate(made[0].value, min(gap.low for gap in made), max(gap.high for gap in made))
