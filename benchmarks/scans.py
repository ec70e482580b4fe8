"""The scans that the benchmarks run on: one real study on several grids, and simulated bodies."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from tta.offline.simulate.body import simulate_body
from tta.offline.simulate.disease import Disease
from tta.offline.simulate.view import FieldOfView
from tta.scan.images import read_image, write_image

Grid = tuple[tuple[int, int, int], tuple[float, float, float]]
"""Size and spacing, each (x, y, z)."""

AUTOPET_SPACING = 2.0364201068878174, 2.0364201068878174, 3.0
GRIDS: dict[str, Grid] = {
    "crop": ((48, 48, 64), (5.5, 5.5, 3.3)),
    "model-spacing": ((175, 175, 218), (4.0, 4.0, 4.0)),
    "median": ((400, 400, 326), AUTOPET_SPACING),
    "psma": ((200, 200, 263), (4.07, 4.07, 5.0)),
    "longest": ((400, 400, 963), (*AUTOPET_SPACING[:2], 2.0)),
    "total-body": ((440, 440, 1212), (1.65, 1.65, 1.65)),
    "tenfold": ((862, 862, 702), (0.945, 0.945, 1.393)),
}
DISEASES = {
    "dozens": Disease(lesions=40),
    "hundred": Disease(lesions=100),
    "thousand": Disease(lesions=1000, radius_mm=(4, 8)),
    "faint": Disease(lesions=14, radius_mm=(5, 9), suv=(2, 5)),
}
NAMES = ("real", *GRIDS, *DISEASES)
_SEED = 9000


def regridded(image: sitk.Image, grid: Grid, outside: float) -> sitk.Image:
    """Resample about the image's centre."""
    size, spacing = grid
    centre = image.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in image.GetSize()])
    origin = centre - np.reshape(image.GetDirection(), (3, 3)) @ (np.subtract(size, 1) * spacing) / 2
    identity, direction = sitk.Transform(), image.GetDirection()
    return sitk.Resample(image, size, identity, sitk.sitkLinear, origin, spacing, direction, outside)


def write_scan(name: str, study: Path, folder: Path, orientation: str) -> tuple[Path, Path]:
    """CT and PET under nnU-Net's file names. Stock nnU-Net never reorients, so they face the model's way."""
    if name in DISEASES:
        body = simulate_body(_SEED, field_of_view=FieldOfView.WHOLE_BODY, disease=DISEASES[name])
        ct, pet = body.ct, body.pet
    else:
        ct, pet = read_image(study / "CTres.nii.gz"), read_image(study / "SUV.nii.gz")
    if name in GRIDS:
        if GRIDS[name][0][2] * GRIDS[name][1][2] > 1500:  # stretched, so that the body fills a long scan
            for image in ct, pet:
                image.SetSpacing((*image.GetSpacing()[:2], 2000 / image.GetSize()[2]))
        ct, pet = regridded(ct, GRIDS[name], -1024), regridded(pet, GRIDS[name], 0)
    paths = folder / "case_0000.nii.gz", folder / "case_0001.nii.gz"
    for image, path in zip((ct, pet), paths, strict=True):
        write_image(sitk.DICOMOrient(image, orientation), path)
    return paths
