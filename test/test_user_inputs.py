"""Each kind of input through the command line, the entry point and, when an image is named, the container."""

import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
import user_inputs
from bad_models import BAD_MODELS, edit_weights
from dicom_files import write_study
from programs import autopet_tta, refusal_of
from tiny_models import dice, tiny_scan, write_v2

from tta import Segmenter, challenge
from tta.model.folder import holds_model
from tta.scan.grid import same_grid
from tta.scan.images import checked_volume, images_in, read_image

PLATFORM_FLAGS = "--rm --network=none --cap-drop=ALL --security-opt=no-new-privileges --shm-size=128m"


def command_line(root, ct, pet):
    model = ["--model", root / "uploaded"] if holds_model(root / "uploaded") else []
    return autopet_tta("segment", "--ct", ct, "--pet", pet, "-o", masks_in(root)[0], "--coeffs=none", *model)


def entry_point(root, ct, pet):
    words = [f"--{name}={root / name}" for name in ("input", "output", "uploaded")]
    return refusal_of(lambda: challenge.main(time.monotonic()), words)


def container(root, ct, pet):
    for folder in (root / "output").glob("**"):
        folder.chmod(0o777)
    mounts = {"input": "/input:ro", "output": "/output", "uploaded": "/opt/ml/model:ro"}
    volumes = [f"--volume={root / name}:{place}" for name, place in mounts.items()]
    command = ["docker", "run", *PLATFORM_FLAGS.split(), *volumes, os.environ["AUTOPET_TTA_TEST_IMAGE"]]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert bool(ended.returncode) == bool(ended.stderr)
    return ended.stderr.strip() or None


def masks_in(root):
    return images_in(root / "output" / challenge.AUTOMATED_FOLDER)


needs_image = pytest.mark.skipif("AUTOPET_TTA_TEST_IMAGE" not in os.environ, reason="no image is named")


@pytest.fixture(params=[command_line, entry_point, pytest.param(container, marks=needs_image)])
def run(request, tmp_path):
    """Write the input and segment it, over an earlier run's mask. Gives the PET's path and any refusal."""
    stale = Path(tmp_path, "output", challenge.AUTOMATED_FOLDER, "ct.mha")
    stale.parent.mkdir(parents=True)
    stale.write_text("an earlier mask")
    (tmp_path / "uploaded").mkdir()
    (tmp_path / "uploaded/coeffs.json").write_text('{"version": 1, "default": "none"}')

    def segment(write):
        ct, pet = write(tmp_path / "input")
        return pet, request.param(tmp_path, ct, pet)

    return segment


@pytest.fixture(scope="module")
def clean_mask():
    mask = sitk.GetArrayFromImage(Segmenter(coeffs="none").segment(user_inputs.CT, user_inputs.PET).mask)
    assert mask.sum() > 200
    return mask


@pytest.mark.parametrize("kind", [*user_inputs.SAME_MASK, *user_inputs.SOME_MASK])
def test_accepted(run, kind, clean_mask, tmp_path):
    pet, refusal = run((user_inputs.SAME_MASK | user_inputs.SOME_MASK)[kind])
    assert refusal is None
    (mask,) = map(read_image, masks_in(tmp_path))
    assert same_grid(mask, checked_volume(read_image(pet), "pet"))
    marked = sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "LPS"))
    assert set(np.unique(marked)) <= {0, 1}
    if kind in user_inputs.SAME_MASK:
        assert dice(marked, clean_mask) > 0.995
    if kind == "no lesion":
        assert not marked.any()


@pytest.mark.parametrize("kind", user_inputs.REFUSED)
def test_refused_in_one_line_with_no_mask_left(run, kind, tmp_path):
    write, cause = user_inputs.REFUSED[kind]
    _, refusal = run(write)
    assert re.fullmatch(f"error: .*({cause}).*", refusal)
    assert "/images/" in refusal
    assert masks_in(tmp_path) == []


@pytest.mark.parametrize("kind", BAD_MODELS)
def test_a_bad_model_is_refused_and_nothing_of_it_runs(run, kind, tmp_path):
    write, cause = BAD_MODELS[kind]
    write(tmp_path / "uploaded")
    _, refusal = run(user_inputs.save)
    assert re.fullmatch(f"error: .*(uploaded|/opt/ml/model).*{cause}.*", refusal)
    assert masks_in(tmp_path) == []
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("run", [command_line, entry_point], indirect=True)
def test_overflow_in_half_precision_gives_the_mask_of_float32(run, tmp_path, monkeypatch):
    ct, pet = tiny_scan(shape=(14, 22, 16))
    model = write_v2(tmp_path / "uploaded")
    expected = sitk.GetArrayFromImage(Segmenter(model, "none", exact=True).segment(ct, pet).mask)
    edit_weights(model, lambda tensor: tensor * 2**20)
    monkeypatch.setattr("tta.engine.ensemble.fast_dtype", lambda device: torch.float16)
    assert run(lambda root: user_inputs.save(root, ct, pet))[1] is None
    assert 0 < expected.mean() < 1
    assert dice(sitk.GetArrayFromImage(read_image(*masks_in(tmp_path))), expected) > 0.999


@pytest.mark.parametrize("run", [entry_point, pytest.param(container, marks=needs_image)], indirect=True)
def test_the_platform_sends_dicom_to_the_command_line(run, tmp_path):
    def write(root):
        study = write_study(root / "images", *tiny_scan(shape=(14, 22, 16)))
        return [(study / name).rename(study / name.lower()) for name in ("CT", "PET")]

    assert re.fullmatch(
        r"error: .*/images/ct must hold.* and 9 more\..*autopet-tta segment`\.", run(write)[1]
    )
    assert masks_in(tmp_path) == []
