"""Choosing a device, and where each tensor is put. No test here needs a GPU, and none measures one."""

import dataclasses
import logging
import shlex
import subprocess
import sys

import numpy as np
import pytest
import torch
from streamlit.testing.v1 import AppTest

from benchmarks import gpu as benchmark
from sepl_core import SeplError, Settings, cli
from sepl_core.features import device, weights
from sepl_core.features.encoder import Encoder
from sepl_core.method.standard import ridge
from sepl_core.training.dataset import assemble
from sepl_core.training.trainer import Trainer, on_device
from sepl_core.workspace import files
from tests.conftest import TINY
from tests.made_up import fit, made_up
from tests.simulated_gpu import on_gpu, simulated_gpu, tensors_in

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be..."


@pytest.fixture
def undecided(monkeypatch):
    """A machine with no GPU, on which nothing is chosen yet."""
    monkeypatch.delenv("SEPL_DEVICE", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    device._choose.cache_clear()
    yield monkeypatch
    device._choose.cache_clear()


@pytest.fixture
def old_card(undecided):
    def ones(*size, ones=torch.ones, **options):
        if options.get("device") == "cuda":
            raise RuntimeError(NO_KERNEL)
        return ones(*size, **options)

    undecided.setattr(torch.cuda, "is_available", lambda: True)
    undecided.setattr(torch, "ones", ones)
    return undecided


def test_a_card_too_old_for_torch_gives_way_to_the_cpu_and_says_so_once(old_card, caplog):
    assert device.best_device() == device.for_probes() == device.CPU and device.describe().startswith("CPU")
    assert "too old" in device.choice().unused and "no kernel image" in device.choice().unused
    assert [(one.levelno, one.message) for one in caplog.records] == [(logging.WARNING, device.choice().unused)]


def test_the_variable_overrides_and_is_never_passed_over(old_card, study, capsys):
    old_card.setenv("SEPL_DEVICE", " CPU ")
    assert device.choice() == device.Choice(device.CPU)
    for value, complaint in (("gpu", 'one of cpu, cuda, mps, not "gpu"'), ("cuda", "no kernel image")):
        old_card.setenv("SEPL_DEVICE", value)
        assert cli.main(["train", "demo", "--name", "other", "--backbone", TINY]) == 1
        assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(("build", "advice"), [(None, "for the CPU only"), ("13.0", "newer NVIDIA driver")])
def test_an_unused_nvidia_card_is_named_with_its_remedy(undecided, build, advice):
    undecided.setattr(torch.version, "cuda", build)
    undecided.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, b"NVIDIA RTX 4060\r\n"))
    chosen, unused, remedy = device.choice()
    assert chosen == device.CPU and "NVIDIA RTX 4060 is not used" in unused and advice in unused
    wheel = f"torch=={torch.__version__.partition('+')[0]}+cu132"
    assert shlex.split(remedy)[:5] == ([] if build else [sys.executable, "-m", "pip", "install", wheel])


def test_a_computer_without_a_card_hears_nothing(undecided, tmp_path):
    undecided.setenv("PATH", str(tmp_path))
    assert device.choice() == device.Choice(device.CPU)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_features_that_are_not_finite_are_an_error_and_are_not_cached(value):
    state = weights.load_file(weights.hub_file(TINY))
    state["layer4.1.bn2.bias"][0] = value
    encoder = Encoder(TINY, state, own=True)
    with simulated_gpu(), pytest.raises(SeplError, match="not finite"):
        encoder.cached(files.home("cache"), ["a"], lambda _: np.zeros((224, 224, 3), np.uint8), lambda *_: None)
    assert not list(encoder._cache(files.home("cache")).get(["a"]))


def test_the_simulated_gpu_refuses_what_cuda_refuses():
    with simulated_gpu():
        here = torch.ones(3)
        there = here.to("cuda")
        with torch.device("cuda"):
            assert torch.as_tensor(np.ones(2)).is_cuda and torch.eye(2)[0].is_cuda
        assert (there[torch.arange(2)] * torch.tensor(2)).numpy(force=True).tolist() == [2, 2]
        assert here.is_cpu and there.cpu().is_cpu and torch.nn.Linear(3, 1).to("cuda")(there).is_cuda
        for mistake in (lambda: here + there, lambda: torch.cat([here, there]), lambda: here[there.long()]):
            with pytest.raises(RuntimeError, match="same device"):
                mistake()
        for mistake in (there.numpy, lambda: np.asarray(there)):
            with pytest.raises(TypeError, match="to numpy"):
                mistake()


def prepared_with_everything(study, preset):
    """Four domains, groups, proven labels and the patients' details."""
    settings = Settings(preset, backbone=TINY, context=("age", "sex"), rounds=1, voters=2)
    trainer = Trainer(assemble(study, settings), settings)
    prepared = trainer.prepare(trainer.data.split(None))
    prepared.sample.trusted = np.arange(len(prepared.sample.rows)) % 4 == 0
    assert prepared.sample.domain_folds is not None
    return trainer, prepared


def assert_alike(found, expected):
    features = expected.prepared.features.array
    assert not any(map(on_gpu, tensors_in([found.model, found.outcome])))
    assert np.allclose(found.model(features).probabilities, expected.model(features).probabilities, atol=0.01)
    assert np.allclose(found.outcome.check.suspicion, expected.outcome.check.suspicion, atol=0.01)
    some = np.arange(100)
    # So few rows leave the members' weights nearly free, and rounding decides where the optimiser stops.
    assert np.abs(found.outcome.recalibrated(some)[0] - expected.outcome.recalibrated(some)[0]).mean() < 0.01


@pytest.mark.parametrize(("preset", "heavy_step"), [("standard", "linalg_cholesky"), ("paper", "backward")])
@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_probes_are_fitted_on_the_gpu_and_come_back_as_the_cpus(study, undecided, preset, heavy_step):
    trainer, prepared = prepared_with_everything(study, preset)
    expected = trainer.fit(prepared)
    with simulated_gpu() as gpu:
        found = trainer.fit(prepared)
    assert gpu.calls[heavy_step]
    assert_alike(found, expected)


def test_a_transfer_that_is_left_out_is_caught(monkeypatch):
    sample = dataclasses.replace(made_up(count=60, tested=0)[0], device=torch.device("cuda"))
    monkeypatch.setattr(ridge, "_factor_of_complement", lambda products: torch.eye(products.shape[-1]) - products)
    with simulated_gpu(), pytest.raises(RuntimeError, match="same device"):
        fit(sample)


def test_probes_that_do_not_fit_on_the_gpu_are_fitted_on_the_cpu(undecided):
    def cramped(design, factor, whitened=ridge._whitened):
        if design.is_cuda:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return whitened(design, factor)

    sample = made_up(count=60, tested=0)[0]
    undecided.setattr(ridge, "_whitened", cramped)
    with simulated_gpu() as gpu:
        outcome = on_device(fit, sample)
    assert gpu.calls["linalg_cholesky"] == 1 and torch.equal(outcome.votes, fit(sample).votes)


def test_a_mac_fits_its_probes_on_the_cpu(undecided):
    with simulated_gpu("mps"):
        assert device.best_device().type == "mps" and device.for_probes() == device.CPU


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches", "few_copies")
def test_the_benchmark_takes_every_path_through_the_gpu(undecided, capsys):
    with simulated_gpu() as gpu:
        status = benchmark.main(["--size", "tiny", "--only", "^(?!.*float32)"])  # here every row is in float32
    printed = capsys.readouterr().out
    assert status == 0 and "Simulated GPU" in printed and "17 of 17" in printed, printed
    assert gpu.calls["conv2d"] and gpu.calls["_fused_adam_"] and gpu.calls["linalg_cholesky"]


@pytest.mark.slow
def test_the_benchmark_runs_on_a_cpu_and_fails_a_path_that_disagrees(undecided, capsys, tmp_path):
    assert benchmark.main(["--size", "tiny", "--only", "probes"]) == 0
    assert not benchmark.compare(benchmark.Check("Wrong", 0.1, lambda tested: lambda: np.ones(2) + tested), tmp_path)
    printed = capsys.readouterr().out
    assert "No GPU is in use" in printed and "1 of 1" in printed and printed.endswith("| FAILED |\n")


def test_train_shows_an_unused_card_with_its_command_and_a_bad_variable(undecided, study):
    undecided.setattr(torch.version, "cuda", None)
    undecided.setattr(device, "_nvidia_card", lambda: "NVIDIA RTX 4060")
    page = AppTest.from_file(files.packaged("pages", "train.py"), default_timeout=600)
    page.session_state["current"] = study, None
    page.run()
    assert "RTX 4060 is not used" in page.warning[-1].value and page.code[0].value == device.choice().remedy
    undecided.setenv("SEPL_DEVICE", "gpu")
    assert "is one of" in page.run().error[0].value
