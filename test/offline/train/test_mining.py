from dataclasses import replace

import numpy as np
import pytest
import torch

from tta.engine.device import choose_device
from tta.model.proxy import Proxy
from tta.offline.train.cache import Volume
from tta.offline.train.mining import Mistakes, find_mistakes
from tta.offline.train.patches import plain_patch, wide_patch

RECIPE = Proxy(kind="unet", width=2, patch=32, spacing=(3, 3, 3)).recipe
SHAPE = (120, 70, 20)
LESION, ORGAN, SPECK = np.s_[10:16, 8:14, 5:11], np.s_[90:100, 50:60, 4:14], np.s_[50, 30, 10]


def volume(*, marked, labelled):
    """Its PET channel is the margin that `mistakes_in` predicts."""
    voxels = np.zeros((3, *SHAPE), np.float16)
    voxels[1] = -10
    for box in marked:
        voxels[1][box] = 10
    for box in labelled:
        voxels[2][box] = 1
    hot = (voxels[1] > 0) & (voxels[2] == 0)
    return Volume(torch.from_numpy(voxels), np.argwhere(voxels[2]), np.argwhere(hot))


def mistakes_in(case):
    device = choose_device()
    return find_mistakes(case, RECIPE.patch, lambda tile: tile[None, 1].to(device), device)


def inside(rows, box):
    mask = np.zeros(SHAPE, bool)
    mask[box] = True
    return mask[*rows[:, 1:].astype(int).T]


@pytest.mark.parametrize("marked", [LESION, np.s_[9:17, 7:15, 4:12], np.s_[11:15, 9:13, 6:10]])
def test_an_outline_within_a_voxel_is_no_mistake(marked):
    assert mistakes_in(volume(marked=[marked], labelled=[LESION])).shape == (0, 4)


def test_a_cold_healthy_case_has_no_mistakes():
    assert len(mistakes_in(volume(marked=[], labelled=[]))) == 0


def test_missed_and_invented_places_weigh_by_the_root_of_their_size():
    rows = mistakes_in(volume(marked=[ORGAN, SPECK], labelled=[LESION]))
    weights = [rows[inside(rows, box), 0].sum() for box in (LESION, ORGAN, SPECK)]
    assert sum(weights) == pytest.approx(rows[:, 0].sum())
    assert np.divide(weights, weights[2]) == pytest.approx(np.sqrt([6**3, 10**3, 1]), rel=1e-3)


def test_mistakes_are_drawn_by_weight_with_their_own_case():
    mistakes = Mistakes.of([np.array([[1, 5, 5, 5]]), np.empty((0, 4)), np.array([[3, 7, 8, 9]])])
    rng = np.random.default_rng(0)
    draws = [(case, *voxel) for case, voxel in (mistakes.draw(rng) for _ in range(400))]
    assert set(draws) == {(0, 5, 5, 5), (2, 7, 8, 9)}
    assert 270 < draws.count((2, 7, 8, 9)) < 330


@pytest.mark.parametrize("cut", [plain_patch, wide_patch])
def test_a_patch_holds_its_focus_rather_than_a_decoy(cut):
    case = replace(volume(marked=[ORGAN], labelled=[LESION]), lesions=np.empty((0, 3), int))
    case = replace(case, focus=np.array([13.0, 11.0, 8.0]))
    assert all(cut(case, RECIPE, np.random.default_rng(seed))[-1].any() for seed in range(30))
