"""Sentences that the screens and the printed reports share. All are plain text."""

from typing import Any

from sepl_core.workspace.runs import Record

NOT_A_DEVICE = "SEPL is a research tool, not a medical device. Its answer does not replace a clinician's judgement."


def percent(share: float | None) -> str:
    """Never 0% or 100% for something that is merely very unlikely or very likely."""
    if share is None or share != share:
        return "–"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def chance(probability: float) -> str:
    return percent(min(max(probability, 1e-6), 1 - 1e-6))


def interval(figures: list[float]) -> str:
    return f"{figures[0]:.1%} ({figures[1]:.1%} to {figures[2]:.1%})"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count: int) -> str:
    return (
        f"{count / 1e9:.1f} GB"
        if count >= 1e9
        else f"{count / 1e6:.0f} MB"
        if count >= 1e6
        else f"{count / 1e3:.0f} kB"
    )


def duration(seconds: float) -> str:
    if seconds < 55:
        return counted(max(5, 5 * round(seconds / 5)), "second")
    return counted(round(seconds / 60), "minute") if seconds < 5400 else counted(round(seconds / 3600), "hour")


def listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"


def limits(record: Record) -> list[str]:
    known = ", ".join(map(record.class_name, record.known))
    flip: Any = record.settings["flip"]
    return [
        *([f"An experiment: {flip:.0%} of its training labels were flipped on purpose."] if flip else []),
        *(["Trained on synthetic drawings. It knows nothing about real patients."] if record.synthetic else []),
        *record.limits,
        f"It can only choose among: {known}.",
        "On other clinics, cameras and populations it is usually less accurate, and surer than it should be.",
    ]
