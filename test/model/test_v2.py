import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy.ndimage import gaussian_filter
from tiny_models import dice, stock_v2, tiny_plans, tiny_scan, write_v2

from tta import Segmenter
from tta.errors import ModelError
from tta.model.loading import load_model
from tta.model.sidecar import Sidecar
from tta.scan.clicks import Clicks
from tta.scan.pair import Scan

CHECKPOINT = "fold_0/checkpoint_final.pth"


def edit_checkpoint(folder, change, name=CHECKPOINT):
    checkpoint = torch.load(folder / name, weights_only=False)
    change(checkpoint)
    torch.save(checkpoint, folder / name)


def edit_plans(folder, change):
    plans = json.loads((folder / "plans.json").read_text())
    change(plans["configurations"])
    (folder / "plans.json").write_text(json.dumps(plans))


def assert_agrees_with_stock(folder, order, *, tumour=1, scan=None, sigmoid=False, **options):
    ct, pet = scan or tiny_scan(spacing=(3.4, 3.3, 3.3))
    images = [{"ct": ct, "pet": pet}.get(name, pet * 0) for name in order]
    labels, probabilities = stock_v2(folder, images, mirror=False)
    result = Segmenter(folder, "none", exact=True, device="cpu", **options).predict(Scan(ct, pet), maps=True)

    if sigmoid:
        expected = probabilities[-1]
    else:
        expected = probabilities[tumour] / (
            probabilities[tumour] + np.delete(probabilities, tumour, 0).max(0)
        )
    mask, probability = (sitk.GetArrayFromImage(image) for image in (result.mask, result.probability))

    # Stock sums logits in float16, in which its Gaussian weights underflow at the corners of the scan.
    inner = np.s_[3:-3, 3:-3, 3:-3]
    assert 0.01 < (labels[inner] == tumour).mean() < 0.99
    assert dice(mask[inner], labels[inner] == tumour) >= 0.998
    np.testing.assert_allclose(probability[inner], expected[inner], atol=2e-3)


@pytest.mark.parametrize(
    "model",
    [
        pytest.param({"residual": True, "folds": "01234"}, id="five residual folds"),
        pytest.param({"channels": ("PET", "CT"), "transpose": (1, 2, 0)}, id="PET first, transposed"),
        pytest.param({"channels": ("PET",), "folds": ("all",)}, id="PET only"),
        pytest.param({"schemes": ("RescaleTo01Normalization", "NoNormalization")}, id="other schemes"),
    ],
)
def test_variants_agree_with_stock(tmp_path, model):
    order = [name.lower() for name in model.get("channels", ("CT", "PET"))]
    assert_agrees_with_stock(write_v2(tmp_path, **model), order)


def test_masked_normalisation_agrees_with_stock(tmp_path):
    ct, pet = tiny_scan(spacing=(3.4, 3.3, 3.3))
    for image in (ct, pet):
        image[:9, :12, :] = 0
    assert_agrees_with_stock(write_v2(tmp_path, masked=True), ["ct", "pet"], scan=(ct, pet))


def test_tumour_among_organs_agrees_with_stock(tmp_path):
    labels = {"background": 0, "liver": 1, "Tumor": 2, "brain": 3, "ignore": 4}
    assert_agrees_with_stock(write_v2(tmp_path, labels=labels), ["ct", "pet"], tumour=2)


def test_a_tumour_region_agrees_with_stock(tmp_path):
    labels = {"background": 0, "liver": [1, 2], "lesion": 2}
    write_v2(tmp_path, labels=labels, regions_class_order=[1, 2])
    assert_agrees_with_stock(tmp_path, ["ct", "pet"], tumour=2, sigmoid=True)


def test_a_region_that_overwrites_the_tumour_is_refused(tmp_path):
    write_v2(tmp_path, labels={"background": 0, "tumour": [1, 2], "necrosis": 2}, regions_class_order=[1, 2])
    with pytest.raises(ModelError, match="region-based"):
        load_model(tmp_path)


def test_the_batch_norm_trainer_agrees_with_stock(tmp_path):
    architecture = tiny_plans()["configurations"]["3d_fullres"]["architecture"]
    architecture["arch_kwargs"]["norm_op"] = "torch.nn.BatchNorm3d"
    write_v2(tmp_path, architecture=architecture)
    edit_checkpoint(tmp_path, lambda checkpoint: checkpoint.update(trainer_name="nnUNetTrainerBN"))
    assert_agrees_with_stock(tmp_path, ["ct", "pet"])


def test_inherited_configurations_agree_with_stock(tmp_path):
    write_v2(tmp_path, configuration="child")
    parent = {"inherits_from": "3d_fullres", "spacing": [5, 5, 5], "patch_size": [8, 8, 8]}
    child = {"inherits_from": "parent", "patch_size": [16, 16, 16]}
    edit_plans(tmp_path, lambda configurations: configurations.update(parent=parent, child=child))
    assert load_model(tmp_path).recipe.patch == (16, 16, 16)
    assert_agrees_with_stock(tmp_path, ["ct", "pet"])


@pytest.mark.filterwarnings("ignore:Detected old nnU-Net plans")
@pytest.mark.parametrize(
    ("name", "order", "sigma"),
    [
        ("autopet3-winner", "ct,pet", 0),
        ("both-channels-named-ct", "ct,pet", 0),
        ("autopet4-baseline", "ct,pet,tumour-clicks,background-clicks", 3),
        ("autopet5-baseline", "ct,pet,tumour-clicks,background-clicks", 0),
        ("pet-first", "pet,ct", 0),
    ],
)
def test_published_plans_agree_with_stock(tmp_path, real_data, name, order, sigma):
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    source = real_data / "plans" / name
    plans = json.loads((source / "plans.json").read_text())
    configuration = plans["configurations"]["3d_fullres"]
    configuration["patch_size"] = [32, 64, 32]
    if "architecture" in configuration:
        configuration["architecture"]["arch_kwargs"]["features_per_stage"] = [4, 8, 8, 16, 16, 16]
    else:
        configuration |= {"UNet_base_num_features": 4, "unet_max_num_features": 16}
    dataset = source / "dataset.json"
    names = json.loads(dataset.read_text())["channel_names"].values() if dataset.exists() else ("CT", "CT")
    architecture = PlansManager(plans).get_configuration("3d_fullres").configuration["architecture"]
    inherited = "3d_fullres_bs8" if name == "autopet3-winner" else "3d_fullres"
    write_v2(tmp_path, plans=plans, architecture=architecture, channels=tuple(names), configuration=inherited)
    if dataset.exists():
        shutil.copyfile(dataset, tmp_path / "dataset.json")

    channels = order.split(",") if "PET" not in names else None
    assert load_model(tmp_path, channels=channels).recipe.click_sigma == sigma
    assert_agrees_with_stock(tmp_path, order.split(","), channels=channels)


def test_a_forks_checkpoint_is_the_same_model(tmp_path):
    expected = load_model(write_v2(tmp_path, residual=True)).digest
    dataset = json.loads((tmp_path / "dataset.json").read_text())
    (tmp_path / "dataset.json").unlink()

    def as_lesiontracer(checkpoint):
        checkpoint["network_weights"]["decoder.organ_seg_layers.0.weight"] = torch.ones(11, 8, 1, 1, 1)
        checkpoint["init_args"] |= {
            "dataset_json": dataset,
            "device": torch.device("cuda"),
            "fold": np.int64(0),
        }
        checkpoint["trainer_name"] = "autoPET3_Trainer"
        checkpoint["logging"] = {"dice": [np.float32(0.7), np.float64("nan")], "loss": np.ones((2, 3))}

    edit_checkpoint(tmp_path, as_lesiontracer)
    assert load_model(tmp_path).digest == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("decoder.transpconvs.0.bias"), "missing: decoder.transpconvs.0.bias"),
        (lambda weights: weights.update({"gate.weight": torch.ones(1)}), "surplus: gate.weight"),
        (lambda weights: weights.update({"decoder.seg_layers.1.bias": torch.ones(3)}), "shape: decoder.seg"),
    ],
)
def test_tensors_that_do_not_fit_are_named(tmp_path, change, message):
    edit_checkpoint(write_v2(tmp_path), lambda checkpoint: change(checkpoint["network_weights"]))
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"patch_size": [16, 16]}, "2D configuration 3d_fullres"),
        ({"previous_stage": "3d_lowres"}, "cascade configuration 3d_fullres"),
        ({"resampling_fn_data": "resample_torch_fornnunet"}, "resample_torch_fornnunet"),
        ({"resampling_fn_probabilities": "no_resampling_hack"}, "no_resampling_hack"),
        ({"resampling_fn_data_kwargs": {"order": 5}}, "resampling_fn_data_kwargs.order"),
        ({"preprocessor_name": "MyPreprocessor"}, "MyPreprocessor"),
        ({"normalization_schemes": ["CTNormalization", "RGBTo01Normalization"]}, "RGBTo01Normalization"),
        ({"normalization_schemes": ["CTNormalization"]}, "2 channels"),
        ({"inherits_from": "3d_fullres"}, "inherits from itself"),
        ({"inherits_from": "gone"}, "gone is not there"),
        ({"patch_size": [15, 16, 16]}, "no multiple"),
        ({"patch_size": [4096, 4096, 4096]}, "patch_size"),
        ({"spacing": [0, 1, 1]}, "spacing"),
    ],
)
def test_plans_that_we_cannot_follow_are_refused_by_name(tmp_path, settings, named):
    edit_plans(write_v2(tmp_path), lambda configurations: configurations["3d_fullres"].update(settings))
    with pytest.raises(ModelError, match=named) as refusal:
        load_model(tmp_path)
    assert "plans.json" in str(refusal.value)


@pytest.mark.parametrize("key", ["network_class_name", "conv_op", "norm_op", "dropout_op", "nonlin"])
def test_plans_cannot_import_code(tmp_path, monkeypatch, key):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    plans = tiny_plans()
    architecture = plans["configurations"]["3d_fullres"]["architecture"]
    holder = architecture if key in architecture else architecture["arch_kwargs"]
    holder[key] = f"planted.{(holder[key] or 'Dropout3d').rpartition('.')[2]}"
    (write_v2(tmp_path) / "plans.json").write_text(json.dumps(plans))

    with pytest.raises(ModelError, match=key):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("axes", "allowed"), [((0, 1), (0, 1)), (None, ())])
def test_mirroring_follows_the_checkpoint(tmp_path, axes, allowed):
    assert load_model(write_v2(tmp_path, mirror_axes=axes)).recipe.mirror_axes == allowed


def test_folds_of_different_trainings_are_refused(tmp_path):
    write_v2(tmp_path, folds=("1",), mirror_axes=None)
    with pytest.raises(ModelError, match="--folds"):
        load_model(write_v2(tmp_path, folds=("0",)))


def test_the_digest_follows_what_the_model_computes(tmp_path):
    folder = write_v2(tmp_path / "first", folds="01")
    moved = shutil.copytree(folder, tmp_path / "elsewhere/second")
    Sidecar(name="renamed", orientation="LPS", licence="MIT").write(moved)
    assert load_model(moved, folds=["1", "0"]).digest == load_model(folder).digest

    others = [
        load_model(folder),
        load_model(folder, folds=["0"]),
        load_model(folder, folds=["1"]),
        load_model(folder, orientation="LAS"),
        load_model(folder, channels=["pet", "ct"]),
        load_model(write_v2(tmp_path / "finer", folds="01", spacing=(2, 2, 2))),
    ]
    assert len({model.digest for model in others}) == len(others)


def test_the_bundled_model_loads_without_the_slow_libraries():
    slow = {"timm", "torchvision", "scipy", "pandas", "sympy", "monai", "requests", "nnunet"}
    script = "import sys, tta.model.loading as m; print(m.load_model().recipe.orientation, *sys.modules)"
    orientation, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert orientation == "LPS"
    assert not slow & set(modules)


@pytest.mark.parametrize("sigma", [0, 3])
def test_a_model_with_clicks_agrees_with_stock_on_the_baselines_click_maps(tmp_path, sigma):
    write_v2(tmp_path, channels=("CT", "PET", "FG", "BG"))
    Sidecar(orientation="LPS", click_sigma=sigma).write(tmp_path)
    ct, pet = tiny_scan(spacing=(3.4, 3.3, 3.3))
    clicks, images = Clicks(tumour=((5, 20, 11), (24, 1, 3)), background=((13, 9, 17),)), [ct, pet]
    for points in clicks.tumour, clicks.background:
        impulses = pet * 0
        for point in points:
            impulses[point] = 1
        images.append(sitk.GetImageFromArray(gaussian_filter(sitk.GetArrayFromImage(impulses), sigma)))

    expected = stock_v2(tmp_path, images, mirror=False)[1][1]
    segmenter = Segmenter(tmp_path, "none", exact=True, device="cpu")
    clicked, unclicked = (
        sitk.GetArrayFromImage(segmenter.predict(Scan(ct, pet), given, maps=True).probability)
        for given in (clicks, None)
    )
    assert np.quantile(abs(clicked - expected), 0.99) < 0.01 < np.quantile(abs(unclicked - expected), 0.9)


def test_a_recorded_doubt_replaces_the_default_and_leaves_the_digest(tmp_path):
    unrecorded = load_model(write_v2(tmp_path))
    Sidecar(orientation="LPS", doubt_log_odds=5).write(tmp_path)
    recorded = load_model(tmp_path)
    assert (unrecorded.doubt_log_odds, recorded.doubt_log_odds, load_model().doubt_log_odds) == (8, 5, 4)
    assert recorded.digest == unrecorded.digest
