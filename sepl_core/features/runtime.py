"""Run a network over many images as fast as this machine allows."""

import itertools
import logging
import operator
import os
import platform
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn

from sepl_core.errors import is_out_of_memory
from sepl_core.features import device
from sepl_core.features.kept import kept
from sepl_core.features.pooling import SIDE

type Loader = Callable[[], np.ndarray]
type Runner = Callable[[Iterable[Loader]], Iterator[np.ndarray]]
"""Yields one feature vector for each loader, in order."""
TOLERANCE = 0.08
"""The relative difference from torch that bfloat16 can explain."""
WORKERS = os.cpu_count() or 1
ONE_AT_A_TIME = threading.RLock()
"""Held by whatever runs a torch module in the app. Hooks fire for every thread's pass, and while torch exports a
network it swaps that one's weights for stand-ins and patches every other."""


def runner_for(network: Callable[[], nn.Module], key: str = "") -> Runner:
    """With a `key`, the converted network is kept beside the hub's weights, and `network` is not built again."""
    if device.best_device().type == "cpu" and platform.machine() in ("x86_64", "AMD64"):
        try:
            return OpenVinoRunner(network, key)
        except Exception:
            logging.getLogger(__name__).info("OpenVINO cannot run this network; using torch", exc_info=True)
    return TorchRunner(network())


def ahead[T](tasks: Iterable[Callable[[], T]], depth: int) -> Iterator[T]:
    """Results in order, with at most `depth` tasks started and not yet taken."""
    with ThreadPoolExecutor(2 * WORKERS) as pool:
        yield from pool.map(operator.call, tasks, buffersize=depth)


class TorchRunner:
    def __init__(self, network: nn.Module, function: Callable[[torch.Tensor], torch.Tensor] | None = None) -> None:
        self.device = device.best_device()
        with ONE_AT_A_TIME:  # another session may be drawing a map with these weights
            network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.function = function or network
        self.batch = 8 if self.device.type == "cpu" else 128

    def __call__(self, loaders: Iterable[Loader]) -> Iterator[np.ndarray]:
        images = ahead(loaders, 3 * self.batch)  # decoding goes on while the device works
        while batch := list(itertools.islice(images, self.batch)):  # which may shrink on the way
            yield from self._run(torch.from_numpy(np.stack(batch)))

    def _run(self, inputs: torch.Tensor) -> np.ndarray:
        while True:
            try:
                with torch.no_grad(), device.autocast():
                    parts = [self.function(part.to(self.device)).float().cpu() for part in inputs.split(self.batch)]
                return torch.cat(parts).numpy()
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.batch == 1:
                    raise
                self.batch //= 2


class OpenVinoRunner:
    """One image to a core. That is as fast as batching, and no answer depends on its neighbours in a batch."""

    def __init__(self, network: Callable[[], nn.Module], key: str = "") -> None:
        # OpenVINO reports its use over the network unless this import fails, when it uses a stub of its own.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        core = openvino.Core()
        precision = "bf16" if device.fast_dtype() == torch.bfloat16 else "f32"
        options = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": torch.get_num_threads(),
            "INFERENCE_PRECISION_HINT": precision,
            "ENABLE_CPU_PINNING": False,
        }
        network = cache(network)
        example = _test_image()

        def compile_anew() -> bytes:
            return core.compile_model(_converted(network(), example), "CPU", options).export_model().getvalue()

        def torchs_answer() -> bytes:
            with torch.no_grad():
                return network()(example).numpy().tobytes()

        build = f"OpenVINO {openvino.__version__}, {precision}, {torch.backends.cpu.get_cpu_capability()}"
        self.compiled = core.import_model(kept(key, build, compile_anew), "CPU", options)
        found = next(self([lambda: example[0].numpy()]))
        expected = np.frombuffer(kept(key, "answer", torchs_answer), np.float32)
        if not np.linalg.norm(found - expected) < TOLERANCE * np.linalg.norm(expected):
            raise RuntimeError("OpenVINO disagrees with torch, which draws the maps")

    def __call__(self, loaders: Iterable[Loader]) -> Iterator[np.ndarray]:
        local = threading.local()

        def task(load: Loader) -> Callable[[], Any]:
            def run() -> np.ndarray:
                if not hasattr(local, "request"):
                    local.request = self.compiled.create_infer_request()
                local.request.get_input_tensor().data[0] = load()
                local.request.start_async()
                local.request.wait()
                return local.request.get_output_tensor().data[0].copy()

            return run

        return ahead(map(task, loaders), 8 * WORKERS)


def _test_image() -> torch.Tensor:
    """Coloured fringes that grow finer towards one corner."""
    ramp = torch.arange(SIDE)
    fringes = ramp[:, None, None] * ramp[:, None] // 97 + torch.tensor([0, 60, 150])
    return (fringes % 256).to(torch.uint8)[None]


def _converted(network: nn.Module, example: torch.Tensor) -> Any:
    import openvino

    with ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"), torch.no_grad():
        return openvino.convert_model(torch.export.export(network, (example,)), input=list(example.shape))
