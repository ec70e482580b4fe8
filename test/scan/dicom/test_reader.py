import logging
import re
import shutil
import tarfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import ABSENT, BQ_PER_SUV, SUV, identities_in, write_ct, write_pet
from pydicom import uid
from pydicom.fileset import FileSet

from tta.errors import InputError
from tta.scan.dicom.reader import StudyReader
from tta.scan.dicom.records import Overrides
from tta.scan.grid import same_grid
from tta.scan.pair import load_scan

HU = np.round(SUV * 300 - 1000)


def assert_is_the_study(folder, **overrides):
    scan = load_scan(folder, folder, overrides=Overrides(**overrides))
    np.testing.assert_allclose(sitk.GetArrayFromImage(scan.pet), SUV, atol=3e-4)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(scan.ct), HU)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLosslessSV1,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_transfer_syntaxes_give_the_same_volumes(tmp_path, syntax):
    write_pet(tmp_path, syntax=syntax)
    write_ct(tmp_path, syntax=syntax)
    assert_is_the_study(tmp_path)


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless], ids=["JPEG-LS", "JPEG 2000"])
def test_codecs_that_need_larger_slices(tmp_path, syntax):
    hu = HU.repeat(9, axis=1).repeat(9, axis=2)
    write_ct(tmp_path, hu, syntax=syntax)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(StudyReader().ct(tmp_path)), hu)


def test_files_without_a_preamble_are_read(tmp_path):
    for path in write_pet(tmp_path) + write_ct(tmp_path):
        dataset = pydicom.Dataset(dict(pydicom.dcmread(path).items()))
        dataset.save_as(path, implicit_vr=True)
        assert b"DICM" not in path.read_bytes()
    assert_is_the_study(tmp_path)


def test_bits_above_the_stored_ones_are_ignored(tmp_path):
    write_pet(tmp_path)
    for path in write_ct(tmp_path):
        dataset = pydicom.dcmread(path)
        dataset.PixelData = (dataset.pixel_array | 0x4000).tobytes()
        dataset.BitsStored, dataset.HighBit = 12, 11
        dataset.save_as(path)
    assert_is_the_study(tmp_path)


@pytest.mark.parametrize("cosines", [[1, 0, 0, 0, 1, 0], [-1, 0, 0, 0, 1, 0], [0.8, 0.6, 0, -0.6, 0.8, 0]])
def test_geometry_and_values_are_those_that_itk_reads(tmp_path, cosines):
    write_ct(tmp_path, attributes={"ImageOrientationPatient": cosines})
    ours = StudyReader().ct(tmp_path)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert same_grid(ours, theirs)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs))


def test_the_wanted_series_are_found_among_the_rest_of_an_export(tmp_path):
    wanted = write_pet(tmp_path / "a/b") + write_ct(tmp_path)
    shutil.copy(wanted[0], tmp_path / "a copy.dcm")
    coronal = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1], "ImagePositionPatient": lambda i: [0, i, 0]}
    write_pet(tmp_path, attributes={"SeriesDescription": "PET NAC"})
    write_pet(tmp_path, attributes={"SeriesType": ["STATIC", "REPROJECTION"]})
    write_pet(tmp_path, attributes=coronal)
    write_ct(tmp_path, HU + 1, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]})
    write_ct(
        tmp_path, HU + 2, {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagePositionPatient": ABSENT}
    )
    write_ct(tmp_path, HU + 3, coronal)
    write_ct(tmp_path, HU[:3])
    write_ct(tmp_path, HU + 4, study="2")
    FileSet().write(tmp_path)
    assert (tmp_path / "DICOMDIR").exists()
    for name, content in {
        "README.TXT": b"A viewer",
        "._I0": b"\0" * 200,
        "lock": b"",
        "x": b"\x08\0junk",
    }.items():
        (tmp_path / name).write_bytes(content)
    assert_is_the_study(tmp_path)


def test_rival_series_are_listed_and_one_can_be_chosen(tmp_path):
    write_ct(tmp_path)
    write_pet(tmp_path)
    write_pet(tmp_path, 2 * SUV * BQ_PER_SUV, {"SeriesNumber": 9, "SeriesDescription": "Sharp"})
    with pytest.raises(InputError, match="--pet-series") as refusal:
        load_scan(tmp_path, tmp_path)
    assert "series 4 'WB AC'" in str(refusal.value)
    assert "series 9 'Sharp'" in str(refusal.value)
    assert_is_the_study(tmp_path, pet_series="4")


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ([0, 4, 8, 16, 20, 24], "gap between 8.0 and 16.0 mm"),
        ([0, 4, 12, 20, 28, 36], "gap between 4.0 and 12.0 mm"),
        ([0, 4, 8, 8, 12, 16], "doubled slices.* 8.0 mm"),
        ([0, 0, 0, 4, 4, 4], "doubled slices"),
        ([0, 4, 8, 12, 17.6, 23.2], "uneven"),
    ],
)
def test_slices_that_fill_no_grid_are_refused(tmp_path, heights, message):
    write_pet(tmp_path, attributes={"ImagePositionPatient": lambda i: [0, 0, heights[i]]})
    with pytest.raises(InputError, match=message):
        StudyReader().pet(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.96, 0.28]}, "sheared"),
        ({"PixelSpacing": [900, 900]}, "Check its header"),
        ({"PixelSpacing": lambda i: [2, 2 + i]}, "no one size"),
        ({"PatientID": "other", "FrameOfReferenceUID": "1.9"}, "another patient"),
        ({"StudyDate": "20200101", "FrameOfReferenceUID": "1.9"}, "another day"),
        ({"ImageType": ["LOCALIZER"]}, r"no CT series(.|\n)*PT series 4"),
    ],
)
def test_an_unusable_ct_is_refused(tmp_path, attributes, message):
    write_pet(tmp_path)
    write_ct(tmp_path, attributes=attributes)
    with pytest.raises(InputError, match=message):
        load_scan(tmp_path, tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless], ids=["plain", "compressed"])
def test_a_last_slice_cut_anywhere_is_refused(tmp_path, syntax):
    last = write_pet(tmp_path, syntax=syntax)[-1]
    whole = last.read_bytes()
    for length in range(132, len(whole) - 8, 23):
        last.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{last.name} is a truncated"):
            StudyReader().pet(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_garbled_type_of_any_attribute_is_read_past_or_refused(tmp_path):
    path = write_pet(tmp_path, SUV[:2] * BQ_PER_SUV)[0]
    whole, refusals = path.read_bytes(), 0
    for kind in re.finditer(b"UI|PN|SQ|OW", whole):
        for garbled in b"US", b"ZZ":
            path.write_bytes(whole[: kind.start()] + garbled + whole[kind.end() :])
            try:
                StudyReader().pet(tmp_path)
            except InputError:
                refusals += 1
    assert refusals


def test_messages_and_logs_do_not_say_who_the_patient_is(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    folder = tmp_path / "QUIXOTE_Alonso19470929/AlonsoQuixote"
    files = write_pet(folder, attributes={"SeriesDescription": "WB of MRN48151623"})
    StudyReader().pet(folder)
    files[2].unlink()
    with pytest.raises(InputError, match="gap") as refusal:
        StudyReader().pet(folder)
    assert "WB of ***" in caplog.text
    assert not identities_in(caplog.text + str(refusal.value))


def test_a_placeholder_name_garbles_no_attribute(tmp_path):
    write_pet(tmp_path, attributes={"PatientName": "Patient^10", "PatientWeight": ABSENT})
    with pytest.raises(InputError, match=r"PatientWeight \(0010,1030\)"):
        StudyReader().pet(tmp_path)


def test_a_weight_for_an_image_file_is_refused_rather_than_ignored(tmp_path):
    with pytest.raises(InputError, match="only to a DICOM folder"):
        load_scan(tmp_path / "ct.mha", tmp_path / "pet.mha", overrides=Overrides(weight_kg=70))


def test_real_patients_are_read_or_refused(real_data, tmp_path):
    with tarfile.open(real_data / "dicom/patients.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    scan = load_scan(tmp_path / "STS_002", tmp_path / "STS_002")
    assert scan.pet.GetSize() == (30, 27, 48)
    prepared = sitk.ReadImage(real_data / "sarcoma/STS_002/SUV.nii.gz")
    assert sitk.GetArrayFromImage(scan.pet).max() == pytest.approx(
        sitk.GetArrayFromImage(prepared).max(), 1e-3
    )

    image, source = StudyReader().pet(tmp_path / "STS_001-wholebody-PET")
    assert image.GetSpacing() == pytest.approx((4.6875, 4.6875, 3.27), 1e-4)
    assert source.conversion.factor_range[0] == pytest.approx(71e3 / 388_777_472 * 2 ** (2711 / 6588))
    with pytest.raises(InputError, match="not attenuation-corrected"):
        StudyReader().pet(tmp_path / "ACRIN-016-uncorrected")
