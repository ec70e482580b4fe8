"""Whether a CT holds Hounsfield units and a PET holds SUV. One false refusal fails a whole submission,
so each test asks for clear evidence."""

import itertools

import numpy as np

from tta.errors import InputError
from tta.scan.dicom.records import Conversion
from tta.scan.subject import Subject

AIR_HU = -1024.0
PADDING_HU = -1500.0
"""Scanners mark the outside of the reconstructed circle with values below this, such as -3024."""
MIN_LUNG_HU, _TISSUE_HU, MAX_TISSUE_HU = -950, -200, 700
MAX_NON_FINITE_SHARE = 1e-3
MAX_NON_FINITE_COUNT = 100
"""This many count as few, however small the image."""
MAX_TISSUE_SUV = 15
"""No body has three quarters of its tissue above this. In Bq/mL, tissue is in the thousands."""
BODY_ML = 20_000
"""So much tissue is mostly fat and muscle, whatever the disease. SUV averages 1 over a whole patient."""
USUAL_BODY_SUV, MAX_BODY_SUV = (0.1, 1.5), 4
"""For the median of that much tissue."""


def sample(voxels: np.ndarray) -> np.ndarray:
    """An even lattice of about a quarter of a million voxels."""
    step = sampling_step(voxels)
    return voxels[::step, ::step, ::step]


def sampling_step(voxels: np.ndarray) -> int:
    return max(1, round(voxels.size ** (1 / 3) / 64))


def mended(voxels: np.ndarray, subject: Subject, *, background: float) -> np.ndarray:
    """A copy with a few NaN or infinite voxels filled from their neighbours. A clean array is not copied."""
    finite = np.isfinite(voxels)
    count = voxels.size - np.count_nonzero(finite)
    if count == 0:
        return voxels
    if count > max(MAX_NON_FINITE_COUNT, MAX_NON_FINITE_SHARE * voxels.size):
        raise InputError(
            f"{subject} has {count:,} NaN or infinite voxels ({count / voxels.size:.1%}), too many to fill. "
            "Convert it again."
        )
    holes = np.argwhere(~finite)
    total, known = np.zeros(count), np.zeros(count)
    for offset in itertools.product((-1, 0, 1), repeat=3):
        neighbours = tuple(np.clip(holes + offset, 0, np.array(voxels.shape) - 1).T)
        total += np.where(finite[neighbours], voxels[neighbours], 0)
        known += finite[neighbours]
    voxels = voxels.copy()
    voxels[~finite] = np.where(known > 0, total / np.maximum(known, 1), background)
    subject.warn(f"had holes: filled {count} NaN or infinite voxels from their neighbours.")
    return voxels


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


def check_tissue(ct: np.ndarray, pet: np.ndarray, the_ct: Subject, the_pet: Subject) -> None:
    """Takes both on one grid. The PET tells where tissue is: air that lost its intercept looks like water."""
    ct, pet = sample(ct), sample(pet)
    body = ct[(pet >= pet.mean(dtype=float)) & (ct != AIR_HU)]  # that value also fills what the CT lacks
    median = np.median(body) if body.size else AIR_HU
    if median > MAX_TISSUE_HU:
        raise InputError(
            f"{the_ct} is not in Hounsfield units: its median is {median:.0f} where the PET has uptake. "
            "Apply its rescale intercept, usually -1024."
        )
    if median < MIN_LUNG_HU and np.count_nonzero(body > _TISSUE_HU) <= 0.02 * body.size:
        raise InputError(
            f"{the_ct} shows only air where {the_pet} has uptake. "
            "Give the CT of the same study, with its rescale intercept applied once."
        )


def check_suv(
    ct: np.ndarray, pet: np.ndarray, voxel_ml: float, the_pet: Subject, conversion: Conversion | None
) -> None:
    """Takes both on one grid, and the `conversion` of a PET that came from DICOM."""
    tissue = sample(pet)[(sample(ct) > _TISSUE_HU) & (sample(pet) > 0)]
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
    if quartile > MAX_TISSUE_SUV or (
        is_body and (median > MAX_BODY_SUV or (median < lowest and pet.max() <= 1))
    ):
        raise InputError(f"{the_pet} is not in SUV: {evidence}{remedy}")
    if is_body and not lowest <= median <= highest:
        the_pet.warn(f"may not be in SUV: {evidence}{remedy}")


def _is_hounsfield(voxels: np.ndarray) -> bool:
    return bool(np.mean(voxels < -30) > 0.01)
