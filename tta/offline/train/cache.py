"""Cases prepared once, exactly as for inference, and mapped from disk so that a patch reads only itself."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tta.engine.placement import voxels_of
from tta.engine.preprocess import prepare
from tta.files import atomic, require_file
from tta.modality import Modality
from tta.model.frozen import Recipe
from tta.offline.labelled import load_labelled
from tta.scan.components import components
from tta.scan.datasets import Case

_FORMAT_VERSION = 1
_HOT_SUV = 3.0
_POINTS = 256


@dataclass(frozen=True)
class Volume:
    voxels: Tensor
    """The network's channels and then the label, in float16."""
    lesions: np.ndarray
    """Some voxels of the lesions, as rows of indices."""
    decoys: np.ndarray
    """Some voxels that are hot but normal."""
    focus: np.ndarray | None = None
    """A voxel that a patch must hold."""


@dataclass(frozen=True)
class Cache:
    folder: Path
    recipe: Recipe

    def load(self, case: Case) -> Volume:
        """Prepares the case first, if it is new or has changed."""
        entry = self._entry(case)
        voxels, points = entry.with_suffix(".npy"), entry.with_suffix(".npz")
        if not (voxels.exists() and points.exists()):
            volume = self._prepare(case)
            with atomic(voxels) as scratch:
                np.save(scratch, volume.voxels.numpy())
                np.savez(scratch.with_name(points.name), lesions=volume.lesions, decoys=volume.decoys)
        with np.load(points) as saved:
            return Volume(torch.from_numpy(np.load(voxels, mmap_mode="c")), saved["lesions"], saved["decoys"])

    def size(self, case: Case) -> int:
        """In bytes. Like `load`, it prepares the case if need be."""
        return self.load(case).voxels.nbytes

    def _entry(self, case: Case) -> Path:
        identity: list[object] = [_FORMAT_VERSION, replace(self.recipe, patch=())]
        for path in filter(None, (case.ct, case.pet, case.label)):
            require_file(path)
            identity += [path.resolve(), path.stat().st_size, path.stat().st_mtime_ns]
        return self.folder / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]

    def _prepare(self, case: Case) -> Volume:
        scan, label = load_labelled(case)
        prepared = prepare(scan, self.recipe, torch.device("cpu"))
        lesions = prepared.to_model_grid(voxels_of(label)) >= 0.5
        # Noise crosses the limit in countless specks. What fools a model lies well above it.
        allure = (prepared.physical(Modality.PET) - _HOT_SUV).clamp(0, _HOT_SUV).square() * ~lesions
        limit = torch.finfo(torch.float16).max
        voxels = torch.cat([prepared.data.clamp(-limit, limit).half(), lesions[None].half()])
        return Volume(voxels, _some_voxels(lesions.numpy()), _some_voxels(allure.numpy()))


def _some_voxels(chances: np.ndarray) -> np.ndarray:
    """Small components get more than their share, or the brain and bladder would crowd out the larynx."""
    mask = chances > 0
    voxels = np.argwhere(mask)
    if not len(voxels):
        return voxels
    owners = components(mask)[0][mask]
    weights = chances[mask] * np.bincount(owners)[owners] ** -0.7
    return np.random.default_rng(0).choice(voxels, _POINTS, p=weights / weights.sum())
