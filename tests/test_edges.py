"""Inputs at the edge of what import, review and the reports take."""

from dataclasses import replace

import numpy as np
import pytest

from sepl_core import SeplError, import_study
from sepl_core.data import columns
from sepl_core.data.sources import Source
from sepl_core.data.tables import read_tables
from sepl_core.importing import changes, classes
from sepl_core.reporting import decision, reading_results, weak_spots
from sepl_core.reporting.report.build import report
from sepl_core.review import export, protocol, sheet
from sepl_core.review.protocol import Team
from sepl_core.review.worklist import Worklist
from sepl_core.workspace import runs, studies
from tests.conftest import relabel, write_pictures


def small_study(folder, header, rows, **options):
    write_pictures(folder, [f"{row.split(',')[0]}.png" for row in rows])
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    return import_study(folder, "small", **options)


def test_a_corrected_label_is_never_exported_as_an_empty_cell(tmp_path):
    rows = ["ISIC_0024306,Benign,Nevus", "ISIC_0024307,Malignant,Melanoma", "ISIC_0024308,Vascular,"]
    study = small_study(tmp_path / "archive", "isic_id,diagnosis_2,diagnosis_3", rows)
    relabel(Worklist(None, study), [0, 1], ["vasc", "nv"])
    assert export.corrected_table(study)["diagnosis_3"].tolist() == ["vasc", "Nevus", ""]


def test_a_sheet_keeps_a_class_that_is_spelt_like_a_missing_value(tmp_path):
    study = small_study(tmp_path / "stains", "image,label", ["a,+", "b,-", "c,", "d,", "e,"])
    (tmp_path / "sheet.csv").write_text("image_id,label\nc,-\nd,n/a\ne,Unknown")
    known = {columns.spelling(label): label for label in [*study.info.classes, "unknown"]}
    assert sheet.read_labels(study, Source(str(tmp_path / "sheet.csv")), known) == {2: "-", 4: "unknown"}


def test_an_order_that_differs_only_in_an_absent_grade_is_kept(tmp_path):
    study = small_study(tmp_path / "grades", "image,label", ["a,0", "b,1", "c,3"], order=["0", "1", "3"])
    with changes.editing(study) as (info, _):
        classes.set_order(info, ["0", "1", "2", "3"])
    info = studies.find("small").info
    assert info.grades == ["0", "1", "2", "3"]
    assert info.change == ["The grades, from the lowest up: 0, 1, 2, 3."]


def test_an_edit_that_changes_nothing_writes_nothing(tmp_path, monkeypatch):
    study = small_study(tmp_path / "plain", "image,label", ["a,x", "b,y"])
    monkeypatch.setattr(studies, "write", lambda *_: pytest.fail("a draft was written"))
    with changes.editing(study) as (info, _):
        info.serious = []
    assert not changes.can_undo(study)


def test_notes_of_several_lines_are_read_and_an_open_quote_after_them_is_found(tmp_path):
    text = "image,note\n" + "".join(f'{row}.jpg,"one\ntwo"\n' for row in range(2000))
    (path := tmp_path / "notes.csv").write_text(text)
    (table,) = read_tables(Source(str(path)))
    assert table["note"].tolist() == ["one\ntwo"] * 2000
    path.write_text(text + 'x.jpg,"open\ny.jpg,lost\n')
    with pytest.raises(SeplError, match="Row 2002 opens a quotation mark"):
        read_tables(Source(str(path)))


def test_an_audit_whose_images_have_left_the_study_has_no_result(tmp_path):
    worklist = Worklist(None, small_study(tmp_path / "audited", "image,label", ["a,x", "b,y"]))
    reading = protocol.assign(worklist, "audit", Team("L", ["A"], "J", 1), None, 1)
    reading = replace(reading, labels={"a key that is gone": "x"})
    assert "no result yet" in reading_results.audit(worklist, worklist.review_state(), reading).headline


def test_a_weak_spot_is_found_in_a_column_that_only_later_rows_fill(run, study, monkeypatch):
    monkeypatch.setattr(weak_spots, "SAMPLED_CELLS", 50)
    later = np.arange(180) >= 120
    study.table["camera"] = np.where(later, np.where(np.arange(180) % 2, "phone", "scope"), "")
    answers = run.scores.answers
    planted = (study.table["camera"] == "phone").to_numpy()
    answers.named = (run.scores.original[answers.rows] + planted[answers.rows]) % 4
    leads = weak_spots.find(run, study, run.record.results[-1]).leads
    assert leads[0].sentence.startswith("Camera “phone”")


def test_a_model_whose_classes_are_all_serious_can_be_ready(run):
    record = replace(run.record, results=run.record.results[-1:], serious=run.record.known)
    assert decision.decide(record).headline == decision.READY


def test_a_report_names_no_file_that_was_left_out_as_a_copy(study, demo_table, tmp_path):
    first = study.images.iloc[0]
    (folder := tmp_path / "later").mkdir()
    (folder / "copy.jpg").write_bytes(study.read(0))
    other = next(label for label in study.info.classes if label != first["label"])
    (folder / "labels.csv").write_text(f"image,label\ncopy.jpg,{other}")
    study = import_study(folder, "demo", add=True)
    assert first["image_id"] in study.not_imported["reason"].iloc[0]
    page = report(runs.find("run"), ".html").decode()
    assert "a copy of another" in page and first["image_id"] not in page
