import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from tta.engine.preprocess import prepare
from tta.model.proxy import Proxy
from tta.offline.train.cache import Cache
from tta.scan.datasets import find_cases
from tta.scan.pair import load_scan

RECIPE = Proxy(kind="unet", width=2, patch=32, spacing=(8, 8, 8)).recipe


def test_a_case_is_prepared_as_for_inference_and_read_from_disk(heads, tmp_path):
    case = find_cases(heads)[0]
    volume = Cache(tmp_path, RECIPE).load(case)
    expected = prepare(load_scan(case.ct, case.pet), RECIPE, torch.device("cpu")).data
    assert str(next(tmp_path.glob("*.npy"))) in Path("/proc/self/maps").read_text()
    np.testing.assert_allclose(volume.voxels[:2], expected, rtol=1e-3, atol=1e-4)
    assert set(volume.voxels[2].numpy()[*volume.lesions.T]) == {1}
    assert set(volume.voxels[2].numpy()[*volume.decoys.T]) == {0}


def test_only_another_recipe_or_a_changed_file_prepares_anew(heads, tmp_path):
    case = find_cases(shutil.copytree(min(heads.iterdir()), tmp_path / "study"))[0]

    def entries(recipe):
        Cache(tmp_path / "cache", recipe).load(case)
        return len(list(tmp_path.glob("cache/*.npy")))

    assert entries(RECIPE) == entries(replace(RECIPE, patch=(64, 64, 64))) == 1
    assert entries(replace(RECIPE, spacing=(9, 9, 9))) == 2
    sitk.WriteImage(sitk.ReadImage(case.label) * 0, case.label)
    assert not Cache(tmp_path / "cache", RECIPE).load(case).voxels[2].any()
