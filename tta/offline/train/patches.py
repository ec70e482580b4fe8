"""Cutting and augmenting one training patch. A patch holds the network's channels and then the label."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from tta.model.frozen import Recipe
from tta.offline.train.appearance import smooth_noise, varied
from tta.offline.train.cache import Volume

_LESION_SHARE, _DECOY_SHARE = 0.55, 0.3
_MOST_BEND = 0.16
"""A bend's displacement, as a share of its length. Much more would fold the tissue."""


def plain_patch(volume: Volume, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    window = np.minimum(recipe.patch, volume.voxels.shape[1:])
    return _padded(_cut(volume, _corner(volume, window, rng), window), recipe)


def paper_patch(volume: Volume, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    patch = _flipped(plain_patch(volume, recipe, rng), recipe, 0.1, rng)
    if rng.random() < 0.1:
        patch = patch.rot90(int(rng.integers(1, 4)), (2, 3))
    if rng.random() < 0.5:
        patch[:-1] += rng.uniform(-0.1, 0.1)
    return patch


def wide_patch(volume: Volume, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    warp = rng.random() < 0.6
    zoom = np.exp(rng.uniform(-0.25, 0.25) + rng.normal(0, 0.05, 3)) if warp else np.ones(3)
    window = np.minimum(recipe.patch, np.ceil(zoom * tuple(volume.voxels.shape[1:]))).astype(int)
    if rng.random() < 0.15:  # a scan smaller than the patch is padded, which must be learnt
        window = np.minimum(window, np.ceil(recipe.patch * rng.uniform(0.35, 1, 3))).astype(int)
    if warp:
        patch = _warped(volume, window, zoom, np.array(recipe.spacing), rng)
    else:
        patch = _cut(volume, _corner(volume, window, rng), window)
    for values, channel in zip(patch, recipe.channels, strict=False):
        scale = channel.normalisation
        values.copy_(scale(varied(values.mul_(scale.deviation).add_(scale.mean), channel.modality, rng)))
    return _flipped(_padded(patch, recipe), recipe, 0.5, rng)


def _corner(volume: Volume, window: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where a window starts: mostly around a lesion or a decoy, and always inside the scan, like a tile."""
    shape, draw = np.array(volume.voxels.shape[1:]), rng.random()
    if volume.focus is not None:
        point = volume.focus
    elif draw < _LESION_SHARE and len(volume.lesions):
        point = rng.choice(volume.lesions)
    elif draw < _LESION_SHARE + _DECOY_SHARE and len(volume.decoys):
        point = rng.choice(volume.decoys)
    else:
        point = rng.uniform(0, shape)
    return np.clip(point - window * rng.uniform(0.15, 0.85, 3), 0, np.maximum(shape - window, 0)).astype(int)


def _cut(volume: Volume, corner: np.ndarray, size: np.ndarray) -> Tensor:
    box = (slice(max(0, start), start + length) for start, length in zip(corner, size, strict=True))
    return volume.voxels[:, *box].float()


def _warped(
    volume: Volume, window: np.ndarray, zoom: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
) -> Tensor:
    turn = Rotation.from_rotvec(rng.normal(0, 0.16, 3)).as_matrix()
    to_source = turn * spacing / spacing[:, None] / zoom
    centre = _corner(volume, window / zoom, rng) + window / zoom / 2
    reach = abs(to_source) @ window / 2 + 1
    corner = np.maximum(centre - reach, 0).astype(int)
    source = _cut(volume, corner, np.ceil(centre + reach - corner).astype(int))
    # `affine_grid` measures both volumes from -1 to 1, and lists the axes backwards.
    size = np.array(source.shape[1:])
    affine = np.column_stack(
        [(to_source * window / size[:, None])[:, ::-1], 2 * (centre - corner) / size - 1]
    )
    theta = torch.tensor(affine[::-1].copy(), dtype=torch.float32).to(source.device, non_blocking=True)
    grid = functional.affine_grid(theta[None], [1, 1, *window.tolist()], align_corners=False)
    if rng.random() < 0.6:  # bent, so that no organ can be known by its exact shape
        grain = rng.uniform(6, 20)
        bends = smooth_noise((3, *window.tolist()), grain, source.device, rng)
        grid.add_(bends.movedim(0, -1), alpha=rng.uniform(0, _MOST_BEND) * grain * 2 / size.max())
    patch = functional.grid_sample(source[None], grid, padding_mode="border", align_corners=False)[0]
    patch[-1].round_()
    return patch


def _padded(patch: Tensor, recipe: Recipe) -> Tensor:
    """With zeros on both sides, as at inference."""
    missing = [want - have for want, have in zip(recipe.patch, patch.shape[1:], strict=True)]
    sides = [side for gap in reversed(missing) for side in (gap // 2, gap - gap // 2)]
    return functional.pad(patch, sides) if any(sides) else patch


def _flipped(patch: Tensor, recipe: Recipe, chance: float, rng: np.random.Generator) -> Tensor:
    return patch.flip([axis + 1 for axis in recipe.mirror_axes if rng.random() < chance])
