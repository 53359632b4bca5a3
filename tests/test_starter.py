import pandas as pd
import pytest

from sepl_core import SeplError
from sepl_core.diagnose import models
from sepl_core.progress import silent
from sepl_core.reporting.pages import model_card
from sepl_core.starter import sources
from sepl_core.workspace import files, records
from tests.conftest import write_pictures


def test_lesions_that_are_found_elsewhere_are_never_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "HAM_IMAGES", 4)
    ham = write_pictures(tmp_path / "ham", [f"H{n}.jpg" for n in range(4)])
    pd.DataFrame(
        {
            "image_id": [f"H{n}" for n in range(4)],
            "dx": ["nv", "mel"] * 2,
            "dataset": list("abcd"),
            "lesion_id": list("wxyz"),
        }
    ).to_csv(ham / "metadata.csv", index=False)
    lesions = ["kept", "repeat", "tested", "other"]
    images = pd.DataFrame(
        [(lesion, kind, f"{lesion}{kind[0]}") for lesion in lesions for kind in ("dermoscopic", "clinical: close-up")],
        columns=["lesion_id", "image_type", "isic_id"],
    ).assign(age_approx=50, sex="male", site="trunk", skin_tone_class=1)
    milk = write_pictures(tmp_path / "milk", [f"{name}.jpg" for name in images["isic_id"]], 10)
    images.to_csv(milk / "MILK10k_Training_Metadata.csv", index=False)
    truth = pd.DataFrame({"lesion_id": lesions, "SCCKA": [1, 1, 1, 0], "INF": [0, 0, 0, 1]})
    truth.to_csv(milk / "MILK10k_Training_GroundTruth.csv", index=False)
    (tmp_path / "overlap.csv").write_text("lesion_id,ham10000_image,never_train\nrepeat,H1,\ntested,,yes\n")

    everything = sources.gather(ham, milk, tmp_path / "overlap.csv", silent)
    study = sources.used_as(everything, sources.DERMOSCOPY)
    assert study.images["image_id"].tolist() == ["H0", "H1", "H2", "H3", "keptd"] and "scc" in study.info.serious
    assert sources.used_as(everything, sources.CLOSE_UP).images["image_id"].tolist() == ["keptc"]
    with pytest.raises(SeplError, match="--overlap"):
        sources.gather(ham, milk, None, silent)


def test_the_shipped_card_is_the_shipped_models():
    record = records.from_json(models.load(None).card)
    card = model_card(record)
    assert card == files.packaged("assets", "starter-model-card.html").read_bytes()
    assert b"By clinic" in card and b"By skin tone" in card and "scc" in record.serious
