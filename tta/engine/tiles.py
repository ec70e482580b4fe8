"""nnU-Net's sliding window: where the tiles lie, and how much say each has at each voxel.

The tiles form a lattice and their Gaussian weight is separable, so a tile's *share* of a voxel (its weight
over the sum of all) is a product of three 1D profiles.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

Tile = tuple[int, ...]
"""A tile's place in the lattice."""


@dataclass(frozen=True)
class _Line:
    """The tiles along one axis."""

    spans: list[slice]
    shares: Tensor
    """(tiles, voxels), summing to 1 over the tiles."""
    cells: list[slice]
    """Where each tile has the largest share."""
    padding: tuple[int, int]
    """Zeros before and after a volume shorter than the patch."""

    @classmethod
    def of(cls, length: int, patch: int, device: torch.device) -> "_Line":
        missing, room = max(0, patch - length), max(0, length - patch)
        gaps = math.ceil(room / (patch / 2))
        starts = [round(room / gaps * index) for index in range(gaps + 1)] if gaps else [0]
        bell = torch.exp(-0.5 * ((torch.arange(patch) - patch // 2) / (patch / 8)) ** 2)
        weights = torch.stack([functional.pad(bell, (start, room - start))[:length] for start in starts])
        edges = [0, *weights.argmax(0).bincount(minlength=len(starts)).cumsum(0).tolist()]
        return cls(
            spans=[slice(start, min(start + patch, length)) for start in starts],
            shares=(weights / weights.sum(0)).to(device),
            cells=[slice(*cell) for cell in itertools.pairwise(edges)],
            padding=(missing // 2, missing - missing // 2),
        )


class Tiling:
    def __init__(self, shape: Sequence[int], patch: Sequence[int], device: torch.device) -> None:
        self._lines = [_Line.of(length, size, device) for length, size in zip(shape, patch, strict=True)]
        self.all: list[Tile] = list(itertools.product(*(range(len(line.spans)) for line in self._lines)))

    def cut(self, volume: Tensor, tile: Tile) -> Tensor:
        """A whole patch from a (channels, *shape) volume."""
        return self._padded(volume[:, *self._box(tile)])

    def add(self, total: Tensor, tile: Tile, patch: Tensor) -> None:
        """Add a patch to a volume, weighted by the tile's share."""
        target = total[:, *self._box(tile)]
        sizes = zip(self._lines, target.shape[1:], strict=True)
        unpadded = (slice(line.padding[0], line.padding[0] + size) for line, size in sizes)
        target.addcmul_(patch[:, *unpadded], self._share(tile))

    def share_of(self, tiles: Iterable[Tile]) -> Tensor:
        """The tiles' joint share of every voxel."""
        chosen = torch.zeros([len(line.spans) for line in self._lines])
        for tile in tiles:
            chosen[tile] = 1
        z, y, x = (line.shares for line in self._lines)
        return torch.tensordot(z.T, y.T @ chosen.to(x.device) @ x, dims=1)

    def leading(self, voxels: Tensor) -> list[Tile]:
        """The tiles that have the largest share of one of the given voxels."""
        cells = itertools.product(*(line.cells for line in self._lines))
        return self._where(torch.stack([voxels[cell].any() for cell in cells]))

    def weighing_on(self, voxels: Tensor, share: float) -> list[Tile]:
        """The tiles that have more than `share` of one of the given voxels."""
        largest = voxels
        for line in self._lines:  # the largest of a separable product is found one axis at a time
            pairs = zip(line.spans, line.shares, strict=True)
            largest = torch.stack([(largest[at] * row[at, None, None]).amax(0) for at, row in pairs], -1)
        return self._where(largest > share)

    def within(self, tile: Tile, voxels: Tensor, share: float) -> Tensor:
        """A patch that marks those of the given voxels of which the tile has more than `share`."""
        return self._padded(voxels[self._box(tile)] & (self._share(tile) > share))

    def _padded(self, patch: Tensor) -> Tensor:
        padding = [side for line in reversed(self._lines) for side in line.padding]
        return functional.pad(patch, padding) if any(padding) else patch

    def _where(self, flags: Tensor) -> list[Tile]:
        return list(itertools.compress(self.all, flags.flatten().tolist()))

    def _box(self, tile: Tile) -> tuple[slice, ...]:
        return tuple(line.spans[index] for line, index in zip(self._lines, tile, strict=True))

    def _share(self, tile: Tile) -> Tensor:
        z, y, x = (
            line.shares[index, line.spans[index]] for line, index in zip(self._lines, tile, strict=True)
        )
        return z[:, None, None] * (y[:, None] * x)
