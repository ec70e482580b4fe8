import pytest
import torch
from torch import nn

from tta.offline.train import optimiser as optimiser_module
from tta.offline.train.optimiser import Optimiser
from tta.offline.train.trainee import ready_to_train

NO_SCALING = torch.GradScaler("cpu", enabled=False)


def stepped(*, muon, poison=1.0, stored=None):
    """The change of a hidden kernel, as a matrix, when one direction dominates its gradient."""
    torch.manual_seed(0)
    network = ready_to_train(nn.Sequential(nn.Conv3d(2, 8, 1), nn.Conv3d(8, 6, 3)), torch.device("cpu"))
    kernel = network[1].weight
    before, pull = kernel.detach().clone(), 1 + 0.2 * torch.randn(kernel.shape)
    optimiser = Optimiser(network, muon=muon, weight_decay=0)
    if stored:
        states = optimiser.states()
        states[-1]["param_groups"][0] |= stored
        optimiser.load(states)
    optimiser.step((kernel * pull).sum() * poison, NO_SCALING, learning_rate=0.01, max_norm=2)
    return (kernel.detach() - before).flatten(1)


def test_muon_moves_the_kernel_itself_and_in_every_direction():
    even, plain = (torch.linalg.svdvals(stepped(muon=muon)) for muon in (True, False))
    assert even.min() > 0.4 * even.max() > 0
    assert plain.min() < 0.01 * plain.max()


@pytest.mark.parametrize("muon", [False, True])
def test_a_gradient_that_overflowed_is_ignored(muon):
    weight_decay_alone = 0.05 * stepped(muon=muon).norm()
    assert stepped(muon=muon, poison=torch.inf).norm() < weight_decay_alone


def test_muon_takes_the_same_step_without_emulating_bfloat16(monkeypatch):
    addmm, steps, dtypes = torch.addmm, [], []
    monkeypatch.setattr(torch, "addmm", lambda x, *a, **k: dtypes.append(x.dtype) or addmm(x, *a, **k))
    for native, dtype in (True, torch.bfloat16), (False, torch.float32):
        monkeypatch.setattr(optimiser_module, "has_bfloat16", lambda device, native=native: native)
        dtypes.clear()
        steps.append(stepped(muon=True))
        assert set(dtypes) == {dtype}
    assert (steps[0] - steps[1]).norm() < 0.1 * steps[0].norm()


def test_a_run_stored_with_another_scale_of_muon_resumes_on_this_one():
    release_0_2 = {"adjust_lr_fn": "match_rms_adamw", "weight_decay": 0.05}
    assert torch.equal(stepped(muon=True, stored=release_0_2), stepped(muon=True))
