"""The volumes being painted, with the shapes, textures and random draws that paint them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from tta.offline.simulate.region import Region, box_shape, union
from tta.scan.components import Box

AIR_HU = -1000.0
SIDES = (-1, 1)
_WARP_MARGIN_MM = 8.0

Choice = TypeVar("Choice")


class Canvas:
    """True attenuation in HU and true uptake in SUV, before any scanner has seen them."""

    def __init__(self, low: ArrayLike, high: ArrayLike, spacing: ArrayLike, rng: np.random.Generator) -> None:
        self.rng = rng
        self.origin = np.asarray(low, float)
        self.spacing = np.asarray(spacing, float)
        self.shape = tuple(max(2, int(n)) for n in (high - self.origin) / self.spacing + 1e-6)
        self.whole: Box = tuple(slice(0, n) for n in self.shape)
        self.ct = np.full(self.shape, AIR_HU, np.float32)
        self.pet = np.zeros(self.shape, np.float32)
        self.axes = [
            (start + step * index).astype(np.float32)
            for start, step, index in zip(self.origin, self.spacing, np.ogrid[self.whole], strict=True)
        ]
        # Shapes are drawn in slightly crumpled coordinates, so that none is a perfect ellipsoid or tube.
        self.z, self.y, self.x = (axis + 1.8 * self.noise(self.whole, 40) for axis in self.axes)

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self.rng.integers(len(choices)))]

    def noise(self, box: Box, grain_mm: float) -> np.ndarray:
        """A smooth random field of unit variance, whose blobs are about `grain_mm` across."""
        kernels = []
        for length, step in zip(box_shape(box), self.spacing, strict=True):
            position = np.arange(length) * min(step / grain_mm, 1) + self.rng.random()
            knots = np.arange(-1, position.max(initial=0) + 2)
            kernel = np.exp(-1.5 * (position[:, None] - knots) ** 2)
            kernel[kernel < 1e-4] = 0  # denormal numbers are slow
            kernels.append((kernel / np.linalg.norm(kernel, axis=1, keepdims=True)).astype(np.float32))
        field = self.rng.standard_normal([kernel.shape[1] for kernel in kernels], np.float32)
        for kernel in kernels:
            field = np.tensordot(field, kernel, (0, 1))
        return field

    def blur(self, values: np.ndarray, sigma_mm: float, mode: str = "nearest") -> np.ndarray:
        return ndimage.gaussian_filter(values, sigma_mm / self.spacing, mode=mode, truncate=2.5)

    def along(self, heights: ArrayLike, values: ArrayLike) -> np.ndarray:
        """A value for each slice, interpolated between the given heights."""
        heights = np.maximum.accumulate(np.asarray(heights))
        return np.interp(self.axes[0], heights, np.asarray(values)).astype(np.float32)

    def box(self, low: ArrayLike, high: ArrayLike) -> Box:
        starts = np.clip(np.floor((low - self.origin) / self.spacing), 0, self.shape)
        stops = np.clip(np.ceil((high - self.origin) / self.spacing) + 1, starts, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))

    def around(self, centre: ArrayLike, reach: ArrayLike) -> Box:
        margin = np.add(reach, _WARP_MARGIN_MM)
        return self.box(centre - margin, centre + margin)

    def offsets(self, box: Box, point: ArrayLike) -> list[np.ndarray]:
        coordinates = (self.z, self.y, self.x)
        return [axis[box] - at for axis, at in zip(coordinates, np.asarray(point, np.float32), strict=True)]

    def inside(self, box: Box, depth_mm: np.ndarray) -> Region:
        """Where the depth is positive, with partial volumes at the edge."""
        return Region(box, np.clip(depth_mm / float(self.spacing.mean()) + 0.5, 0, 1))

    def ellipsoid(self, centre: ArrayLike, radii: ArrayLike, *, roughness: float = 0.0) -> Region:
        radii = np.broadcast_to(radii, 3).astype(np.float32)
        box = self.around(centre, radii * (1 + 2.5 * roughness))
        level = np.sqrt(sum((d / r) ** 2 for d, r in zip(self.offsets(box, centre), radii, strict=True)))
        if roughness:
            level += roughness * self.noise(box, max(8, 0.8 * float(radii.mean())))
        return self.inside(box, (1 - level) * radii.min())

    def tube(self, points: Sequence[ArrayLike], radius: float, end_radius: float | None = None) -> Region:
        """A round-ended tube through the points, tapering from `radius` to `end_radius`."""
        radii = np.linspace(radius, end_radius or radius, len(points)).tolist()
        pieces = []
        for (start, end), (first, last) in zip(pairwise(np.array(points)), pairwise(radii), strict=True):
            run = (end - start).astype(np.float32)
            box = self.around((start + end) / 2, abs(run) / 2 + max(first, last))
            offsets = list(zip(self.offsets(box, start), run, strict=True))
            share = np.clip(sum(d * step for d, step in offsets) / max(run @ run, 1e-6), 0, 1)
            distance = np.sqrt(sum((d - share * step) ** 2 for d, step in offsets))
            pieces.append(self.inside(box, first + share * (last - first) - distance))
        return union(*pieces)

    def blurred(self, region: Region, sigma_mm: float) -> Region:
        reach = np.ceil(2.5 * sigma_mm / self.spacing).astype(int) * bool(region.cover.size)
        box = tuple(
            slice(max(0, side.start - int(margin)), min(length, side.stop + int(margin)))
            for side, margin, length in zip(region.box, reach, self.shape, strict=True)
        )
        return Region(box, self.blur(region.on(box), sigma_mm))

    def grown(self, region: Region, mm: float) -> Region:
        """The region with its surface moved out by about `mm`, or in when that is negative."""
        spread = self.blurred(region, abs(mm))
        one_sigma_out = 0.16 if mm > 0 else 0.84
        return Region(spread.box, np.clip((spread.cover - one_sigma_out) * 6 + 0.5, 0, 1))

    def patches(self, region: Region, grain_mm: float, above: float) -> Region:
        """Random parts of the region: half of it for `above` 0, a sixth for 1, a fortieth for 2."""
        return region.where(np.clip((self.noise(region.box, grain_mm) - above) * 3 + 0.5, 0, 1))

    def between(self, region: Region, bottom: float, top: float) -> Region:
        return region & self.slab(region.box, bottom, top)

    def slab(self, box: Box, bottom: float, top: float) -> Region:
        heights = self.box((bottom, 0, 0), (top, 0, 0))[0]
        box = (heights, *box[1:])
        return Region(box, np.ones(box_shape(box), np.float32))

    def pick(self, region: Region) -> np.ndarray:
        """A random point of a region that is in view."""
        voxels = np.flatnonzero(region.cover > 0.5)
        index = np.unravel_index(self.rng.choice(voxels), region.cover.shape)
        return np.array([axis[region.box][index] for axis in (self.z, self.y, self.x)], float)

    def paint(
        self,
        region: Region,
        *,
        hu: float | np.ndarray | None = None,
        suv: float | np.ndarray | None = None,
        hu_spread: float = 0.0,
        suv_spread: float = 0.0,
        grain_mm: float = 22.0,
    ) -> None:
        """Cover what lies in the region. The spreads mottle it: in HU, and as a share of the uptake."""
        if hu is not None and hu_spread:
            hu = hu + hu_spread * self.noise(region.box, grain_mm / 2)
        if suv is not None and suv_spread:
            suv = suv * np.exp(suv_spread * self.noise(region.box, grain_mm).clip(-2.5, 2.5))
        for volume, value in ((self.ct, hu), (self.pet, suv)):
            if value is not None:
                volume[region.box] += region.cover * (value - volume[region.box])
