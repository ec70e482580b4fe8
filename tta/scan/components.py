"""The parts of a mask: where it lies, and what counts as one lesion."""

from collections.abc import Sequence

import cc3d
import numpy as np

Box = tuple[slice, ...]


def components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Label a boolean mask's components from 1, and count them. The challenge joins 18 neighbours."""
    return cc3d.connected_components(mask, connectivity=18, return_N=True)


def bounding_box(mask: np.ndarray, *, margin: int = 0) -> Box:
    """The box around a mask's non-zero voxels, or around the first voxel when it has none."""
    box = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        first, last = (int(used[0]), int(used[-1])) if used.size else (0, 0)
        box.append(slice(max(first - margin, 0), last + 1 + margin))
        mask = mask[(slice(None),) * axis + (box[-1],)]
    return tuple(box)


def flipped_box(box: Box, shape: Sequence[int], axes: Sequence[int]) -> Box:
    """Where a box lies once its volume is flipped along those axes."""
    return tuple(
        slice(length - span.stop, length - span.start) if axis in axes else span
        for axis, (span, length) in enumerate(zip(box, shape, strict=True))
    )
