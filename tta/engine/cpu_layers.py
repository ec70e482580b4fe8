"""Convolutions as a CPU runs them fastest."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional


class OneDnnConv(nn.Module):
    """A convolution and its leaky ReLU in one call to oneDNN, as `torch.compile` would make it.

    Torch's own reorders the weights at every call, and for a small float32 input avoids oneDNN altogether.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        *,
        padding: Sequence[int] = (0,),
        stride: Sequence[int] = (1,),
        dilation: Sequence[int] = (1,),
        groups: int = 1,
        slope: float = 1,
    ) -> None:
        super().__init__()
        self._weight, self._bias = weight.data, None if bias is None else bias.data
        self._geometry = padding, stride, dilation, groups
        self._activation: tuple[str, list[float]] = ("none", []) if slope == 1 else ("leaky_relu", [slope])

    @staticmethod
    def of(conv: nn.Conv3d, slope: float) -> "OneDnnConv":
        geometry = {name: getattr(conv, name) for name in ("padding", "stride", "dilation", "groups")}
        return OneDnnConv(conv.weight, conv.bias, **geometry, slope=slope)

    def forward(self, x: Tensor) -> Tensor:
        one_dnn, weight, x = torch.ops.mkldnn, self._weight, x.to(self._weight.dtype)
        if not weight.is_mkldnn:  # the best order depends on the input's size
            self._packed_for = x.shape[2:]
            weight = self._weight = one_dnn._reorder_convolution_weight(weight, *self._geometry, x.shape)
        elif x.shape[2:] != self._packed_for:
            weight = self._unpacked
        return one_dnn._convolution_pointwise(x, weight, self._bias, *self._geometry, *self._activation, "")

    @cached_property
    def _unpacked(self) -> Tensor:
        """oneDNN packs these anew for any size, many times faster than it turns one packing into another."""
        weight = self._weight.to_dense()
        return weight.movedim(1, -1).contiguous().movedim(-1, 1)


class NarrowConv(nn.Module):
    """A pointwise convolution that takes four voxels at a time, as one voxel's outputs leave lanes empty."""

    @staticmethod
    def suits(conv: nn.Conv3d) -> bool:
        return (
            {conv.groups, *conv.kernel_size, *conv.stride} == {1}
            and not any(conv.padding)
            and conv.in_channels <= 8
            and conv.out_channels <= 2
        )

    def __init__(self, conv: nn.Conv3d, slope: float) -> None:
        super().__init__()
        weight = torch.block_diag(*[conv.weight.flatten(1)] * 4)[..., None, None, None]
        self._single = OneDnnConv.of(conv, slope)
        self._fourfold = OneDnnConv(weight, None if conv.bias is None else conv.bias.repeat(4), slope=slope)

    def forward(self, x: Tensor) -> Tensor:
        *size, width, channels = (voxels := x.movedim(1, -1)).shape
        if width % 4:
            return self._single(x)
        y = self._fourfold(voxels.reshape(*size, width // 4, 4 * channels).movedim(-1, 1))
        return y.movedim(1, -1).reshape(*size, width, -1).movedim(-1, 1)


class BlockUpsampling(nn.ConvTranspose3d):
    """A transposed convolution whose kernels do not overlap is one matrix product, and a shuffle."""

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.ConvTranspose3d
            and layer.kernel_size == layer.stride
            and {layer.groups, *layer.dilation} == {1}
            and not any((*layer.padding, *layer.output_padding))
        )

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        weight = self.weight.movedim(1, -1).flatten(1).T
        bias = None if self.bias is None else self.bias.repeat(math.prod(self.stride))
        blocks = functional.linear(x.movedim(1, -1), weight, bias).unflatten(-1, (*self.stride, -1))
        size = (side * factor for side, factor in zip(x.shape[2:], self.stride, strict=True))
        return blocks.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(len(x), *size, -1).movedim(-1, 1)
