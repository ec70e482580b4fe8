"""Each kind of DICOM export through `suv`, `segment` and `batch`."""

import csv
import json
import re

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_exports import EXPORTS
from dicom_files import ABSENT, BQ_PER_SUV, SUV, identities_in, write_ct, write_pet
from programs import autopet_tta
from tiny_models import write_v2

from tta import Segmenter
from tta.scan.grid import on_grid_of

# Every one of these also has a slope for each slice, no file extensions, and CT and PET in one folder.
CONVERTED = [
    "injection before midnight",
    "injection time alone",
    "injection date-time alone",
    "corrected to the injection",
    "not decay-corrected",
    "series time rewritten",
    "Philips counts to activity",
    "dose in MBq, weight in grams",
]


def with_rival(folder):
    write_pet(folder)
    write_pet(folder, 2 * SUV * BQ_PER_SUV, {"SeriesNumber": 9})


def having(**attributes):
    return lambda folder: write_pet(folder, attributes=attributes)


# How it is written, the cause, and the options that put it right.
REFUSED = {
    "several series": (
        with_rival,
        "2 PET series.*--pet-series(?=.*series 4)(?=.*series 9)",
        "--pet-series=4",
    ),
    "missing slice": (lambda folder: write_pet(folder)[2].unlink(), "gap between 104.0 and 112.0 mm", None),
    "doubled slices": (having(ImagePositionPatient=lambda i: [0, 0, i // 2]), "doubled slices", None),
    "uncorrected, with ATTN": (
        having(SeriesDescription="WB NAC"),
        "not attenuation.*SeriesDescription",
        None,
    ),
    "no weight": (having(PatientWeight=ABSENT), "PatientWeight.*--weight, to `segment`", "--weight=70"),
    "no dose": (having(RadionuclideTotalDose=ABSENT), "RadionuclideTotalDose.*--dose", "--dose=350"),
}


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its PET is not z-scored, so a wrong SUV gives another mask."""
    return write_v2(tmp_path_factory.mktemp("model"), schemes=["CTNormalization"] * 2, patch=(8, 8, 8))


@pytest.fixture
def run(tmp_path, model):
    """Run a command on the study in `tmp_path`, whose CT is written here, with its results in `out`."""
    study, out = tmp_path / "study", tmp_path / "out"
    write_ct(study)
    engine = ["--model", model, "--coeffs=none", "--exact"]
    words = {
        "suv": [study, "-o", out / "suv.nii.gz"],
        "segment": ["--ct", study, "--pet", study, "-o", out / "mask.nii.gz", *engine],
        "batch": [study, "-o", out, *engine],
    }
    return lambda command, *options: autopet_tta(command, *words[command], *options)


def row_in(out):
    (row,) = csv.DictReader((out / "cohort.csv").read_text().splitlines())
    return row


def assert_right(out, model):
    """The SUV is the known one, and each mask is that of the known volumes."""
    image = sitk.ReadImage(out / "suv.nii.gz")
    np.testing.assert_allclose(sitk.GetArrayFromImage(image), SUV, atol=3e-4)
    known = (on_grid_of(image, values) for values in (np.round(SUV * 300 - 1000), SUV))
    expected = sitk.GetArrayFromImage(Segmenter(model, "none", exact=True).segment(*known).mask)
    assert 0 < expected.mean() < 1
    for mask in out / "mask.nii.gz", *out.glob("study-*"):
        np.testing.assert_array_equal(voxels(mask), expected)


@pytest.mark.parametrize("kind", CONVERTED)
def test_the_right_suv_with_its_values_on_record(run, kind, model, tmp_path):
    attributes, per_suv = EXPORTS[kind]
    write_pet(tmp_path / "study", SUV * per_suv, attributes)
    assert list(map(run, ["suv", "segment", "batch"])) == [None] * 3
    out = tmp_path / "out"
    assert_right(out, model)
    record, row = (out / "suv.conversion.json").read_text(), row_in(out)
    assert not identities_in(record)
    for used in json.loads(record), row:
        assert (float(used["weight_kg"]), float(used["dose_mbq"])) == (70, 350)


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_leaves_no_earlier_result_and_its_remedy_works(run, kind, model, tmp_path):
    write, cause, remedy = REFUSED[kind]
    study, out = tmp_path / "study", tmp_path / "out"
    sound = write_pet(study)
    assert list(map(run, ["suv", "segment", "batch"])) == [None] * 3
    for path in sound:
        path.unlink()
    write(study)

    for command in "suv", "segment":
        assert re.fullmatch(f"error: {study}.*{cause}.*", run(command), re.DOTALL)
    assert re.fullmatch("error: 1 of 1 cases failed.*cohort.csv gives each cause.", run("batch"))
    assert re.match(f"study-.*{cause}", row_in(out)["error"])
    assert {path.name for path in out.glob("[!.]*")} == {"cohort.csv", "identities.txt"}
    if remedy:
        assert [run("suv", remedy), run("segment", remedy)] == [None] * 2
        assert_right(out, model)


def test_a_dose_far_too_small_is_refused_with_the_values_used(run, tmp_path):
    write_pet(tmp_path / "study", attributes={"RadionuclideTotalDose": 2})
    assert re.match(f"error: The PET of {tmp_path / 'study'} .* 2 MBq.*Correct the dose", run("segment"))
    assert run("segment", "--dose=350") is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_report_is_written_from_headers_that_an_anonymiser_garbled(run, tmp_path):
    garbled = {"PatientSex": "U", "StudyDate": "", "PatientBirthDate": "00000000", "StudyTime": "11:00:00"}
    deleted = dict.fromkeys(["FrameOfReferenceUID", "StudyInstanceUID", "PatientName"], ABSENT)
    rounded = {"ImageOrientationPatient": lambda i: [1, 1e-5 * i, 0, 0, 1, 0]}
    write_pet(tmp_path / "study", attributes=garbled | deleted | rounded)
    assert run("segment", "--report", tmp_path / "report") is None
    segmentation = pydicom.dcmread(tmp_path / "report/segmentation.dcm")
    assert segmentation.pixel_array.sum() == voxels(tmp_path / "out/mask.nii.gz").sum()
    assert segmentation.PatientID == "MRN48151623"
