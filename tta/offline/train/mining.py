"""Where a network is wrong about its own training cases, so that more patches can be cut there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from tta.engine.tiles import Tiling
from tta.offline.train.cache import Volume
from tta.scan.components import components

_LEAST_ERROR = 0.1
"""In probability. Near misses count, as they turn into mistakes on other patients."""
_SIZE_POWER = 0.5
"""A mistaken organ matters more than a speck, but must not take every patch."""
_POINTS = 8
_SEEN_SHARE, _UNSEEN_MARGIN = 0.05, -20
"""At the rim of the tiles that ran, a prediction lacks context, and is no fair test."""


@dataclass(frozen=True)
class Mistakes:
    """The mistakes in a list of cases."""

    rows: np.ndarray
    """The running total of the weights, the case's place in the list, and (z, y, x)."""

    @classmethod
    def of(cls, cases: Sequence[np.ndarray]) -> Self:
        """From what `find_mistakes` gave for each."""
        numbered = (np.insert(rows, 1, number, axis=1) for number, rows in enumerate(cases))
        rows = np.concatenate([np.empty((0, 5)), *numbered])
        rows[:, 0] = rows[:, 0].cumsum()
        return cls(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        """A case's place and a voxel, by weight."""
        totals = self.rows[:, 0]
        row = self.rows[totals.searchsorted(rng.uniform(0, totals[-1]))]
        return int(row[1]), row[2:]


def find_mistakes(
    volume: Volume, patch: Sequence[int], margin_of: Callable[[Tensor], Tensor], device: torch.device
) -> np.ndarray:
    """Rows of (weight, z, y, x): a few voxels of each place that is wrongly marked or missed.

    `margin_of` takes a tile of the volume. An outline that is one voxel off is no mistake.
    """
    probability = _margin(volume, patch, margin_of, device).sigmoid_().cpu().numpy()
    label = volume.voxels[-1].bool().cpu().numpy()
    errors = np.where(label, 1 - probability, probability)
    wrong = errors > _LEAST_ERROR
    found = label & (probability > 0.5)
    wrong &= ~np.where(label, _grown(found, wrong), _grown(label, wrong))

    voxels, errors, owners = np.argwhere(wrong), errors[wrong], components(wrong)[0][wrong]
    rows, rng = [np.empty((0, 4))], np.random.default_rng(0)
    for members in ndimage.value_indices(owners).values() if len(owners) else ():
        total = errors[members].sum(dtype=float)
        points = rng.choice(voxels[members], _POINTS, p=errors[members].astype(float) / total)
        rows.append(np.column_stack([np.full(_POINTS, total**_SIZE_POWER), points]))
    return np.concatenate(rows)


def _margin(
    volume: Volume, patch: Sequence[int], margin_of: Callable[[Tensor], Tensor], device: torch.device
) -> Tensor:
    """The sliding window, on only the tiles that lead at a lesion or a decoy."""
    shape = volume.voxels.shape[1:]
    tiling, suspect = Tiling(shape, patch, device), torch.zeros(shape, dtype=torch.bool)
    suspect[*np.concatenate([volume.lesions, volume.decoys]).T] = True
    tiles, total = tiling.leading(suspect), torch.zeros(1, *shape, device=device)
    for tile in tiles:
        tiling.add(total, tile, margin_of(tiling.cut(volume.voxels, tile).float()))
    share = tiling.share_of(tiles)
    return (total[0] / share).masked_fill_(share < _SEEN_SHARE, _UNSEEN_MARGIN)


def _grown(mask: np.ndarray, within: np.ndarray) -> np.ndarray:
    return ndimage.binary_dilation(mask, np.ones((3, 3, 3), bool), mask=within) if mask.any() else mask
