"""Tiny files under the names that the manual's examples use."""

import shutil

import numpy as np
import SimpleITK as sitk
from dicom_files import write_study
from tiny_models import tiny_scan, write_v2

from tta.files import BUNDLED
from tta.offline.simulate.anatomy import invent_anatomy
from tta.offline.train.proxy import ProxyTrainee
from tta.scan.images import write_image

CASES = "abcde"
SHAPE = (14, 22, 16)


def write_dataset(folder, names=CASES):
    """Lesions are where SUV is above 4."""
    for seed, name in enumerate(names):
        ct, pet = tiny_scan(shape=SHAPE, seed=seed)
        for stem, image in {"CTres": ct, "SUV": pet, "SEG": pet > 4}.items():
            write_image(image, folder / name / f"{stem}.nii.gz")
    return folder


def _image(pick):
    return lambda path: write_image(pick(*tiny_scan(shape=SHAPE)), path)


def _masks(folder):
    for seed, name in enumerate(CASES):
        write_image(tiny_scan(shape=SHAPE, seed=seed)[1] > 3, folder / f"{name}.nii.gz")


def _organ_maps(folder):
    organs = sitk.GetImageFromArray(invent_anatomy(np.random.default_rng(0)).labels)
    organs.SetSpacing((4, 4, 4))
    write_image(organs, folder / "map.nii.gz")


def _proxy(folder):
    ProxyTrainee(kind="unet", width=2, patch=32, spacing=(4, 4, 4), seed=len(folder.name)).save_best(folder)


_WRITERS = {
    "ct.nii.gz": _image(lambda ct, pet: ct),
    "suv.nii.gz": _image(lambda ct, pet: pet),
    "mask.nii.gz SEG.nii.gz": _image(lambda ct, pet: pet > 4),
    "study studies": lambda folder: write_study(folder, *tiny_scan(shape=SHAPE)),
    "dataset path/to/autopet sarcoma-train sarcomas-and-bodies": write_dataset,
    "bodies": lambda folder: write_dataset(folder, ["body-1-0000", "body-3-0000"]),
    "results tuned plain": _masks,
    "anatomy-train anatomy-fit anatomy-test": _organ_maps,
    "proxies/unet proxies/swin weights/proxies/unet weights/proxies/swin": _proxy,
    "path/to/folder lesiontracer": lambda folder: write_v2(folder, channels=("PET", "CT"), folds="012"),
    "weights/nnunet": lambda folder: shutil.copytree(BUNDLED / "nnunet", folder),
    "split.json": lambda path: path.write_text('{"validation": ["body-3-0000"]}'),
    "views.json": lambda path: path.write_text('[[{"kind": "gain", "modality": "pet", "factor": 1.5}]]'),
}
WRITERS = {name: write for names, write in _WRITERS.items() for name in names.split()}
