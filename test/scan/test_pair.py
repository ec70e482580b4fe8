import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pointwise import spotted_scan
from tiny_models import tiny_scan

from tta.errors import InputError
from tta.scan.grid import on_grid_of, same_grid
from tta.scan.pair import load_scan

voxels = sitk.GetArrayFromImage


@pytest.fixture
def pair():
    return tiny_scan()


def test_finer_padded_ct_is_resampled_in_patient_space(pair):
    ct, pet = pair
    z, y, x = np.indices(voxels(ct).shape)
    ramp = on_grid_of(ct, np.where(x > 4, 3.0 * x + 5 * y + 7 * z - 200, -1024))
    fine = sitk.DICOMOrient(sitk.Expand(ramp, [3, 3, 3], sitk.sitkNearestNeighbor), "ASR")
    scan = load_scan(sitk.Cast(sitk.Threshold(fine, -1000, 1000, -3024), sitk.sitkInt16), pet)
    assert same_grid(scan.ct, pet)
    np.testing.assert_allclose(voxels(scan.ct), voxels(ramp), atol=1e-3)


def test_short_ct_is_filled_with_air_and_logged(pair, caplog):
    ct, pet = pair
    scan = load_scan(ct[:, :, :11], pet)
    np.testing.assert_allclose(voxels(scan.ct)[:11], voxels(ct)[:11], atol=1e-3)
    assert (voxels(scan.ct)[11:] == -1024).all()
    assert "% of the PET's body uncovered" in caplog.text


def test_ct_that_barely_overlaps(pair):
    ct, pet = pair
    ct.SetOrigin((0, 0, 84))
    with pytest.raises(InputError, match="covers only"):
        load_scan(ct, pet)


def test_rounded_geometry_needs_no_resampling_and_leaves_the_callers_images(pair):
    ct, pet = pair
    ct.SetOrigin((0.004, 0, 0))
    ct.SetDirection((1, 1e-4, 0, 0, 1, 0, 0, 0, 1))
    np.testing.assert_array_equal(voxels(load_scan(ct, pet).ct), voxels(ct))
    assert ct.GetOrigin() == (0.004, 0, 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ct, pet: (pet, ct), "swapped"),
        (lambda ct, pet: (pet * 3000, ct), "swapped"),
        (lambda ct, pet: (ct, ct), "same image"),
        (lambda ct, pet: (pet, pet), "same image"),
        (lambda ct, pet: (ct, ct + 1), "negative values of a CT"),
        (lambda ct, pet: (pet * 2, pet), "not in Hounsfield"),
        (lambda ct, pet: (ct + 1100, pet), "not in Hounsfield"),
        (lambda ct, pet: (ct, pet * 3000), "not in SUV"),
        (lambda ct, pet: (ct, pet * 100), "not in SUV"),
        (lambda ct, pet: (ct, pet * 0), "no uptake"),
        (lambda ct, pet: (ct, sitk.JoinSeries([pet, pet])), "dynamic"),
        (lambda ct, pet: (ct, pet[:, :, 0]), "not a volume"),
    ],
)
def test_refusals(pair, mistake, message):
    with pytest.raises(InputError, match=message):
        load_scan(*mistake(*pair))


def test_no_false_refusal_of_a_hot_bladder_or_a_crop_of_soft_tissue(pair):
    ct, pet = pair
    pet[5:20, 8:26, 4:18] = 600
    assert voxels(load_scan(ct * 0.01 + 45, sitk.JoinSeries([pet])).pet).max() == 600


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_few_non_finite_voxels_are_filled_and_many_refused(pair, bad, caplog, tmp_path):
    ct, pet = pair
    pet[8:13, 8:13, 8:13] = 7
    pet[10, 10, 10] = pet[0, 0, 0] = bad
    sitk.WriteImage(pet, tmp_path / "pet.nii.gz")
    filled = voxels(load_scan(ct, tmp_path / "pet.nii.gz").pet)
    assert filled[10, 10, 10] == 7
    assert np.isfinite(filled).all()
    assert "filled 2 NaN" in caplog.text
    pet[:, :, :5] = bad
    with pytest.raises(InputError, match="too many"):
        load_scan(ct, pet)


def test_real_scans_are_accepted(real_data):
    studies = sorted(path.parent for path in real_data.rglob("SUV.nii.gz"))
    assert studies
    for study in studies:
        scan = load_scan(study / "CTres.nii.gz", study / "SUV.nii.gz")
        np.testing.assert_array_equal(voxels(scan.pet), voxels(sitk.ReadImage(study / "SUV.nii.gz")))
        assert scan.warnings == ()
        with pytest.raises(InputError, match="not in Hounsfield units"):
            load_scan(sitk.ReadImage(study / "CTres.nii.gz", sitk.sitkFloat32) + 1024, scan.pet)


def body_of(litres, median, hottest):
    """A block of tissue in air, with one hot voxel."""
    tissue = np.pad(np.ones((20, 20, 20), bool), 4)
    pet = tissue * np.random.default_rng(0).uniform(0.5 * median, 1.5 * median, tissue.shape)
    pet[10, 10, 10] = hottest
    pair = [sitk.GetImageFromArray(each) for each in (np.where(tissue, 30.0, -1000), pet)]
    for image in pair:
        image.SetSpacing([5 * litres ** (1 / 3)] * 3)
    return pair


@pytest.mark.parametrize(
    ("median", "hottest"), [(5.5, 255), (0.02, 1), (0.002, 0.08)], ids=["0 to 255", "0 to 1", "MBq/mL"]
)
def test_a_body_in_other_units_is_refused(median, hottest):
    with pytest.raises(InputError, match="is not in SUV"):
        load_scan(*body_of(40, median, hottest))


@pytest.mark.parametrize(
    ("litres", "median", "hottest", "doubted"),
    [
        pytest.param(40, 2, 80, True, id="kBq/mL"),
        pytest.param(40, 0.06, 3, True, id="a dose ten times too high"),
        pytest.param(40, 0.06, 900, True, id="a dose left in the arm"),
        pytest.param(40, 0.7, 900, False, id="FDG"),
        pytest.param(40, 0.25, 90, False, id="PSMA"),
        pytest.param(40, 0.6, 1, False, id="an even phantom"),
        pytest.param(2, 6, 20, False, id="a brain"),
        pytest.param(2, 0.05, 0.5, False, id="a cold limb"),
    ],
)
def test_an_unusual_level_is_logged_and_accepted(litres, median, hottest, doubted, caplog):
    load_scan(*body_of(litres, median, hottest))
    assert ("may not be in SUV" in caplog.text) == doubted


def column_in_air(tissue_hu=30):
    """Mostly air, as a whole-body scan is."""
    ct, pet = spotted_scan([((20, 18, 20), 2, 9)])
    noise = np.random.default_rng(0).normal(0, 8, voxels(ct).shape)
    return np.where(voxels(ct) > 0, tissue_hu, -1000) + noise, pet


@pytest.mark.parametrize("slices", [56, 12], ids=["whole", "short"])
@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        pytest.param(lambda hu: hu + 1024, "Apply its rescale intercept", id="no intercept"),
        pytest.param(
            lambda hu: np.where(np.indices(hu.shape)[2] < 3, -2000, hu + 1024),
            "Apply its rescale intercept",
            id="no intercept, padded",
        ),
        pytest.param(lambda hu: hu - 1024, "only air", id="the intercept twice"),
        pytest.param(lambda hu: np.full_like(hu, -1024), "only air", id="empty"),
    ],
)
def test_a_ct_that_is_no_tissue_under_the_uptake_is_refused(stored, cause, slices):
    hu, pet = column_in_air()
    with pytest.raises(InputError, match=cause):
        load_scan(on_grid_of(pet, stored(hu))[:, :, :slices], pet)


def test_a_crop_around_a_dense_bone_lesion_is_accepted():
    lesion = np.pad(np.ones((6, 6, 6), bool), 6)
    hu = np.where(lesion, 900, np.where(np.indices(lesion.shape)[1] < 3, -90, 40))
    _, pet = spotted_scan([], lesion.shape)
    assert load_scan(on_grid_of(pet, hu), on_grid_of(pet, np.where(lesion, 60, 0.3))).warnings == ()


def test_a_windowed_crop_is_refused():
    hu, pet = column_in_air()
    crop = np.s_[9:31, 8:28, :]
    with pytest.raises(InputError, match="windowed"):
        load_scan(on_grid_of(pet, np.interp(hu, [-160, 240], [0, 255]))[crop], pet[crop])


@pytest.mark.parametrize("tissue_hu", [-880, -100, 30, 450], ids=["lung", "fat", "muscle", "bone"])
@pytest.mark.parametrize("crop", [np.s_[:, :, :], np.s_[14:26, 12:24, 14:26]], ids=["in air", "tissue alone"])
def test_any_tissue_under_the_uptake_is_accepted(tissue_hu, crop):
    hu, pet = column_in_air(tissue_hu)
    assert load_scan(on_grid_of(pet, hu)[crop], pet[crop]).warnings == ()


def test_a_mask_in_place_of_the_pet_is_refused_but_an_even_body_is_not():
    ct, pet = spotted_scan([((20, 18, 20), 2, 9)])
    with pytest.raises(InputError, match="is a mask"):
        load_scan(ct, pet > 4)
    assert load_scan(ct, pet > 0.5).warnings == ()


@pytest.mark.parametrize(("shift", "doubted"), [(2, False), (6, True)])
def test_a_ct_out_of_line_is_doubted(shift, doubted):
    hu, pet = column_in_air()
    warnings = load_scan(on_grid_of(pet, np.roll(hu, shift, axis=1)), pet).warnings
    assert ["shows air in 35%" in warning for warning in warnings] == [True] * doubted


def test_a_short_ct_is_not_also_taken_as_out_of_line():
    ct, pet = spotted_scan([])
    assert load_scan(ct[:, :, :28], pet).warnings == (
        "The CT leaves 50% of the PET's body uncovered; filled with air.",
    )


@pytest.mark.parametrize(
    ("affine", "doubt"), [(np.eye(4), "without its geometry"), (None, "states no orientation")]
)
def test_files_that_lost_their_geometry_are_doubted(affine, doubt, tmp_path):
    paths = tmp_path / "ct.nii", tmp_path / "pet.nii"
    for image, path in zip(spotted_scan([]), paths, strict=True):
        nibabel.Nifti1Image(voxels(image).T, affine).to_filename(path)
    assert [doubt in warning for warning in load_scan(*paths).warnings] == [True, True]
