"""nnU-Net's decoder, doing less work on a CPU."""

import math

import torch
from dynamic_network_architectures.building_blocks.unet_decoder import UNetDecoder
from torch import Tensor, nn

from tta.scan.components import Box

_SMALL_SIDE = 8
"""So coarse a grid is computed whole: its many weights take longer to pack anew than a box saves."""


class BoxDecoder(nn.Module):
    """Gives the logits of one box of the tile, and computes only what that box depends on."""

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        """Under instance norm, every voxel depends on the whole tile."""
        return isinstance(layer, UNetDecoder) and not any(
            isinstance(each, nn.InstanceNorm3d) for each in layer.modules()
        )

    def __init__(self, decoder: UNetDecoder) -> None:
        super().__init__()
        self.upsamplings, self.stages, self.head = decoder.transpconvs, decoder.stages, decoder.seg_layers[-1]
        self._reaches = [
            [sum(block.conv.padding[axis] for block in stage.convs) for axis in range(3)]
            for stage in self.stages
        ]

    def forward(self, skips: list[Tensor], box: Box = ()) -> Tensor:
        """By default, of the whole tile."""
        return self.head(self._features(skips, box or tuple(slice(0, side) for side in skips[0].shape[2:])))

    def _features(self, skips: list[Tensor], box: Box) -> Tensor:
        """The output of the stage that takes the first of `skips`, within a box of its own grid."""
        skip, *coarser = skips
        if not coarser:
            return skip[:, :, *box]
        stage = len(coarser) - 1
        upsampling = self.upsamplings[stage]
        inputs, below, upsampled = [], [], []
        for span, reach, side, stride in zip(
            box, self._reaches[stage], skip.shape[2:], upsampling.stride, strict=True
        ):
            start, stop = max(span.start - reach, 0), min(span.stop + reach, side)
            if side <= _SMALL_SIDE:
                start, stop = 0, side
            inputs.append(slice(start, stop))
            below.append(slice(start // stride, math.ceil(stop / stride)))
            upsampled.append(slice(start % stride, start % stride + stop - start))
        x = upsampling(self._features(coarser, tuple(below)))[:, :, *upsampled]
        x = self.stages[stage](self._joined(stage, x, skip[:, :, *inputs]))
        pairs = zip(box, inputs, strict=True)
        return x[:, :, *(slice(span.start - wide.start, span.stop - wide.start) for span, wide in pairs)]

    def _joined(self, stage: int, upsampled: Tensor, skip: Tensor) -> Tensor:
        return torch.cat([upsampled, skip], 1)


class SplitDecoder(BoxDecoder):
    """Without the largest concatenation, for a model whose last stage is pointwise.

    That stage's first convolution is split by its inputs, and one half is multiplied into the upsampling.
    The products are rounded again, so only float32 will do.
    """

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        return isinstance(layer, UNetDecoder) and layer.stages[-1].convs[0].conv.kernel_size == (1, 1, 1)

    def __init__(self, decoder: UNetDecoder) -> None:
        """Takes the decoder's layers, and changes them."""
        super().__init__(decoder)
        block, upsampling = self.stages[-1].convs[0], self.upsamplings[-1]
        self.from_skip, block.all_modules[0] = block.conv, nn.Identity()
        del block.conv
        from_below, from_skip = self.from_skip.weight.tensor_split([upsampling.out_channels], 1)
        self.from_skip.weight.data, self.from_skip.in_channels = from_skip, from_skip.shape[1]
        upsampling.weight.data = torch.einsum("om,imzyx->iozyx", from_below.flatten(1), upsampling.weight)
        if upsampling.bias is not None:
            upsampling.bias.data = from_below.flatten(1) @ upsampling.bias

    def _joined(self, stage: int, upsampled: Tensor, skip: Tensor) -> Tensor:
        if stage < len(self.stages) - 1:
            return super()._joined(stage, upsampled, skip)
        return self.from_skip(skip).add_(upsampled)
