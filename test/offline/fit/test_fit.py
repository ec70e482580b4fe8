import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from pointwise import pointwise_model, spotted_scan
from tiny_models import write_v2

from tta import Segmenter
from tta.cli.fit import fit
from tta.engine.ensemble import Ensemble
from tta.engine.ranks import Ranks
from tta.errors import InputError
from tta.files import digest
from tta.measure.metrics import score
from tta.model.frozen import FusionSpace
from tta.offline.fit.cache import Entry, Sparse
from tta.offline.fit.collect import collect
from tta.offline.fit.islands import Islands
from tta.offline.fit.pipeline import study_cases, write_study
from tta.offline.fit.rules import Rule
from tta.offline.fit.study import Study, split
from tta.offline.fit.weighting import from_gains
from tta.scan.components import components
from tta.scan.datasets import find_cases
from tta.scan.grid import on_grid_of
from tta.views.coefficient_file import read_coefficient_file
from tta.views.coefficients import Coefficients
from tta.views.frame import Axis
from tta.views.geometric import Translate
from tta.views.intensity import Gain, Noise
from tta.views.view import PLAIN, View

CPU = torch.device("cpu")
LOUDER, QUIETER = (
    View.of(Gain(modality="pet", factor=factor)) for factor in (1.5, 0.8)
)  # one strong, one mild
MOVED = View.of(Translate(axis=Axis.SUPERIOR_INFERIOR, mm=12))
VIEWS = (LOUDER, QUIETER, MOVED, View.of(Noise(modality="pet", deviation=1)))


def write_dataset(root, patients=8):
    """Lesions are where SUV is above 4. Every fourth patient has none."""
    random = np.random.default_rng(0)
    for patient in range(patients):
        spots = [
            (random.uniform(3, 13, 3), random.uniform(1, 2), random.uniform(5, 9)) for _ in range(patient % 4)
        ]
        ct, pet = spotted_scan(spots, shape=(16, 16, 16))
        label = on_grid_of(pet, (sitk.GetArrayFromImage(pet) > 4).astype(np.uint8))
        (root / f"p{patient}").mkdir(parents=True)
        for name, image in ("CTres", ct), ("SUV", pet), ("SEG", label):
            sitk.WriteImage(image, root / f"p{patient}/{name}.nii.gz")
    return find_cases(root)


@pytest.fixture
def cases(tmp_path):
    return write_dataset(tmp_path / "data")


def fitted(cases, tmp_path, frozen, proxies, **options):
    study = study_cases(
        cases, frozen, proxies, cache=tmp_path / "cache", ranks=Ranks(CPU), views=VIEWS, **options
    )
    write_study(study, frozen, proxies, tmp_path / "coeffs.json", data="spots", device=CPU, confirm=2)
    return read_coefficient_file(tmp_path / "coeffs.json")


def test_a_timid_model_gets_the_view_that_helps_it(cases, tmp_path):
    proxies = {"timid too": pointwise_model(5.5, digest="proxy")}
    file = fitted(cases, tmp_path, pointwise_model(6), proxies, max_views=2)
    assert file.default != "mirror"
    assert file.fallback in ("paper", "proxies")
    for name, chosen in file.sets.items():
        assert next(iter(chosen.weights())) == LOUDER
        assert len(chosen.views) <= 2
        assert chosen.model == ("pointwise" if name == "fitted" else None)
    dice = {route: scores["dice"]["mean"] for route, scores in file.record["out_of_fold"].items()}
    assert dice["mirror"] < 0.7 < 0.9 < dice[file.default]
    assert file.record["dice_of_engine_to_cache"] > 0.98
    assert (tmp_path / "coeffs.png").read_bytes().startswith(b"\x89PNG")


def test_a_strong_view_that_does_no_better_than_mild_ones_is_left_out(cases, tmp_path):
    mild, strong = (View.of(Gain(modality="pet", factor=factor)) for factor in (1.1, 1.11))
    model, proxy = pointwise_model(4.4), pointwise_model(4.4, digest="proxy")
    study = study_cases(
        cases, model, {"same": proxy}, cache=tmp_path, ranks=Ranks(CPU), views=(mild, strong), max_views=4
    )
    for route in "fitted", "proxies":
        weights = dict(zip(study.views, study.rules[route].weights, strict=True))
        assert weights[strong] == 0 < weights[mild]


@pytest.mark.parametrize(
    ("view", "gain", "winner"),
    [(QUIETER, 0.004, "paper"), (LOUDER, 0.004, "mirror"), (LOUDER, 0.006, "paper")],
)
def test_a_set_with_a_strong_view_must_gain_more_to_be_the_default(view, gain, winner):
    scores = score(*[np.ones((2, 2, 2), bool)] * 2, 1)
    study = Study(
        views=[PLAIN, view],
        cases=[],
        rules={"mirror": Rule(np.array([1, 0])), "paper": Rule(np.array([0.9, 0.1]))},
        out_of_fold={
            "mirror": [replace(scores, dice=0.8)] * 5,
            "paper": [replace(scores, dice=0.8 + gain)] * 5,
        },
        by_limit={},
        gains={},
    )
    assert study.winner(["paper"]) == winner


def test_a_right_model_keeps_equal_mirrors_whatever_its_proxy_likes(cases, tmp_path, caplog):
    caplog.set_level("INFO")
    file = fitted(cases, tmp_path, pointwise_model(4), {"timid": pointwise_model(6, digest="proxy")})
    assert (file.default, file.fallback) == ("mirror", "mirror")
    assert "Nothing beat equal mirrors" in caplog.text


@pytest.mark.parametrize("space", FusionSpace)
@pytest.mark.parametrize(("threshold", "least"), [(0.5, 0), (0.2, 0), (0.35, 0.7)])
def test_the_cache_scores_what_the_engine_makes(cases, tmp_path, space, threshold, least):
    model, views, weights = pointwise_model(5, fusion_space=space), [PLAIN, *VIEWS], np.array([2, 1, 1, 3, 0])
    coefficients = Coefficients.of(
        dict(zip(views, weights.tolist(), strict=True)),
        threshold=threshold,
        min_agreement=least,
        model="pointwise",
    )
    for case in cases[:4]:
        (evidence,) = collect(case, [Ensemble(model, CPU)], views, tmp_path / "cache")
        cached = Rule(weights / 7, threshold, least).score(evidence)
        mask = Segmenter(model, coefficients).segment(case.ct, case.pet).mask
        made = score(
            *(sitk.GetArrayFromImage(image) > 0 for image in (mask, sitk.ReadImage(case.label))), 0.064
        )
        assert cached.dice == pytest.approx(made.dice, abs=0.03)
        assert (cached.fp_lesions, cached.fn_volume_ml) == (made.fp_lesions, pytest.approx(made.fn_volume_ml))


def test_only_what_changed_is_predicted_again(cases, tmp_path):
    case, model, cache = cases[3], pointwise_model(), tmp_path / "cache"

    def files_written(model=model, views=(PLAIN, LOUDER)):
        before = {(path, path.stat().st_ino) for path in cache.rglob("*.npz")}
        collect(case, [Ensemble(model, CPU)], views, cache)
        return len({(path, path.stat().st_ino) for path in cache.rglob("*.npz")} - before)

    assert files_written() == 3  # the reference and two views
    assert files_written() == 0
    assert files_written(views=(PLAIN, LOUDER, QUIETER)) == 1
    assert files_written(model=replace(model, digest="retrained")) == 2
    assert files_written(model=replace(model, doubt_log_odds=6)) == 2
    sitk.WriteImage(sitk.BinaryDilate(sitk.ReadImage(case.label)), case.label)
    assert files_written() == 1
    sitk.WriteImage(sitk.ReadImage(case.pet) * 1.1, case.pet)
    assert files_written() == 3


def test_a_strong_view_is_collected_where_the_scout_has_no_doubt(cases, tmp_path):
    case, model, cache = cases[3], pointwise_model(100), tmp_path / "cache"
    loud = View.of(Gain(modality="pet", factor=10), Gain(modality="pet", factor=5))
    skipped = Entry.of(cache, digest(case.ct, case.pet), model.digest, loud.model_dump_json(), "8")
    skipped.write(Sparse((1, 1, 1), 1, np.zeros(0, int), np.zeros(0, np.int8)))  # as release 0.8.0 left it
    (evidence,) = collect(case, [Ensemble(model, CPU)], [PLAIN, loud], cache)
    hot = np.flatnonzero(sitk.GetArrayFromImage(sitk.ReadImage(case.pet)) > 2)
    assert len(hot) > 0
    np.testing.assert_array_equal(evidence.indices[evidence.codes[1].numpy() >= 0], hot)


def test_stored_entries_that_name_no_margin_serve_a_margin_of_four(cases, tmp_path):
    case, model = cases[3], replace(pointwise_model(), doubt_log_odds=4)
    collect(case, [Ensemble(model, CPU)], [PLAIN], tmp_path / "cache")
    assert Entry.of(tmp_path / "cache", digest(case.ct, case.pet), model.digest, "[]").exists()


def test_unusable_datasets_are_refused(cases, tmp_path):
    with pytest.raises(InputError, match="needs 5 patients,"):
        fitted(cases[:4], tmp_path, pointwise_model(), {})
    with pytest.raises(InputError, match="needs 5 patients with lesions"):
        fitted(cases[:5], tmp_path, pointwise_model(), {})
    with pytest.raises(InputError, match="has no mask"):
        fitted([*cases, replace(cases[0], label=None)], tmp_path, pointwise_model(), {})
    sitk.WriteImage(sitk.ReadImage(cases[0].label)[1:], cases[0].label)
    with pytest.raises(InputError, match="not on the grid"):
        fitted(cases, tmp_path, pointwise_model(), {})


def test_two_ranks_write_what_one_does(cases, tmp_path):
    model = write_v2(tmp_path / "model", spacing=(4, 4, 4), mirror_axes=(2,))
    views = tmp_path / "views.json"
    views.write_text(json.dumps([LOUDER.model_dump()]))
    fit(tmp_path / "data", tmp_path / "one/coeffs.json", model=str(model), views=views, device="cpu")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    options = ["-o", tmp_path / "two/coeffs.json", "--model", model, "--views", views, "--device", "cpu"]
    subprocess.run(
        [*torchrun, "--nproc-per-node=2", "-m", "tta.cli", "fit", tmp_path / "data", *options], check=True
    )
    one, two = (read_coefficient_file(tmp_path / name / "coeffs.json") for name in ("one", "two"))
    assert one.default == two.default
    assert two.sets["fitted"].weights() == pytest.approx(one.sets["fitted"].weights(), abs=1e-3)
    assert two.record["data"]["cases"] == 8


@given(st.lists(st.floats(-0.3, 0.3), min_size=1, max_size=24), st.integers(1, 24))
def test_a_view_that_helps_more_never_gets_less_weight(gains, limit):
    gains = np.array(gains)
    weights = from_gains(gains, limit)
    assert weights.sum() == pytest.approx(1)
    assert (weights > 0).sum() <= limit
    assert (weights[:, None] >= weights)[gains[:, None] > gains].all()


@given(st.lists(st.sampled_from("abcdefghijk"), min_size=1))
def test_a_patients_studies_share_a_fold(patients):
    folds = split(np.array(patients), np.arange(len(patients)) % 2 == 0, 5)
    assert len(set(zip(patients, folds, strict=True))) == len(set(patients))
    assert len(set(folds)) == min(5, len(set(patients)))


@given(st.integers(0, 99), st.sampled_from([0, 0.003, 0.05, 0.15]))
def test_islands_keep_the_components(seed, density):
    random = np.random.default_rng(seed)
    candidates = random.random((20, 30, 25)) < density
    marked = candidates & (random.random(candidates.shape) < 0.8)
    ours = Islands.of(np.flatnonzero(candidates), candidates.shape).label(marked[candidates])
    theirs = components(marked)[0][candidates]
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))
