import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from tta.engine.layers import tuned
from tta.engine.winograd import WinogradConv

CPU = torch.device("cpu")


def error(result, expected):
    return (result - expected).norm() / expected.norm()


@given(
    size=st.tuples(*[st.integers(1, 24)] * 3),
    items=st.integers(1, 2),
    bias=st.booleans(),
    slope=st.sampled_from([1, 0.01]),
)
@example(size=(25, 60, 50), items=1, bias=True, slope=0.01)  # three blocks at once, then a single plane
@example(size=(16, 1, 1), items=2, bias=False, slope=1)
def test_it_is_the_same_convolution_at_any_size(size, items, bias, slope):
    torch.manual_seed(0)
    conv = nn.Conv3d(5, 3, 3, padding=1, bias=bias).requires_grad_(False)
    x = torch.randn(items, 5, *size).to(memory_format=torch.channels_last_3d)
    y = WinogradConv(conv, slope)(x)
    assert y.is_contiguous(memory_format=torch.channels_last_3d)
    assert error(y, functional.leaky_relu(conv(x), slope)) < 2e-5


def test_a_layer_may_see_small_and_large_inputs_in_turn():
    conv = nn.Conv3d(4, 4, 3, padding=1).requires_grad_(False)
    fast = WinogradConv(conv, 1)
    for side in 2, 12, 2, 30:
        x = torch.randn(1, 4, side, side, side)
        assert error(fast(x), conv(x)) < 1e-5


@pytest.mark.parametrize(
    ("capability", "dtype", "chosen"),
    [("AVX2", torch.float32, [0]), ("AVX512", torch.float32, []), ("AVX2", torch.bfloat16, [])],
)
def test_only_plain_wide_layers_in_float32_take_it(capability, dtype, chosen, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    network = nn.Sequential(
        nn.Conv3d(32, 32, 3, padding=1),
        nn.LeakyReLU(),
        nn.Conv3d(32, 32, 3, padding=1, padding_mode="reflect"),
        nn.Conv3d(32, 32, 3, padding=1, groups=2),
        nn.Conv3d(32, 32, 3, padding=2, dilation=2),
        nn.Conv3d(32, 32, 3),
        nn.Conv3d(32, 32, 3, stride=2, padding=1),
        nn.Conv3d(32, 32, (1, 3, 3), padding=1),
        nn.Conv3d(32, 8, 3, padding=1),
    ).requires_grad_(False)
    fast = tuned(network, CPU, dtype)
    assert [index for index, layer in enumerate(fast) if isinstance(layer, WinogradConv)] == chosen
    if dtype == torch.float32:
        x = torch.randn(1, 32, 10, 9, 12)
        assert error(fast(x), network(x)) < 1e-5
