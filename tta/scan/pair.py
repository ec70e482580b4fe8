"""A PET/CT pair, checked and on one grid."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from tta.errors import InputError
from tta.scan import values
from tta.scan.dicom.records import NO_OVERRIDES, DicomSource, Overrides
from tta.scan.formats import ASSUMED_ORIENTATION
from tta.scan.grid import direction_matrix, on_grid_of, same_grid, voxel_ml
from tta.scan.images import checked_volume, read_image
from tta.scan.mending import mended
from tta.scan.subject import Subject

ImageSource: TypeAlias = str | Path | sitk.Image
"""An image file, an image in memory, or a folder of DICOM files."""

MIN_COVERED_SHARE = 0.1


@dataclass(frozen=True)
class Scan:
    """CT in HU and PET in SUV: finite, float32 and both on the PET's own grid."""

    ct: sitk.Image
    pet: sitk.Image
    dicom: DicomSource | None = None
    warnings: tuple[str, ...] = ()
    """What was mended or doubted."""


def load_scan(
    ct: ImageSource, pet: ImageSource, *, overrides: Overrides = NO_OVERRIDES, alias: str | None = None
) -> Scan:
    """Read a pair, or refuse it with the cause. One DICOM folder may hold both.

    `alias` is what messages call a DICOM folder, whose path may name the patient.
    """
    the_ct, the_pet = _subject(ct, "CT", alias), _subject(pet, "PET", alias)
    ct, pet, dicom = _read_folders(ct, pet, overrides, alias)
    with ThreadPoolExecutor(2) as pool:  # inflating is most of the work, and releases the GIL
        loading = pool.submit(_load_ct, ct, the_ct), pool.submit(_load, pet, the_pet, 0.0)
        ct_image, pet_image = (image.result() for image in loading)
    values.check_modalities(_voxels(ct_image), _voxels(pet_image), the_ct, the_pet)

    if same_grid(ct_image, pet_image):
        ct_image.CopyInformation(pet_image)
        covered = 1.0
    else:
        covered = _checked_overlap(ct_image, pet_image, the_ct, the_pet)
        ct_image = sitk.Resample(ct_image, pet_image, defaultPixelValue=values.AIR_HU)
    values.check_tissue(_voxels(ct_image), _voxels(pet_image), covered, the_ct, the_pet)
    conversion = dicom.conversion if dicom else None
    values.check_suv(_voxels(ct_image), _voxels(pet_image), voxel_ml(pet_image), the_pet, conversion)
    return Scan(ct_image, pet_image, dicom, (*the_ct.warnings, *the_pet.warnings))


def _subject(source: ImageSource, modality: str, alias: str | None) -> Subject:
    if isinstance(source, sitk.Image):
        return Subject(modality, f"The {modality}")
    return Subject(modality, f"The {modality} of {alias or source}" if Path(source).is_dir() else str(source))


def _read_folders(
    ct: ImageSource, pet: ImageSource, overrides: Overrides, alias: str | None
) -> tuple[ImageSource, ImageSource, DicomSource | None]:
    """Replace each DICOM folder by its image."""
    ct_folder, pet_folder = (
        Path(source) if not isinstance(source, sitk.Image) and Path(source).is_dir() else None
        for source in (ct, pet)
    )
    if not pet_folder and (overrides.weight_kg or overrides.dose_mbq):
        raise InputError(
            "--weight and --dose apply only to a DICOM folder, and the PET is none. Leave them out."
        )
    dicom = None
    if ct_folder or pet_folder:
        from tta.scan.dicom.reader import StudyReader  # image files should not wait for pydicom

        reader = StudyReader(overrides, alias=alias)
        if pet_folder:
            pet, dicom = reader.pet(pet_folder)
        if ct_folder:
            ct = reader.ct(ct_folder)
    return ct, pet, dicom


def _voxels(image: sitk.Image) -> np.ndarray:
    return sitk.GetArrayViewFromImage(image)


def _load(source: ImageSource, subject: Subject, background: float) -> sitk.Image:
    image = checked_volume(source, str(subject)) if isinstance(source, sitk.Image) else read_image(source)
    _doubt_geometry(image, subject)
    if _voxels(image).dtype.kind == "c":
        raise InputError(f"{subject} holds complex numbers. Give a real-valued image.")
    # Copying a SimpleITK image shares its voxels, and leaves the caller's geometry alone.
    image = (
        sitk.Image(image) if image.GetPixelID() == sitk.sitkFloat32 else sitk.Cast(image, sitk.sitkFloat32)
    )
    voxels = _voxels(image)
    finite = mended(voxels, subject, background=background)
    return image if finite is voxels else on_grid_of(image, finite)


def _doubt_geometry(image: sitk.Image, subject: Subject) -> None:
    if image.HasMetaDataKey(ASSUMED_ORIENTATION):
        subject.warn(f"states no orientation, so it was taken as {image.GetMetaData(ASSUMED_ORIENTATION)}.")
    if image.GetSpacing() == (1, 1, 1) and not any(image.GetOrigin()):
        subject.warn("has 1 mm voxels and its origin at 0, as if saved from an array without its geometry.")


def _load_ct(source: ImageSource, subject: Subject) -> sitk.Image:
    ct = _load(source, subject, values.AIR_HU)
    if _voxels(ct).min() >= values.PADDING_HU:
        return ct
    return sitk.Threshold(ct, values.PADDING_HU, np.finfo("f4").max.item(), values.AIR_HU)


def _checked_overlap(ct: sitk.Image, pet: sitk.Image, the_ct: Subject, the_pet: Subject) -> float:
    """The share of the body that the CT covers. The air around it is often outside the CT."""
    indices = np.argwhere(values.in_body(_voxels(pet)))[:, ::-1] * values.sampling_step(_voxels(pet))
    points = (indices * pet.GetSpacing()) @ direction_matrix(pet).T + pet.GetOrigin()
    in_ct = (points - ct.GetOrigin()) @ direction_matrix(ct) / ct.GetSpacing() + 0.5
    covered = ((in_ct >= 0) & (in_ct <= ct.GetSize())).all(axis=1).mean()
    if covered < MIN_COVERED_SHARE:
        raise InputError(
            f"{the_ct} covers only {covered:.0%} of the body in {the_pet}. "
            "Give the CT of the same study, with its origin and direction kept."
        )
    if covered < 0.995:
        the_ct.warn(f"leaves {1 - covered:.0%} of the PET's body uncovered; filled with air.")
    return covered
