"""A 3 × 3 × 3 convolution by Winograd's F(4, 3), with an eighth of the multiplications.

Four outputs of a 3-tap filter follow from the values of two polynomials at six points (Lavin and Gray 2016).
Done along each axis, a block of 4³ outputs takes 6³ products rather than 4³ × 27. The changes of basis cost
the same for each channel, so only wide layers gain. They also magnify rounding, so only float32 will do.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from tta.engine.cpu_layers import OneDnnConv

_BLOCK, _WINDOW = 4, 6
_POINTS = (0, 1, -1, 2, -0.5)
"""With infinity, which is the sixth."""
_LEAST_CHANNELS, _LEAST_VOXELS = 32, 8**3
_MOST_CHANNEL_PAIRS = 2**15
"""The weights grow eightfold. Wider layers take too little of the time to be worth that memory."""
_BLOCKS_AT_ONCE = 64
"""Enough to repay reading the weights, and few enough to stay in the cache."""


def _evaluation(terms: int) -> Tensor:
    """From a polynomial's coefficients to its values. At infinity, that is the last coefficient."""
    finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


_FROM_KERNEL, _FROM_WINDOW, _TO_BLOCK = (
    matrix.float().contiguous()
    for matrix in (_evaluation(3), _evaluation(_WINDOW).inverse().T, _evaluation(_BLOCK).T)
)


def _along_each_axis(matrix: Tensor, cubes: Tensor) -> Tensor:
    """Change the basis of (side, side, side, ...). The result is (new side³, all the rest)."""
    new, old = matrix.shape
    for axis in range(3):
        cubes = torch.bmm(matrix.expand(new**axis, new, old), cubes.reshape(new**axis, old, -1))
    return cubes.view(new**3, -1)


def _cubes(volume: Tensor, side: int) -> Tensor:
    """A view of (z, y, x, channel) as a cube at every block: (3 axes within it, z, y, x, channel)."""
    for axis in range(3):
        volume = volume.unfold(axis, side, _BLOCK)
    return volume.movedim((4, 5, 6), (0, 1, 2))


def _groups(cubes: Tensor) -> Iterator[Tensor]:
    rows = math.ceil(_BLOCKS_AT_ONCE / cubes.shape[5])
    for planes in cubes.split(math.ceil(rows / cubes.shape[4]), 3):
        yield from planes.split(rows, 4)


class WinogradConv(OneDnnConv):
    @staticmethod
    def suits(conv: nn.Conv3d) -> bool:
        channels = conv.in_channels, conv.out_channels
        return (
            conv.kernel_size == (3, 3, 3)
            and {conv.groups, *conv.stride, *conv.dilation, *conv.padding} == {1}
            and min(channels) >= _LEAST_CHANNELS
            and math.prod(channels) <= _MOST_CHANNEL_PAIRS
        )

    def __init__(self, conv: nn.Conv3d, slope: float) -> None:
        super().__init__(conv, slope)
        self._kernel, self._slope = conv.weight.data.permute(2, 3, 4, 1, 0), slope
        self._offsets = torch.zeros(conv.out_channels) if self._bias is None else self._bias

    @cached_property
    def _factors(self) -> Tensor:
        return _along_each_axis(_FROM_KERNEL, self._kernel).view(-1, *self._kernel.shape[3:])

    def forward(self, x: Tensor) -> Tensor:
        depth, height, width = size = x.shape[2:]
        if size.numel() < _LEAST_VOXELS:
            return super().forward(x)
        padding = [side for length in reversed(size) for side in (1, 1 + -length % _BLOCK)]
        padded = functional.pad(x.movedim(1, -1), [0, 0, *padding])
        y = x.new_empty(len(x), *(length - 2 for length in padded.shape[1:4]), len(self._offsets))
        for source, target in zip(padded, y, strict=True):
            self._convolve(source, target)
        return y[:, :depth, :height, :width].contiguous().movedim(-1, 1)

    def _convolve(self, source: Tensor, target: Tensor) -> None:
        groups = zip(_groups(_cubes(source, _WINDOW)), _groups(_cubes(target, _BLOCK)), strict=True)
        for windows, blocks in groups:
            values = _along_each_axis(_FROM_WINDOW, windows).view(_WINDOW**3, -1, source.shape[-1])
            outputs = _along_each_axis(_TO_BLOCK, torch.bmm(values, self._factors))
            torch.add(outputs.view(blocks.shape), self._offsets, out=blocks)
        if self._slope != 1:
            functional.leaky_relu_(target, self._slope)
