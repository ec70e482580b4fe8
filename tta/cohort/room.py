"""How many scans a batch may hold at once."""

import math
from pathlib import Path

import SimpleITK as sitk

from tta.scan.datasets import Case
from tta.scan.folders import files_under

MOST_VOXELS = 2**29
"""A scan takes up to 20 bytes a voxel, so this is about 10 GB. A report nearly doubles that."""
_VOXELS_IN_A_SLICE = 512**2


def voxels_in(case: Case) -> float:
    """The size of a case, without reading its images. Infinite when that cannot be told, so it goes alone."""
    try:
        if case.pet.is_dir():  # about half of a study's files are the PET's
            return len(files_under(case.pet)) * _VOXELS_IN_A_SLICE / 2
        return max(math.prod(_shape(path)) for path in (case.ct, case.pet))
    except Exception:  # reading the case gives the cause
        return math.inf


def _shape(path: Path) -> tuple[int, ...]:
    if ".nii" in path.suffixes:  # ITK prints its doubts about a NIfTI header
        import nibabel

        return tuple(nibabel.load(path).shape)  # type: ignore[attr-defined]
    header = sitk.ImageFileReader()
    header.SetFileName(str(path))
    header.ReadImageInformation()
    return tuple(header.GetSize())
