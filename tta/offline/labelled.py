"""Studies with a reference mask."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from tta.errors import InputError
from tta.measure.masks import read_mask
from tta.scan.datasets import Case, find_cases
from tta.scan.grid import on_grid_of, same_grid
from tta.scan.pair import Scan, load_scan


def labelled_cases(root: Path) -> list[Case]:
    """Every case under `root`. Refuses a dataset in which any lacks its mask."""
    cases = find_cases(root)
    for case in cases:
        label_path(case)
    return cases


def load_label(case: Case) -> sitk.Image:
    """The mask as 0 and 1."""
    image, marked = read_mask(label_path(case))
    return on_grid_of(image, marked.view(np.uint8))


def load_labelled(case: Case) -> tuple[Scan, sitk.Image]:
    scan, label = load_scan(case.ct, case.pet), load_label(case)
    if not same_grid(label, scan.pet):
        raise InputError(f"{case.label} is not on the grid of {case.pet}. Resample the mask to the PET.")
    return scan, label


def label_path(case: Case) -> Path:
    if case.label is None:
        raise InputError(f"{case.pet} has no mask. Add one, empty if there is no lesion, or remove the case.")
    return case.label
