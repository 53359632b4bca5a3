"""The report's charts, as PNG files."""

import io
import textwrap
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve

from sepl_core.scoring.diagnostic import Calls, Diagnostic, net_benefit
from sepl_core.scoring.rates import FEW, rate

TEAL = "#0f6b78"
ORANGE = "#c2570c"
GREY = "#6b7479"
WIDTH = 8.0
"""In inches."""
THRESHOLDS = np.linspace(0.01, 0.6, 60)
"""Of the decision curve."""
MOST_BINS = 10
"""Of the calibration curve. Each holds at least twice FEW images."""


def forest(rows: dict[str, Diagnostic]) -> bytes:
    """The last row is the total. A figure that rests on too few images is left out."""
    figure = Figure((WIDTH, 0.9 + 0.3 * len(rows)), layout="constrained")
    for axes, title in zip(figure.subplots(1, 3, sharey=True), ("Sensitivity", "Specificity", "AUROC"), strict=True):
        for place, found in enumerate(rows.values()):
            shown = getattr(found, title.lower())
            needs = [shown] if title != "AUROC" else [found.sensitivity, found.specificity]
            if any(one.too_few for one in needs):
                axes.text(0.5, place, "too few", color=GREY, ha="center", va="center", size=8)
                continue
            reach = [[max(shown.value - shown.low, 0)], [max(shown.high - shown.value, 0)]]
            marker = "D" if place == len(rows) - 1 else "s"
            axes.errorbar(shown.value, place, xerr=reach, fmt=marker, color=TEAL, markersize=5, clip_on=False)
        axes.set(title=title, xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [textwrap.fill(name[:56], 28) for name in rows], parse_math=False, size=8)
        axes.grid(axis="x", alpha=0.3)
        if title != "AUROC":
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _png(figure)


def curves(calls: Calls, call_name: str) -> bytes:
    figure = Figure((WIDTH, 3.0), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    _roc(left, calls, call_name)
    _calibration(middle, calls)
    _decisions(right, calls, call_name)
    return _png(figure)


def _roc(axes: Any, calls: Calls, call_name: str) -> None:
    false_alarms, caught, _ = roc_curve(calls.present, calls.chance)
    found = calls.figures()
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(false_alarms, caught, color=TEAL)
    axes.plot(1 - found.specificity.value, found.sensitivity.value, "o", color=ORANGE, label=call_name)
    axes.set(title="A. ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(loc="lower right", frameon=False, fontsize=8)


def _calibration(axes: Any, calls: Calls) -> None:
    bins = np.array_split(np.argsort(calls.chance), np.clip(len(calls.chance) // (2 * FEW), 1, MOST_BINS))
    seen = [rate(calls.present[rows], calls.groups[rows]) for rows in bins]
    reach = [[one.value - one.low for one in seen], [one.high - one.value for one in seen]]
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    stated = [calls.chance[rows].mean() for rows in bins]
    axes.errorbar(stated, [one.value for one in seen], reach, fmt="o-", color=TEAL, markersize=4, linewidth=1)
    axes.set(title="B. Calibration", xlabel="Stated chance", ylabel="Share observed")


def _decisions(axes: Any, calls: Calls, call_name: str) -> None:
    everyone = np.ones(len(calls.present), bool)
    by_chance = [net_benefit(calls.present, calls.chance >= t, t) for t in THRESHOLDS]
    axes.plot(THRESHOLDS, by_chance, color=TEAL, label="By the chance")
    for name, called, style in (
        (call_name, calls.called, {"color": ORANGE, "linestyle": "-."}),
        ("Act on all", everyone, {"color": GREY, "linestyle": "--"}),
    ):
        axes.plot(THRESHOLDS, [net_benefit(calls.present, called, t) for t in THRESHOLDS], label=name, **style)
    axes.axhline(0, color="black", linewidth=0.8, label="Act on none")
    prevalence = calls.present.mean()
    axes.set(title="C. Decision curve", xlabel="Threshold", ylabel="Net benefit")
    axes.set_ylim(-0.15 * prevalence, 1.5 * prevalence)
    axes.legend(loc="upper right", frameon=False, fontsize=7)


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="x", labelsize=8)
        axes.title.set_fontsize(10)
    with warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=200)
    return buffer.getvalue()
