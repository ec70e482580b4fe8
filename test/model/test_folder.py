import shutil

import pytest
import torch
from tiny_models import as_safetensors, write_v2

from tta.errors import ModelError
from tta.model.folder import holds_model
from tta.model.loading import load_model
from tta.model.proxy import DESCRIPTION, WEIGHTS, Proxy


def test_a_nested_model_is_found_among_clutter(tmp_path):
    folder = write_v2(tmp_path / "nnUNet_results/Dataset001 été/trainer__plans__3d_fullres [1]")
    shutil.copytree(folder, tmp_path / "__MACOSX/copy")
    (tmp_path / "predictions").mkdir()
    shutil.copy(folder / "plans.json", tmp_path / "predictions")
    assert holds_model(tmp_path)
    assert load_model(tmp_path).digest == load_model(folder).digest


def test_two_models_are_listed_rather_than_chosen_from(tmp_path):
    write_v2(tmp_path / "a")
    write_v2(tmp_path / "deeper/b")
    with pytest.raises(ModelError, match="2 models: a, deeper/b"):
        load_model(tmp_path)


def test_only_a_folder_with_no_sign_of_a_model_holds_none(tmp_path):
    (tmp_path / "coeffs.json").write_text("{}")
    assert not holds_model(tmp_path)
    assert not holds_model(tmp_path / "absent")

    (write_v2(tmp_path) / "plans.json").unlink()
    assert holds_model(tmp_path)
    with pytest.raises(ModelError, match=r"no plans\.json"):
        load_model(tmp_path)


def test_choosing_folds(tmp_path):
    write_v2(tmp_path, folds=("0", "3", "all"))
    assert load_model(tmp_path).folds == ("0", "3")
    assert load_model(tmp_path, folds=["all"]).folds == ("all",)
    assert load_model(tmp_path, folds=[3, "fold_3"]).folds == ("3",)
    with pytest.raises(ModelError, match=r"no trained fold 1\. Choose --folds from: 0 3 all"):
        load_model(tmp_path, folds=["0", "1"])


def test_unfinished_folds_are_never_used_in_silence(tmp_path, caplog):
    write_v2(tmp_path, folds="01")
    (tmp_path / "fold_1/checkpoint_final.pth").rename(tmp_path / "fold_1/checkpoint_best.pth")
    assert load_model(tmp_path).folds == ("0",)
    assert "fold_1 is left out" in caplog.text

    shutil.rmtree(tmp_path / "fold_0")
    assert load_model(tmp_path).folds == ("1",)
    assert "using checkpoint_best.pth" in caplog.text

    shutil.rmtree(tmp_path / "fold_1")
    with pytest.raises(ModelError, match=r"checkpoint_final\.pth"):
        load_model(tmp_path)


@pytest.mark.parametrize("converted", ["012", "0", "1"])
def test_folds_may_be_in_either_format(tmp_path, caplog, converted):
    expected = load_model(write_v2(tmp_path, folds="012"))
    for fold in converted:
        as_safetensors(tmp_path, fold)
    model = load_model(tmp_path)
    assert (model.folds, model.digest) == (expected.folds, expected.digest)
    assert "left out" not in caplog.text


def test_safetensors_count_where_a_fold_has_both(tmp_path, caplog, recwarn):
    expected = load_model(write_v2(tmp_path)).digest
    as_safetensors(tmp_path, 0)
    assert load_model(write_v2(tmp_path, seed=1)).digest == expected
    assert "checkpoint_final.pth is left out" in caplog.text
    assert not recwarn.list


def test_a_proxy_loads_like_any_other_model(tmp_path):
    proxy = Proxy(kind="unet", width=2, patch=32, spacing=(4, 4, 4))
    (tmp_path / DESCRIPTION).write_text(proxy.model_dump_json())
    torch.save({"network_weights": proxy.build().state_dict()}, tmp_path / WEIGHTS)
    assert load_model(tmp_path).recipe == proxy.recipe
    with pytest.raises(ModelError, match="--orientation"):
        load_model(tmp_path, orientation="LAS")
