import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import seed_weights
from torch import nn

from tta.engine.decoders import SplitDecoder
from tta.engine.device import computing_in, fast_dtype
from tta.engine.layers import decodes_boxes, tuned

CPU, TILE = torch.device("cpu"), (20, 24, 40)


def unet(*, first_kernel=1, norm=None, bias=True, stages=3):
    network = PlainConvUNet(
        input_channels=2,
        n_stages=stages,
        features_per_stage=[4, 6, 8][:stages],
        conv_op=nn.Conv3d,
        kernel_sizes=[first_kernel, 3, 3][:stages],
        strides=[1, (1, 2, 2), 2][:stages],
        n_conv_per_stage=1,
        num_classes=2,
        n_conv_per_stage_decoder=2,
        conv_bias=bias,
        norm_op=norm,
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
    )
    return seed_weights(network, 0).eval().requires_grad_(False)


@pytest.mark.parametrize("norm", [None, nn.InstanceNorm3d, nn.BatchNorm3d])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("stages", [2, 3])
def test_it_is_the_same_function_and_leaves_the_model_alone(norm, bias, stages):
    network, x = unet(norm=norm, bias=bias, stages=stages), torch.randn(2, 2, 6, 8, 12)
    expected = network(x)
    fast = tuned(network, CPU, torch.float32)
    assert isinstance(fast.decoder, SplitDecoder)
    assert (fast(x.to(memory_format=torch.channels_last_3d)) - expected).norm() < 1e-5 * expected.norm()
    assert network(x).equal(expected)


@pytest.mark.parametrize(
    ("first_kernel", "dtype"), [(3, torch.float32), ((1, 3, 3), torch.float32), (1, torch.bfloat16)]
)
def test_other_decoders_and_precisions_are_not_split(first_kernel, dtype):
    assert not isinstance(tuned(unet(first_kernel=first_kernel), CPU, dtype).decoder, SplitDecoder)


def spans(side):
    ends = st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True)
    return ends.map(lambda pair: slice(*sorted(pair)))


@pytest.mark.parametrize("dtype", sorted({torch.float32, fast_dtype(CPU)}, key=str))
@pytest.mark.parametrize(("first_kernel", "norm"), [(1, None), (3, nn.BatchNorm3d), ((1, 3, 5), None)])
@given(box=st.tuples(*map(spans, TILE)))
def test_a_box_is_that_part_of_the_whole_tile(first_kernel, norm, dtype, box):
    network, x = unet(first_kernel=first_kernel, norm=norm), torch.randn(1, 2, *TILE)
    assert decodes_boxes(network, CPU)
    fast, expected = tuned(network, CPU, dtype), network(x)
    with computing_in(dtype, CPU):
        skips = fast.encoder(x.to(dtype, memory_format=torch.channels_last_3d))
        fast.decoder(skips)  # the scout comes first, and packs the weights for its size
        part = fast.decoder(skips, box).float()
    tolerance = (1e-5 if dtype == torch.float32 else 0.05) * float(expected.abs().max())
    torch.testing.assert_close(part, expected[..., *box], atol=tolerance, rtol=0)


def test_instance_norm_and_gpus_get_whole_tiles():
    assert not decodes_boxes(unet(norm=nn.InstanceNorm3d), CPU)
    assert not decodes_boxes(unet(), torch.device("cuda"))
