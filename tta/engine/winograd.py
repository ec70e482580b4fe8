"""A 3 × 3 × 3 convolution by Winograd's F(8, 3) along z, with 10 multiplications for every 24.

Eight outputs of a 3-tap filter follow from the values of two polynomials at ten points (Lavin and Gray 2016).
So ten mixtures of input planes, each convolved in 2D, give eight output planes. Mixing whole planes is cheap;
doing the same along y and x costs narrow layers more than it saves. It magnifies rounding, so only float32
will do.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from tta.engine.cpu_layers import OneDnnConv

_POINTS = (1, -1, 0, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4)
"""With infinity, which is the tenth. Every output takes the product at 1 once, so that one adds the bias."""
_BLOCK, _WINDOW = 8, 10
_LEAST_CHANNELS, _LEAST_DEPTH = 16, 6
_MOST_CHANNEL_PAIRS = 2**15
"""The weights more than treble. Wider layers take too little of the time to be worth that memory."""
_PLANE_VOXELS_AT_ONCE = 8192
"""Enough to repay a call to oneDNN."""


def _evaluation(terms: int) -> Tensor:
    """From a polynomial's coefficients to its values. At infinity, that is the last coefficient."""
    finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


_FROM_KERNEL, _FROM_WINDOW, _TO_BLOCK = (
    matrix.float().contiguous()
    for matrix in (_evaluation(3), _evaluation(_WINDOW).inverse().T, _evaluation(_BLOCK).T)
)


class WinogradConv(nn.Module):
    @staticmethod
    def suits(conv: nn.Conv3d) -> bool:
        return (
            conv.kernel_size == (3, 3, 3)
            and {conv.groups, *conv.stride, *conv.dilation, *conv.padding} == {1}
            and min(conv.in_channels, conv.out_channels) >= _LEAST_CHANNELS
            and conv.in_channels * conv.out_channels <= _MOST_CHANNEL_PAIRS
        )

    def __init__(self, conv: nn.Conv3d, slope: float) -> None:
        super().__init__()
        self._conv, self._slope, self._shallow = conv, slope, OneDnnConv.of(conv, slope)

    @cached_property
    def _products(self) -> list[OneDnnConv]:
        kernels = torch.einsum("pz,oizyx->poiyx", _FROM_KERNEL, self._conv.weight)
        return [
            OneDnnConv(kernel.contiguous(), None if point else self._conv.bias, padding=(1, 1))
            for point, kernel in enumerate(kernels)
        ]

    def forward(self, x: Tensor) -> Tensor:
        depth, height, width = x.shape[2:]
        if depth < _LEAST_DEPTH:
            return self._shallow(x)
        y = x.new_empty(len(x), depth, height, width, self._conv.out_channels)
        at_once = math.ceil(_PLANE_VOXELS_AT_ONCE / (height * width))
        for source, target in zip(x.movedim(1, -1), y, strict=True):
            for starts in torch.arange(0, depth, _BLOCK).split(at_once):
                self._convolve(source, target, starts.tolist())
        return y.movedim(-1, 1)

    def _convolve(self, source: Tensor, target: Tensor, starts: Sequence[int]) -> None:
        """Fill the blocks of a (z, y, x, channel) target that begin at the given planes."""
        values = source.new_empty(_WINDOW, len(starts), *source.shape[1:])
        for start, value in zip(starts, values.flatten(2).unbind(1), strict=True):
            window = source[max(start - 1, 0) : start + _BLOCK + 1].flatten(1)
            before = int(start == 0)  # planes outside the volume are zero, so their columns are left out
            torch.mm(_FROM_WINDOW[:, before : before + len(window)], window, out=value)
        pairs = zip(self._products, values.movedim(-1, 2), strict=True)
        products = torch.stack([conv(planes).movedim(1, -1).flatten(1) for conv, planes in pairs], 1)
        for start, product in zip(starts, products, strict=True):
            block = target[start : start + _BLOCK].flatten(1)
            torch.mm(_TO_BLOCK[: len(block)], product, out=block)
            if self._slope != 1:
                functional.leaky_relu_(block, self._slope)
