"""Each kind of input through the command line, the entry point and, when an image is named, the container."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import user_inputs
from tiny_models import dice

from tta import Segmenter, challenge, cli
from tta.scan.grid import same_grid
from tta.scan.images import checked_volume, images_in, read_image

PLATFORM_FLAGS = "--rm --network=none --cap-drop=ALL --security-opt=no-new-privileges --shm-size=128m"


def in_this_process(main, words, monkeypatch):
    """The refusal, if there is one."""
    monkeypatch.setattr(sys, "argv", ["program", *map(str, words)])
    try:
        main()
    except SystemExit as ended:
        return ended.code or None
    return None


def command_line(root, ct, pet, monkeypatch):
    words = ["segment", "--ct", ct, "--pet", pet, "-o", masks_in(root)[0], "--coeffs=none"]
    return in_this_process(cli.main, words, monkeypatch)


def entry_point(root, ct, pet, monkeypatch):
    words = [f"--{name}={root / name}" for name in ("input", "output", "uploaded")]
    return in_this_process(lambda: challenge.main(time.monotonic()), words, monkeypatch)


def container(root, ct, pet, monkeypatch):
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
def run(request, tmp_path, monkeypatch):
    """Write the input and segment it, over an earlier run's mask. Gives the PET's path and any refusal."""
    stale = Path(tmp_path, "output", challenge.AUTOMATED_FOLDER, "ct.mha")
    stale.parent.mkdir(parents=True)
    stale.write_text("an earlier mask")
    (tmp_path / "uploaded").mkdir()
    (tmp_path / "uploaded/coeffs.json").write_text('{"version": 1, "default": "none"}')

    def segment(write):
        ct, pet = write(tmp_path / "input")
        return pet, request.param(tmp_path, ct, pet, monkeypatch)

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


@pytest.mark.parametrize("kind", user_inputs.REFUSED)
def test_refused_in_one_line_with_no_mask_left(run, kind, tmp_path):
    write, cause = user_inputs.REFUSED[kind]
    _, refusal = run(write)
    assert re.fullmatch(f"error: .*({cause}).*", refusal)
    assert "/images/" in refusal
    assert masks_in(tmp_path) == []
