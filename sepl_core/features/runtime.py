"""Run a network over many images as fast as this machine allows."""

import itertools
import logging
import os
import platform
import sqlite3
import sys
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from torch import nn

from sepl_core.errors import is_out_of_memory
from sepl_core.features import device
from sepl_core.features.cache import Cache
from sepl_core.features.pooling import SIDE

Loader = Callable[[], np.ndarray]
Runner = Callable[[Iterable[Loader]], Iterator[np.ndarray]]
"""Yields one feature vector for each loader, in order."""
T = TypeVar("T")
TOLERANCE = 0.08
WORKERS = os.cpu_count() or 1
CONVERTED = ("graph", "weights", "answer")
"""The parts of a converted network. The answer is torch's, for a test image."""


def runner_for(network: Callable[[], nn.Module], key: str = "") -> Runner:
    """With a `key`, the converted network is kept beside the hub's weights, and `network` is not built again."""
    if device.best_device().type == "cpu" and platform.machine() in ("x86_64", "AMD64"):
        try:
            return OpenVinoRunner(network, key)
        except Exception:
            logging.getLogger(__name__).info("OpenVINO cannot run this network; using torch", exc_info=True)
    return TorchRunner(network())


def ahead(tasks: Iterable[Callable[[], T]], depth: int) -> Iterator[T]:
    """Results in order, with at most `depth` tasks started and not yet taken."""
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(2 * WORKERS)
    try:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) >= depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class TorchRunner:
    def __init__(self, network: nn.Module, function: Callable[[torch.Tensor], torch.Tensor] | None = None) -> None:
        network.to(device.best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.function = function or network
        self.batch = 8 if device.best_device().type == "cpu" else 128

    def __call__(self, loaders: Iterable[Loader]) -> Iterator[np.ndarray]:
        images = ahead(loaders, 3 * self.batch)  # decoding goes on while the device works
        while batch := list(itertools.islice(images, self.batch)):
            yield from self._run(torch.from_numpy(np.stack(batch)))

    def _run(self, inputs: torch.Tensor) -> np.ndarray:
        while True:
            try:
                with torch.no_grad(), device.autocast():
                    parts = [
                        self.function(part.to(device.best_device())).float().cpu() for part in inputs.split(self.batch)
                    ]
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

        ramp = torch.arange(SIDE)
        example = ((ramp[:, None, None] * ramp[:, None] // 97 + torch.tensor([0, 60, 150])) % 256).to(torch.uint8)[None]
        store = Cache(cached_assets_path("sepl", "openvino", openvino.__version__) / f"{key}.sqlite") if key else None
        if len(parts := dict(store.get(CONVERTED)) if store else {}) < len(CONVERTED):
            parts = dict(zip(CONVERTED, _convert(network(), example), strict=True))
            if store:
                # On a full disk, or past SQLite's 1 GB for a value, it is only converted again next time.
                with suppress(sqlite3.Error, OverflowError):
                    store.put(list(parts.items()))
        options = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": torch.get_num_threads(),
            "INFERENCE_PRECISION_HINT": "bf16" if device.fast_dtype() == torch.bfloat16 else "f32",
            "ENABLE_CPU_PINNING": False,
        }
        core = openvino.Core()
        self.compiled = core.compile_model(core.read_model(parts["graph"], parts["weights"]), "CPU", options)
        found = next(self([lambda: example[0].numpy()]))
        expected = np.frombuffer(parts["answer"], np.float32)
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


def _convert(network: nn.Module, example: torch.Tensor) -> tuple[bytes, bytes, bytes]:
    import openvino

    with warnings.catch_warnings(action="ignore"), torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        traced = torch.jit.trace(network, example, check_trace=False)
        path = Path(folder, "network.xml")
        graph = openvino.convert_model(traced, input=list(example.shape), example_input=example)
        openvino.save_model(graph, path, compress_to_fp16=False)
        return path.read_bytes(), path.with_suffix(".bin").read_bytes(), network(example).numpy().tobytes()
