import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.util import find_spec

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from sepl_core import SeplError
from sepl_core.data import decode
from sepl_core.data.decode import square
from sepl_core.features import kept, network, runtime, weights
from sepl_core.features.cache import CHUNK, Cache, fill
from sepl_core.features.encoder import Encoder
from sepl_core.features.pooling import Cut
from sepl_core.settings import SMALL_VIT
from tests.conftest import TINY, picture

PIXELS = np.stack([square(picture(seed), 224) for seed in range(4)])


@pytest.mark.parametrize("name", [TINY, SMALL_VIT])
@pytest.mark.slow
def test_the_fast_runtimes_agree_with_plain_torch_in_every_part_of_every_layer(name):
    net = Encoder(name).network
    expected = net(torch.from_numpy(PIXELS)).numpy()
    assert len(net.layers()) == 6
    for runner in (runtime.runner_for(lambda: net), runtime.TorchRunner(net)):
        found = np.stack(list(runner(lambda image=image: image for image in PIXELS)))
        for part in np.split(np.arange(expected.shape[1]), expected.shape[1] // 64):
            assert np.linalg.norm((found - expected)[:, part]) < 0.1 * np.linalg.norm(expected[:, part])


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86 only")
@pytest.mark.slow
def test_openvinos_telemetry_is_never_loaded():
    script = (
        "import sys; from sepl_core.features import encoder, runtime\n"
        f"runtime.OpenVinoRunner(lambda: encoder.Encoder('{TINY}').network)\n"
        "assert not any(module for name, module in sys.modules.items() if name.startswith('openvino_telemetry'))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86 only")
@pytest.mark.slow
def test_a_converted_network_is_kept_until_it_is_damaged(monkeypatch, tmp_path):
    monkeypatch.setattr(kept, "cached_assets_path", lambda *_: tmp_path)
    net = Encoder(TINY).network
    built = []

    def answer():
        return next(runtime.OpenVinoRunner(lambda: built.append(1) or net, "kept")([lambda: PIXELS[0]]))

    first = answer()
    assert np.array_equal(answer(), first) and len(built) == 1
    with open(tmp_path / "kept.sqlite", "r+b") as file:
        file.seek(20_000_100)
        file.write(b"damage")
    assert np.array_equal(answer(), first) and len(built) == 2


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86 only")
@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"side": 168}, {"cut": Cut(2, 4)}], ids=str)
def test_a_network_converts_while_another_session_draws_its_maps(options):
    net = Encoder(SMALL_VIT, **options).network
    pixels = torch.from_numpy(PIXELS[:1])
    expected = net.look(pixels)[1]
    with ThreadPoolExecutor(1) as other:
        converted = other.submit(runtime.runner_for, lambda: net)
        while not converted.done():
            assert torch.equal(net.look(pixels)[1], expected)
            wait([converted], 0.3)
    assert isinstance(converted.result(), runtime.OpenVinoRunner)


def test_a_network_is_not_moved_in_the_middle_of_another_sessions_pass():
    with ThreadPoolExecutor(1) as other, runtime.ONE_AT_A_TIME:
        moved = other.submit(runtime.TorchRunner, torch.nn.Identity())
        assert not wait([moved], 0.1).done
    assert moved.result()


def test_running_out_of_memory_shrinks_the_batch():
    def cramped(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return batch.flatten(1)

    runner = runtime.TorchRunner(torch.nn.Identity(), cramped)
    assert [vector[0] for vector in runner(lambda n=n: np.array([n]) for n in range(11))] == list(range(11))
    assert runner.batch == 2


def test_the_cache_resumes_and_mends_itself(tmp_path):
    cache = Cache(tmp_path / "c.sqlite")
    keys = [str(n) for n in range(300)]
    loaded = []

    def everything(stop=None):
        def load(row):
            if row == stop:
                raise KeyboardInterrupt
            loaded.append(row)
            return np.full(50, row, np.float16)

        loaded.clear()
        found = fill(cache, keys, load, lambda loaders: (loader() for loader in loaders), lambda done, total: None)
        assert sorted((rows[0], vector[-1]) for rows, vector in found) == [(n, n) for n in range(300)]
        return len(loaded)

    with pytest.raises(KeyboardInterrupt):
        everything(stop=200)
    assert (everything(), everything()) == (300 - CHUNK, 0)
    cache.path.write_bytes(cache.path.read_bytes().replace(np.full(50, 7, np.float16).tobytes(), bytes(100)))
    assert everything() == 1
    cache.path.write_bytes(b"not a database" * 100)
    assert everything() == 300


def test_missing_weights_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(SeplError, match="could not be downloaded"):
        Encoder(TINY)
    for name in ("hf-hub:someone/model", "local-dir:/x", "../x.y", "nonsense"):
        with pytest.raises(SeplError, match="not the name"):
            Encoder(name)


@pytest.mark.parametrize(
    "name",
    [
        "torchvision:resnet18",
        "torchvision:mobilenet_v3_small",
        "efficientnet_b0",
        "convnext_atto",
        "vit_tiny_patch16_224",
    ],
)
@pytest.mark.slow
def test_own_checkpoints_keep_their_head(tmp_path, name):
    own = name.removeprefix("torchvision:")
    net = (timm.create_model if own == name else torchvision.models.get_model)(own, num_classes=3).eval()
    torch.save({"state_dict": {f"module.{key}": value for key, value in net.state_dict().items()}}, tmp_path / "net.pt")
    loaded = network.from_checkpoint(name, weights.read_checkpoint(tmp_path / "net.pt"), 3)
    pixels = torch.from_numpy(PIXELS[:1])
    assert [layer.is_head for layer in loaded.layers()] == [False] * 6 + [True]
    assert torch.allclose(loaded(pixels)[:, -3:], net(loaded.normalise(pixels)), atol=1e-4)


def test_bad_checkpoints_are_refused(tmp_path):
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "net.safetensors")
    with pytest.raises(SeplError, match=r"does not fit .* missing \(such as layer1\.2"):
        network.from_checkpoint("resnet34", weights.read_checkpoint(tmp_path / "net.safetensors"), 3)
    torch.save(torch.nn.Linear(1, 1), tmp_path / "pickled.pt")
    with pytest.raises(SeplError, match="weights-only"):
        weights.read_checkpoint(tmp_path / "pickled.pt")


def test_a_new_decoder_computes_features_again_and_keeps_the_network(tmp_path, monkeypatch):
    def features(pixels):
        return Encoder(TINY).cached(tmp_path, ["one file"], lambda _: pixels, lambda *_: None)

    before = Encoder(TINY)
    first = features(PIXELS[0])
    assert np.array_equal(features(PIXELS[1]), first)
    monkeypatch.setattr(decode, "VERSION", decode.VERSION + 1)
    assert not np.array_equal(features(PIXELS[1]), first)
    assert (Encoder(TINY).hub_digest, Encoder(TINY).network_digest) == (before.hub_digest, before.network_digest)
