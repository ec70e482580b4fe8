"""The stream of patches.

Each patch follows from the seed and its own place in the stream. A run therefore sees the same patches
however often it is resumed, and however many processes share it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from tta.engine.ranks import Ranks
from tta.offline.train.cache import Cache, Volume
from tta.offline.train.mining import Mistakes, find_mistakes
from tta.offline.train.patches import paper_patch, plain_patch, wide_patch
from tta.offline.train.settings import Augmentation, Settings
from tta.scan.datasets import Case

_AUGMENTED = {Augmentation.PAPER: paper_patch, Augmentation.WIDE: wide_patch}
_MISTAKE_SHARE = 0.5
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
    mistakes: Sequence[Mistakes] = ()
    """In the real cases and in the simulated ones, once they have been mined."""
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

    def mined(self, margin_of: Callable[[Tensor], Tensor]) -> "Batches":
        """These batches, with the mistakes of the network that `margin_of` runs on a tile."""
        pools = self.training, self.simulated
        mine = self.ranks.share([(kind, number) for kind in (0, 1) for number in range(len(pools[kind]))])
        found = []
        for kind, number in mine:
            volume = self._load(pools[kind][number])
            rows = find_mistakes(volume, self.cache.recipe.patch, margin_of, self.ranks.device)
            found.append(((kind, number), rows))
        rows_of = dict(self.ranks.pooled(found))
        mistakes = [Mistakes.of([rows_of[kind, n] for n in range(len(pools[kind]))]) for kind in (0, 1)]
        return replace(self, mistakes=mistakes)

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
            patches.append(_AUGMENTED[self.settings.augmentation](self._draw(rng), recipe, rng))
        return torch.stack(patches)

    def for_validation(self) -> Iterator[Tensor]:
        """The same unaugmented patches every time."""
        count = max(self.settings.validation_patches, len(self.validation))
        for number in self.ranks.share(range(count)):
            volume = self._load(self.validation[number % len(self.validation)])
            yield plain_patch(volume, self.cache.recipe, np.random.default_rng(number))[None]

    def _draw(self, rng: np.random.Generator) -> Volume:
        simulate = (
            rng.random() < self.settings.simulated_share and bool(self.simulated)
        ) or not self.training
        cases = self.simulated if simulate else self.training
        if self.mistakes and len(self.mistakes[simulate]) and rng.random() < _MISTAKE_SHARE:
            number, voxel = self.mistakes[simulate].draw(rng)
            return replace(self._load(cases[number]), focus=voxel)
        return self._load(cases[int(rng.integers(len(cases)))])

    def _load(self, case: Case) -> Volume:
        return self._resident.get(case) or self.cache.load(case)
