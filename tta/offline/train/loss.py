"""The loss. It is a mean over patches, so processes that share a batch get the gradient of the whole."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

_DICE_SMOOTHING_VOXELS = 40
_MISSED_FLOOR_VOXELS, _INVENTED_FLOOR_VOXELS = 150, 400
_COARSE_WEIGHTS = (0.5, 0.5, 0)
"""Of the outputs below full resolution. Processes that share a batch need a gradient even for the last."""
_VOXELS = (1, 2, 3)


def margins(logits: Tensor) -> Tensor:
    """The log-odds of tumour."""
    return logits[:, 1].float() - logits[:, 0].float()


def lesion_loss(margin: Tensor, label: Tensor) -> Tensor:
    """Dice loss plus cross-entropy.

    Dice hardly notices a false positive in a patch with no lesion, nor does a cross-entropy averaged over a
    million voxels. So it is summed, and weighed against the lesions' size instead. Outside them it is
    logarithmic, or one mistaken organ would drown the batch. Inside it is not, or the loss would give up on
    the lesions that it misses outright.
    """
    probability, size = margin.sigmoid(), label.sum(_VOXELS)
    overlap = 2 * (probability * label).sum(_VOXELS)
    dice = (overlap + _DICE_SMOOTHING_VOXELS) / (probability.sum(_VOXELS) + size + _DICE_SMOOTHING_VOXELS)
    surprise = functional.binary_cross_entropy_with_logits(margin, label, reduction="none")
    missed = (surprise * label).sum(_VOXELS) / (size + _MISSED_FLOOR_VOXELS)
    invented = (surprise * (1 - label)).sum(_VOXELS) / (size + _INVENTED_FLOOR_VOXELS)
    return (1 - dice + 0.5 * (missed + invented.log1p())).mean()


def deep_supervision_loss(coarser: Sequence[Tensor], label: Tensor) -> Tensor | float:
    """A coarse voxel is tumour if any part of it is, so that the deep layers learn of small lesions too."""
    return sum(
        weight * lesion_loss(margin, functional.adaptive_max_pool3d(label, margin.shape[1:]))
        for margin, weight in zip(coarser, _COARSE_WEIGHTS, strict=False)
    )
