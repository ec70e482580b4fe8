import torch

from tta.offline.train.loss import lesion_loss


def loss(label, marked):
    return float(lesion_loss(20 * marked - 10, label))


def test_a_small_error_in_a_large_patch_costs_much():
    nothing = torch.zeros(1, 48, 48, 48)
    node, larger = nothing.clone(), nothing.clone()
    node[0, :3, :3, :3] = larger[0, :9, :9, :9] = 1
    assert loss(larger, larger) < 0.01
    assert loss(node, nothing) > loss(node, node) + 0.5
    assert loss(nothing, larger) > loss(nothing, node) + 0.5 > loss(nothing, nothing) + 1


def test_a_mass_that_is_missed_outright_still_pulls_hard():
    label = torch.zeros(1, 48, 48, 48)
    label[0, :20, :20, :20] = 1
    margin = torch.full_like(label, -30, requires_grad=True)
    lesion_loss(margin, label).backward()
    assert margin.grad.sum() < -0.4
