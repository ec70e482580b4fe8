import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from tta import Segmenter
from tta.cli import app
from tta.errors import InputError
from tta.model.loading import load_model
from tta.offline.simulate.dataset import simulate_dataset
from tta.offline.train import batches
from tta.offline.train.cache import Cache
from tta.offline.train.loop import Loop
from tta.offline.train.patches import plain_patch
from tta.offline.train.settings import Augmentation, Settings
from tta.scan.datasets import find_cases

TINY = ["--patch", 32, "--width", 4, "--spacing", 10, 10, 10, "--validation-patches", 2, "--device", "cpu"]


def words(kind, dataset, output, *options):
    return list(map(str, ["train", kind, dataset, "-o", output, *TINY, *options]))


def train(*arguments):
    app(words(*arguments), standalone_mode=False)


def last_weights(folder):
    return torch.cat(
        [each.flatten() for each in torch.load(folder / "training/last.pth")["network"].values()]
    )


def history(folder):
    return np.genfromtxt(folder / "training/history.csv", delimiter=",", names=True, ndmin=1)


def test_a_proxy_learns_and_then_segments_through_the_engine(heads, tmp_path):
    case = max(find_cases(heads), key=lambda case: sitk.GetArrayFromImage(sitk.ReadImage(case.label)).sum())
    for twin in "ab":
        shutil.copytree(case.pet.parent, tmp_path / "twins" / twin)
    options = ["--iterations", 120, "--validate-every", 60, "--learning-rate", 0.01, "--decay", "--batch", 1]
    train("unet", tmp_path / "twins", tmp_path / "unet", *options)

    mask = Segmenter(tmp_path / "unet", "none").segment(case.ct, case.pet).mask
    marked, label = (sitk.GetArrayFromImage(image) for image in (mask, sitk.ReadImage(case.label)))
    assert 2 * (marked & label).sum() / (marked.sum() + label.sum()) > 0.6
    assert history(tmp_path / "unet")["iteration"].tolist() == [60, 120]
    assert {path.name for path in (tmp_path / "unet/training").iterdir()} == {
        "history.csv",
        "last.pth",
        "loss.png",
        "split.json",
    }


def test_swin_unetr_trains_and_loads(heads, tmp_path):
    size = ["--patch", 64, "--width", 12, "--window", 2, "--validation-patches", 1]
    train("swin", heads, tmp_path, *size, "--iterations", 1, "--batch", 1)
    model = load_model(tmp_path)
    assert type(model.networks[0]).__name__ == "SwinUNETR"
    assert model.recipe.patch == (64, 64, 64)


@pytest.mark.parametrize("mining", [[], ["--mine-every", 2], ["--mine-every", 3]])
def test_a_killed_run_resumes_to_the_same_weights(heads, tmp_path, monkeypatch, mining):
    options = ["--iterations", 6, "--validate-every", 3, "--decay", *mining]
    train("unet", heads, tmp_path / "whole", *options)
    step, steps = Loop._step, []

    def dying_step(*arguments):
        steps.append(None)
        return sys.exit(143) if len(steps) == 5 else step(*arguments)

    monkeypatch.setattr(Loop, "_step", dying_step)
    with pytest.raises(SystemExit):
        train("unet", heads, tmp_path / "killed", *options)
    with pytest.raises(InputError, match="other settings"):
        train("unet", heads, tmp_path / "killed", *options, "--seed", 1)
    train("unet", heads, tmp_path / "killed", *options)
    assert len(steps) == 5 + 3
    assert torch.equal(last_weights(tmp_path / "killed"), last_weights(tmp_path / "whole"))


def test_the_proxy_is_the_best_checkpoint_and_not_the_last(heads, tmp_path, monkeypatch):
    losses = iter([0.5, 0.3, 0.4, 0.5, 0.3])
    monkeypatch.setattr(Loop, "_validate", lambda _: (next(losses), 0.0))
    for iterations in (3, 2):
        train("unet", heads, tmp_path / str(iterations), "--iterations", iterations, "--validate-every", 1)
    assert load_model(tmp_path / "3").digest == load_model(tmp_path / "2").digest


def test_two_processes_train_as_one(heads, tmp_path, monkeypatch, request):
    # Threads change the order of sums, and Adam's first steps magnify that, so every process gets one.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    options = ["--iterations", 4, "--no-mixed-precision", "--mine-every", 4]
    train("nnunet", heads, tmp_path / "one", *options)
    train("nnunet", heads, tmp_path / "half", *options, "--batch", 1)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command = [*torchrun, "--local-addr=127.0.0.1", "-m", "tta.cli"]
    subprocess.run([*command, *words("nnunet", heads, tmp_path / "two", *options)], check=True, timeout=180)

    one, two, half = (last_weights(tmp_path / name) for name in ("one", "two", "half"))
    assert (one - two).norm() < 0.1 * (one - half).norm()
    for column in ("training_loss", "validation_loss"):
        assert history(tmp_path / "two")[column] == pytest.approx(history(tmp_path / "one")[column], rel=1e-3)


def test_simulated_bodies_are_mixed_in_and_test_cases_are_never_read(heads, tmp_path, monkeypatch):
    simulate_dataset(tmp_path / "bodies", count=1, seed=9, spacing=(12, 12, 12))
    load, names = Cache.load, []
    monkeypatch.setattr(Cache, "load", lambda cache, case: names.append(case.name) or load(cache, case))
    mixing = ["--simulated", tmp_path / "bodies", "--simulated-share", 0.75]
    train("unet", heads, tmp_path / "unet", *mixing, "--iterations", 20)

    split = json.loads((tmp_path / "unet/training/split.json").read_text())
    assert len(split["test"]) == 1
    assert set(names) == {*split["train"], *split["validation"]}
    assert 24 <= names.count("body-9-0000") <= 37


def test_early_patches_are_smaller_and_more_and_belong_to_the_run(heads, tmp_path, monkeypatch):
    step, shapes = Loop._step, []
    monkeypatch.setattr(Loop, "_step", lambda *given: shapes.append(given[2].shape) or step(*given))
    options = ["--patch", 48, "--batch", 1, "--iterations", 5]
    train("nnunet", heads, tmp_path, *options, "--early-patch", 32)
    assert shapes == [(3, 3, 32, 32, 32)] * 4 + [(1, 3, 48, 48, 48)]
    assert load_model(tmp_path).recipe.patch == (48, 48, 48)
    with pytest.raises(InputError, match="other settings"):
        train("nnunet", heads, tmp_path, *options)


def test_half_the_patches_follow_the_mistakes_that_were_mined_last(heads, tmp_path, monkeypatch):
    step, steps, foci = Loop._step, [], []
    monkeypatch.setattr(Loop, "_step", lambda *given: steps.append(None) or step(*given))
    monkeypatch.setattr(batches, "find_mistakes", lambda *_: np.array([[1, len(steps), 0, 0]]))
    monkeypatch.setitem(
        batches._AUGMENTED,
        Augmentation.PAPER,
        lambda volume, *rest: foci.append((len(steps), volume.focus)) or plain_patch(volume, *rest),
    )
    train("unet", heads, tmp_path, "--iterations", 6, "--batch", 8, "--mine-every", 4)
    mined = [(iteration, focus[0]) for iteration, focus in foci if focus is not None]
    assert set(mined) == {(0, 0), (1, 0), (2, 0), (3, 0), (4, 4), (5, 4)}
    assert 16 <= len(mined) <= 32


def test_the_default_settings_keep_the_identity_that_stored_runs_have():
    assert Settings().identity == (
        "Settings(iterations=30000, batch=2, learning_rate=0.0001, decay=False, weight_decay=1e-05, "
        "augmentation=<Augmentation.PAPER: 'paper'>, simulated_share=0.5, validate_every=500, "
        "validation_patches=100, mixed_precision=True, seed=0)"
    )
    assert Settings(early_patch=48).identity == Settings().identity + " early_patch=48"


def test_a_diverged_run_leaves_no_model(heads, tmp_path, monkeypatch):
    monkeypatch.setattr("tta.offline.train.loop.lesion_loss", lambda margin, _: margin.sum() * torch.nan)
    with pytest.raises(InputError, match="diverged"):
        train("unet", heads, tmp_path, "--iterations", 1)
    assert not list(tmp_path.rglob("*.pth"))


def test_a_folder_in_use_is_left_alone(heads, tmp_path):
    (tmp_path / "weights.pth").write_text("precious")
    with pytest.raises(InputError, match="not empty"):
        train("unet", heads, tmp_path)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("unet", ["--patch", 40], "multiple of 16"),
        ("nnunet", ["--patch", 40], "multiple of 16"),
        ("nnunet", ["--patch", 64, "--early-patch", 40], "multiple of 16"),
        ("nnunet", ["--early-patch", 32], "smaller than its patch"),
        ("unet", ["--patch", 64, "--early-patch", 32], "for a new nnunet"),
        ("swin", ["--patch", 64], "multiple of 12"),
        ("nnunet", ["--start-from", "anything"], "fixes --patch"),
        ("nnunet", ["--muon"], "need a --start-from"),
    ],
)
def test_impossible_options_are_refused(heads, tmp_path, kind, options, message):
    with pytest.raises(InputError, match=message):
        train(kind, heads, tmp_path, *options)
