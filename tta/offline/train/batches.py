"""The stream of patches.

Each patch follows from the seed and its own place in the stream. A run therefore sees the same patches
however often it is resumed, and however many processes share it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from tta.engine.ranks import Ranks
from tta.offline.train.cache import Cache, Volume
from tta.offline.train.patches import paper_patch, plain_patch, wide_patch
from tta.offline.train.settings import Augmentation, Settings
from tta.scan.datasets import Case

_AUGMENTED = {Augmentation.PAPER: paper_patch, Augmentation.WIDE: wide_patch}
_LOADERS_PER_GPU = 6
_STEP_BYTES, _STEP_BYTES_PER_VOXEL = 16 * 2**30, 3 * 2**10
"""The GPU memory that a step may need: the least, and a generous bound for large batches."""


@dataclass(frozen=True, kw_only=True)
class Batches(Dataset[Tensor]):
    """This process's part of each iteration's batch."""

    cache: Cache
    settings: Settings
    ranks: Ranks
    training: Sequence[Case]
    simulated: Sequence[Case]
    validation: Sequence[Case]
    _resident: dict[Case, Volume] = field(default_factory=dict)

    def move_to_gpu(self, size: int) -> None:
        """Keep the cases on the GPU to cut the patches there, if their `size` in bytes leaves room."""
        device = self.ranks.device
        voxels = self.settings.batch // self.ranks.count * math.prod(self.cache.recipe.patch)
        step = max(_STEP_BYTES, _STEP_BYTES_PER_VOXEL * voxels)
        if device.type != "cuda" or size + step > torch.cuda.mem_get_info(device)[0]:
            return
        for case in (*self.training, *self.simulated, *self.validation):
            volume = self.cache.load(case)
            self._resident[case] = replace(volume, voxels=volume.voxels.to(device))

    def stream(self, iterations: range) -> DataLoader[Tensor]:
        loaders = _LOADERS_PER_GPU if self.ranks.device.type == "cuda" and not self._resident else 0
        return DataLoader(self, None, sampler=iterations, num_workers=loaders, pin_memory=loaders > 0)

    def __getitem__(self, iteration: int) -> Tensor:
        recipe, count, patches = self.cache.recipe, self.settings.batch, []
        if side := self.settings.early_patch_at(iteration):
            count *= math.prod(recipe.patch) // side**3
            recipe = replace(recipe, patch=(side,) * 3)
        for place in self.ranks.share(range(count)):
            rng = np.random.default_rng((self.settings.seed, iteration, place))
            simulate = rng.random() < self.settings.simulated_share
            cases = (self.simulated if simulate else self.training) or self.training or self.simulated
            volume = self._load(cases[int(rng.integers(len(cases)))])
            patches.append(_AUGMENTED[self.settings.augmentation](volume, recipe, rng))
        return torch.stack(patches)

    def for_validation(self) -> Iterator[Tensor]:
        """The same unaugmented patches every time."""
        count = max(self.settings.validation_patches, len(self.validation))
        for number in self.ranks.share(range(count)):
            volume = self._load(self.validation[number % len(self.validation)])
            yield plain_patch(volume, self.cache.recipe, np.random.default_rng(number))[None]

    def _load(self, case: Case) -> Volume:
        return self._resident.get(case) or self.cache.load(case)
