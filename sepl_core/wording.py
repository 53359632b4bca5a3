"""Figures and short phrases as plain text."""

import math

from sepl_core.scoring.rates import Estimate, Rate

NOT_A_DEVICE = "SEPL is a research tool, not a medical device. Its answer does not replace a clinician's judgement."
UNFAMILIAR = "Unlike the images that the model learnt from."
OTHER_CAMERA = "Its look differs from the training images', as another camera's does. Expect more mistakes."
NO_GROUPS = (
    "The study does not say which images show the same lesion or patient. If any were photographed more than once, "
    "the results will look better than they are. Import it again with a column for the lesion or patient."
)


def percent(share: float | None) -> str:
    """Never 0% or 100% for something that is merely very unlikely or very likely."""
    if share is None or math.isnan(share):
        return "–"
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def chance(probability: float) -> str:
    """A model is never certain, even where its arithmetic rounds to 0 or 1."""
    return percent(min(max(probability, 1e-6), 1 - 1e-6))


def span(figure: Estimate | Rate) -> str:
    return f"{percent(figure.low)} to {percent(figure.high)}"


def estimate(figure: Estimate) -> str:
    return f"{percent(figure.value)} ({span(figure)})"


def counts(figure: Rate) -> str:
    return f"{figure.hits:,} of {figure.total:,}"


def rate(figure: Rate) -> str:
    if not figure.total:
        return "–"
    if figure.too_few:
        return f"too few ({counts(figure)})"
    return f"{percent(figure.value)} ({counts(figure)}; {span(figure)})"


def difference(figure: Estimate) -> str:
    return f"{100 * figure.value:+.1f} points ({100 * figure.low:+.1f} to {100 * figure.high:+.1f})"


def aim(share: float) -> str:
    return f"{100 * share:g}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def duration(seconds: float) -> str:
    """Roughly: in steps of five seconds, then in minutes, and from an hour and a half in hours."""
    if seconds < 55:
        return counted(max(5, 5 * round(seconds / 5)), "second")
    minutes = seconds / 60
    if minutes < 90:
        return counted(round(minutes), "minute")
    return counted(round(minutes / 60), "hour")


def listed(names: list[str], last: str = "or") -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {last} {names[-1]}"
