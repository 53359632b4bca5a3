"""Each learner's own term, on toy problems."""

import numpy as np
import pytest
import torch
from torch import nn

from sepl_core import SeplError
from sepl_core.features import device
from sepl_core.finetune import decoded, loop
from sepl_core.finetune.augment import augment
from sepl_core.finetune.learners import BY_NAME, adrmx, coral, irm
from tests.simulated_gpu import simulated_gpu

COUNT = 3000
ROWS = np.arange(COUNT)[np.arange(COUNT) % 10 > 1]
VALIDATION = np.arange(COUNT)[np.arange(COUNT) % 10 <= 1]


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(device, "fast_dtype", lambda: torch.float32)


def toy(agreement=(0.98, 0.75)):
    """Inputs: a stable cue, a shortcut whose worth differs by domain, and a mark of the domain."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=COUNT)
    domains = np.arange(COUNT) % 2
    stable, shortcut = (
        np.where(rng.random(COUNT) < share, 1, -1) * (2 * labels - 1) for share in (0.8, np.array(agreement)[domains])
    )
    return np.c_[stable, shortcut, 2 * domains - 1].astype(np.float32), labels, domains


def trained(name, path, data, steps=300, batch=128, body=None, **more):
    inputs, labels, domains = data
    torch.manual_seed(0)
    learner = BY_NAME[name](body() if body else nn.Linear(3, 8), nn.Linear(8, 2), 2)
    learner.batch = batch
    task = loop.Task(inputs.__getitem__, lambda x, train: x, labels, domains, steps, 0.003, **more)
    history = loop.finetune(
        learner, task, ROWS, VALIDATION if steps < 100 else VALIDATION[:0], path / f"{name}.checkpoint"
    )
    return learner.cpu(), history


@torch.no_grad()
def by_domain(learner, data):
    inputs, labels = (torch.from_numpy(np.stack([part[0::2], part[1::2]])) for part in data[:2])
    logits = learner(inputs)
    return logits, labels, nn.functional.cross_entropy(logits.mT, labels, reduction="none").mean(1)


def test_erm_learns(tmp_path):
    logits, labels, _ = by_domain(trained("erm", tmp_path, toy())[0], toy())
    assert (logits.argmax(2) == labels).float().mean() > 0.85


def test_mixup_makes_predictions_change_gently_between_images(tmp_path):
    labels = np.arange(COUNT) // 2 % 2
    data = np.tile(2 * labels[:, None] - 1, 3).astype(np.float32), labels, np.arange(COUNT) % 2
    erm, mixup = (
        trained(name, tmp_path, data)[0](torch.full((1, 3), 0.5)).softmax(1)[0, 1].item() for name in ("erm", "mixup")
    )
    assert 0.6 < mixup < 0.9 and erm > 0.97


def test_groupdro_lowers_the_worst_domains_loss(tmp_path):
    erm, dro = (trained(name, tmp_path, toy(), 600)[0] for name in ("erm", "groupdro"))
    assert dro.log_weights.argmax() == 1
    assert by_domain(dro, toy())[2].max() < by_domain(erm, toy())[2].max() - 0.02


def test_vrex_evens_out_the_losses(tmp_path):
    erm, vrex = (by_domain(trained(name, tmp_path, toy())[0], toy())[2].std() for name in ("erm", "vrex"))
    assert vrex < 0.7 * erm


def test_irm_leaves_no_domain_a_better_scale(tmp_path):
    erm, invariant = (
        irm.penalty(*by_domain(trained(name, tmp_path, toy(), batch=512)[0], toy())[:2]) for name in ("erm", "irm")
    )
    assert invariant < 0.3 * erm


def test_coral_aligns_the_domains_features(tmp_path):
    features = torch.randn(2, 16, 5)
    plain = (features[0].mean(0) - features[1].mean(0)).square().mean() + (
        features[0].T.cov() - features[1].T.cov()
    ).square().mean()
    assert coral.gap(features) == pytest.approx(plain.item(), rel=1e-4)
    inputs = torch.from_numpy(np.stack([toy()[0][0::2], toy()[0][1::2]]))
    erm, aligned = (coral.gap(trained(name, tmp_path, toy())[0].featurizer(inputs)).item() for name in ("erm", "coral"))
    assert aligned < 0.1 * erm


@pytest.mark.slow
def test_adrmx_hides_the_domain_from_the_difference(tmp_path, monkeypatch):
    cues, labels, domains = toy((0.9, 0.9))
    cues += np.random.default_rng(1).normal(0, 0.5, cues.shape)
    inputs = torch.from_numpy(cues)
    monkeypatch.setattr(adrmx, "DISCRIMINATOR_RATE", 0.003)

    @torch.no_grad()
    def domain_gap(learner):
        """Between the domains' means, against the spread of the features."""
        assert (learner.domain_head(learner.domain_featurizer(inputs)).argmax(1).numpy() == domains).mean() > 0.9
        difference = learner.featurizer(inputs) - learner.domain_featurizer(inputs)
        return (difference[0::2].mean(0) - difference[1::2].mean(0)).norm() / difference.std(0).norm()

    gaps = []
    for weight in (adrmx.ADVERSARIAL_WEIGHT, 0):
        monkeypatch.setattr(adrmx, "ADVERSARIAL_WEIGHT", weight)
        (folder := tmp_path / str(weight)).mkdir()
        gaps.append(domain_gap(trained("adrmx", folder, (cues, labels, domains), batch=32)[0]))
    assert gaps[0] < 0.5 * gaps[1]


def test_erm_plus_plus_warms_the_head_frees_batch_norm_averages_and_uses_all_rows(tmp_path):
    def body():
        return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8))

    inputs, labels, domains = toy()
    torch.manual_seed(0)
    learner = BY_NAME["erm++"](body(), nn.Linear(8, 2), 2)
    fetched = set()
    path = []
    task = loop.Task(
        lambda rows: fetched.update(rows if len(rows) == 64 else ()) or inputs[rows],
        lambda x, _: x,
        labels,
        domains,
        50,
        0.01,
    )
    task.tick = lambda step, steps: path.append(learner.featurizer[0].weight.detach().cpu().clone())
    loop._train(learner, task, ROWS, VALIDATION[:0], 50, tmp_path / "one")
    assert torch.equal(path[0], path[5]) and not torch.equal(path[5], path[6])
    assert torch.allclose(learner.featurizer[0].weight.cpu(), torch.stack(path[7:]).mean(0), atol=0.005)
    assert learner.featurizer[1].running_mean.any() and not fetched & set(VALIDATION)
    loop.finetune(learner, task, ROWS, VALIDATION, tmp_path / "two")
    assert fetched & set(VALIDATION)
    assert not trained("erm", tmp_path, toy(), 20, body=body)[0].featurizer[1].running_mean.any()


@pytest.mark.parametrize("name", ["irm", "groupdro", "adrmx", "erm++"])
def test_a_resumed_run_equals_an_unbroken_one_and_keeps_its_best_check(tmp_path, name):
    def interrupt(step, steps):
        if step == 25:
            raise KeyboardInterrupt

    (tmp_path / "broken").mkdir()
    with pytest.raises(KeyboardInterrupt):
        trained(name, tmp_path / "broken", toy(), 50, 16, tick=interrupt)
    steps = []
    resumed, history = trained(name, tmp_path / "broken", toy(), 50, 16, tick=lambda step, total: steps.append(step))
    unbroken, expected = trained(name, tmp_path, toy(), 50, 16)
    assert steps[0] == 20 and history == expected
    assert torch.equal(resumed.head.weight, unbroken.head.weight)
    if name != "erm++":
        accuracy = (resumed(torch.from_numpy(toy()[0][VALIDATION])).argmax(1).numpy() == toy()[1][VALIDATION]).mean()
        assert accuracy == max(check["validation"] for check in history)


def test_resuming_restores_adams_moments_for_channels_last_weights(tmp_path):
    def body():
        layers = [nn.Linear(3, 18), nn.Unflatten(1, (2, 3, 3)), nn.Conv2d(2, 2, 2), nn.Flatten()]
        return nn.Sequential(*layers).to(memory_format=torch.channels_last)

    def interrupt(step, steps):
        if step == 25:
            raise KeyboardInterrupt

    (tmp_path / "broken").mkdir()
    with pytest.raises(KeyboardInterrupt):
        trained("erm", tmp_path / "broken", toy(), 100, 16, body, tick=interrupt)
    resumed, unbroken = (trained("erm", path, toy(), 100, 16, body)[0] for path in (tmp_path / "broken", tmp_path))
    assert torch.equal(resumed.featurizer[2].weight, unbroken.featurizer[2].weight)


class Cramped(nn.Linear):
    """Runs out of memory on the way back, from its `calm`-th gradient on, for more than `room` images."""

    def __init__(self, room, calm=0):
        super().__init__(3, 8)
        self.room = room
        self.calm = calm

    def forward(self, inputs):
        def check(_gradient):
            self.calm -= 1
            if len(inputs) > self.room and self.calm < 0:
                raise torch.OutOfMemoryError("CUDA out of memory")

        outputs = super().forward(inputs)
        if outputs.requires_grad:
            outputs.register_hook(check)
        return outputs


@pytest.mark.parametrize(("name", "calm"), [*((name, 0) for name in BY_NAME), ("adrmx", 5), ("groupdro", 5)])
@pytest.mark.slow
def test_running_out_of_memory_changes_nothing_that_is_learnt(tmp_path, name, calm):
    (tmp_path / "cramped").mkdir()
    cramped, history = trained(name, tmp_path / "cramped", toy(), 10, 16, lambda: Cramped(8, calm))
    roomy, expected = trained(name, tmp_path, toy(), 10, 16)
    assert cramped.pieces == 4 and history == expected
    torch.testing.assert_close(cramped.state_dict(), roomy.state_dict(), atol=1e-3, rtol=0)


def test_too_little_memory_for_any_batch_is_said_plainly(tmp_path):
    with pytest.raises(SeplError, match="too little memory"):
        trained("erm", tmp_path, toy(), 10, 16, lambda: Cramped(1))


def test_pieces_hold_no_activations_for_the_way_back():
    learner = BY_NAME["erm"](nn.Sequential(nn.Linear(3, 500), nn.Tanh(), nn.Linear(500, 8)), nn.Linear(8, 2), 2)
    held = {1: [], 4: []}
    for learner.pieces, shapes in held.items():
        with torch.autograd.graph.saved_tensors_hooks(lambda one, into=shapes: into.append(one.shape), lambda _: None):
            learner.encode(torch.ones(2, 16, 3))
    assert (32, 500) in held[1] and not any(500 in shape for shape in held[4])


def test_an_overflow_in_float16_never_reaches_the_weights_on_a_mac(tmp_path, monkeypatch):
    def heedless(*tensors, fused=torch._fused_adam_, **options):
        """As torch 2.11's kernel for MPS is."""
        fused(*tensors, **options | {"grad_scale": None, "found_inf": None})

    def overflowing():
        body = nn.Linear(3, 8)
        factors = iter([torch.inf])
        body.weight.register_hook(lambda gradient: gradient * next(factors, 1))
        return body

    monkeypatch.setattr(torch, "_fused_adam_", heedless)
    with simulated_gpu("mps", torch.float16):
        learner = trained("erm", tmp_path, toy(), 10, 16, overflowing)[0]
    assert learner.featurizer.weight.isfinite().all()


def test_resuming_in_float16_keeps_the_gradients_scale(tmp_path, monkeypatch):
    def interrupt(step, steps):
        if step == 25:
            raise KeyboardInterrupt

    monkeypatch.setattr(device, "fast_dtype", lambda: torch.float16)
    inputs, labels, domains = toy()
    large = 100 * inputs, labels, domains  # so that the first scale overflows
    (tmp_path / "broken").mkdir()
    with pytest.raises(KeyboardInterrupt):
        trained("groupdro", tmp_path / "broken", large, 50, 16, tick=interrupt)
    resumed, unbroken = (trained("groupdro", path, large, 50, 16)[0] for path in (tmp_path / "broken", tmp_path))
    assert torch.equal(resumed.head.weight, unbroken.head.weight)


def test_decoded_images_are_kept_up_to_a_bound(monkeypatch):
    monkeypatch.setattr(decoded, "MOST_BYTES", 3 * 224 * 224 * 3)
    loaded = []
    fetch = decoded.batches_of(lambda row: loaded.append(row) or np.full(2, row))
    assert fetch(np.array([0, 1, 2, 0, 1, 2, 3, 0]))[:, 0].tolist() == [0, 1, 2, 0, 1, 2, 3, 0]
    assert loaded == [0, 1, 2, 3, 0]


def test_a_whole_networks_own_head_learns_at_the_heads_rate():
    network = nn.ModuleDict({"body": nn.Linear(3, 8), "fc": nn.Linear(8, 2)})
    learner = BY_NAME["erm"](network, network["fc"], 2)
    assert set(learner.head_parameters()) == set(network["fc"].parameters())
    assert set(learner.body_rates()[0][0]) == set(network["body"].parameters())


def test_augmentation_mirrors_only_when_allowed():
    torch.manual_seed(0)
    ramp = torch.linspace(40, 200, 32)[None, None, :, None].expand(64, 32, 32, 3).to(torch.uint8)
    kept, mixed = ((out[:, :, -1] > out[:, :, 0]).float().mean() for out in (augment(ramp, False), augment(ramp, True)))
    assert kept == 1 and 0.3 < mixed < 0.7
