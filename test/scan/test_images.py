import gzip
import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from tta.errors import InputError
from tta.scan.grid import same_grid
from tta.scan.images import IMAGE_SUFFIXES, clear_output, images_in, read_image, write_image


def oblique(dtype="float32"):
    image = sitk.GetImageFromArray(np.random.default_rng(0).uniform(0, 100, (9, 11, 13)).astype(dtype))
    image.SetSpacing((1.5, 2.25, 3.0))
    image.SetOrigin((-10.0, 20.5, 300.0))
    image.SetDirection((Rotation.from_rotvec([0.1, 0.2, 1.4]).as_matrix() * [1, -1, 1]).ravel())
    return image


def assert_same(image, expected):
    assert same_grid(image, expected)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "float32", "float64"])
@pytest.mark.parametrize("compressed", [False, True])
def test_reads_what_itk_wrote(tmp_path, suffix, dtype, compressed):
    sitk.WriteImage(oblique(dtype), tmp_path / f"a{suffix}", compressed)
    assert_same(read_image(tmp_path / f"a{suffix}"), oblique(dtype))


@pytest.mark.parametrize("suffix", [*IMAGE_SUFFIXES, ".MHA", ".MHD", ".Nii.GZ", ".NRRD"])
def test_round_trip_under_any_name(tmp_path, suffix):
    path = tmp_path / "Müller étude" / f"scan 1.é{suffix}"
    write_image(oblique(), path)
    assert_same(read_image(path), oblique())
    assert images_in(path.parent) == [path]


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_fourth_axis(tmp_path, suffix):
    sitk.WriteImage(sitk.JoinSeries([oblique()]), tmp_path / f"one{suffix}")
    assert_same(read_image(tmp_path / f"one{suffix}"), oblique())
    for name, image in ("time", sitk.JoinSeries([oblique()] * 2)), ("vector", sitk.Compose([oblique()] * 2)):
        sitk.WriteImage(image, tmp_path / f"{name}{suffix}")
        with pytest.raises(InputError, match="dynamic or multi-channel"):
            read_image(tmp_path / f"{name}{suffix}")


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_truncated_file_gets_one_message(tmp_path, capfd, suffix, compressed, kept):
    sitk.WriteImage(oblique(), tmp_path / f"a{suffix}", compressed)
    data = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    data.write_bytes(data.read_bytes()[: int(kept * data.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_image(tmp_path / f"a{suffix}")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".mha", ".nii.gz", ".nrrd"])
def test_one_changed_byte_fails_the_checksum(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(oblique(), path, True)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


def test_lfs_pointer(tmp_path):
    (tmp_path / "a.mha").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    with pytest.raises(InputError, match="Git LFS pointer"):
        read_image(tmp_path / "a.mha")


def test_nifti_keeps_nan_scale_units_and_byte_order(tmp_path):
    voxels = np.arange(24, dtype=">f4").reshape(2, 3, 4)
    voxels[1, 1, 1] = np.nan
    image = nibabel.Nifti2Image(
        voxels, np.diag([0.002, 0.003, 0.004, 1]), nibabel.Nifti2Header(endianness=">")
    )
    image.header.set_xyzt_units("meter")
    image.header.set_slope_inter(2, -5)
    nibabel.save(image, tmp_path / "a.nii")
    read = read_image(tmp_path / "a.nii")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read), voxels.T * 2 - 5)
    assert read.GetSpacing() == pytest.approx((2, 3, 4))


def test_nifti_is_read_whatever_lies_beside_it_or_its_name_says(tmp_path):
    sitk.WriteImage(oblique(), tmp_path / "a.nii")
    (tmp_path / "b.nii").write_bytes(gzip.compress((tmp_path / "a.nii").read_bytes()))
    sitk.WriteImage(oblique() + 1, tmp_path / "a.nii.gz")
    assert_same(read_image(tmp_path / "b.nii"), oblique())
    assert_same(read_image(tmp_path / "a.nii.gz"), oblique() + 1)


@pytest.mark.parametrize("suffix", [".mha", ".nii", ".nrrd"])
def test_rounded_cosines_pass_and_shear_does_not(tmp_path, suffix):
    def saved(direction):
        path, image = tmp_path / f"a{suffix}", oblique()
        if suffix == ".nii":
            affine = np.eye(4)
            affine[:3] = np.diag([-1, -1, 1]) @ np.c_[direction * image.GetSpacing(), image.GetOrigin()]
            nibabel.save(nibabel.Nifti1Image(sitk.GetArrayFromImage(image).T, affine), path)
        else:
            image.SetDirection(direction.ravel())
            sitk.WriteImage(image, path)
        return path

    direction = np.reshape(oblique().GetDirection(), (3, 3))
    assert_same(read_image(saved(direction.round(3))), oblique())
    with pytest.raises(InputError, match="sheared"):
        read_image(saved(direction @ [[1, 0, 0], [0, 1, 0.05], [0, 0, 1]]))


@pytest.mark.parametrize(
    ("size", "spacing"), [("30000 30000 30000", "0.1 0.1 0.1"), ("9 9 9", "1 1 4000"), ("9 9 9", "0.001 1 1")]
)
def test_absurd_header_is_refused_unread(tmp_path, size, spacing):
    header = f"NDims = 3\nDimSize = {size}\nElementSpacing = {spacing}\nElementType = MET_FLOAT\n"
    (tmp_path / "a.mha").write_text(header + "ElementDataFile = LOCAL\n")
    with pytest.raises(InputError, match="claims"):
        read_image(tmp_path / "a.mha")


def test_absurd_nifti_header_is_refused_unread(tmp_path):
    sitk.WriteImage(oblique(), tmp_path / "a.nii")
    data = bytearray((tmp_path / "a.nii").read_bytes())
    struct.pack_into("<3h", data, 42, 30000, 30000, 30000)
    (tmp_path / "a.nii").write_bytes(data)
    with pytest.raises(InputError, match="claims"):
        read_image(tmp_path / "a.nii")


def test_write_that_falls_short_in_silence_leaves_nothing(tmp_path, monkeypatch):
    write = sitk.WriteImage

    def onto_a_full_disk(image, path, **options):
        write(image, path, **options)
        with open(path, "r+b") as file:  # noqa: PTH123
            file.truncate(500)

    monkeypatch.setattr(sitk, "WriteImage", onto_a_full_disk)
    with pytest.raises(OSError, match="disk full"):
        write_image(oblique(), tmp_path / "a.nii.gz")
    assert list(tmp_path.iterdir()) == []


def test_output_never_replaces_an_input(tmp_path):
    write_image(oblique(), tmp_path / "ct.mha")
    with pytest.raises(InputError, match="also an input"):
        clear_output(tmp_path / "." / "ct.mha", inputs=[str(tmp_path / "ct.mha")])
    assert (tmp_path / "ct.mha").exists()
