from dataclasses import replace

import SimpleITK as sitk
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pointwise import pointwise_model

from tta.engine.placement import Placement, box_around
from tta.model.frozen import Interpolation
from tta.scan.components import bounding_box

orientations = (
    st.permutations(["LR", "AP", "SI"])
    .flatmap(lambda pairs: st.tuples(*map(st.sampled_from, pairs)))
    .map("".join)
)
spacings = st.tuples(*[st.sampled_from([1.3, 2.0, 4.0, 7.0])] * 3)


def placement_of(orientation, transpose, spacing, order):
    scan = sitk.Image((23, 30, 17), sitk.sitkUInt8)
    scan.SetSpacing((2.0, 1.5, 4.0))
    recipe = pointwise_model(spacing=spacing, orientation=orientation, transpose=tuple(transpose)).recipe
    recipe = replace(recipe, output_interpolation=Interpolation(order=order))
    return Placement(scan, (slice(1, 17), slice(0, 28), slice(3, 22)), recipe)


@settings(max_examples=150)
@given(orientations, st.permutations(range(3)), spacings, st.sampled_from([0, 1, 3]), st.integers(0, 99))
def test_thresholding_in_a_window_equals_thresholding_everything(
    orientation, transpose, spacing, order, seed
):
    placement, random = placement_of(orientation, transpose, spacing, order), torch.manual_seed(seed)
    volume = -torch.rand(placement.shape, generator=random) - 0.1
    volume.view(-1)[torch.randint(volume.numel(), (seed % 3,), generator=random)] = 1000
    marked, box = placement.above(volume, 0)
    assert torch.equal(marked, placement.restored(volume) > 0)
    assert marked[box].sum() == marked.sum()


@given(orientations, st.permutations(range(3)))
def test_window_around_one_voxel_is_small(orientation, transpose):
    placement = placement_of(orientation, transpose, (4, 4, 4), 1)
    volume = torch.full(placement.shape, -1.0)
    volume[4, 4, 4] = 9
    marked, box = placement.above(volume, 0)
    assert marked.any()
    assert marked[box].numel() < marked.numel() / 15


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 8), st.integers(0, 4)), max_size=3),
    st.integers(0, 2),
)
def test_the_box_around_a_tensor_is_that_of_its_array(points, margin):
    mask = torch.zeros(7, 9, 5, dtype=torch.bool)
    for point in points:
        mask[point] = True
    assert box_around(mask, margin=margin) == bounding_box(mask.numpy(), margin=margin)
