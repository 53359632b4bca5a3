"""A HAM10000 model evaluated on MILK10k: are the lesions that the two share, under other ids, set aside?"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.harness import DATA
from sepl_core.clinic import overlap
from sepl_core.clinic.evaluate import evaluate
from sepl_core.clinic.visit import Visit
from sepl_core.experiments.protocols import study_for
from sepl_core.progress import silent
from sepl_core.reporting import tables
from sepl_core.starter import sources
from sepl_core.training.run import train
from sepl_core.workspace import files, runs

LIMITS = (0.5, 0.6, 0.7, 0.8)


def main(milk: Path) -> None:
    everything = sources.gather(DATA / "ham10000", milk, DATA / "milk10k-overlap.csv", silent)
    kinds = pd.read_csv(next(milk.rglob("MILK10k_Training_Metadata.csv")), index_col="isic_id")["image_type"]
    study = everything.subset(everything.images[everything.images["image_id"].map(kinds) == "dermoscopic"])
    shared = (study.table["use"] == sources.REPEAT).to_numpy()

    run = train(study_for("clinics", DATA / "ham10000", silent), runs.unused_name("overlap"))
    tested = evaluate(study, run, runs.unused_name("overlap"))
    likeness = overlap.closest_likeness(run, Visit(study, run).features.array)
    choices = {f"likeness over {limit}": likeness > limit for limit in LIMITS} | {"set aside": tested.scores.set_aside}
    for title, found in choices.items():
        print(
            f"{title}: {found[shared].sum()} of {shared.sum()} shared, {found[~shared].sum()} of "
            f"{(~shared).sum()} others"
        )
    print(tables.by_test(tested.record, tested.record.results).to_string(), *tested.record.notes, sep="\n")
    files.remove(run.folder)
    files.remove(tested.folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
