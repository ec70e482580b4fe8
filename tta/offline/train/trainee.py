"""What the loop trains, and what both kinds of model need on the way in and out."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tta.engine.cpu_layers import BlockUpsampling
from tta.model.checkpoints import write_checkpoint
from tta.model.frozen import Recipe

TUMOUR_PRIOR_LOG_ODDS = -5.0
"""A new network starts out sure of background, and spends no iterations learning that tumour is rare."""


class Trainee(ABC):
    recipe: Recipe
    network: nn.Module
    identity: str
    """Differs between trainees that cannot resume each other's runs."""
    muon = False
    """Whether Muon, rather than Adam, trains the hidden layers."""

    @abstractmethod
    def save_best(self, folder: Path) -> None: ...

    @abstractmethod
    def save_final(self, folder: Path) -> None: ...


def save_weights(path: Path, network: nn.Module, **entries: Any) -> None:
    """A checkpoint with the large tensors in float16, each stored once whatever names it goes by.

    Without a norm to absorb it, rounding the weights to bfloat16 shifts every logit. Such a network is
    stored already rounded, so that it gives the same mask in every precision.
    """
    has_norms = any(isinstance(layer, nn.InstanceNorm3d | nn.BatchNorm3d) for layer in network.modules())
    stored: dict[int, Tensor] = {}
    weights = {}
    for name, tensor in network.state_dict(keep_vars=True).items():
        dtype = torch.float16 if tensor.is_floating_point() and tensor.ndim > 1 else tensor.dtype
        values = tensor.detach().to("cpu", dtype).contiguous()
        weights[name] = stored.setdefault(id(tensor), values if has_norms else values.bfloat16().to(dtype))
    write_checkpoint(path, {"network_weights": weights, **entries})


class _ChannelsLastNorm(nn.InstanceNorm3d):
    """Torch's instance norm leaves the channels-last layout, and nearly doubles the time of a step."""

    def forward(self, x: Tensor) -> Tensor:
        items = [
            functional.batch_norm(item, None, None, self.weight, self.bias, training=True, eps=self.eps)
            for item in x.split(1)
        ]
        return torch.cat(items) if len(items) > 1 else items[0]


class _CpuConv(nn.Conv3d):
    """oneDNN's bfloat16 gradient of the weights is garbage when the input is narrower than the kernel."""

    def forward(self, x: Tensor) -> Tensor:
        if all(side >= kernel for side, kernel in zip(x.shape[2:], self.kernel_size, strict=True)):
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)


def ready_to_train(network: nn.Module, device: torch.device) -> nn.Module:
    """Layers change class in place, as nnU-Net lists each of them under several parents."""
    for layer in network.modules():
        if type(layer) is nn.InstanceNorm3d and not layer.track_running_stats:
            layer.__class__ = _ChannelsLastNorm
        elif type(layer) is nn.Conv3d and device.type == "cpu":
            layer.__class__ = _CpuConv
        elif BlockUpsampling.suits(layer) and device.type == "cpu":
            layer.__class__ = BlockUpsampling
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return network.requires_grad_(True).train()
