"""A PET's coronal and sagittal projections, with numbered lesion outlines."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from tta.files import atomic
from tta.measure.lesions import lesion_voxels
from tta.scan.components import bounding_box
from tta.scan.grid import orientation_of

BLACK_SUV = 6
MOST_NUMBERS = 40
"""More would hide the patient. Smaller lesions are outlined only."""
_BODY_SUV, _MARGIN_MM = 0.25, 25
_COLOUR = "#e4002b"
_LONGEST_SIDE_INCHES, _DPI = 8, 130
_NUMBER_INCHES = np.array([0.14, 0.22])
_SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
_AXIS_OF = {"S": 0, "I": 0, "P": 1, "A": 1, "L": 2, "R": 2}


def draw_projections(pet: sitk.Image, mask: sitk.Image, path: Path, *, title: str = "") -> None:
    """Write maximum-intensity projections in true proportions, seen from the front and from the left."""
    uptake, spacing, indices, owners = _upright(pet, mask)
    coronal, sagittal = uptake.max(axis=1), uptake.max(axis=2)
    views = [
        _View(coronal, spacing[[0, 2]], indices[:, [0, 2]], owners, "RL"),
        _View(sagittal, spacing[[0, 1]], indices[:, [0, 1]], owners, "AP"),
    ]
    heights = min(view.limits[0, 0] for view in views), max(view.limits[0, 1] for view in views)
    widths = [np.ptp(view.limits[1]) for view in views]
    inches = _LONGEST_SIDE_INCHES / max(sum(widths), np.ptp(heights))
    size = max(sum(widths) * inches + 1, 5), np.ptp(heights) * inches + 0.6
    figure = Figure(figsize=size, layout="compressed")
    panels = figure.subplots(1, 2, width_ratios=widths)
    for view, panel in zip(views, panels, strict=True):
        view.draw(panel, heights, inches)
    figure.colorbar(panels[0].images[0], ax=panels, label="SUV", shrink=0.4, extend="max")
    figure.suptitle(title, fontsize=11, parse_math=False)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=_DPI)


def _upright(pet: sitk.Image, mask: sitk.Image) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Uptake, spacing, lesion voxels and their lesions, with axes to the head, the back and the left."""
    letters = orientation_of(pet)[::-1]
    order = np.argsort([_AXIS_OF[letter] for letter in letters])
    flipped = [axis for axis, letter in enumerate(letters) if letter in "IAR"]
    uptake = np.flip(sitk.GetArrayViewFromImage(pet), tuple(flipped))
    indices, owners = lesion_voxels(mask)
    indices[:, flipped] = np.array(uptake.shape)[flipped] - 1 - indices[:, flipped]
    return uptake.transpose(order), np.array(pet.GetSpacing()[::-1])[order], indices[:, order], owners


class _View:
    """One projection. Pairs are (up, across); drawing is in mm from the corner of the first pixel."""

    def __init__(
        self, uptake: np.ndarray, spacing: np.ndarray, pixels: np.ndarray, owners: np.ndarray, sides: str
    ) -> None:
        self.uptake, self.spacing, self.sides = uptake, spacing, sides
        # Lesions may overlap in projection, so each has a plane of its own, with a border of one pixel.
        self.planes = (owners.max(initial=0) + 1, uptake.shape[0] + 2, uptake.shape[1] + 2)
        self.marked = np.unique(np.ravel_multi_index((owners, *(pixels + 1).T), self.planes))
        self.owners, *bordered = np.unravel_index(self.marked, self.planes)
        self.pixels = np.column_stack(bordered) - 1

        body = uptake >= min(_BODY_SUV, uptake.max())
        body[tuple(self.pixels.T)] = True
        box = np.array([(side.start, side.stop) for side in bounding_box(body)])
        self.limits = box * spacing[:, None] + (-_MARGIN_MM, _MARGIN_MM)

    def draw(self, panel: Axes, heights: tuple[float, float], inches_per_mm: float) -> None:
        height, width = self.uptake.shape * self.spacing
        panel.imshow(
            self.uptake,
            cmap="gray_r",
            vmin=0,
            vmax=BLACK_SUV,
            origin="lower",
            extent=(0, width, 0, height),
            interpolation="bilinear",
        )
        panel.add_collection(LineCollection(list(self._outlines()), colors=_COLOUR, linewidths=0.9))
        panel.set(xlim=self.limits[1], ylim=heights, aspect="equal")
        panel.set_axis_off()
        for letter, place in zip(self.sides, (0.03, 0.97), strict=True):
            panel.text(place, 0.98, letter, transform=panel.transAxes, ha="center", va="top", color="0.4")
        for number, (up, across) in enumerate(self._number_places(_NUMBER_INCHES / inches_per_mm), start=1):
            panel.text(
                across,
                up,
                str(number),
                color=_COLOUR,
                fontsize=9,
                weight="bold",
                ha="center",
                va="center",
                in_layout=False,
                path_effects=[withStroke(linewidth=2, foreground="white")],
            )

    def _number_places(self, size: np.ndarray) -> np.ndarray:
        """Beside each lesion: on the first side that is clear of other numbers, or else the least crowded."""
        places = np.empty((0, 2))
        for lesion in np.unique(self.owners)[:MOST_NUMBERS]:
            centres = (self.pixels[self.owners == lesion] + 0.5) * self.spacing
            sides = centres[(centres @ _SIDES.T).argmax(axis=0)] + _SIDES * (size + self.spacing) / 2
            room = (np.abs(sides[:, None] - places) / size).max(axis=2).min(axis=1, initial=1)
            places = np.vstack([places, sides[room.argmax()]])
        return places

    def _outlines(self) -> np.ndarray:
        """The pixel edges between a lesion and the rest, as (x, y) segments."""
        edges = []
        for step in _SIDES:
            exposed = ~np.isin(self.marked + step @ (self.planes[2], 1), self.marked)
            middles = self.pixels[exposed] + 0.5 + step / 2
            edges.append(np.stack([middles - step[::-1] / 2, middles + step[::-1] / 2], axis=1))
        return (np.concatenate(edges) * self.spacing)[..., ::-1]
