"""What the engine needs to know about a model, whichever framework trained it."""

from dataclasses import dataclass
from enum import Enum, auto

from torch import nn

from tta.modality import Modality
from tta.model.normalisation import Normalisation

DOUBT_LOG_ODDS = 8.0
"""For a model that records none. One view can reject by over 5 log-odds a lesion that the others mark."""


class FusionSpace(Enum):
    """What is averaged over tiles, views and folds."""

    LOGITS = auto()
    PROBABILITIES = auto()


class Crop(Enum):
    """The part of the scan that the network sees."""

    NON_ZERO = auto()
    CT_FOREGROUND = auto()
    """The box around voxels whose normalised CT is above 0."""


@dataclass(frozen=True)
class Channel:
    modality: Modality
    normalisation: Normalisation


@dataclass(frozen=True, kw_only=True)
class Interpolation:
    """nnU-Net's resampling settings. Orders are those of splines: 0, 1 or 3."""

    order: int
    order_z: int = 0
    separate_z: bool | None = None
    """Whether the coarsest axis is resampled apart, at `order_z`. None: if over 3 times the finest."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a scan becomes network input, and network output a mask. Triples follow the network's axes."""

    channels: tuple[Channel, ...]
    orientation: str
    """Where the x, y and z indices of the training images point, such as "LAS"."""
    transpose: tuple[int, ...] = (0, 1, 2)
    """The axes of a (z, y, x) array in the order that the network takes them."""
    spacing: tuple[float, ...]
    patch: tuple[int, ...]
    mirror_axes: tuple[int, ...] = (0, 1, 2)
    crop: Crop = Crop.NON_ZERO
    normalise_first: bool = True
    """Whether normalising comes before resampling (nnU-Net v2) or after it (v1)."""
    input_interpolation: Interpolation = Interpolation(order=3)
    output_interpolation: Interpolation = Interpolation(order=1)
    fusion_space: FusionSpace = FusionSpace.LOGITS
    classes: int = 2
    """The number of output channels, which compete through a softmax."""
    tumour: int = 1
    """The output channel that means tumour."""
    click_sigma: float = 0.0
    """The Gaussian blur of a click, in voxels of the scan."""
    keep_largest_below_ml: float | None = None
    """Drop 6-connected components under this volume, except the largest. Infinity keeps only that one."""


@dataclass(frozen=True, kw_only=True)
class FrozenModel:
    name: str
    recipe: Recipe
    networks: tuple[nn.Module, ...]
    """One a fold, on the CPU in float32 and eval mode: (batch, channels, *patch) to a tensor of logits."""
    folds: tuple[str, ...]
    digest: str
    """Identifies the weights and the recipe, wherever the folder lies."""
    doubt_log_odds: float = DOUBT_LOG_ODDS
    """A voxel is in doubt when the plain view puts it less than this far below the threshold."""
