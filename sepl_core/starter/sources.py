"""HAM10000 and MILK10k as one study."""

from pathlib import Path

import pandas as pd

from sepl_core.data import ham10000
from sepl_core.errors import SeplError
from sepl_core.importing.choices import Choices
from sepl_core.importing.study import import_study
from sepl_core.progress import Progress
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Study

HAM_IMAGES = 10_015
HAM_CLINICS = 4
MILK_CLASSES = {name.upper(): name for name in ham10000.NAMES} | {"SCCKA": "scc"}
"""Its three classes of "other" lesions are too small and too mixed to learn."""
MILK_TONES = {"0": "0 or 1, darkest", "1": "0 or 1, darkest", "2": "2", "3": "3", "4": "4", "5": "5, lightest"}
DERMOSCOPY = "dermoscopy"
CLOSE_UP = "close-up"
REPEAT = "repeat"
"""A lesion that HAM10000 holds too. Leaving its MILK10k images out keeps it on one side of every split."""
UNUSED = "unused"


def gather(ham: Path, milk: Path | None, overlap: Path | None, progress: Progress) -> Study:
    """Every image of both, with the column `use` saying what it is for."""
    if bool(milk) != bool(overlap):
        raise SeplError("MILK10k repeats lesions of HAM10000 and of public test sets. Give both --milk and --overlap.")
    tables = [_ham_table(ham, progress)]
    if milk and overlap:
        tables.append(_milk_table(milk, overlap))
    choices = Choices(image="image", label="label", domain="clinic", group="lesion_id")
    with files.scratch() as scratch:
        table = scratch / "starter.csv"
        pd.concat(tables).to_csv(table, index=False)
        paths = list(filter(None, [ham, milk]))
        return import_study(
            paths, "Starter images", labels=table, choices=choices, progress=progress, shelf=studies.HIDDEN
        )


def used_as(study: Study, *uses: str) -> Study:
    return study.subset(study.images[study.table["use"].isin(uses)])


def _ham_table(path: Path, progress: Progress) -> pd.DataFrame:
    study = import_study(path, "HAM10000", progress=progress, shelf=studies.HIDDEN)
    if (study.info.count, len(study.domains)) != (HAM_IMAGES, HAM_CLINICS):
        raise SeplError(
            f"Expected HAM10000's {HAM_IMAGES:,} images from {HAM_CLINICS} clinics, "
            f"found {study.info.count:,} from {len(study.domains)}."
        )
    names = {"image_id": "image", "label": "label", "domain": "clinic", "group": "lesion_id"}
    details = study.table.rename(columns={"localization": "site"}).reindex(columns=["age", "sex", "site"])
    return study.images[list(names)].rename(columns=names).join(details).assign(collection="HAM10000", use=DERMOSCOPY)


def _milk_table(folder: Path, overlap_file: Path) -> pd.DataFrame:
    images = _read(folder, "MILK10k_Training_Metadata.csv", "lesion_id")
    truth = _read(folder, "MILK10k_Training_GroundTruth.csv", "lesion_id").set_index("lesion_id").astype(float)
    overlap = _read(overlap_file.parent, overlap_file.name, "lesion_id", "ham10000_image", "never_train")
    lesions = images["lesion_id"]
    labels = lesions.map(truth.idxmax(axis=1)).map(MILK_CLASSES)
    is_barred = lesions.isin(overlap.dropna(subset="never_train")["lesion_id"])
    is_in_ham = lesions.isin(overlap.dropna(subset="ham10000_image")["lesion_id"])
    use = pd.Series(CLOSE_UP, images.index).mask(images["image_type"] == "dermoscopic", DERMOSCOPY)
    use = use.mask(labels.isna() | is_barred, UNUSED)
    use = use.mask(is_in_ham, REPEAT)
    return pd.DataFrame(
        {
            "image": images["isic_id"],
            "label": labels,
            "clinic": "MILK10k",
            "lesion_id": lesions,
            "age": images["age_approx"],
            "sex": images["sex"],
            "site": images["site"],
            "skin tone": "Grade " + images["skin_tone_class"].map(MILK_TONES),
            "collection": "MILK10k",
            "use": use,
        }
    )


def _read(folder: Path, name: str, *needed: str) -> pd.DataFrame:
    if not (path := next(folder.rglob(name), None)):
        raise SeplError(f"There is no {name} in {folder}.")
    table = pd.read_csv(path, dtype=str)
    if missing := [column for column in needed if column not in table]:
        raise SeplError(f"{name} lacks the column {missing[0]}.")
    return table
