import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny_models import write_v2
from torch import nn
from torch.nn import functional

from tta.engine import layers
from tta.engine.cpu_layers import NarrowConv
from tta.engine.device import fast_dtype
from tta.model.loading import load_model

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def check_normalise(normalise, device):
    torch.manual_seed(0)
    for shape in (2, 5, 7, 9, 11), (1, 72, 2, 3, 3), (1, 32, 12, 10, 9):
        for dtype, mean, tolerance in (torch.float32, 300, 2e-3), (torch.float16, 3, 1e-2):
            x = (torch.randn(shape, device=device) + mean).to(dtype, memory_format=torch.channels_last_3d)
            gain, bias = torch.randn(2, shape[1], device=device)
            expected = functional.instance_norm(x.double(), weight=gain.double(), bias=bias.double())
            y = normalise(x, gain, bias, 1e-5, 0.01)
            assert y.dtype == dtype
            assert y.is_contiguous(memory_format=torch.channels_last_3d)
            assert (y - functional.leaky_relu(expected)).abs().max() < tolerance
    x[0, 3, 0, 0, 0] = torch.inf
    assert not normalise(x, gain, bias, 1e-5, 0.01).isfinite().all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_norm_matches_torch(device):
    check_normalise(layers.portable_normalise, device)
    check_normalise(layers.fastest_normalise(torch.device(device)), device)


def test_triton_kernels_under_the_interpreter():
    pytest.importorskip("triton", minversion="3.8")  # 3.6's interpreter cannot loop under numpy 2.4
    # Triton reads the switch when it is imported. Few chunks make each kernel loop.
    script = (
        "from test_layers import check_normalise; from tta.engine import triton_norm; "
        "triton_norm._MAX_CHUNKS = 4; check_normalise(triton_norm.normalise, 'cpu')"
    )
    here = Path(__file__).parent
    path = os.pathsep.join(map(str, (here, *here.parents[:2])))
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": path},
        check=True,
    )


@pytest.mark.parametrize("capability", [80, 90])
def test_triton_kernels_compile(capability, monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from tta.engine import triton_norm

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"ROWS": 128, "WIDTH": 32, "CHUNKS": 512}
    types = {"x": "*fp16", "y": "*fp16", "eps": "fp32", "slope": "fp32"} | dict.fromkeys(
        constants, "constexpr"
    )
    types |= dict.fromkeys(("voxels", "chunk", "channels"), "i32")
    for kernel in triton_norm._chunk_moments, triton_norm._merge, triton_norm._apply:
        signature = {name: types.get(name, "*fp32") for name in kernel.arg_names}
        source = triton.compiler.ASTSource(
            kernel, signature, {k: v for k, v in constants.items() if k in signature}
        )
        assert triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["cubin"]


def test_triton_steps_aside_on_a_t4(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    assert layers.fastest_normalise.__wrapped__(torch.device("cuda")) is layers.portable_normalise
    assert caplog.text == ""


@pytest.mark.parametrize("residual", [False, True])
def test_tuned_network_is_the_same_function(tmp_path, residual):
    (network,) = load_model(write_v2(tmp_path, residual=residual)).networks
    x = torch.randn(2, 2, 16, 24, 16)
    fast = layers.tuned(network, CPU, torch.float32)
    torch.testing.assert_close(
        fast(x.to(memory_format=torch.channels_last_3d)), network(x), atol=1e-3, rtol=0
    )
    assert not any(isinstance(layer, torch.nn.InstanceNorm3d) for layer in fast.modules())


@pytest.mark.parametrize("dtype", sorted({torch.float32, fast_dtype(CPU)}, key=str))
def test_tuned_convolutions_of_every_geometry_are_the_same_function(dtype):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv3d(2, 6, (1, 3, 3), (1, 2, 2), (0, 1, 1)),
        nn.LeakyReLU(0.2),
        nn.ConvTranspose3d(6, 5, (1, 2, 3), (1, 2, 3)),
        nn.ConvTranspose3d(5, 4, 2, 2, bias=False),
        nn.ConvTranspose3d(4, 4, 3, 2, 1, 1),
        nn.Conv3d(4, 2, 1, bias=False),
        nn.Conv3d(2, 1, 1),
        nn.LeakyReLU(0.3),
    ).requires_grad_(False)
    fast = layers.tuned(network, CPU, dtype)
    for size in (3, 8, 6), (5, 4, 10):
        x = 30 * torch.randn(2, 2, *size)
        error = (fast(x.to(dtype)) - network(x)).norm() / network(x).norm()
        assert error < (1e-5 if dtype == torch.float32 else 0.02)


@pytest.mark.parametrize("width", [1, 4, 6, 12])
def test_narrow_convolution_at_any_width(width):
    conv, x = nn.Conv3d(8, 2, 1).requires_grad_(False), torch.randn(2, 8, 3, 5, width)
    torch.testing.assert_close(NarrowConv(conv, 0.1)(x), functional.leaky_relu(conv(x), 0.1))
