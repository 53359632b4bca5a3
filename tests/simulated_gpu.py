"""A GPU that carries values: it computes on the CPU, reports another device, and refuses what CUDA refuses.

A tensor is on it when its storage is marked, so views and parameters follow. Only the thread that enters it sees it.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from sepl_core.features import device

MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as", "backward"}
RANDOM = {"rand", "randn", "randint", "randperm", "multinomial", "uniform_", "normal_", "svd_lowrank"}


def on_gpu(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_gpu", False)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    if isinstance(value, dict):
        return tensors_in([*value.values()])
    if hasattr(value, "__dataclass_fields__"):
        return tensors_in(vars(value))
    return [value] if isinstance(value, Tensor) else []


def _marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)
        self.calls = Counter()
        """What ran on it, by name."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        tensors = tensors_in((args, kwargs))
        there = any(map(on_gpu, tensors))
        if there and name in ("device", "is_cpu", "is_cuda"):
            return {"device": self.device, "is_cpu": False, "is_cuda": self.device.type == "cuda"}[name]
        if there and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if name in ("to", "cpu", "type_as"):
            return self._move(args[0], *(["cpu"] if name == "cpu" else args[1:]), **kwargs)
        if func in _device._device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = _device.CURRENT_DEVICE
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type != "cpu"
            made = self._run(func, name, there, args, kwargs | {"device": "cpu"})
            return self._placed(made.clone() if there != on_gpu(made) else made, there)
        if there and name not in MAY_MIX:
            self._check(name, args, tensors)
        result = self._run(func, name, there, args, kwargs)
        return _marked(result) if there and name not in MAY_MIX else result

    def _run(self, func, name, there, args, kwargs):
        if there:
            self.calls[name] += 1
        if there and name in RANDOM:  # a GPU draws other numbers from the same seed
            with torch.random.fork_rng([]):
                torch.manual_seed(self.calls[name])
                return func(*args, **kwargs)
        return func(*args, **kwargs)

    def _move(self, tensor, *args, copy=False, **kwargs):
        target, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            there = on_gpu(args[0])
        else:
            there = on_gpu(tensor) if target is None else target.type != "cpu"
        copy |= there != on_gpu(tensor)
        moved = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._placed(moved, there)

    def _placed(self, tensor, there):
        if there and self.device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return _marked(tensor) if there else tensor

    def _check(self, name, args, tensors):
        """Single numbers and indices may come from the CPU, but nothing on the CPU is changed or indexed by it."""
        changes_first = name.startswith(("__i", "__setitem__", "__getitem__")) or name.rstrip("_") + "_" == name
        if name in ("__getitem__", "__setitem__"):
            tensors = [value for value in (args[0], *args[2:]) if isinstance(value, Tensor)]
        if any(not on_gpu(one) and (one.ndim or (changes_first and one is args[0])) for one in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {self.device} and cpu")


@contextmanager
def simulated_gpu(kind="cuda", dtype=torch.float32):
    """SEPL chooses it, unless SEPL_DEVICE says cpu. Autocast is off, so results differ only by the code's own paths."""
    with (
        mock.patch.object(device, "_choose", lambda asked: device.Choice(torch.device(asked or kind))),
        mock.patch.object(device, "fast_dtype", lambda: dtype),
        mock.patch.object(device, "autocast", lambda: torch.autocast("cpu", enabled=False)),
        mock.patch.object(torch.cuda, "get_device_name", lambda: "Simulated GPU"),
        SimulatedGpu(kind) as gpu,
    ):
        yield gpu
