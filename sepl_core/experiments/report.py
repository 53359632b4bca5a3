"""A benchmark's rows as text, beside the published figures."""

from dataclasses import replace

import pandas as pd

from sepl_core.experiments.protocols import PROTOCOLS
from sepl_core.experiments.sweep import Row
from sepl_core.settings import LEARNERS
from sepl_core.wording import counted

PUBLISHED_FLIP = 0.25
"""The share of wrong labels in the paper's tables."""


def with_published(protocol: str, rows: list[Row]) -> list[Row]:
    known = PROTOCOLS[protocol]
    ours = [row for row in rows if row.figure == "accuracy" and row.flip == PUBLISHED_FLIP]
    if not ours or len(known.sepl) != len(ours[0].domains):
        return rows
    means = {"SEPL on ERM++": sum(known.sepl) / len(known.sepl), "SEPL, not fine-tuned": known.frozen}
    for learner, mean in known.learners.items():
        if learner in ("erm", "erm++") or any(row.method == f"{LEARNERS[learner]} alone" for row in ours):
            means[f"{LEARNERS[learner]} alone"] = mean
    published = [
        replace(ours[0], method=f"published: {name}", domains={}, mean=mean, error=None)
        for name, mean in means.items()
        if mean
    ]
    published[0] = replace(published[0], domains=dict(zip(ours[0].domains, known.sepl, strict=True)))
    return rows + published


def as_text(protocol: str, rows: list[Row], seeds: int) -> str:
    tables: dict[tuple[float, str], dict[str, dict[str, str]]] = {}
    for row in rows:
        cells = {domain: f"{value:.1f}" for domain, value in row.domains.items() if domain != "all"}
        mean = f"{row.mean:.1f}" + ("" if row.error is None else f" ± {row.error:.1f}")
        tables.setdefault((row.flip, row.figure), {})[row.method] = {**cells, "mean": mean}
    blocks = [f"{protocol}: per cent; mean ± standard error over {counted(seeds, 'seed')}"]
    for (flip, figure), methods in tables.items():
        table = pd.DataFrame(list(methods.values()), index=list(methods)).fillna("")
        blocks.append(f"{figure}, {flip:.0%} of labels flipped\n{table.to_string()}")
    return "\n\n".join(blocks)
