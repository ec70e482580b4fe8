"""How one patch might look from another scanner, in a body less tidy than a simulator's."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tta.modality import Modality

_PIVOT_SUV = 2.0
"""A change of contrast leaves the liver and blood about where they were."""


def varied(values: Tensor, modality: Modality, rng: np.random.Generator) -> Tensor:
    """Takes SUV or HU, and may overwrite them."""
    if rng.random() < 0.4:
        values = _refocused(values, rng.uniform(-0.7, 0.7))
    return _varied_pet(values, rng) if modality is Modality.PET else _varied_ct(values, rng)


def _varied_pet(suv: Tensor, rng: np.random.Generator) -> Tensor:
    gain = math.exp(rng.normal(0, 0.15))
    if rng.random() < 0.3:
        power = rng.uniform(0.85, 1.15)
        suv, gain = suv.clamp_(min=0).pow_(power), gain * _PIVOT_SUV ** (1 - power)
    if rng.random() < 0.5:
        suv *= _mottle(suv, rng).mul_(rng.uniform(0, 0.2)).exp_()
    return suv.mul_(gain)


def _varied_ct(hu: Tensor, rng: np.random.Generator) -> Tensor:
    if rng.random() < 0.3:  # tissues move apart or together, as with another voltage or contrast phase
        hu.add_((hu / rng.uniform(35, 150)).sin_(), alpha=rng.uniform(-22, 22))
    if rng.random() < 0.6:
        hu.add_(_mottle(hu, rng), alpha=rng.uniform(0, 60))
    return hu.mul_(rng.uniform(0.93, 1.07)).add_(rng.normal(0, 9))


def _refocused(values: Tensor, blur: float) -> Tensor:
    """A negative blur sharpens, and rings at edges as resolution modelling does."""
    smooth = functional.pad(values[None], [1] * 6, mode="replicate")
    return values.lerp_(functional.avg_pool3d(smooth, 3, stride=1)[0], blur)


def _mottle(like: Tensor, rng: np.random.Generator) -> Tensor:
    """From noise in single voxels to blotches of eight."""
    return smooth_noise((1, *like.shape), 2 ** rng.uniform(0, 3), like.device, rng)[0]


def smooth_noise(
    shape: Sequence[int], grain: float, device: torch.device, rng: np.random.Generator
) -> Tensor:
    """(channels, *size), interpolated between normal values that lie `grain` voxels apart."""
    channels, *size = shape
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
    knots = [math.ceil(side / grain) for side in size]
    values = torch.randn(1, channels, *knots, generator=generator, device=device)
    return functional.interpolate(values, size, mode="trilinear")[0]
