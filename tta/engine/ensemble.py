"""A model's folds on a device: tiles in, scores out."""

import logging
import math
import threading
from typing import Any

import torch
from torch import Tensor, nn

from tta.engine.device import computing_in, fast_dtype
from tta.engine.layers import decodes_boxes, tuned
from tta.engine.scores import scores_of
from tta.errors import ModelError
from tta.model.frozen import FrozenModel
from tta.scan.components import Box

logger = logging.getLogger(__name__)

_BYTES_PER_TILE_VOXEL = 512
"""A generous bound on the activations of a U-Net that starts at 32 features, in half precision."""
_CPU_BYTES, _GPU_BYTES = 2 * 2**30, 4 * 2**30
_MAX_BATCH = 16


class Ensemble:
    def __init__(self, model: FrozenModel, device: torch.device, *, exact: bool = False) -> None:
        self.model, self.device = model, device
        # Stock nnU-Net also uses float16 on a GPU, but float32 on a CPU.
        self.dtype = torch.float32 if exact and device.type == "cpu" else fast_dtype(device)
        tile_bytes = math.prod(model.recipe.patch) * _BYTES_PER_TILE_VOXEL
        self.batch_size = _batch_size(tile_bytes, device)
        self.most_callers = _CPU_BYTES // tile_bytes if device.type == "cpu" else 1
        """How many threads may run a batch at once."""
        self.takes_boxes = decodes_boxes(model.networks[0], device)
        self._networks: dict[tuple[int, torch.dtype], nn.Module] = {}
        self._tuning = threading.Lock()

    def __len__(self) -> int:
        return len(self.model.networks)

    def warm_up(self) -> None:
        """A GPU's first batch takes seconds, in which it loads libraries and compiles kernels."""
        if self.device.type == "cuda" and not self._networks:
            recipe = self.model.recipe
            self(0, torch.zeros(self.batch_size, len(recipe.channels), *recipe.patch, device=self.device))

    def __call__(self, fold: int, tiles: Tensor, box: Box = ()) -> Tensor:
        """The float32 scores of a batch of tiles, or only of a box in them if it `takes_boxes`."""
        if self.device.type == "cpu":
            return self._scores(fold, tiles, box)
        torch.cuda.set_device(self.device)  # Triton launches on the thread's current GPU
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            return self._scores(fold, tiles, box)

    def _scores(self, fold: int, tiles: Tensor, box: Box) -> Tensor:
        for dtype in dict.fromkeys((self.dtype, torch.float32)):
            logits = self._logits(fold, tiles, box, dtype)
            if logits.sum(dtype=torch.float32).isfinite():
                return scores_of(logits.float(), self.model.recipe)
            logger.debug("A batch was not finite in %s.", dtype)
        raise ModelError(f"{self.model.name} gives NaN or infinity even in float32. Check its weights.")

    def _logits(self, fold: int, tiles: Tensor, box: Box, dtype: torch.dtype) -> Tensor:
        with self._tuning:
            if (fold, dtype) not in self._networks:
                self._networks[fold, dtype] = tuned(self.model.networks[fold], self.device, dtype)
        network: Any = self._networks[fold, dtype]
        try:
            with computing_in(dtype, self.device):
                x = tiles.to(dtype, memory_format=torch.channels_last_3d)
                return network.decoder(network.encoder(x), box) if box else network(x)
        except torch.OutOfMemoryError:
            if len(tiles) == 1:
                raise
        # Outside the handler, whose traceback still holds the failed batch's activations.
        self.batch_size = 1
        return torch.cat([self._logits(fold, tile, box, dtype) for tile in tiles.split(1)])


def _batch_size(tile_bytes: int, device: torch.device) -> int:
    if device.type == "cpu":
        return 1  # one tile already overflows the caches
    # From the total memory, not the free: the batch size can change the last bits of the result.
    memory = min(_GPU_BYTES, torch.cuda.get_device_properties(device).total_memory // 4)
    return max(1, min(_MAX_BATCH, memory // tile_bytes))
