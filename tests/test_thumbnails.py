import numpy as np
import pytest

from sepl_core import Settings, import_study, train
from sepl_core.data.decode import network_input
from sepl_core.diagnose import explain, inputs, models, similar
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.features.encoder import Encoder
from sepl_core.settings import SMALL_VIT
from sepl_core.training import estimate, thumbnails
from sepl_core.training.extraction import Features
from sepl_core.workspace import files
from tests.conftest import TINY, picture


def study_of(folder, sides):
    for number, side in enumerate(sides):
        (place := folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        picture(number, (side, side)).save(place / f"{number}.png")
    return import_study(folder, folder.name)


@pytest.mark.parametrize(
    ("sides", "expected"),
    [([28] * 8, 168), ([16] * 8, 168), ([32] * 8, 196), ([64] * 8, 224), ([28] * 7 + [600], 224), ([28] * 7, 224)],
)
def test_only_a_large_study_of_thumbnails_is_reduced(tmp_path, monkeypatch, sides, expected):
    monkeypatch.setattr(thumbnails, "FEWEST_IMAGES", 8)
    study = study_of(tmp_path / "images", sides)
    assert thumbnails.side_for(SMALL_VIT, study) == expected
    assert thumbnails.side_for(TINY, study) == 224


def test_the_estimated_time_allows_for_thumbnails(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "FEWEST_IMAGES", 8)
    monkeypatch.setattr(estimate, "gigaflops", lambda: 0.01)  # so that the network is nearly all of the time
    small, large = (estimate.seconds(study_of(tmp_path / str(side), [side] * 8), Settings()) for side in (28, 64))
    assert small / large == pytest.approx((168 / 224) ** 2, abs=0.01)


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_a_stored_model_sees_new_images_as_it_saw_its_thumbnails(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "FEWEST_IMAGES", 8)
    study = study_of(tmp_path / "images", [28] * 24)
    run = train(study, "run")
    trained_on = Features(study, [Encoder(SMALL_VIT, side=168)], lambda *_: pytest.fail("not cached")).array[0]
    for cache in files.home("cache").glob("*.sqlite"):
        cache.unlink()

    model = Diagnoser(models.load(models.import_model(models.export(run), "copy")))
    seen = next(model.features([inputs.Item("", lambda: study.read(0))], {}))
    assert model.record.reduced_side == 168 and np.array_equal(seen, trained_on)
    assert explain.maps(model, network_input(study.read(0), 224), 0).whole.shape == (224, 224)
    assert similar.can_lend(run, model)
    model.model.backbones[0].side = 224
    assert not similar.can_lend(run, model)
