from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

from tta.engine.resample import resample
from tta.model.frozen import Interpolation
from tta.model.normalisation import Normalisation

shapes = st.tuples(*[st.integers(2, 20)] * 3)
spacings = st.tuples(*[st.sampled_from([1.0, 2.0, 5.0])] * 3)


@pytest.mark.parametrize("order", [1, 3])
@given(
    old=shapes, new=shapes, old_spacing=spacings, new_spacing=spacings, apart=st.sampled_from([None, False])
)
@example(old=(150, 5, 70), new=(201, 7, 131), old_spacing=(1, 1, 1), new_spacing=(1, 1, 1), apart=None)
@example(old=(9, 12, 7), new=(14, 8, 9), old_spacing=(5, 1, 1), new_spacing=(2, 2, 2), apart=None)
def test_matches_nnunet(order, old, new, old_spacing, new_spacing, apart):
    volume = np.random.default_rng(0).normal(size=old).astype(np.float32)
    expected = resample_data_or_seg_to_shape(
        volume[None], new, old_spacing, new_spacing, order=order, force_separate_z=apart
    )[0]
    interpolation = Interpolation(order=order, separate_z=apart)
    ours = resample(torch.from_numpy(volume), new, interpolation, (old_spacing, new_spacing))
    np.testing.assert_allclose(ours.numpy(), expected, atol=1e-5)


@given(old=shapes, new=shapes, old_spacing=spacings, new_spacing=spacings)
def test_scaling_slab_by_slab_equals_scaling_first(old, new, old_spacing, new_spacing):
    volume = np.random.default_rng(0).normal(size=old).astype(np.float32)
    scaled = (volume.clip(-0.5, 1) - 3) / 2
    expected = resample_data_or_seg_to_shape(
        scaled[None], new, old_spacing, new_spacing, force_separate_z=None
    )[0]
    scale = Normalisation(low=-0.5, high=1, mean=3, deviation=2)
    with mock.patch("tta.engine.resample._SLAB_VOXELS", 300):
        ours = resample(
            torch.from_numpy(volume), new, Interpolation(order=3), (old_spacing, new_spacing), scale=scale
        )
    np.testing.assert_allclose(ours.numpy(), expected, atol=1e-5)


def test_a_large_scan_is_never_scaled_whole():
    volume, sizes = torch.zeros(128, 256, 256), []

    def scale(part):
        sizes.append(part.numel())
        return part

    resample(volume, (64, 64, 64), Interpolation(order=3), ((2, 1, 1), (4, 4, 4)), scale=scale)
    assert max(sizes) <= volume.numel() / 4 < sum(sizes)
