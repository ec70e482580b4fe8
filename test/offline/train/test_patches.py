from dataclasses import replace

import numpy as np
import pytest
import torch

from tta.engine.device import choose_device
from tta.engine.tiles import Tiling
from tta.model.proxy import Proxy
from tta.offline.train.cache import Volume
from tta.offline.train.patches import paper_patch, plain_patch, wide_patch

RECIPE = Proxy(kind="unet", width=2, patch=32, spacing=(3, 3, 5)).recipe


def volume(shape, corner):
    """A bright box that is labelled, and points at it."""
    voxels = np.zeros((3, *shape), np.float16)
    voxels[1:, *(slice(start, start + side) for start, side in zip(corner, (5, 7, 9), strict=True))] = 1
    return Volume(torch.from_numpy(voxels).to(choose_device()), np.argwhere(voxels[2]), np.empty((0, 3), int))


def patches(cut, source, recipe=RECIPE):
    return torch.stack([cut(source, recipe, np.random.default_rng(seed)) for seed in range(40)]).cpu()


@pytest.mark.parametrize("cut", [plain_patch, paper_patch, wide_patch])
def test_the_label_moves_with_the_image_and_lesions_are_sought_out(cut):
    batch = patches(cut, volume((150, 90, 20), (110, 20, 6)))
    bright, label = batch[:, 1] > 0.5, batch[:, 2]
    assert batch.shape == (40, 3, 32, 32, 32)
    assert set(label.unique().tolist()) == {0, 1}
    assert 2 * (bright * label).sum() / (bright.sum() + label.sum()) > 0.95
    assert 15 <= label.flatten(1).any(1).sum() <= 35


def test_a_small_scan_is_padded_as_at_inference():
    small = volume((21, 32, 14), (2, 3, 4))
    tiling = Tiling((21, 32, 14), RECIPE.patch, torch.device("cpu"))
    expected = tiling.cut(small.voxels.float(), tiling.all[0])
    assert torch.equal(plain_patch(small, RECIPE, np.random.default_rng(0)), expected)


def test_only_the_axes_that_the_model_allows_are_mirrored():
    batch = patches(wide_patch, volume((32, 32, 32), (4, 4, 4)), replace(RECIPE, mirror_axes=(2,)))
    high = torch.stack([label.nonzero().float().mean(0) > 18 for label in batch[:, 2] if label.any()])
    assert high.any(0).tolist() == [False, False, True]


def test_cutting_patches_leaves_the_volume_alone_and_follows_the_seed():
    source = volume((32, 32, 32), (4, 4, 4))
    before = source.voxels.clone()
    assert torch.equal(patches(wide_patch, source), patches(wide_patch, source))
    assert torch.equal(source.voxels, before)
