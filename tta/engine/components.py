"""Dropping whole components from a mask."""

import cc3d
import numpy as np

from tta.scan.components import components


def agreed(labels: np.ndarray, votes: np.ndarray, min_agreement: float) -> np.ndarray:
    """Given each marked voxel's component and votes: whether its component's mean vote is high enough."""
    return (np.bincount(labels, votes) >= min_agreement * np.bincount(labels))[labels]


def drop_disputed(mask: np.ndarray, votes: np.ndarray, min_agreement: float) -> None:
    labels = components(mask)[0][mask]
    mask[mask] = agreed(labels, votes[mask], min_agreement)


def drop_all_but_largest(mask: np.ndarray, *, below_voxels: float) -> None:
    """nnU-Net's post-processing, which joins voxels only by their faces."""
    labels = cc3d.connected_components(mask, connectivity=6)[mask]
    sizes = np.bincount(labels, minlength=1)
    mask[mask] = (sizes >= min(below_voxels, int(sizes.max())))[labels]
