import itertools

import torch
from hypothesis import given
from hypothesis import strategies as st
from nnunetv2.inference.sliding_window_prediction import compute_gaussian, compute_steps_for_sliding_window

from tta.engine.tiles import Tiling

CPU, PATCH = torch.device("cpu"), (8, 12, 10)


@given(st.tuples(*[st.integers(12, 30)] * 3))
def test_tiles_and_their_shares_are_nnunets(shape):
    tiling, ours = Tiling(shape, PATCH, CPU), torch.zeros(1, *shape)
    bell, theirs, weight = (
        compute_gaussian(PATCH, dtype=torch.float32, device=CPU),
        torch.zeros(shape),
        torch.zeros(shape),
    )
    corners = itertools.product(*compute_steps_for_sliding_window(shape, PATCH, 0.5))
    for tile, corner in zip(tiling.all, corners, strict=True):
        patch, box = torch.randn(PATCH), tuple(slice(c, c + n) for c, n in zip(corner, PATCH, strict=True))
        tiling.add(ours, tile, patch[None])
        theirs[box] += bell * patch
        weight[box] += bell
    torch.testing.assert_close(ours[0], theirs / weight, atol=1e-4, rtol=0)


@given(st.tuples(*[st.integers(1, 25)] * 3))
def test_cutting_and_adding_gives_the_volume_back(shape):
    tiling, volume, total = Tiling(shape, PATCH, CPU), torch.randn(2, *shape), torch.zeros(2, *shape)
    for tile in tiling.all:
        assert tiling.cut(volume, tile).shape == (2, *PATCH)
        tiling.add(total, tile, tiling.cut(volume, tile))
    torch.testing.assert_close(total, volume)


@given(st.tuples(*[st.integers(0, 22)] * 3))
def test_every_voxel_has_one_leading_tile(voxel):
    tiling, voxels = Tiling((23,) * 3, PATCH, CPU), torch.zeros((23,) * 3, dtype=torch.bool)
    voxels[voxel] = True
    shares = {tile: float(tiling.share_of([tile])[voxel]) for tile in tiling.all}
    (leader,) = tiling.leading(voxels)
    assert shares[leader] > max(shares.values()) - 1e-6
    assert tiling.weighing_on(voxels, 0.05) == [tile for tile in tiling.all if shares[tile] > 0.05]


@given(st.tuples(*[st.integers(1, 25)] * 3), st.integers(0, 99))
def test_a_tile_weighs_on_voxels_by_its_largest_share(shape, seed):
    tiling = Tiling(shape, PATCH, CPU)
    voxels = torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < 0.002
    expected = [tile for tile in tiling.all if (tiling.share_of([tile])[voxels] > 0.03).any()]
    assert tiling.weighing_on(voxels, 0.03) == expected
