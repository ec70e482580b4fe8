"""The way from a scan's own grid to a network's grid, and back."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import SimpleITK as sitk
import torch
from torch import Tensor

from tta.engine.resample import WHOLE, Scale, resample, unscaled
from tta.model.frozen import Interpolation, Recipe
from tta.scan.components import Box, bounding_box, flipped_box
from tta.scan.grid import on_grid_of, orientation_of
from tta.views.frame import Axis, Frame

# Torch has no read-only tensors, and says so.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def network_frame(recipe: Recipe) -> Frame:
    return Frame("".join(recipe.orientation[::-1][axis] for axis in recipe.transpose), recipe.spacing)


def voxels_of(image: sitk.Image) -> Tensor:
    """The image's own memory, valid while the image lives. Never write to it."""
    return torch.from_numpy(sitk.GetArrayViewFromImage(image))


def box_around(mask: Tensor, *, margin: int = 0) -> Box:
    """The `bounding_box` of a mask, of which only three lines leave the device."""
    voxels = mask.view(torch.uint8)  # torch's `any` is ten times slower on a CPU
    plane = voxels.amax(0)
    lines = voxels.amax((1, 2)), plane.amax(1), plane.amax(0)
    return tuple(bounding_box(line.cpu().numpy(), margin=margin)[0] for line in lines)


@dataclass(frozen=True)
class Placement:
    """Crop, reorder and flip the axes, then resample."""

    reference: sitk.Image
    box: Box
    """The crop, in the reference's (z, y, x) array."""
    recipe: Recipe

    @property
    def frame(self) -> Frame:
        return network_frame(self.recipe)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of the network's grid."""
        lengths = zip(self._cropped_shape, self._scan_spacing, self.recipe.spacing, strict=True)
        return tuple(max(1, round(old / new * length)) for length, old, new in lengths)

    def aligned(self, voxels: Tensor) -> Tensor:
        """A (z, y, x) array of the scan, cropped and with the network's axes."""
        permuted = voxels[self.box].permute(self._order)
        return permuted.flip(self._flips) if self._flips else permuted

    def resampled(self, aligned: Tensor, interpolation: Interpolation, scale: Scale = unscaled) -> Tensor:
        spacings = self._scan_spacing, self.recipe.spacing
        return resample(aligned, self.shape, interpolation, spacings, scale=scale)

    def voxel_at(self, point: Sequence[int]) -> tuple[int, ...]:
        """The network's voxel nearest to an (x, y, z) index of the scan."""
        voxel = []
        for axis, (source, length) in enumerate(zip(self._order, self.shape, strict=True)):
            span = self.box[source]
            along = (point[2 - source] - span.start + 0.5) / (span.stop - span.start)
            along = 1 - along if axis in self._flips else along
            voxel.append(min(max(int(along * length), 0), length - 1))
        return tuple(voxel)

    def restored(self, volume: Tensor) -> Tensor:
        """A volume on the network's grid, as the crop of a (z, y, x) array of the scan."""
        return self._restored(volume, WHOLE)

    def above(self, volume: Tensor, level: float) -> tuple[Tensor, Box]:
        """`restored(volume) > level` and a box that holds all of it. Nothing outside the box is resampled."""
        interpolation, window = self.recipe.output_interpolation, []
        source = box_around(volume > level, margin=1)
        for span, old, new in zip(source, self.shape, self._cropped_shape, strict=True):
            window.append(slice(span.start * new // old, min(math.ceil(span.stop * new / old), new)))
        if max(interpolation.order, interpolation.order_z) > 1:  # a cubic can overshoot anywhere
            window = [slice(0, length) for length in self._cropped_shape]
        flipped = flipped_box(tuple(window), self._cropped_shape, self._flips)
        box = tuple(flipped[axis] for axis in self._back)
        marked = volume.new_zeros([span.stop - span.start for span in self.box], dtype=torch.bool)
        marked[box] = self._restored(volume, tuple(window)) > level
        return marked, box

    def image(self, restored: Tensor) -> sitk.Image:
        """Put a crop back into the whole scan, with 0 around it."""
        whole, shape = restored.cpu(), self.reference.GetSize()[::-1]
        if whole.shape != shape:
            whole = whole.new_zeros(shape)
            whole[self.box].copy_(restored)
        return on_grid_of(self.reference, whole.contiguous().numpy())

    def _restored(self, volume: Tensor, window: Box) -> Tensor:
        spacings = self.recipe.spacing, self._scan_spacing
        volume = resample(volume, self._cropped_shape, self.recipe.output_interpolation, spacings, window)
        return (volume.flip(self._flips) if self._flips else volume).permute(self._back)

    @property
    def _scan_frame(self) -> Frame:
        return Frame(orientation_of(self.reference)[::-1], self.reference.GetSpacing()[::-1])

    @property
    def _order(self) -> list[int]:
        """For each of the network's axes, the scan's array axis."""
        return [self._scan_frame.index(Axis.of(letter)) for letter in self.frame.directions]

    @property
    def _back(self) -> list[int]:
        """For each of the scan's array axes, the network's."""
        return [self._order.index(axis) for axis in range(3)]

    @property
    def _flips(self) -> list[int]:
        return [
            axis
            for axis, letter in enumerate(self.frame.directions)
            if letter not in self._scan_frame.directions
        ]

    @property
    def _scan_spacing(self) -> Sequence[float]:
        return [self._scan_frame.spacing[axis] for axis in self._order]

    @property
    def _cropped_shape(self) -> list[int]:
        return [self.box[axis].stop - self.box[axis].start for axis in self._order]
