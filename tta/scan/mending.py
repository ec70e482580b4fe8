"""Filling the odd NaN or infinite voxel."""

import itertools

import numpy as np

from tta.errors import InputError
from tta.scan.subject import Subject

MAX_NON_FINITE_SHARE = 1e-3
MAX_NON_FINITE_COUNT = 100
"""This many count as few, however small the image."""


def mended(voxels: np.ndarray, subject: Subject, *, background: float) -> np.ndarray:
    """A copy with a few NaN or infinite voxels filled from their neighbours. A clean array is not copied."""
    finite = np.isfinite(voxels)
    count = voxels.size - np.count_nonzero(finite)
    if count == 0:
        return voxels
    if count > max(MAX_NON_FINITE_COUNT, MAX_NON_FINITE_SHARE * voxels.size):
        raise InputError(
            f"{subject} has {count:,} NaN or infinite voxels ({count / voxels.size:.1%}), too many to fill. "
            "Convert it again."
        )
    holes = np.argwhere(~finite)
    total, known = np.zeros(count), np.zeros(count)
    for offset in itertools.product((-1, 0, 1), repeat=3):
        neighbours = tuple(np.clip(holes + offset, 0, np.array(voxels.shape) - 1).T)
        total += np.where(finite[neighbours], voxels[neighbours], 0)
        known += finite[neighbours]
    voxels = voxels.copy()
    voxels[~finite] = np.where(known > 0, total / np.maximum(known, 1), background)
    subject.warn(f"had holes: filled {count} NaN or infinite voxels from their neighbours.")
    return voxels
