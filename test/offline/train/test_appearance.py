import numpy as np
import pytest
import torch

from tta.modality import Modality
from tta.offline.train.appearance import varied


@pytest.mark.parametrize(
    ("modality", "tissue", "spot", "tolerance"), [(Modality.PET, 1, 10, 0.1), (Modality.CT, 40, 400, 8)]
)
def test_values_vary_about_the_truth_and_a_spot_stays_in_place(modality, tissue, spot, tolerance):
    image = torch.full((12, 14, 16), float(tissue))
    image[3:6, 4:7, 9:12] = spot
    looks = torch.stack([varied(image.clone(), modality, np.random.default_rng(seed)) for seed in range(60)])
    far = looks[:, 10, 11, 2]
    assert far.mean() == pytest.approx(tissue, abs=tolerance)
    assert far.std() > tolerance
    assert (image.flatten()[looks.flatten(1).argmax(1)] == spot).all()
