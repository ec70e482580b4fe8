"""What users bring. Each function damages or restyles the phantom's files in `images/ct` and `images/pet`."""

import shutil
import struct
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from tta.scan.grid import on_grid_of

PHANTOM = Path(__file__).parent / "input"
CT, PET = (sitk.ReadImage(path) for path in sorted(PHANTOM.glob("images/*/*.mha")))


def save(root, ct=CT, pet=PET, names=("ct.mha", "pet.mha")):
    paths = [root / "images" / kind / name for kind, name in zip(("ct", "pet"), names, strict=True)]
    for image, path in zip((ct, pet), paths, strict=True):
        path.parent.mkdir(parents=True)
        plain = path.with_name(path.name.lower())
        sitk.WriteImage(image, plain, useCompression=True)
        plain.rename(path)
    return paths


def changed(image, change):
    voxels = sitk.GetArrayFromImage(image).astype(np.float32)
    change(voxels)
    return on_grid_of(image, voxels)


def moved(image, *, origin=None, direction=None):
    image = sitk.Image(image)
    image.SetOrigin(origin or image.GetOrigin())
    image.SetDirection(direction or image.GetDirection())
    return image


def beside_hidden_files(root):
    paths = save(root, sitk.Cast(CT, sitk.sitkFloat64), names=("Étude 1.NII.GZ", "tép 1.NRRD"))
    for path in paths:
        path.with_name(f"._{path.name}").write_text("macOS")
        path.with_name(".DS_Store").write_text("macOS")
    return paths


def finer_padded_ct(root):
    fine = sitk.Expand(CT, (2, 2, 1), sitk.sitkNearestNeighbor)
    return save(root, sitk.ConstantPad(fine, (8, 8, 0), (8, 8, 0), -3024))


def rewritten(change, name="pet.mha"):
    def write(root):
        ct, pet = save(root, names=("ct.mha", name))
        pet.write_bytes(change(pet.read_bytes()))
        return ct, pet

    return write


def without_pet(root):
    ct, pet = save(root)
    pet.unlink()
    return ct, pet


def two_cts(root):
    ct, pet = save(root)
    shutil.copy(ct, ct.with_name("another.mha"))
    return ct.parent, pet


def absurd_size(header):
    return header[:42] + struct.pack("<3h", 32000, 32000, 32000) + header[48:]


ROUNDED = (1, 0.0004, 0, -0.0003, 1, 0, 0, 0, 1)
SHEARED = (1, 0, 0, 0, 1, 0.2, 0, 0, 0.98)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:03c3\nsize 1234\n"

SAME_MASK = {
    "mhd and nii": lambda root: save(root, names=("ct.mhd", "pet.nii")),
    "accents, capitals, doubles and hidden files": beside_hidden_files,
    "other axes": lambda root: save(root, sitk.DICOMOrient(CT, "RAI"), sitk.DICOMOrient(PET, "SLA")),
    "finer, padded CT": finer_padded_ct,
    "rounded cosines": lambda root: save(root, moved(CT, direction=ROUNDED)),
    "fourth axis": lambda root: save(root, pet=sitk.JoinSeries([PET]), names=("ct.mha", "pet.nii.gz")),
    "a few NaN": lambda root: save(root, pet=changed(PET, lambda v: v[0, 0, :3].fill(np.nan))),
}
SOME_MASK = {
    "short CT": lambda root: save(root, CT[:, :, 10:]),
    "smaller than a patch": lambda root: save(root, CT[20:50, 25:45, 30:42], PET[20:50, 25:45, 30:42]),
    "no lesion": lambda root: save(root, pet=sitk.Minimum(PET, 1)),
    "SUV in the hundreds": lambda root: save(root, pet=changed(PET, lambda v: v[:2, 38:41, 38:41].fill(900))),
}
REFUSED = {
    "barely overlapping": (lambda root: save(root, moved(CT, origin=(0, 0, 315))), "covers only"),
    "sheared": (lambda root: save(root, moved(CT, direction=SHEARED)), "sheared"),
    "dynamic": (lambda root: save(root, pet=sitk.JoinSeries([PET, PET])), "dynamic"),
    "swapped": (lambda root: save(root, PET, CT), "swapped"),
    "one given twice": (lambda root: save(root, PET, PET), "the same image"),
    "Bq/mL": (lambda root: save(root, pet=PET * 4000), "not in SUV"),
    "rescaled to 0 to 1": (lambda root: save(root, pet=sitk.RescaleIntensity(PET, 0, 1)), "not in SUV"),
    "a mask as the PET": (lambda root: save(root, pet=PET > 4), "is a mask"),
    "no rescale intercept": (lambda root: save(root, CT + 1024), "not in Hounsfield"),
    "many NaN": (lambda root: save(root, pet=changed(PET, lambda v: v[:9].fill(np.nan))), "too many to fill"),
    "truncated": (rewritten(lambda data: data[: len(data) // 2]), "truncated"),
    "Git LFS pointer": (rewritten(lambda _: POINTER), "Git LFS pointer"),
    "absurd header": (rewritten(absurd_size, "pet.nii"), "the limit is"),
    "no file": (without_pet, "no such file|holds nothing"),
    "two files": (two_cts, "no DICOM|holds another.mha, ct.mha"),
}
