import pytest
import torch

from tta.cli import app
from tta.errors import InputError
from tta.model.loading import load_model
from tta.model.sidecar import Sidecar
from tta.offline.train.nnunet import NnunetTrainee
from tta.offline.train.trainee import ready_to_train

TILES = torch.randn(2, 2, 32, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def start(tmp_path):
    NnunetTrainee.new(patch=32, width=4, spacing=(10, 10, 8), seed=0).save_final(tmp_path / "start")
    Sidecar(orientation="RAS", channels="pet,ct", licence="CC0").write(tmp_path / "start")
    return tmp_path / "start"


def test_fine_tuning_keeps_the_recipe_and_writes_what_stock_nnunet_loads(heads, start, tmp_path):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    output = tmp_path / "tuned"
    arguments = ["train", "nnunet", heads, "-o", output, "--start-from", start, "--iterations", 2]
    app([*map(str, arguments), "--validation-patches", "1"], standalone_mode=False)

    before, after = load_model(start), load_model(output)
    assert after.recipe == before.recipe
    assert after.recipe.spacing == (8, 10, 10)
    assert Sidecar.read(output).licence == "CC0"
    logits = after.networks[0](TILES)
    assert 0 < (logits - before.networks[0](TILES)).abs().mean() < 0.1 * logits.std((2, 3, 4)).mean()

    stock = nnUNetPredictor(device=torch.device("cpu"))
    stock.initialize_from_trained_model_folder(str(output), ("all",))
    torch.testing.assert_close(stock.network.eval()(TILES), logits)
    assert stock.allowed_mirroring_axes == (0, 1, 2)


def test_fine_tuning_with_muon_is_a_run_of_its_own(heads, start, tmp_path):
    output = tmp_path / "tuned"
    arguments = ["train", "nnunet", heads, "-o", output, "--start-from", start, "--iterations", 1]
    words = [*map(str, arguments), "--validation-patches", "1"]
    app([*words, "--muon"], standalone_mode=False)
    (muon,) = torch.load(output / "training/last.pth")["more_optimisers"]
    assert muon["state"][0]["momentum_buffer"].any()
    with pytest.raises(InputError, match="other settings"):
        app(words, standalone_mode=False)


def test_a_network_without_norms_is_stored_as_bfloat16_holds_it(start):
    for tensor in load_model(start).networks[0].parameters():
        assert torch.equal(tensor, tensor.bfloat16().float())


def test_the_training_layers_compute_what_the_plans_describe(start):
    plain, fast = (NnunetTrainee.starting_from(start).network for _ in range(2))
    fast = ready_to_train(fast, torch.device("cpu"))
    torch.testing.assert_close(fast(TILES), plain(TILES), atol=1e-3, rtol=1e-3)
