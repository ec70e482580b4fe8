"""A network rewritten for inference: channels-last throughout, with activations fused to the layer before."""

import copy
import itertools
import logging
import math
from collections.abc import Callable
from functools import cache
from typing import TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional

from tta.engine.cpu_layers import BlockUpsampling, NarrowConv, OneDnnConv
from tta.engine.decoders import BoxDecoder, SplitDecoder
from tta.engine.winograd import WinogradConv

logger = logging.getLogger(__name__)

Normalise = Callable[[Tensor, Tensor, Tensor, float, float], Tensor]
"""Instance norm, then leaky ReLU: (x, gain, bias, eps, slope)."""

_TRITON_CAPABILITY = (8, 0)
"""The oldest GPUs that Triton supports. A T4 is 7.5."""
_ROW_ELEMENTS = 1024


def tuned(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A copy to run under autocast. Only convolutions are cast: a norm's variance can overflow float16."""
    network = copy.deepcopy(network).requires_grad_(False).to(device)
    one_dnn = device.type == "cpu" and dtype != torch.float16 and torch.backends.mkldnn.is_available()

    def goes_to_one_dnn(layer: nn.Module) -> TypeGuard[nn.Conv3d]:
        return one_dnn and isinstance(layer, nn.Conv3d) and layer.padding_mode == "zeros"

    if one_dnn and dtype == torch.float32 and SplitDecoder.suits(getattr(network, "decoder", network)):
        network.decoder = SplitDecoder(network.decoder)
    elif decodes_boxes(network, device):
        network.decoder = BoxDecoder(network.decoder)

    slopes: dict[nn.Module, float] = {}
    for chain in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (layer, following) in enumerate(itertools.pairwise(list(chain))):
            if isinstance(layer, nn.Conv3d) and _is_instance_norm(following):
                layer.bias = None  # the norm would subtract it again
            if (_is_instance_norm(layer) or goes_to_one_dnn(layer)) and isinstance(following, nn.LeakyReLU):
                slopes[layer], chain[index + 1] = following.negative_slope, nn.Identity()

    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if _is_instance_norm(layer):
                setattr(parent, name, FusedNorm(layer, slopes.get(layer, 1.0), device))
            if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
                layer.to(dtype=dtype, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
            if goes_to_one_dnn(layer):
                setattr(parent, name, _cpu_convolution(layer, slopes.get(layer, 1.0)))
            if one_dnn and BlockUpsampling.suits(layer):
                layer.__class__ = BlockUpsampling
    return network


def decodes_boxes(network: nn.Module, device: torch.device) -> bool:
    """Whether the tuned network has a `BoxDecoder` that takes any box. A GPU gains more from batches."""
    return device.type == "cpu" and BoxDecoder.suits(getattr(network, "decoder", network))


def _cpu_convolution(conv: nn.Conv3d, slope: float) -> nn.Module:
    # With AVX-512 (on a Skylake), a scan takes a tenth less time with the direct convolution alone.
    if conv.weight.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX2":
        for kind in WinogradConv, NarrowConv:
            if kind.suits(conv):
                return kind(conv, slope)
    return OneDnnConv.of(conv, slope)


def _is_instance_norm(layer: nn.Module) -> TypeGuard[nn.InstanceNorm3d]:
    return isinstance(layer, nn.InstanceNorm3d) and not layer.track_running_stats


class FusedNorm(nn.Module):
    """Torch's own instance norm copies a channels-last tensor to the other layout and back."""

    def __init__(self, norm: nn.InstanceNorm3d, slope: float, device: torch.device) -> None:
        super().__init__()
        self.gain = norm.weight if norm.affine else torch.ones(norm.num_features, device=device)
        self.bias = norm.bias if norm.affine else torch.zeros(norm.num_features, device=device)
        self.eps, self.slope, self.normalise = norm.eps, slope, fastest_normalise(device)

    def forward(self, x: Tensor) -> Tensor:
        return self.normalise(x, self.gain, self.bias, self.eps, self.slope)


def portable_normalise(x: Tensor, gain: Tensor, bias: Tensor, eps: float, slope: float) -> Tensor:
    """Batch norm over one item at a time, which keeps the layout.

    Several voxels share a row, which fills the CPU's vector lanes and shortens the float32 sums.
    """
    channels = x.shape[1]
    fold = math.gcd(x.shape[2:].numel(), 2 ** int(math.log2(max(1, _ROW_ELEMENTS // channels))))
    items = []
    for rows in x.movedim(1, -1).reshape(len(x), -1, fold * channels):
        unused = gain.new_zeros(2, fold * channels)  # float32 running statistics make the result float32
        statistics = torch.batch_norm_update_stats(rows, unused[0], unused[1], 0.0)
        means, variances = (each.view(fold, -1) for each in statistics)
        mean = means.mean(0)
        variance = (variances + (means - mean) ** 2).mean(0)
        mean, variance, row_gain, row_bias = torch.stack([mean, variance, gain, bias]).repeat(1, fold)
        items.append(functional.batch_norm(rows, mean, variance, row_gain, row_bias, eps=eps))
    y = (items[0] if len(items) == 1 else torch.stack(items)).view(len(x), *x.shape[2:], channels)
    return (y if slope == 1 else functional.leaky_relu_(y, slope)).movedim(-1, 1)


@cache
def fastest_normalise(device: torch.device) -> Normalise:
    """The Triton kernels where they compile and give the right answer; they need a C compiler, for one."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < _TRITON_CAPABILITY:
        return portable_normalise
    try:
        from tta.engine.triton_norm import normalise

        x = torch.arange(2 * 32 * 7**3, device=device).sin().view(2, 32, 7, 7, 7).half()
        gain = torch.linspace(0.5, 2, 32, device=device)
        arguments = x, gain, gain - 1, 1e-5, 0.01
        torch.testing.assert_close(
            normalise(*arguments), portable_normalise(*arguments), rtol=0.01, atol=0.01
        )
    except Exception as failure:
        logger.warning("Running without the Triton layers, which is slower: %s", failure)
        return portable_normalise
    return normalise
