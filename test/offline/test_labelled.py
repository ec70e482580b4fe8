import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from tta.errors import InputError
from tta.offline.labelled import labelled_cases, load_labelled


@pytest.fixture
def case(heads, tmp_path):
    shutil.copytree(min(heads.iterdir()), tmp_path / "study")
    return labelled_cases(tmp_path)[0]


def test_a_missing_mask_is_not_taken_for_an_empty_one(case, tmp_path):
    case.label.unlink()
    with pytest.raises(InputError, match="has no mask"):
        labelled_cases(tmp_path)


def test_a_mask_on_another_grid_is_refused(case):
    sitk.WriteImage(sitk.ReadImage(case.label)[1:], case.label)
    with pytest.raises(InputError, match="not on the grid"):
        load_labelled(case)


@pytest.mark.parametrize("other", [2, 0.4, np.nan], ids=["an organ", "an interpolated edge", "NaN"])
def test_a_second_value_in_a_mask_is_not_taken_for_tumour(case, other):
    label = sitk.ReadImage(case.label, sitk.sitkFloat32)
    label[0, 0, 0], label[1, 0, 0] = 1, other
    sitk.WriteImage(label, case.label)
    with pytest.raises(InputError, match="not a binary mask"):
        load_labelled(case)


def test_any_one_whole_number_marks_tumour(case):
    label = sitk.ReadImage(case.label) * 0
    label[2, 1, 0] = 255
    sitk.WriteImage(label, case.label)
    loaded = sitk.GetArrayFromImage(load_labelled(case)[1])
    assert loaded.sum() == loaded[0, 1, 2] == 1
