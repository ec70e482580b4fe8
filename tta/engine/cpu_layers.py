"""Convolutions as a CPU runs them fastest."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class OneDnnConv(nn.Module):
    """A convolution and its leaky ReLU in one call to oneDNN, as `torch.compile` would make it.

    Torch's own reorders the weights at every call, and for a small float32 input avoids oneDNN altogether.
    """

    def __init__(self, conv: nn.Conv3d, slope: float) -> None:
        super().__init__()
        self._weight, self._bias = conv.weight.data, None if conv.bias is None else conv.bias.data
        self._geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self._activation: tuple[str, list[float]] = ("none", []) if slope == 1 else ("leaky_relu", [slope])

    def forward(self, x: Tensor) -> Tensor:
        one_dnn, x = torch.ops.mkldnn, x.to(self._weight.dtype)
        if not self._weight.is_mkldnn:  # the best order depends on the input's size
            self._weight = one_dnn._reorder_convolution_weight(self._weight, *self._geometry, x.shape)
        return one_dnn._convolution_pointwise(
            x, self._weight, self._bias, *self._geometry, *self._activation, ""
        )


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
