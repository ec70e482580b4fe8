"""A stand-in for a T4, so that the code's GPU branches run where there is none.

Its tensors live on the CPU, but say that they are on `cuda:0`, and keep to CUDA's rules: they do not mix with
the host's, and do not become NumPy arrays. It shows nothing about speed, memory or cuDNN.
"""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

GPU = torch.device("cuda", 0)
_MEMORY = 16 * 10**9
_CUDA = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "set_device": None,
    "synchronize": None,
    "get_device_capability": (7, 5),
    "get_device_properties": SimpleNamespace(total_memory=_MEMORY),
    "is_bf16_supported": False,
    "is_current_stream_capturing": False,
    "mem_get_info": (2 * _MEMORY, 2 * _MEMORY),  # so that training keeps its cases on the device
    "_lazy_init": None,
}
_CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "backward"}


def _on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _placed(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def _named(value):
    """The kind of device that an argument names, if any."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cpu", "cuda"))):
        return torch.device(value).type
    return None


def _convolved(function, args, kwargs):
    """Summed in float32, as a GPU does. A CPU's own float16 convolution would take minutes."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else args[0].dtype
    with torch.autocast("cpu", enabled=False):
        return function(*tree_map_only(Tensor, lambda each: each.to(dtype).float(), args), **kwargs).to(dtype)


class _Residence(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        inputs = _tensors(args, kwargs)
        resident = any(map(_on_gpu, inputs))
        if name == "__get__" and resident:
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            return answers.get(function.__self__.__name__, _placed(function(*args)))
        if name in ("device", "_parse_to", "__get__"):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and resident:
            raise TypeError("can't convert a cuda:0 tensor to numpy")

        target = next(filter(None, map(_named, (name, *args, *kwargs.values()))), None)
        if name == "to" and len(inputs) == 2:
            target = "cuda" if _on_gpu(inputs[1]) else "cpu"
        if target:
            args, kwargs = tree_map(lambda value: "cpu" if _named(value) else value, (args, kwargs))
            result = args[0] if name == "cuda" else function(*args, **kwargs)
            if isinstance(result, Tensor) and _on_gpu(result) != (target == "cuda"):
                result = result.clone()
                return _placed(result) if target == "cuda" else result
            return result

        if not resident or name in _CROSSING:
            return function(*args, **kwargs)
        # Indices, and values that are copied in, may come from the host.
        indexed = name in ("__getitem__", "__setitem__") and _on_gpu(args[0])
        if not indexed and any(tensor.ndim and not _on_gpu(tensor) for tensor in inputs):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        return _placed(
            _convolved(function, args, kwargs) if name.startswith("conv") else function(*args, **kwargs)
        )


@contextmanager
def pretend_gpu():
    autocast, generator, run = torch.autocast.__init__, torch.Generator, threading.Thread.run

    def run_with_gpu(thread):
        with _Residence():
            run(thread)

    class HostGenerator(generator):
        def __new__(cls, device="cpu"):
            return generator()

    with pytest.MonkeyPatch.context() as patch, _Residence():
        for name, answer in _CUDA.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(
            torch.autocast, "__init__", lambda self, _, *rest, **more: autocast(self, "cpu", *rest, **more)
        )
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch.setattr(torch, "Generator", HostGenerator)
        patch.setattr(threading.Thread, "run", run_with_gpu)
        yield
