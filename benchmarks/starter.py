"""The starter model as it ships: its card's figures, what it refuses, and how long an answer takes."""

import time

import numpy as np

from benchmarks.harness import DATA
from benchmarks.robustness import strangers, unfamiliar
from sepl_core.data.decode import network_input
from sepl_core.diagnose import explain, inputs, models
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features.pooling import SIDE
from sepl_core.reporting import tables
from sepl_core.scoring.results import Result


def line(result: Result, melanoma: int) -> str:
    area = result.classes[melanoma].auroc
    return (
        f"{tables.title(result)}, {result.images:,} images: balanced accuracy {result.accuracy.balanced.value:.1%}, "
        f"melanoma AUROC {area.value if area else np.nan:.3f}, sensitivity {result.flagged.value:.1%}, "
        f"specificity {result.cleared.value:.1%}, calibration error {100 * result.calibration.error:.1f}, "
        f"refused {result.unfamiliar.value:.1%}"
    )


def main() -> None:
    model = Diagnoser(models.load(None))
    record = model.record
    melanoma = record.classes.index("mel")
    for result in [*record.results, *record.subgroups["collection"]]:
        print(line(result, melanoma))
    for result in record.context_results:
        print(f"with {', '.join(record.context)}: {line(result, melanoma)}")
    for title, some in strangers().items():
        print(f"refused: {title} {unfamiliar(model.answer(some)):.1%} of {len(some)}", flush=True)

    seconds = []
    for photo in inputs.from_paths([DATA / "ham10000-full-size.zip"])[:11]:
        began = time.perf_counter()
        (answer,) = model.answer([photo])
        explain.maps(model, network_input(photo.read(), SIDE), max(answer.named, 0))
        seconds.append(time.perf_counter() - began)
    print(f"one answer with its maps, once the model is loaded: {np.median(seconds):.2f} s")
    print(f"size: {len(models.model_bytes(None)) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
