"""A soft-edged part of a volume, held only inside its bounding box so that small shapes cost little."""

from dataclasses import dataclass

import numpy as np

from tta.scan.components import Box


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def _overlap(first: Box, second: Box) -> Box:
    starts = [max(a.start, b.start) for a, b in zip(first, second, strict=True)]
    stops = [min(a.stop, b.stop) for a, b in zip(first, second, strict=True)]
    return tuple(slice(start, max(start, stop)) for start, stop in zip(starts, stops, strict=True))


def _within(inner: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


@dataclass(frozen=True)
class Region:
    box: Box
    cover: np.ndarray
    """The share of each voxel of the box that lies inside, from 0 to 1."""

    def on(self, box: Box) -> np.ndarray:
        """The cover over another box."""
        if box == self.box:
            return self.cover
        cover = np.zeros(box_shape(box), np.float32)
        shared = _overlap(box, self.box)
        if all(box_shape(shared)):
            cover[_within(shared, box)] = self.cover[_within(shared, self.box)]
        return cover

    def where(self, condition: np.ndarray | float) -> "Region":
        return Region(self.box, self.cover * condition)

    def __bool__(self) -> bool:
        """Whether it fills most of some voxel in view."""
        return bool((self.cover > 0.5).any())

    def __and__(self, other: "Region") -> "Region":
        box = _overlap(self.box, other.box)
        return Region(box, self.on(box) * other.on(box))

    def __sub__(self, other: "Region") -> "Region":
        return self.where(1 - other.on(self.box))

    def __or__(self, other: "Region") -> "Region":
        return union(self, other)


def union(*regions: Region) -> Region:
    present = [region for region in regions if region.cover.size]
    if not present:
        return regions[0]
    box = tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*(region.box for region in present), strict=True)
    )
    cover = np.zeros(box_shape(box), np.float32)
    for region in present:
        part = cover[_within(region.box, box)]
        np.maximum(part, region.cover, out=part)
    return Region(box, cover)
