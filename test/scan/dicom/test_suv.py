import math
import tarfile

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_exports import AT_MIDNIGHT, EXPORTS, REWRITTEN, ZIRCONIUM, scanned_at
from dicom_files import ABSENT, BQ_PER_SUV, SUV, write_pet

from tta.errors import InputError
from tta.scan.dicom.reader import StudyReader
from tta.scan.dicom.records import Overrides
from tta.scan.grid import voxel_ml


def convert(folder, attributes, per_suv=BQ_PER_SUV, **overrides):
    write_pet(folder, SUV * per_suv, attributes)
    image, source = StudyReader(Overrides(**overrides)).pet(folder)
    return sitk.GetArrayFromImage(image), source.conversion


@pytest.mark.parametrize("export", EXPORTS)
def test_every_kind_of_export_gives_the_same_suv(tmp_path, export):
    np.testing.assert_allclose(convert(tmp_path, *EXPORTS[export])[0], SUV, atol=3e-4)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"PatientWeight": ABSENT}, r"PatientWeight \(0010,1030\) is missing.*--weight"),
        ({"PatientWeight": 0}, "PatientWeight"),
        ({"RadionuclideTotalDose": ""}, r"RadionuclideTotalDose \(0018,1074\).*--dose"),
        ({"RadionuclideTotalDose": -1}, "RadionuclideTotalDose"),
        ({"RadionuclideHalfLife": ABSENT}, "RadionuclideHalfLife"),
        ({"RescaleSlope": ABSENT}, "RescaleSlope"),
        ({"DecayCorrection": ABSENT}, "DecayCorrection"),
        ({"RadiopharmaceuticalStartTime": "", "RadiopharmaceuticalStartDateTime": ABSENT}, "no usable time"),
        (scanned_at("050000"), "impossible time"),
        (AT_MIDNIGHT | scanned_at("090000"), "blanked to midnight, which leaves 9.0 h"),
        (AT_MIDNIGHT | scanned_at("000000"), "blanked to midnight"),
        (
            {"RadiopharmaceuticalStartDateTime": ABSENT, "RadiopharmaceuticalStartTime": "15"}
            | scanned_at("000000"),
            "blanked to midnight",
        ),
        (ZIRCONIUM | {"RadiopharmaceuticalStartDateTime": ABSENT}, "no usable time"),
        (REWRITTEN, "does not say when"),
        ({"Units": "CNTS", 0x70531000: "0.0005"}, "is in counts"),
        ({"Units": "CPS"}, "Units"),
        ({"Units": "GML", "SUVType": "IBW", "PatientSex": ""}, "PatientSex"),
        ({"Units": "GML", "SUVType": "LBM", "PatientSize": 0}, "PatientSize"),
        ({"CorrectedImage": ["DECY"]}, "not attenuation-corrected: CorrectedImage"),
        ({"Units": "PROPCNTS"}, "not attenuation-corrected: Units"),
        ({"SeriesDescription": "[WB_NAC] Body"}, "not attenuation-corrected: SeriesDescription"),
        ({"AttenuationCorrectionMethod": "None"}, "not attenuation-corrected: AttenuationCorrectionMethod"),
    ],
)
def test_a_refusal_names_the_attribute(tmp_path, attributes, message):
    with pytest.raises(InputError, match=message):
        convert(tmp_path, attributes)


def test_the_user_may_supply_weight_and_dose(tmp_path):
    missing = {"PatientWeight": ABSENT, "RadionuclideTotalDose": ABSENT}
    suv, used = convert(tmp_path, missing, weight_kg=140, dose_mbq=175)
    np.testing.assert_allclose(suv, 4 * SUV, atol=1e-3)
    assert (used.uptake_minutes, used.overridden) == (60, ("weight_kg", "dose_mbq"))


def test_a_corrected_weight_and_dose_rescale_stored_suv(tmp_path):
    suv, _ = convert(tmp_path, {"Units": "GML"}, 1, weight_kg=140, dose_mbq=175)
    np.testing.assert_allclose(suv, 4 * SUV, atol=1e-3)


@pytest.mark.parametrize("override", [{"weight_kg": 0}, {"weight_kg": math.nan}, {"dose_mbq": 350e6}])
def test_overrides_in_other_units_are_refused(override):
    with pytest.raises(InputError, match="must be"):
        Overrides(**override)


def test_the_reference_series_give_their_known_suv(real_data, tmp_path):
    with tarfile.open(real_data / "dicom/suv-reference.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folders = sorted(tmp_path.glob("DRO/DRO_?_?"))
    assert len(folders) == 17
    for folder in folders:
        mask = sitk.GetArrayFromImage(sitk.ReadImage(folder / "mask/DRO_mask.nii.gz")) > 0
        suv = sitk.GetArrayFromImage(StudyReader().pet(folder)[0])[mask]
        precision = 0.03 if folder.name == "DRO_2_3" else 0.002
        assert np.quantile(suv, [0, 0.5, 1]) == pytest.approx([0.2, 1, 4], abs=precision), folder.name


def test_an_image_that_holds_more_than_twice_the_dose_is_refused(tmp_path):
    write_pet(tmp_path / "usual")
    whole_dose = 70_000 / (SUV.sum() * voxel_ml(StudyReader().pet(tmp_path / "usual")[0]))
    suv, _ = convert(tmp_path / "high", {}, 1.9 * whole_dose * BQ_PER_SUV)
    assert suv.mean() == pytest.approx(1.9 * whole_dose * SUV.mean(), rel=1e-3)
    with pytest.raises(InputError, match=r"holds 37\.0 times the activity.*mCi"):
        convert(tmp_path / "mCi", {"RadionuclideTotalDose": round(350 / 37, 3)}, whole_dose * BQ_PER_SUV)
