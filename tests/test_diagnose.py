import base64
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image

from sepl_core import SeplError, predict
from sepl_core.data.decode import decode, encode, network_input
from sepl_core.diagnose import case_report, explain, inputs, models, sentences
from sepl_core.diagnose.diagnoser import Diagnoser
from sepl_core.method.model import split
from sepl_core.reporting.pages import model_card
from sepl_core.workspace import files, runs
from tests.conftest import picture


@pytest.fixture
def diagnoser(run):
    return Diagnoser(models.load(run))


def test_files_folders_and_zips_with_bad_ones_among_them(run, study, tmp_path):
    (folder := tmp_path / "new").mkdir()
    for name, data in {
        "a.jpg": study.read(0),
        "bad.jpg": b"x",
        "blank.png": encode(Image.new("RGB", (99, 99)), "PNG"),
        "notes.txt": b"x",
        "bad.zip": b"x",
    }.items():
        (folder / name).write_bytes(data)
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.writestr("b.jpg", study.read(5))
    table = predict(folder, "run").set_index("file")
    assert table["status"].to_dict() == {
        "a.jpg": "ok",
        "bad.jpg": "unreadable",
        "bad.zip": "unreadable",
        "blank.png": "unfamiliar",
        "more/b.jpg": "ok",
    }
    assert table.loc["blank.png", "prediction"] == "" and table.filter(like="p_").loc[
        "blank.png"
    ].sum() == pytest.approx(1)
    alone = predict(folder / "a.jpg", "run").iloc[0]
    assert alone.filter(like="p_").tolist() == pytest.approx(table.filter(like="p_").loc["a.jpg"].tolist(), abs=1e-4)
    together = predict(folder, "run", together=True).filter(like="p_")
    assert together.iloc[0].tolist() == pytest.approx(
        table.filter(like="p_").loc[["a.jpg", "more/b.jpg"]].mean().tolist(), abs=1e-6
    )


def test_one_flagged_photo_is_not_averaged_away(diagnoser, study):
    answers = diagnoser.answer(inputs.from_uploads([(f"{row}.jpg", study.read(row)) for row in range(30)]))
    flagged = min((answer for answer in answers if answer.attention), key=lambda answer: answer.concern)
    cleared = min(answers, key=lambda answer: answer.concern if answer.status == "ok" else 1)
    lesion = diagnoser.together([flagged, *[cleared] * 200])
    assert lesion.attention and flagged.name in sentences.attention(diagnoser, lesion)[1]
    assert not diagnoser.together([cleared, cleared]).attention


def test_every_uploaded_file_gets_a_row_and_a_name_of_its_own(diagnoser, study):
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr("a.jpg", study.read(0))
        archive.writestr("letter.pdf", b"x")
    answers = diagnoser.answer(inputs.from_uploads([("a.jpg", study.read(1)), ("more.zip", buffer.getvalue())]))
    assert [answer.name for answer in answers] == ["a.jpg (1 of 2)", "a.jpg (2 of 2)", "letter.pdf"]
    assert answers[2].problem == "Not an image." and sentences.summary(diagnoser, answers).endswith("1 unreadable.")


def test_maps_change_when_the_probes_are_randomised(diagnoser, study):
    pixels = network_input(study.read(3), 224)
    before = explain.maps(diagnoser, pixels, 0).by_member
    torch.manual_seed(0)
    for member in diagnoser.model.panel.members:
        member.weights = torch.randn_like(member.weights)
    after = explain.maps(diagnoser, pixels, 0).by_member
    assert len(before) == 6
    assert np.mean([np.corrcoef(before[m].ravel(), after[m].ravel())[0, 1] for m in before]) < 0.6


def hiding_drops(diagnoser, datas):
    """The mean fall in each layer's class score when its hottest fifth is greyed out, and when a random one is."""
    rng = np.random.default_rng(0)
    drops = []
    for data in datas:
        pixels = network_input(data, 224)
        target = diagnoser.answer(inputs.from_uploads([("x", data)]))[0].probabilities.argmax()
        for member, heat in explain.maps(diagnoser, pixels, target).by_member.items():
            hot = heat > np.quantile(heat, 0.8)
            masks = [np.zeros_like(hot), hot, np.roll(hot, rng.integers(56, 168, 2), (0, 1))]
            covered = [np.where(mask[..., None], pixels.mean((0, 1)).astype(np.uint8), pixels) for mask in masks]
            runs_of = (encoder.run(lambda image=image: image for image in covered) for encoder in diagnoser.encoders)
            layers = split(np.hstack([np.stack(list(vectors)) for vectors in runs_of]), diagnoser.model.layers)
            logits = diagnoser.model.panel.layer_logits(member, layers[diagnoser.model.panel.voters[member][1][0]])
            score = (logits[:, target] - logits.mean(1)).numpy()
            drops.append(score[0] - score[1:])
    return np.mean(drops, axis=0)


@pytest.mark.slow
def test_hiding_the_hottest_region_costs_more_than_hiding_a_random_one(diagnoser, study):
    hottest, random = hiding_drops(diagnoser, [study.read(row) for row in range(0, 120, 15)])
    assert hottest > 1.2 * random > 0


def test_the_whole_map_follows_the_member_that_carries_the_answer(diagnoser, study):
    pixels = network_input(study.read(3), 224)
    panel = diagnoser.model.panel
    before = explain.maps(diagnoser, pixels, 0)
    assert len(before.by_member) == 6
    panel.members[-1].weights = panel.members[-1].weights.roll(1, 1) * 5
    after = explain.maps(diagnoser, pixels, 0)
    assert all(np.array_equal(before.by_member[m], after.by_member[m]) for m in before.by_member)
    assert np.corrcoef(before.whole.ravel(), after.whole.ravel())[0, 1] < 0.8

    panel.stack.weights = torch.eye(8)[3] * 5
    panel.stack.mixing = panel.members[3].own_stack.mixing
    alone = explain.maps(diagnoser, pixels, 0)
    assert np.corrcoef(alone.whole.ravel(), alone.by_member[3].ravel())[0, 1] > 0.95


@pytest.mark.slow
def test_the_starter_model_on_real_images(real):
    diagnoser = Diagnoser(models.load(None))
    photos = inputs.from_paths([real / "ham10000-full-size.zip"])[:12]
    assert np.mean([answer.status == "ok" for answer in diagnoser.answer(photos)]) > 0.9
    assert {answer.status for answer in diagnoser.answer(inputs.from_paths([real / "PACS.zip"])[::1000])} == {
        "unfamiliar"
    }
    hottest, random = hiding_drops(diagnoser, [photo.read() for photo in photos[:2]])
    assert hottest > 1.2 * random


def test_the_starter_model_is_small_and_turns_strangers_away(tmp_path):
    picture(0).save(tmp_path / "x.png")
    table = predict(tmp_path / "x.png")
    assert table["status"][0] == "unfamiliar" and len(table.filter(like="p_").columns) == 8
    assert files.packaged(*models.STARTER).stat().st_size < 30_000_000


def test_eight_at_once_each_get_their_own_answer_and_maps(diagnoser, study):
    def diagnose(row):
        answer = diagnoser.answer(inputs.from_uploads([("x", study.read(row))]))[0]
        return np.r_[
            answer.probabilities, explain.maps(diagnoser, network_input(study.read(row), 224), 1).whole.ravel()
        ]

    with ThreadPoolExecutor(8) as pool:
        assert np.allclose(list(pool.map(diagnose, range(8))), list(map(diagnose, range(8))), atol=1e-3)


def test_a_model_moves_to_another_workspace(run, demo_table, tmp_path, monkeypatch):
    paths = sorted(demo_table.parent.glob("*.jpg"))[:5]
    expected = predict(paths, run)
    data = models.export(run)
    monkeypatch.setenv("SEPL_HOME", str(tmp_path / "elsewhere"))
    assert predict(paths, models.import_model(data)).equals(expected)
    assert b"synthetic_0" not in zipfile.ZipFile(BytesIO(data)).read("model.json")


def test_damaged_or_doctored_model_files_are_refused(run):
    data = models.export(run)

    def doctored(old, new):
        source = zipfile.ZipFile(BytesIO(data))
        with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
            archive.writestr("model.json", source.read("model.json").decode().replace(old, new))
            archive.writestr("tensors.safetensors", source.read("tensors.safetensors"))
        return buffer.getvalue()

    middle = len(data) // 2
    cases = [
        (data[:middle], "damaged"),
        (data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :], "damaged"),
        (doctored('"rule",', '"os.system",'), "damaged"),
        (doctored('"width": 192', '"width": 191'), "damaged"),
        (doctored("resnet18.a1_in1k", "hf-hub:someone/model"), "not the name"),
        (doctored(json.dumps({"format": files.FORMAT})[1:-1], '"format": 9'), "Update SEPL"),
    ]
    for bad, reason in cases:
        with pytest.raises(SeplError, match=reason):
            models.import_model(bad)
    assert len(runs.all_runs()) == 1


def test_reports_are_self_contained_and_keep_text_as_text(diagnoser, study):
    exif = Image.Exif()
    exif[315] = "SECRET"
    data = encode(decode(study.read(0)), quality=95, exif=exif)
    answer = diagnoser.answer(inputs.from_uploads([("<script>x</script>.jpg", data)]))[0]
    page = case_report.page(diagnoser, answer, decode(data), decode(data)).decode()
    assert "&lt;script&gt;" in page and diagnoser.names[answer.named] in page and "not a medical device" in page
    pictures = re.findall('src="data:image/jpeg;base64,([^"]+)"', page)
    assert len(pictures) == 2 and b"SECRET" not in base64.b64decode(pictures[0])
    for text in (page, model_card(diagnoser.record).decode()):
        assert not re.search(r"<script|https?://", text)


def test_a_studys_own_images_are_answered_from_the_cache_and_nothing_is_added(diagnoser, study, monkeypatch):
    new = encode(picture(1))
    items = inputs.from_uploads([("a.jpg", study.read(0)), ("new.jpg", new), ("b.jpg", study.read(1))])
    decoded = []
    monkeypatch.setattr(
        f"{Diagnoser.__module__}.network_input", lambda data, side: decoded.append(data) or network_input(data, side)
    )
    for _ in range(2):
        vectors = list(diagnoser.features(items, {}))
    assert decoded == [new, new]
    assert np.allclose(vectors[2], next(diagnoser.encoders[0].run([lambda: network_input(study.read(1), 224)])))
