"""nnU-Net's spline resampling, on the device.

A tensor-product spline is linear and separable, so along each axis it is one banded matrix. Three matrix
products then give what SciPy computes from 64 neighbours a voxel.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from tta.model.frozen import Interpolation
from tta.scan.components import Box

WHOLE: Box = (slice(None),) * 3
ANISOTROPY_LIMIT = 3
_POLE = math.sqrt(3) - 2
"""The cubic B-spline's prefilter is √3 · pole^|distance|."""
_REACH = 14
"""Beyond this distance the prefilter is below float32's precision."""
_BLOCK = 64
"""Rows of the matrix in one product. Skipping the zeros beside the band keeps the cost linear."""
_SLAB_VOXELS = 2**21
"""What a CPU shrinks at a time, so that it never makes a scaled copy of a large scan."""

Scale = Callable[[Tensor], Tensor]
"""A function of each voxel's value that never falls."""


def unscaled(values: Tensor) -> Tensor:
    return values


def resample(
    volume: Tensor,
    shape: Sequence[int],
    interpolation: Interpolation,
    spacings: tuple[Sequence[float], Sequence[float]],
    window: Box = WHOLE,
    scale: Scale = unscaled,
) -> Tensor:
    """Resample the 3D `scale(volume)` to `shape`, as nnU-Net does between the old and new `spacings`.

    Only the `window` of the result is computed and returned.
    """
    if tuple(volume.shape) == tuple(shape):
        return scale(volume[window])
    apart = _separate_axis(interpolation, *spacings)
    together = [axis for axis in range(3) if axis != apart]

    def resized_along(part: Tensor, axes: Sequence[int]) -> Tensor:
        for axis in axes:
            part = _resize_axis(part, axis, shape[axis], interpolation.order, window[axis])
        return part

    # Shrinking first leaves the least work for the other axes.
    order = sorted(together, key=lambda axis: shape[axis] / volume.shape[axis])
    by_slab = [axis for axis in order if axis != 0 and shape[axis] < volume.shape[axis]]
    if by_slab and volume.is_cpu:
        slabs = volume.chunk(math.ceil(volume.numel() / _SLAB_VOXELS))
        resized = torch.cat([resized_along(scale(slab), by_slab) for slab in slabs])
        resized = resized_along(resized, [axis for axis in order if axis not in by_slab])
    else:
        resized = resized_along(scale(volume), order)
    # A cubic overshoots. Where none ran, `resized` may still be the caller's memory.
    if interpolation.order > 1 and any(shape[axis] != volume.shape[axis] for axis in together):
        resized.clamp_(*(scale(end(together, keepdim=True)) for end in (volume.amin, volume.amax)))
    if apart is not None:
        resized = _resize_axis(resized, apart, shape[apart], interpolation.order_z, window[apart])
    return resized


def _resize_axis(volume: Tensor, axis: int, length: int, order: int, span: slice) -> Tensor:
    """Stretch one axis to `length` samples, with the outer voxel edges staying in place."""
    wanted = range(length)[span]
    if volume.shape[axis] == length:
        return volume.narrow(axis, wanted.start, len(wanted))
    before, after = volume.shape[:axis], volume.shape[axis + 1 :]
    lines = volume.reshape(math.prod(before), volume.shape[axis], -1)
    resized = volume.new_empty(lines.shape[0], len(wanted), lines.shape[2])
    for rows, columns, matrix in _blocks(volume.shape[axis], length, wanted, order, volume.device):
        if after:
            resized[:, rows] = matrix @ lines[:, columns]
        else:  # one large product, rather than a tiny one for each line
            resized[:, rows, 0] = lines[:, columns, 0] @ matrix.T
    return resized.view(*before, len(wanted), *after)


def _separate_axis(interpolation: Interpolation, old: Sequence[float], new: Sequence[float]) -> int | None:
    """The thick-slice axis that nnU-Net resamples by itself, if there is one."""
    if interpolation.separate_z is None:
        anisotropic = [spacing for spacing in (old, new) if max(spacing) / min(spacing) > ANISOTROPY_LIMIT]
    else:
        anisotropic = [old] if interpolation.separate_z else []
    coarsest = [axis for spacing in anisotropic[:1] for axis in range(3) if spacing[axis] == max(spacing)]
    return coarsest[0] if len(coarsest) == 1 else None


@lru_cache(maxsize=32)
def _blocks(
    old: int, new: int, wanted: range, order: int, device: torch.device
) -> list[tuple[slice, slice, Tensor]]:
    positions = (np.array(wanted) + 0.5) * (old / new) - 0.5
    blocks = []
    for start in range(0, len(wanted), _BLOCK):
        indices, weights = _taps(positions[start : start + _BLOCK], order)
        indices = indices.clip(0, old - 1)  # the edge value continues outside
        first, last = indices.min(), indices.max()
        matrix = np.zeros((len(indices), last - first + 1))
        np.add.at(matrix, (np.arange(len(indices))[:, None], indices - first), weights)
        on_device = torch.tensor(matrix, dtype=torch.float32, device=device)
        blocks.append((slice(start, start + _BLOCK), slice(first, last + 1), on_device))
    return blocks


def _taps(positions: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """For each position, the samples that it draws on and their weights."""
    if order == 0:
        return np.floor(positions + 0.5).astype(int)[:, None], np.ones((len(positions), 1))
    below = np.floor(positions).astype(int)[:, None]
    t = positions[:, None] - below
    if order == 1:
        return below + np.arange(2), np.hstack([1 - t, t])
    basis = (
        np.hstack([(1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, 3 * (1 - t) ** 3 - 6 * (1 - t) ** 2 + 4, t**3]) / 6
    )
    offsets = np.arange(-_REACH, _REACH + 2)
    prefilter = math.sqrt(3) * _POLE ** np.abs(np.arange(-1, 3)[:, None] - offsets)
    return below + offsets, basis @ prefilter
