"""Studies that need no files from the user: the demo, the paper's set-ups, and a new split of an old study."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from sepl_core.data import columns, demo, setups, splits
from sepl_core.errors import SeplError
from sepl_core.importing import changes
from sepl_core.importing.classes import describe
from sepl_core.importing.study import import_study
from sepl_core.progress import Progress, silent
from sepl_core.workspace import files, studies
from sepl_core.workspace.studies import Study

DEMO_NAME = "Demo (synthetic)"


def demo_study(name: str = DEMO_NAME, per_site: int = 80, progress: Progress = silent) -> Study:
    if study := studies.by_name(name):
        return study
    progress("Drawing the images", 0, 0)
    with files.scratch() as scratch:
        study = import_study(demo.write_demo(scratch, per_site), name, uploads=scratch, progress=progress)
    study.info.synthetic = True
    study.info.serious = list(demo.SERIOUS)
    study.info.description = "synthetic drawings of skin lesions"
    study.save_info()
    return study


def paper_setup(study: Study, setup: str, name: str | None = None, seed: int = 0) -> Study:
    """A new study with the images, classes and domains of the paper's skin or organ experiment."""
    name = files.clean_name(name or f"{study.info.name[:70]}, paper's {setup} set-up", "study")
    if studies.by_name(name):
        raise SeplError(f'There is already a study called "{name}".')
    content = study.subset(setups.select(setup, study.images, study.table, seed)).content()
    content.left_out = content.left_out[:0]
    info = replace(
        study.info,
        name=name,
        created=files.now(),
        serious=list(study.info.serious),
        setup=setup,
        change=[],
        imported=None,
    )
    if setup == "skin":
        info.roles = {**info.roles, "domain": setups.age_column(study.table)}
        info.cuts = list(setups.SKIN_AGE_CUTS)
    describe(info, content)
    with files.scratch() as scratch:
        if (study.folder / "files").exists():
            shutil.copytree(study.folder / "files", scratch / "files")
        studies.write(scratch, info, content)
        return Study(files.move(scratch, files.home("studies") / files.new_id()))


def split_by(study: Study, column: str, cuts: Sequence[float] = ()) -> Study:
    """Take the domains from another column, or from none. Finished runs keep the domains they were trained with."""
    with changes.editing(study) as (info, content):
        column = column and columns.find(content.table, column)
        domains = splits.domains_from(content.table[column], cuts) if column else ""
        content.images = content.images.assign(domain=domains)
        info.roles["domain"] = column
        info.cuts = list(cuts)
    return Study(study.folder)
