import errno
import shutil

import pytest
import torch
from tiny_models import as_safetensors, stock_v2, tiny_scan, write_v2
from tiny_v1 import write_v1
from typer.testing import CliRunner

from tta.cli import app
from tta.cli.options import spread_lists
from tta.errors import ModelError
from tta.model.folder import open_folder
from tta.model.loading import load_model
from tta.model.packing import pack_folder


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_a_packed_model_is_lean_settled_and_the_same(tmp_path, caplog):
    source = write_v2(tmp_path / "source", channels=("CT", "CT", "FG", "BG"), folds="012", orientation=None)
    checkpoint = source / "fold_0/checkpoint_final.pth"
    torch.save(torch.load(checkpoint) | {"optimizer_state": torch.ones(10**6)}, checkpoint)
    for name in ("LICENSE", "fold_0/training_log.txt", "dataset_fingerprint.json"):
        (source / name).write_text("text")
    (source / "README").symlink_to(source / "fold_0/training_log.txt")
    channels, packed = "pet,ct,tumour-clicks,background-clicks", tmp_path / "packed"
    expected = load_model(source, folds=["0", "2"], channels=channels.split(","))

    command = ["models", "pack", str(source), "-o", str(packed), "--folds", "0", "2", "--channels", channels]
    output = CliRunner().invoke(app, spread_lists(command), catch_exceptions=False).output
    assert f"Packed source (folds 0 2; channels {channels}; LAS; digest {expected.digest[:12]})" in output
    assert files_in(packed) == {
        "LICENSE",
        "autopet-tta.json",
        "dataset.json",
        "plans.json",
        "fold_0/checkpoint_final.pth",
        "fold_2/checkpoint_final.pth",
    }
    assert (packed / "fold_0/checkpoint_final.pth").stat().st_size < 10**6

    caplog.clear()
    model = load_model(packed)
    assert (model.name, model.digest) == ("source", expected.digest)
    assert not caplog.records


def test_stock_runs_a_packed_model(tmp_path):
    source = write_v2(tmp_path / "source", folds="01")
    large = as_safetensors(source, 1, optimizer_state=torch.ones(10**6))
    pack_folder(open_folder(source), tmp_path / "packed")
    assert (tmp_path / "packed" / large.relative_to(source)).stat().st_size < 10**6
    assert load_model(tmp_path / "packed").digest == load_model(source).digest
    before, after = (
        stock_v2(folder, tiny_scan(), mirror=False)[1] for folder in (source, tmp_path / "packed")
    )
    assert (before == after).all()


def test_a_packed_v1_model_keeps_its_stage_and_postprocessing(tmp_path):
    source = write_v1(tmp_path / "source", stage=0, postprocessing={"for_which_classes": [1]})
    pack_folder(open_folder(source), tmp_path / "packed")
    assert load_model(tmp_path / "packed").digest == load_model(source).digest


def test_packing_overwrites_nothing(tmp_path):
    before = files_in(write_v2(tmp_path, folds="01"))
    with pytest.raises(ModelError, match="already there"):
        pack_folder(open_folder(tmp_path, folds=["0"]), tmp_path)
    assert files_in(tmp_path) == before


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    source = write_v2(tmp_path / "source")
    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(OSError, match="No space"):
        pack_folder(open_folder(source), tmp_path / "packed")
    assert list(tmp_path.iterdir()) == [source]
