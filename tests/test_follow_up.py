from dataclasses import replace

import pytest
from PIL import Image

from sepl_core import SeplError
from sepl_core.data.decode import decode, encode
from sepl_core.data.patients import Patient
from sepl_core.diagnose import follow_up, inputs, models
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.review import export
from sepl_core.workspace import decisions, files, studies


def test_saved_cases_wait_for_their_biopsy_and_are_then_scored(run, study):
    model = Diagnoser(models.load(run))
    exif = Image.Exif()
    exif[315] = "SECRET"
    photos = [encode(decode(study.read(row)), exif=exif, quality=95) for row in (0, 50, 100)]
    answers = model.answer(inputs.from_uploads([("a/=photo.jpg", photo) for photo in photos]))
    seen = follow_up.Consultation("", Patient(61, "female", "trunk"), run.record.known[0])
    for name, photo, answer in zip(("Mine", "Mine", "demo"), photos, answers, strict=True):
        follow_up.save(name, photo, model, answer, seen)
    with pytest.raises(SeplError, match="already saved"):
        follow_up.save("Mine", photos[0], model, answers[0], seen)
    files.remove(run.folder)

    mine = studies.find("Mine")
    assert mine.patients.iloc[1].tolist() == [61, "female", "trunk"] and b"SECRET" not in mine.read(0)
    assert studies.find("demo").images[:-1].equals(study.images) and not follow_up.saved_cases([mine], "A colleague")
    saved = follow_up.saved_cases(studies.all_studies(), "")
    assert [one.result for one in saved] == ["", "", ""]
    assert [one.case.answer for one in saved] == [run.record.known[answer.named] for answer in answers]

    follow_up.enter_result(saved[0], run.record.known[1])
    follow_up.enter_result(saved[0], run.record.known[0].upper())
    follow_up.enter_result(saved[1], "Something rare", serious=True)
    decisions.append(
        saved[2].study, [decisions.Entry("x", "A", saved[2].case.key, "", "relabel", "", run.record.known[0])]
    )
    settled = [one for one in follow_up.saved_cases(studies.all_studies(), "") if one.result]
    assert follow_up.comparison(settled).startswith("Of 2 cases with a result, you had 1 right")
    assert follow_up.scorecard(settled)["Right diagnosis"][0] == "too few (1 of 2)"
    assert follow_up.scorecard(settled)["Serious cases caught"][0] == "too few (0 of 1)"
    assert follow_up.known_class(replace(saved[0].case, names={"mel": "Melanoma"}), "Malignant melanoma") == "mel"
    assert export.corrected_table(mine)["sepl_label"].tolist() == [run.record.known[0], "Something rare"]
