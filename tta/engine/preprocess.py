"""A scan as network input, prepared once for all views and folds."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tta.engine.placement import Placement, box_around, voxels_of
from tta.engine.resample import Scale, unscaled
from tta.errors import InputError
from tta.modality import Modality
from tta.model.frozen import Crop, Interpolation, Recipe
from tta.model.normalisation import Normalisation
from tta.scan.clicks import Clicks, Index
from tta.scan.pair import Scan
from tta.views.view import View

MAX_NETWORK_VOXELS = 2**29
NO_CLICKS = Clicks()


@dataclass(frozen=True)
class Prepared:
    data: Tensor
    """(channels, *shape) on the network's grid, normalised."""
    placement: Placement
    normalisations: tuple[Normalisation, ...]
    scan: Scan
    images: dict[Modality, Tensor]
    """The scan's own voxels, on the device. Never write to them."""
    clicks: Clicks
    outside: Tensor | None
    """Where masked normalisation sets the input to 0."""
    _physical: dict[Modality, Tensor] = field(default_factory=dict)

    def to_model_grid(self, voxels: Tensor) -> Tensor:
        """Bring a volume on the scan's grid, such as a label, to the network's grid. It may be no copy."""
        aligned = self.placement.aligned(voxels.to(self.data.device, torch.float32))
        return self.placement.resampled(aligned, Interpolation(order=1))

    def physical(self, modality: Modality) -> Tensor:
        """HU or SUV on the network's grid, before any clipping."""
        if modality not in self._physical:
            aligned = self.placement.aligned(self.images[modality])
            self._physical[modality] = self.placement.resampled(
                aligned, self.placement.recipe.input_interpolation
            )
        return self._physical[modality]

    def altered(self, view: View) -> Tensor:
        """The input with the view's changes of value. Statistics stay those of the unaltered image."""
        data = self.data
        for index, channel in enumerate(self.placement.recipe.channels):
            if steps := view.alterations(channel.modality):
                volume = self.physical(channel.modality)
                for step in steps:
                    volume = step.apply(volume, self.placement.frame)
                data = data.clone() if data is self.data else data
                data[index] = _normalised(volume, self.normalisations[index], self.outside)
        return data


def prepare(scan: Scan, recipe: Recipe, device: torch.device, clicks: Clicks = NO_CLICKS) -> Prepared:
    def source(modality: Modality) -> Tensor:
        if modality in images:
            return images[modality]
        points = clicks.tumour if modality is Modality.TUMOUR_CLICKS else clicks.background
        return click_map(points, scan.pet.GetSize()[::-1], recipe.click_sigma, device)

    images = {Modality.CT: voxels_of(scan.ct).to(device), Modality.PET: voxels_of(scan.pet).to(device)}
    foreground = torch.zeros(scan.pet.GetSize()[::-1], dtype=torch.bool, device=device)
    for channel in recipe.channels:
        if recipe.crop is Crop.NON_ZERO:
            foreground |= source(channel.modality) != 0
        elif channel.modality is Modality.CT:
            foreground |= channel.normalisation(source(Modality.CT)) > 0
    placement = Placement(scan.pet, box_around(foreground if foreground.any() else ~foreground), recipe)
    _check_size(placement.shape)

    outside = resampled_outside = None
    if any(channel.normalisation.masked for channel in recipe.channels):
        outside = ~_without_holes(placement.aligned(foreground))
        resampled_outside = placement.resampled(outside.float(), Interpolation(order=1)) > 0.5
    del foreground

    data = torch.empty(len(recipe.channels), *placement.shape, device=device)
    normalisations = []
    for index, channel in enumerate(recipe.channels):
        volume = placement.aligned(source(channel.modality))
        if not recipe.normalise_first:
            volume, outside = placement.resampled(volume, recipe.input_interpolation), resampled_outside
        counted = volume[~outside] if outside is not None and channel.normalisation.masked else volume
        normalisations.append(channel.normalisation.measured_on(counted))
        del counted
        scale: Scale = normalisations[-1]
        if channel.normalisation.masked:
            volume, scale = _normalised(volume, normalisations[-1], outside), unscaled
        data[index] = placement.resampled(volume, recipe.input_interpolation, scale)
    return Prepared(data, placement, tuple(normalisations), scan, images, clicks, resampled_outside)


def click_map(
    points: tuple[Index, ...], shape: tuple[int, ...], sigma: float, device: torch.device
) -> Tensor:
    """Unit impulses under SciPy's Gaussian filter, as the challenge's baselines make them."""
    heat = torch.zeros(shape, device=device)
    radius = int(4 * sigma + 0.5)
    offsets = torch.arange(-radius, radius + 1)
    kernel = torch.softmax(-0.5 * (offsets / max(sigma, 1e-3)) ** 2, 0)
    for point in sorted(set(points)):
        box, lines = [], []
        for centre, length in zip(point[::-1], shape, strict=True):
            folded = (centre + offsets) % (2 * length)  # what spills over an edge is reflected back
            folded = torch.minimum(folded, 2 * length - 1 - folded)
            box.append(slice(max(centre - radius, 0), centre + radius + 1))
            lines.append(torch.zeros(length).index_add_(0, folded, kernel)[box[-1]])
        heat[tuple(box)] += torch.einsum("i,j,k->ijk", *lines).to(device)
    return heat


def _normalised(volume: Tensor, normalisation: Normalisation, outside: Tensor | None) -> Tensor:
    volume = normalisation(volume)
    return volume.masked_fill_(outside, 0) if outside is not None and normalisation.masked else volume


def _without_holes(mask: Tensor) -> Tensor:
    from scipy.ndimage import binary_fill_holes  # slow to import, and few models need it

    return torch.from_numpy(binary_fill_holes(mask.cpu().numpy())).to(mask.device)


def _check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_NETWORK_VOXELS:
        raise InputError(
            f"At the model's spacing this scan has {' × '.join(map(str, shape))} voxels; "
            f"the limit is {MAX_NETWORK_VOXELS:,}. Check its spacing, or crop it."
        )
