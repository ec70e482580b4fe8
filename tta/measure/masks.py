"""Finding, pairing and reading the masks to evaluate."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from tta.errors import InputError, abridged
from tta.scan.datasets import LABEL_FILE, PET_FILE, find_cases, patient_of, safe_name
from tta.scan.images import image_stem, images_in, read_image


@dataclass(frozen=True)
class MaskFile:
    case: str
    patient: str
    path: Path


def pair_masks(prediction: Path, reference: Path) -> list[tuple[MaskFile, MaskFile]]:
    """Two files, or the masks of two folders by case. Every case must be in both."""
    for path in prediction, reference:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    if prediction.is_dir() != reference.is_dir():
        raise InputError(
            f"Only one of {prediction} and {reference} is a folder. Give two files or two folders."
        )
    if not reference.is_dir():
        return [(_named_by_file(prediction), _named_by_file(reference))]

    predicted, actual = _masks_in(prediction), _masks_in(reference)
    for folder, missing in (prediction, actual.keys() - predicted), (reference, predicted.keys() - actual):
        if missing:
            raise InputError(
                f"{folder} has no mask for {len(missing)} of the cases: {abridged(sorted(missing))}. "
                "Add them, or take them out of the other folder."
            )
    return [(predicted[case], actual[case]) for case in sorted(actual)]


def read_mask(path: Path) -> tuple[sitk.Image, np.ndarray]:
    """The image, and where it marks tumour. Any one positive whole number may be the mark."""
    image = read_image(path)
    voxels = sitk.GetArrayViewFromImage(image)
    marked = voxels != 0
    values = np.unique(voxels[marked])
    if len(values) > 1 or not all(value >= 1 and value % 1 == 0 for value in values):
        raise InputError(
            f"{path} is not a binary mask: besides 0 it holds {len(values):,} values, from {values[0]:g} to "
            f"{values[-1]:g}. Save it with 1 for tumour and 0 elsewhere."
        )
    return image, marked


def _named_by_file(path: Path) -> MaskFile:
    case = safe_name(image_stem(path))
    return MaskFile(case, patient_of(case, case), path)


def _masks_in(folder: Path) -> dict[str, MaskFile]:
    """One file a case, as `batch` and nnU-Net write them, or the labels of a dataset."""
    files = images_in(folder)
    if files and not (folder / PET_FILE).exists():
        masks = [_named_by_file(path) for path in files]
    else:
        try:
            masks = [
                MaskFile(case.name, case.patient, case.label) for case in find_cases(folder) if case.label
            ]
        except InputError as refusal:
            raise InputError(f"{folder} holds no mask files, and is no dataset either: {refusal}") from None
    if not masks:
        raise InputError(f"{folder} is a dataset without labels. Add each case's {LABEL_FILE}, or labelsTr.")
    by_case: dict[str, MaskFile] = {}
    for mask in masks:
        if (other := by_case.setdefault(mask.case, mask)) is not mask:
            raise InputError(f"{other.path} and {mask.path} are masks of one case. Remove one.")
    return by_case
