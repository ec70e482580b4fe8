"""Each interface gives on a GPU what it gives on the CPU. Without a real GPU, a pretended one runs them."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from pretend_gpu import pretend_gpu
from stand_ins import write_dataset
from tiny_models import dice, tiny_scan, write_v2
from tiny_v1 import write_v1

from tta import Segmenter
from tta.cli import app
from tta.model.loading import load_model
from tta.offline.fit.candidates import CANDIDATES
from tta.scan.clicks import Clicks
from tta.views.coefficients import Coefficients

voxels = sitk.GetArrayFromImage
gpu = nullcontext if torch.cuda.is_available() else pretend_gpu


def on_both(work):
    """What `work(device)` gives on the CPU and on the GPU."""
    on_cpu = work("cpu")
    with gpu():
        return on_cpu, work("cuda")


def run(*words):
    app(list(map(str, words)), standalone_mode=False)


@pytest.mark.parametrize("misuse", [lambda x: x + torch.ones(2), lambda x: x[1:].numpy(), np.asarray])
def test_the_gpu_keeps_its_tensors_from_the_host(misuse):
    with gpu():
        x = torch.ones(2).to("cuda") * torch.tensor(2)
        assert x.cpu().numpy().tolist() == [2, 2]
        with pytest.raises((RuntimeError, TypeError), match=r"same device|convert"):
            misuse(x)


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: write_v2(folder, channels=("CT", "PET", "FG", "BG"), folds="01", transpose=(2, 0, 1)),
        lambda folder: write_v2(folder, labels={"background": 0, "tumor": 1, "liver": 2}),
        write_v1,
    ],
    ids=["clicks", "classes", "v1"],
)
def test_segmenting_with_every_view(write, tmp_path):
    model, scan = load_model(write(tmp_path)), tiny_scan(margin=2)
    every = Coefficients.of(dict.fromkeys(CANDIDATES, 1), min_agreement=0.3, model=model.digest)
    clicks = Clicks(tumour=((12, 14, 10),), background=((5, 6, 7),))
    cpu, cuda = on_both(
        lambda device: Segmenter(model, every, device=device).segment(*scan, clicks=clicks, maps=True)
    )
    assert dice(voxels(cpu.mask), voxels(cuda.mask)) > 0.95
    assert abs(voxels(cpu.probability) - voxels(cuda.probability)).mean() < 0.01
    assert abs(voxels(cpu.votes) - voxels(cuda.votes)).mean() < 0.01


def test_a_batch_with_reports(tmp_path):
    cases, model = write_dataset(tmp_path / "cases", "ab"), write_v2(tmp_path / "model")

    def masks(device):
        run("batch", cases, "-o", tmp_path / device, "--model", model, "--report", "--device", device)
        return [voxels(sitk.ReadImage(path)) for path in sorted((tmp_path / device).glob("*.nii.gz"))]

    cpu, cuda = (np.concatenate(each, None) for each in on_both(masks))
    assert cpu.any()
    assert dice(cpu, cuda) > 0.98


def test_fitting(tmp_path):
    cases, model = write_dataset(tmp_path / "cases"), write_v2(tmp_path / "model")

    def dice_by_set(device):
        output = tmp_path / device / "coeffs.json"
        run(
            "fit", cases, "-o", output, "--model", model, "--max-views", 2, "--confirm", 1, "--device", device
        )
        scores = json.loads(output.read_text())["record"]["out_of_fold"]
        return [scores[name]["dice"]["mean"] for name in ("none", "mirror")]

    cpu, cuda = on_both(dice_by_set)
    assert cuda == pytest.approx(cpu, rel=0.1)


@pytest.mark.parametrize("kind", ["nnunet", "unet"])
def test_training(heads, tmp_path, kind):
    def losses(device):
        size = ["--patch", 32, "--width", 4, "--spacing", 10, 10, 10, "--validation-patches", 2]
        run(
            "train",
            kind,
            heads,
            "-o",
            tmp_path / device,
            *size,
            "--iterations",
            4,
            "--mine-every",
            2,
            "--device",
            device,
        )
        return np.genfromtxt(tmp_path / device / "training/history.csv", delimiter=",", skip_header=1)[1:3]

    cpu, cuda = on_both(losses)
    assert cuda == pytest.approx(cpu, rel=0.1)
