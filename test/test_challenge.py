import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import SimpleITK as sitk
from check_output import check
from tiny_models import tiny_scan, write_v2

from tta import challenge
from tta.cli.options import spread_lists

TEST = Path(__file__).parent


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the entry point on a tiny case, with a tiny uploaded model."""
    for name, image in zip(("ct/a.b.mha", "pet/other.MHA"), tiny_scan(), strict=True):
        path = tmp_path / "input/images" / name
        path.parent.mkdir(parents=True)
        sitk.WriteImage(image, path.with_suffix(".mha"))
        path.with_suffix(".mha").rename(path)
        path.with_name(f"._{path.name}").write_text("macOS")
    write_v2(tmp_path / "uploaded/nested", channels=("CT", "PET", "FG", "BG"))
    monkeypatch.setattr(
        sys, "argv", ["process.py", *(f"--{n}={tmp_path / n}" for n in ("input", "output", "uploaded"))]
    )

    def written():
        challenge.main(time.monotonic())
        return {str(path.relative_to(tmp_path / "output")) for path in (tmp_path / "output").rglob("*.*")}

    return written


def test_phantom_as_the_platform_runs_it_without_heavy_imports(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "process.py",
        "--input",
        TEST / "input",
        "--output",
        tmp_path,
    ]
    lines = subprocess.run(
        command, cwd=TEST.parent, capture_output=True, text=True, check=True
    ).stderr.splitlines()
    check(tmp_path, TEST / "expected_output")
    assert [line for line in lines if not line.startswith("import time:")] == []
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "torch" in imported
    assert not imported & {"tta.offline", "monai", "matplotlib", "pydicom", "pandas", "timm", "scipy.ndimage"}


def test_clicks_file_selects_the_edition_and_earlier_results_go(run, tmp_path):
    assert run() == {f"{challenge.AUTOMATED_FOLDER}/a.b.mha", "data-centric-model.json", "results.json"}
    points = [{"point": [3, 4.0, 5], "name": "tumor"}, {"point": [-1, 0, 0], "name": "background"}]
    for given in [], points:
        clicks = {"version": {"major": 1, "minor": 0}, "type": "Multiple points", "points": given}
        (tmp_path / "input/lesion-clicks.json").write_text(json.dumps(clicks))
        assert run() == {f"{challenge.INTERACTIVE_FOLDER}/a.b.mha", "results.json"}
    assert json.loads((tmp_path / "output/results.json").read_text()) == [
        {
            "inputs": [{"type": "metaio_image", "filename": name} for name in ("a.b.mha", "other.MHA")],
            "outputs": [{"type": "metaio_image", "filename": "a.b.mha"}],
            "error_messages": [],
        }
    ]


def test_uploaded_model_and_coefficients_are_used_and_logged_to_standard_output(run, tmp_path, capfd):
    (tmp_path / "uploaded/coeffs.json").write_text('{"version": 1, "default": "none"}')
    run()
    output, errors = capfd.readouterr()
    assert "folds: 0) with the 'none' coefficients" in output
    assert errors == ""


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda root: shutil.rmtree(root / "input/images/pet"),
            "images/pet must hold exactly one image.*nothing",
        ),
        (lambda root: (root / "input/images/ct/b.nii").touch(), "holds a.b.mha, b.nii"),
        (lambda root: (root / "input/lesion-clicks.json").write_text("{}"), "points: Field required"),
        (lambda root: (root / "uploaded/nested/plans.json").unlink(), "no nnU-Net model"),
    ],
)
def test_refusal_is_one_message_and_leaves_no_result(run, tmp_path, damage, message):
    run()
    damage(tmp_path)
    with pytest.raises(SystemExit, match=message):
        run()
    assert list((tmp_path / "output").rglob("*.*")) == []


def test_an_upload_that_may_not_be_read_is_not_passed_over(run, monkeypatch):
    def listing(folder, scandir=os.scandir):  # permissions do not bind root
        if str(folder).endswith("uploaded"):
            raise PermissionError(13, "Permission denied", folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", listing)
    with pytest.raises(SystemExit, match="uploaded may not be read"):
        run()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--folds 0 1 data", "--folds=0 --folds=1 data"),
        ("--folds=0,all -o 3", "--folds=0 --folds=all -o 3"),
        ("--channels pet,ct 7", "--channels=pet --channels=ct 7"),
        ("--folds", "--folds"),
    ],
)
def test_list_options(typed, meant):
    assert spread_lists(typed.split()) == meant.split()
