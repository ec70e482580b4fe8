"""Whether a CT holds Hounsfield units and a PET holds SUV. One false refusal fails a whole submission,
so each test asks for clear evidence."""

import numpy as np

from tta.errors import InputError
from tta.scan.dicom.records import Conversion
from tta.scan.subject import Subject

AIR_HU = -1024.0
PADDING_HU = -1500.0
"""Scanners mark the outside of the reconstructed circle with values below this, such as -3024."""
MIN_LUNG_HU, MIN_TISSUE_HU, MAX_TISSUE_HU = -950, -200, 700
USUAL_SHARE_IN_AIR = 0.2
"""Of the voxels with uptake: blur spills some over the skin."""
MAX_TISSUE_SUV = 15
"""No body has three quarters of its tissue above this. In Bq/mL, tissue is in the thousands."""
BODY_ML = 20_000
"""So much tissue is mostly fat and muscle, whatever the disease. SUV averages 1 over a whole patient."""
USUAL_BODY_SUV, MAX_BODY_SUV = (0.1, 1.5), 4
"""For the median of that much tissue."""
MAX_RESCALED_MEDIAN = 0.3
"""Of an image that was divided by its maximum."""


def sample(voxels: np.ndarray) -> np.ndarray:
    """An even lattice of about a quarter of a million voxels."""
    step = sampling_step(voxels)
    return voxels[::step, ::step, ::step]


def sampling_step(voxels: np.ndarray) -> int:
    return max(1, round(voxels.size ** (1 / 3) / 64))


def in_body(pet: np.ndarray) -> np.ndarray:
    """Which voxels of the PET's `sample` are the patient, and not the air around."""
    uptake = sample(pet)
    return uptake >= uptake.mean(dtype=float)


def check_modalities(ct: np.ndarray, pet: np.ndarray, the_ct: Subject, the_pet: Subject) -> None:
    if np.array_equal(sample(ct), sample(pet)) and np.array_equal(ct, pet):
        raise InputError(f"{the_ct} and {the_pet} are the same image. Give one CT and one PET.")
    if not (sample(pet) > 0).any() and not (pet > 0).any():
        raise InputError(f"{the_pet} holds no uptake at all. Give the PET, in SUV.")
    ct, pet = sample(ct), sample(pet)
    if _is_hounsfield(pet) and not _is_hounsfield(ct):
        raise InputError(f"CT and PET are swapped: {the_pet} holds Hounsfield units. Exchange the two.")
    if _is_hounsfield(pet):
        raise InputError(f"{the_pet} has the negative values of a CT, not SUV. Give the PET, in SUV.")
    # A crop of soft tissue has no air or fat either, but its median is near 40 HU.
    if not _is_hounsfield(ct) and not 10 < np.median(ct) < 500:
        raise InputError(
            f"{the_ct} is not in Hounsfield units: it has no air or fat, and its median is "
            f"{np.median(ct):g}. Give the CT, with its rescale intercept applied."
        )
    if ct.min() >= 0 and ct.max() <= 255 and np.mean(ct < 5) > 0.05:
        raise InputError(
            f"{the_ct} is not in Hounsfield units, but windowed to 0 to 255. Give the original CT."
        )


def check_tissue(ct: np.ndarray, pet: np.ndarray, covered: float, the_ct: Subject, the_pet: Subject) -> None:
    """Takes both on one grid. The PET tells where tissue is: air that lost its intercept looks like water."""
    ct = sample(ct)
    under_uptake = ct[in_body(pet)]
    body = under_uptake[under_uptake != AIR_HU]  # that value also fills what the CT lacks
    median = np.median(body) if body.size else AIR_HU
    has_fat = np.mean((ct > -130) & (ct < -40)) > 0.01  # in a crop, all the uptake may be in dense bone
    if median > MAX_TISSUE_HU and not has_fat:
        raise InputError(
            f"{the_ct} is not in Hounsfield units: its median is {median:.0f} where the PET has uptake. "
            "Apply its rescale intercept, usually -1024."
        )
    if median < MIN_LUNG_HU and np.count_nonzero(body > MIN_TISSUE_HU) <= 0.02 * body.size:
        raise InputError(
            f"{the_ct} shows only air where {the_pet} has uptake. "
            "Give the CT of the same study, with its rescale intercept applied once."
        )
    if (in_air := np.mean(under_uptake < MIN_LUNG_HU) - (1 - covered)) > USUAL_SHARE_IN_AIR:
        the_ct.warn(f"shows air in {in_air:.0%} of the PET's body. It may be cut off, or out of line.")


def check_suv(
    ct: np.ndarray, pet: np.ndarray, voxel_ml: float, the_pet: Subject, conversion: Conversion | None
) -> None:
    """Takes both on one grid, and the `conversion` of a PET that came from DICOM."""
    in_tissue = sample(pet)[sample(ct) > MIN_TISSUE_HU]
    tissue, peak = in_tissue[in_tissue > 0], pet.max()
    if 2 * tissue.size < in_tissue.size and peak == 1 and np.isin(pet, (0, 1)).all():
        raise InputError(f"{the_pet} is a mask: it holds only 0 and 1. Give the PET, in SUV.")
    if not tissue.size:
        return
    quartile, median = np.quantile(tissue, [0.25, 0.5])
    is_body = tissue.size * sampling_step(pet) ** 3 * voxel_ml >= BODY_ML
    lowest, highest = USUAL_BODY_SUV
    evidence = f"its median in tissue is {np.format_float_positional(median, 3, fractional=False, trim='-')}"
    remedy = (
        f" after conversion ({conversion}). Correct the dose or the weight."
        if conversion
        else ", as in Bq/mL, kBq/mL, counts or a rescaled image. "
        "Give its DICOM series, or convert that with `autopet-tta suv`."
    )
    too_high = quartile > MAX_TISSUE_SUV or (is_body and median > MAX_BODY_SUV)
    too_low = (peak == 1 and median < MAX_RESCALED_MEDIAN) or (is_body and peak < 1 and median < lowest)
    if too_high or too_low:
        raise InputError(f"{the_pet} is not in SUV: {evidence}{remedy}")
    if is_body and not lowest <= median <= highest:
        the_pet.warn(f"may not be in SUV: {evidence}{remedy}")


def _is_hounsfield(voxels: np.ndarray) -> bool:
    return bool(np.mean(voxels < -30) > 0.01)
