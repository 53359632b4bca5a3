"""Plotly charts. Plotly reads some HTML in labels, so every name is escaped."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from sepl_core.scoring.calibration import Calibration
from sepl_core.scoring.rates import Estimate, Rate
from sepl_core.ui import session

SHADES = [[0, "#f2f8f9"], [1, "#3fa3b2"]]
INK = "#17252b"
"""Legible on every shade."""
GREY = "#8a8f94"
MOST_NUMBERED = 12
"""Classes. With more, a heat map's cells are too small to hold a number."""
LEAST_SHOWN_SHARE = 0.005
"""A cell with less reads 0%, and takes no click."""
COLOURS = 8
"""In the theme. Further series repeat them with another symbol."""


def heat_map(
    shares: np.ndarray,
    names: Sequence[str],
    rows: str,
    columns: str,
    key: str,
    opened: Callable[[int, int], None],
    numbers: np.ndarray | None = None,
    height: int = 420,
) -> None:
    """Coloured by `shares`, and showing `numbers` if given. A click calls `opened` with the row and column."""
    if numbers is None:
        text = [[f"{share:.0%}" for share in row] for row in shares]
        is_filled = shares >= LEAST_SHOWN_SHARE
    else:
        text = [[f"{number:,.0f}" for number in row] for row in numbers]
        is_filled = numbers > 0
    is_numbered = len(names) <= MOST_NUMBERED
    cells = go.Heatmap(
        z=shares,
        text=text,
        zmin=0,
        zmax=1,
        colorscale=SHADES,
        showscale=not is_numbered,
        textfont={"color": INK},
        xgap=2,
        ygap=2,
        texttemplate="%{text}" if is_numbered else None,
        hoverinfo="skip",
    )

    def clicked(chosen: Any) -> None:
        if chosen.points:
            opened(chosen.points[0]["y"], chosen.points[0]["x"])

    ticks = {
        "zeroline": False,
        "tickvals": list(range(len(names))),
        "ticktext": [_label(name, 22) for name in names],
        "showgrid": False,
    }
    across = {"title": columns, "tickangle": -35, "range": [-0.5, len(names) - 0.5], **ticks}
    down = {"title": rows, "range": [len(names) - 0.5, -0.5], **ticks}
    targets = _click_targets(is_filled, names, rows, columns)
    _show([cells, targets], key, max(height, 14 * len(names)), across, down, clicked)


def _click_targets(is_filled: np.ndarray, names: Sequence[str], rows: str, columns: str) -> go.Scatter:
    """A heat map takes no clicks, so unseen markers lie over the cells that hold anything."""
    labels = [_label(name) for name in names]
    down, across = np.nonzero(is_filled)
    return go.Scatter(
        x=across.tolist(),
        y=down.tolist(),
        mode="markers",
        marker={"symbol": "square", "size": max(8, 280 / len(names)), "color": "rgba(0,0,0,0)"},
        text=[f"{rows}: {labels[y]}<br>{columns}: {labels[x]}" for y, x in zip(down, across, strict=True)],
        hovertemplate="%{text}<br>Click to see the images<extra></extra>",
        showlegend=False,
    )


def bars(
    names: Sequence[str], series: Mapping[str, Sequence[float]], key: str, title: str = "", most: float | None = None
) -> None:
    traces = [
        go.Bar(
            y=[_label(n) for n in names],
            x=list(values),
            name=_label(name),
            orientation="h",
            texttemplate="%{x:.0%}",
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
        )
        for name, values in series.items()
    ]
    top = most or 1.15 * max(0.01, *(max(values) for values in series.values()))
    height = 70 + len(names) * (12 + 18 * len(series))
    _show(
        traces,
        key,
        height,
        {"title": title, "tickformat": ".0%", "range": [0, top]},
        {"type": "category", "autorange": "reversed"},
    )


def intervals(
    names: Sequence[str], figures: Sequence[Estimate | Rate], key: str, title: str, differences: bool = False
) -> None:
    reach = {
        "array": [figure.high - figure.value for figure in figures],
        "arrayminus": [figure.value - figure.low for figure in figures],
    }
    trace = go.Scatter(
        y=list(range(len(names))),
        x=[figure.value for figure in figures],
        mode="markers",
        marker={"size": 10},
        error_x={**reach, "width": 0},
        hovertemplate="%{x:.1%}<extra></extra>",
    )
    across = {"title": title, "tickformat": ".1~%", "showgrid": True}
    if differences:
        across |= {"tickformat": "+.1~%", "rangemode": "tozero", "zeroline": True, "zerolinecolor": GREY}
    up = {"tickvals": trace.y, "ticktext": [_label(name, 34) for name in names], "range": [len(names) - 0.5, -0.5]}
    _show([trace], key, 90 + 36 * len(names), across, {**up, "showgrid": False, "zeroline": False})


def lines(x: Sequence[Any], series: Mapping[str, Sequence[float]], key: str, across: str, up: str) -> None:
    x = [_label(value) if isinstance(value, str) else value for value in x]
    traces = [
        go.Scatter(x=x, y=list(y), name=name, mode="lines+markers", marker={"symbol": n, "size": 8})
        for n, (name, y) in enumerate(series.items())
    ]
    _show(traces, key, 340, {"title": across}, {"title": up, "tickformat": ".0%", "range": [0, 1.02]})


def reliability(curve: Calibration, key: str) -> None:
    ideal = go.Scatter(
        x=[0, 1], y=[0, 1], mode="lines", name="Perfect", line={"dash": "dot", "color": GREY}, hoverinfo="skip"
    )
    sizes = 6 + 18 * np.sqrt(np.array(curve.images) / max(curve.images))
    found = go.Scatter(
        x=curve.confidence,
        y=curve.right,
        text=curve.images,
        name="This model",
        mode="lines+markers",
        marker={"size": sizes},
        hovertemplate="Said %{x:.0%}, right %{y:.0%} of %{text} images<extra></extra>",
    )
    axis = {"tickformat": ".0%", "range": [0, 1.03]}
    _show(
        [found, ideal],
        key,
        360,
        {"title": "How sure it said it was", **axis},
        {"title": "How often it was right", **axis},
    )


def scatter(series: Mapping[str, np.ndarray], key: str, lassoed: Callable[[list[float], list[float]], None]) -> None:
    """Each series is (points, 2)."""
    traces = [
        go.Scatter(
            x=points[:, 0],
            y=points[:, 1],
            name=_label(name, 40),
            mode="markers",
            marker={"size": 6, "opacity": 0.75, "symbol": number // COLOURS},
            hoverinfo="none",
        )
        for number, (name, points) in enumerate(series.items())
    ]

    def drawn(chosen: Any) -> None:
        if chosen.lasso:
            lassoed(chosen.lasso[0]["x"], chosen.lasso[0]["y"])

    axis = {"visible": False, "fixedrange": False}
    _show(traces, key, 470, axis, axis, drawn, "lasso")


def _label(name: str, most: int = 200) -> str:
    return html.escape(name if len(name) <= most else name[: most - 1] + "…", quote=False)


def _show(
    traces: list[Any],
    key: str,
    height: int,
    across: dict[str, Any],
    up: dict[str, Any],
    selected: Callable[[Any], None] | None = None,
    by: Literal["points", "lasso"] = "points",
) -> None:
    fixed = {"automargin": True, "fixedrange": True}
    layout = {
        "height": height,
        "xaxis": fixed | across,
        "yaxis": fixed | up,
        "margin": {"l": 0, "r": 20, "t": 10, "b": 0},
        "colorway": st.get_option("theme.chartCategoricalColors"),
        "showlegend": len(traces) > 1,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "dragmode": "lasso" if by == "lasso" else False,
    }
    figure = go.Figure(traces, layout)
    config = {"displayModeBar": False}
    if not selected:
        st.plotly_chart(figure, key=key, config=config)
        return
    # A chart keeps its selection. Under a new key, the same cell can be opened again.
    counter = f"selections {key}"
    key = f"{key} {session.counter(counter)}"

    def report() -> None:
        session.advance(counter)
        selected(st.session_state[key].selection)

    st.plotly_chart(figure, key=key, config=config, on_select=report, selection_mode=by)
