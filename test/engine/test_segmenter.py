import json
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from pointwise import pointwise_model, spotted_scan
from scipy.ndimage import gaussian_filter
from tiny_models import dice, stock_v2, tiny_scan, write_v2

from tta import Segmenter
from tta.engine import stopwatch, sweep
from tta.engine.ensemble import Ensemble
from tta.engine.preprocess import click_map
from tta.errors import InputError
from tta.files import BUNDLED
from tta.measure.metrics import score
from tta.modality import Modality
from tta.model.frozen import Channel, FusionSpace
from tta.model.normalisation import Normalisation
from tta.offline.fit.candidates import CANDIDATES
from tta.scan.clicks import Clicks
from tta.scan.grid import same_grid
from tta.views.coefficients import MIRROR, Coefficients
from tta.views.frame import Axis
from tta.views.geometric import Translate
from tta.views.intensity import Gain
from tta.views.mildness import is_mild
from tta.views.view import PLAIN, View

voxels = sitk.GetArrayFromImage
SPOTS = [((14, 16, 22), 3, 9), ((40, 20, 15), 2, 7)]


def gain(factor):
    return View.of(Gain(modality="pet", factor=factor))


@pytest.fixture
def second_a_pass(monkeypatch):
    """A clock that only the network moves, by a second for each tile of a batch."""
    ran, call = [], Ensemble.__call__
    monkeypatch.setattr(Ensemble, "__call__", lambda *given: ran.extend(range(len(given[2]))) or call(*given))
    for module in sweep, stopwatch:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: len(ran)))


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return write_v2(tmp_path_factory.mktemp("model"), transpose=(2, 0, 1))


@pytest.mark.parametrize("resampled", [False, True])
def test_exact_mask_is_stock_nnunets(resampled):
    phantom = sorted((Path(__file__).parents[1] / "input/images").glob("*/*.mha"))
    ct, pet = (sitk.ReadImage(path, sitk.sitkFloat32)[:, :, :80] for path in phantom)
    for image in (ct, pet) * (not resampled):
        image.SetSpacing((4, 4, 4))
    stock = stock_v2(BUNDLED / "nnunet", [ct, pet])[0]
    assert stock.sum() > 200
    assert dice(voxels(Segmenter(coeffs="mirror", exact=True).segment(ct, pet).mask), stock) >= 0.998
    default = voxels(Segmenter(coeffs="mirror").segment(ct, pet).mask)
    assert dice(default, stock) >= 0.99
    assert score(default > 0, stock > 0, voxel_ml=0.064).fn_volume_ml < 0.5


@given(
    st.permutations(["LR", "AP", "SI"])
    .flatmap(lambda pairs: st.tuples(*map(st.sampled_from, pairs)))
    .map("".join)
)
def test_any_orientation_gives_the_same_mask_on_its_own_grid(tiny_model, orientation):
    segmenter, pair = Segmenter(tiny_model, "none", exact=True), tiny_scan(shape=(14, 20, 17), margin=1)
    expected = segmenter.segment(*pair).mask
    ct, pet = (sitk.DICOMOrient(image, orientation) for image in pair)
    mask = segmenter.segment(ct, pet).mask
    assert same_grid(mask, pet)
    assert 0 < voxels(expected).mean() < 1
    np.testing.assert_array_equal(voxels(sitk.DICOMOrient(mask, "LPS")), voxels(expected))


@pytest.mark.parametrize("view", CANDIDATES, ids=str)
def test_every_view_comes_back_to_its_place_and_skipping_changes_nothing(view):
    ct, pet = spotted_scan(SPOTS)
    coefficients = Coefficients.of({view: 1})
    exact, default = (
        Segmenter(pointwise_model(), coefficients, exact=e).segment(ct, pet) for e in (True, False)
    )
    assert dice(voxels(default.mask), voxels(exact.mask)) >= 0.99
    assert (default.passes < exact.passes) == is_mild(view) or view == PLAIN
    centres = [np.argwhere(mask[:28]).mean(0) for mask in (voxels(exact.mask), voxels(pet) > 4)]
    np.testing.assert_allclose(*centres, atol=0.15)


@pytest.mark.parametrize("space", FusionSpace)
def test_a_lesion_that_the_plain_view_rejects_by_seven_log_odds_is_not_skipped(space):
    ct, pet = spotted_scan([])
    pet[13:18, 17:22, 37:42] = 38.25
    model, coefficients = pointwise_model(40, fusion_space=space), Coefficients.of({PLAIN: 1, gain(1.1): 3})
    exact, default = (Segmenter(model, coefficients, exact=e).segment(ct, pet) for e in (True, False))
    assert voxels(exact.mask).sum() == 5**3
    np.testing.assert_array_equal(voxels(default.mask), voxels(exact.mask))
    assert default.passes < exact.passes


@pytest.mark.parametrize(("plain_weight", "marked"), [(0, 5**3), (1, 5**3), (1.5, 0)])
def test_a_narrower_margin_holds_only_for_sets_that_follow_the_plain_view(plain_weight, marked):
    ct, pet = spotted_scan([])
    pet[13:18, 17:22, 37:42] = 38.25
    model = replace(pointwise_model(40), doubt_log_odds=4)
    coefficients = Coefficients.of({PLAIN: plain_weight, gain(1.1): 3})
    exact, default = (Segmenter(model, coefficients, exact=e).segment(ct, pet) for e in (True, False))
    assert (voxels(exact.mask).sum(), voxels(default.mask).sum()) == (5**3, marked)


def test_a_lesion_that_only_a_strong_view_finds_is_not_skipped(caplog):
    ct, pet = spotted_scan([])
    pet[13:18, 17:22, 37:42] = 1.8  # 8.8 log-odds below the cut
    with caplog.at_level("INFO"):
        segmenter = Segmenter(pointwise_model(), Coefficients.of({PLAIN: 1, gain(3.6): 1}))
    assert voxels(segmenter.segment(ct, pet).mask).sum() == 5**3
    assert "No tile is skipped, since the view 'gain pet 3.6'" in caplog.text


@pytest.mark.parametrize("name", ["paper", "proxies", "fitted"])
def test_the_shipped_sets_skip_at_the_bundled_margin(name):
    shipped = Coefficients.model_validate(json.loads((BUNDLED / "coeffs.json").read_text())["sets"][name])
    assert Segmenter(coeffs=shipped).settings["doubt_log_odds"] == 4
    assert all(map(is_mild, shipped.weights()))


def test_views_are_fused_softly_by_weight():
    ct, pet = spotted_scan(SPOTS)
    coefficients = Coefficients.of({PLAIN: 3, gain(2): 1}, threshold=0.8, model="pointwise")
    in_float32 = Segmenter(pointwise_model(), coefficients, exact=True, device="cpu")
    result = in_float32.segment(ct, pet, maps=True)
    suv = voxels(pet)
    probability = 1 / (1 + np.exp(-4 * (1.25 * suv - 4)))
    np.testing.assert_allclose(voxels(result.probability), probability, atol=1e-4)
    np.testing.assert_array_equal(voxels(result.mask), probability > 0.8)
    cut = 4 + np.log(4) / 4
    np.testing.assert_allclose(voxels(result.votes), 0.75 * (suv > cut) + 0.25 * (2 * suv > cut), atol=1e-6)


@pytest.mark.parametrize("plain_weight", [0, 1])
def test_voxels_that_a_view_moves_out_get_no_weight_from_it(plain_weight):
    ct, pet = spotted_scan([((54, 18, 20), 2, 9)])
    away = View.of(Translate(axis=Axis.SUPERIOR_INFERIOR, mm=40))
    result = Segmenter(
        pointwise_model(), Coefficients.of({away: 9, PLAIN: plain_weight}), exact=True
    ).segment(ct, pet)
    np.testing.assert_array_equal(voxels(result.mask), voxels(pet) > 4)


def test_a_single_view_agrees_with_itself_after_resampling():
    result = Segmenter(pointwise_model(spacing=(7, 6, 5)), "none").segment(*spotted_scan(SPOTS), maps=True)
    assert voxels(result.mask).any()
    np.testing.assert_array_equal(voxels(result.votes), voxels(result.mask))


def test_disputed_component_is_dropped():
    ct, pet = spotted_scan([((14, 18, 20), 3, 20), ((40, 18, 20), 2, 3.5)])
    for least, faint_spot in (0, 1), (0.75, 0):
        coefficients = Coefficients.of({gain(0.8): 1, gain(1.2): 1}, min_agreement=least, model="pointwise")
        mask = voxels(Segmenter(pointwise_model(), coefficients).segment(ct, pet).mask)
        assert (mask[14, 18, 20], mask[40, 18, 20]) == (1, faint_spot)


def test_gain_survives_z_scoring():
    model = pointwise_model()
    channels = (model.recipe.channels[0], Channel(Modality.PET, Normalisation(z_scored=True)))
    model, (ct, pet) = replace(model, recipe=replace(model.recipe, channels=channels)), spotted_scan(SPOTS)
    mask = Segmenter(model, Coefficients.of({gain(1.3): 1}), exact=True).segment(ct, pet).mask
    suv = voxels(pet)
    np.testing.assert_array_equal(voxels(mask), (1.3 * suv - suv.mean()) / suv.std() > 4)


@given(st.tuples(st.integers(0, 55), st.integers(0, 35), st.integers(0, 39)))
def test_one_hot_voxel_anywhere_is_found(voxel):
    mask = voxels(Segmenter(pointwise_model(), "none").segment(*spotted_scan([(voxel, 0.2, 9)])).mask)
    assert np.argwhere(mask).tolist() == [list(voxel)]


def test_small_scan_without_a_lesion_gives_an_empty_mask_from_the_scout_alone():
    result = Segmenter(pointwise_model(), "mirror").segment(*spotted_scan([], shape=(5, 9, 7)))
    assert (result.mask.GetSize(), voxels(result.mask).sum(), result.passes) == ((7, 9, 5), 0, 1)


def test_two_runs_give_the_same_bits_and_leave_the_input_alone(tiny_model):
    (ct, pet), coefficients = tiny_scan(shape=(14, 20, 17)), Coefficients.of(dict.fromkeys(CANDIDATES, 1))
    before = voxels(ct), voxels(pet)
    first, second = (Segmenter(tiny_model, coefficients).segment(ct, pet, maps=True) for _ in range(2))
    np.testing.assert_array_equal(voxels(first.probability), voxels(second.probability))
    np.testing.assert_array_equal(before, (voxels(ct), voxels(pet)))


@pytest.mark.parametrize(
    ("budget", "passes", "folds", "views"),
    [(100, 24, 0, 0), (12.5, 12, 0, 4), (2.5, 2, 1, 7), (0.1, 1, 2, 7)],
)
def test_time_budget_drops_light_views_then_folds_but_never_the_scout(
    second_a_pass, caplog, budget, passes, folds, views
):
    rising = Coefficients.of(
        {view: 1 + index for index, view in enumerate(MIRROR.weights()) if index} | {PLAIN: 1}
    )
    ct, pet = spotted_scan([((8, 8, 8), 2, 9)], shape=(16, 16, 16))
    result = Segmenter(pointwise_model(folds=3), rising, time_budget=budget).segment(ct, pet)
    lightest = [f"view {view}" for view in MIRROR.weights()][1 : 1 + views]
    assert result.dropped == (*["fold 1", "fold 2"][2 - folds :], *reversed(lightest))
    assert result.passes == passes
    assert all(item in caplog.text for item in result.dropped)
    assert dice(voxels(result.mask), voxels(pet) > 4) > 0.98


@pytest.mark.parametrize("budget", [150, 260, 420, 700])
def test_five_folds_stay_inside_the_budget(second_a_pass, budget):
    result = Segmenter(pointwise_model(folds=5), "mirror", time_budget=budget).segment(*spotted_scan(SPOTS))
    assert budget / 2 < result.passes <= budget
    assert result.dropped


def test_time_before_the_call_counts_against_the_budget():
    segmenter = Segmenter(pointwise_model(), "mirror", time_budget=1000)
    assert len(segmenter.segment(*spotted_scan(SPOTS), started=time.monotonic() - 1000).dropped) == 7


@pytest.mark.parametrize("sigma", [0, 3])
def test_click_map_is_the_baselines(sigma):
    points, impulses = ((1, 20, 3), (8, 9, 2), (8, 9, 2)), np.zeros((7, 30, 11), np.float32)
    impulses[3, 20, 1] = impulses[2, 9, 8] = 1
    ours = click_map(points, impulses.shape, sigma, torch.device("cpu"))
    np.testing.assert_allclose(ours, gaussian_filter(impulses, sigma), atol=1e-7)


def test_clicks_follow_the_grid_and_the_views_and_are_refined_outside_the_body():
    ct, pet = spotted_scan(SPOTS)
    model = pointwise_model(clicks=True, orientation="RAS", transpose=(1, 2, 0))
    views = Coefficients.of(MIRROR.weights() | {View.of(Translate(axis=Axis.LEFT_RIGHT, mm=8)): 8})
    clicks = Clicks(tumour=((2, 3, 50), (99, 0, 0)), background=((22, 16, 14),))
    clicked, unclicked = (Segmenter(model, views).segment(ct, pet, clicks=c).mask for c in (clicks, None))
    assert np.argwhere(voxels(clicked) != voxels(unclicked)).tolist() == [[14, 16, 22], [50, 3, 2]]


def test_tumour_click_is_refined_when_the_scout_sees_nothing():
    segmenter, pair = (
        Segmenter(pointwise_model(cut=100, clicks=True), "mirror"),
        spotted_scan([], shape=(16,) * 3),
    )
    assert segmenter.segment(*pair, clicks=Clicks(tumour=((8, 8, 8),))).passes == 8
    assert segmenter.segment(*pair).passes == 1


def test_model_without_click_channels_says_so(caplog):
    caplog.set_level("INFO")
    Segmenter(pointwise_model(), "none").segment(*spotted_scan([]), clicks=Clicks(tumour=((1, 1, 1),)))
    assert "takes no clicks" in caplog.text


def test_refusal_leaves_no_older_mask(tmp_path):
    (ct, pet), segmenter = spotted_scan(SPOTS), Segmenter(pointwise_model(), "none")
    segmenter.segment(ct, pet, tmp_path / "mask.nii.gz")
    assert voxels(sitk.ReadImage(tmp_path / "mask.nii.gz")).any()
    with pytest.raises(InputError, match="swapped"):
        segmenter.segment(pet, ct, tmp_path / "mask.nii.gz")
    assert list(tmp_path.iterdir()) == []


def test_scan_too_large_for_the_models_grid_is_refused():
    with pytest.raises(InputError, match="the limit is"):
        Segmenter(pointwise_model(spacing=(0.1, 0.1, 0.1))).segment(*spotted_scan([]))


@pytest.mark.parametrize(
    "options", [{"device": "cuda:99"}, {"time_budget": 0}, {"time_budget": float("nan")}]
)
def test_bad_options(options):
    with pytest.raises(InputError):
        Segmenter(pointwise_model(), **options)
