"""nnU-Net's decoder without its largest concatenation, for a model whose last stage is pointwise."""

import torch
from dynamic_network_architectures.building_blocks.unet_decoder import UNetDecoder
from torch import Tensor, nn


class SplitDecoder(nn.Module):
    """The stage's first convolution is split by its inputs, and one half is multiplied into the upsampling.

    The products are rounded again, so only float32 will do.
    """

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        return isinstance(layer, UNetDecoder) and layer.stages[-1].convs[0].conv.kernel_size == (1, 1, 1)

    def __init__(self, decoder: UNetDecoder) -> None:
        """Takes the decoder's layers, and changes them."""
        super().__init__()
        self.upsamplings, self.stages, self.head = decoder.transpconvs, decoder.stages, decoder.seg_layers[-1]
        block, upsampling = self.stages[-1].convs[0], self.upsamplings[-1]
        self.from_skip, block.all_modules[0] = block.conv, nn.Identity()
        del block.conv
        from_below, from_skip = self.from_skip.weight.tensor_split([upsampling.out_channels], 1)
        self.from_skip.weight.data, self.from_skip.in_channels = from_skip, from_skip.shape[1]
        upsampling.weight.data = torch.einsum("om,imzyx->iozyx", from_below.flatten(1), upsampling.weight)
        if upsampling.bias is not None:
            upsampling.bias.data = from_below.flatten(1) @ upsampling.bias

    def forward(self, skips: list[Tensor]) -> Tensor:
        finest, *others, x = skips
        for index, skip in enumerate(reversed(others)):
            x = self.stages[index](torch.cat([self.upsamplings[index](x), skip], 1))
        return self.head(self.stages[-1](self.upsamplings[-1](x).add_(self.from_skip(finest))))
