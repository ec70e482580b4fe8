import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from tiny_models import seed_weights
from torch import nn

from tta.engine.layers import tuned
from tta.engine.split_decoder import SplitDecoder

CPU = torch.device("cpu")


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
