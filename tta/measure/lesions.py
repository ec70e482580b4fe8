"""The size, uptake and place of each lesion in a mask, and the patient's totals."""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from tta.scan.components import bounding_box, components
from tta.scan.grid import direction_matrix, voxel_ml

PEAK_RADIUS_MM = (3 * 1000 / (4 * math.pi)) ** (1 / 3)
"""That of a sphere of 1 mL."""


@dataclass(frozen=True, kw_only=True)
class Lesion:
    lesion: int
    """Its number, from 1 for the largest."""
    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    """The highest mean SUV in a 1 mL sphere centred on one of its voxels."""
    tlg_g: float
    """Total lesion glycolysis: volume times mean SUV."""
    x_mm: float
    """The centroid, in DICOM's patient coordinates: x to the left, y to the back, z to the head."""
    y_mm: float
    z_mm: float
    agreement: float | None
    """The weighted share of views that mark a voxel, averaged over the lesion."""


@dataclass(frozen=True, kw_only=True)
class Burden:
    lesion_count: int
    tmtv_ml: float
    """Total metabolic tumour volume."""
    tlg_g: float
    suv_max: float | None
    dmax_mm: float | None
    """The greatest distance between two lesions' centroids."""


def lesion_voxels(mask: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """The (z, y, x) index of every marked voxel, and its lesion: from 0, by falling volume."""
    voxels = sitk.GetArrayViewFromImage(mask)
    box = bounding_box(voxels)
    labels, _ = components(voxels[box] != 0)
    inside = np.nonzero(labels)
    found = labels[inside].astype(int) - 1
    rank = np.argsort(np.argsort(-np.bincount(found), kind="stable"))
    return np.column_stack(inside) + np.array([side.start for side in box]), rank[found]


def measure_lesions(pet: sitk.Image, mask: sitk.Image, votes: sitk.Image | None = None) -> list[Lesion]:
    """Takes a PET in SUV, and images on its grid."""
    indices, owners = lesion_voxels(mask)
    if not owners.size:
        return []
    sizes = np.bincount(owners)

    def at_lesions(image: sitk.Image) -> np.ndarray:
        return sitk.GetArrayViewFromImage(image)[tuple(indices.T)]

    def means(values: np.ndarray) -> list[float]:
        return (np.bincount(owners, values) / sizes).tolist()

    def maxima(values: np.ndarray) -> list[float]:
        highest = np.full(len(sizes), -np.inf)
        np.maximum.at(highest, owners, values.astype(float))
        return highest.tolist()

    volumes = (sizes * voxel_ml(pet)).tolist()
    suv_means, suv_maxima = means(at_lesions(pet)), maxima(at_lesions(pet))
    peaks = maxima(_sphere_means(pet, indices))
    centres = np.column_stack([means(axis) for axis in indices.T[::-1]])
    x, y, z = ((centres * pet.GetSpacing()) @ direction_matrix(pet).T + pet.GetOrigin()).T.tolist()
    agreements = None if votes is None else means(at_lesions(votes))
    return [
        Lesion(
            lesion=i + 1,
            volume_ml=volumes[i],
            suv_max=suv_maxima[i],
            suv_mean=suv_means[i],
            suv_peak=peaks[i],
            tlg_g=volumes[i] * suv_means[i],
            x_mm=x[i],
            y_mm=y[i],
            z_mm=z[i],
            agreement=agreements[i] if agreements else None,
        )
        for i in range(len(sizes))
    ]


def tumour_burden(lesions: list[Lesion]) -> Burden:
    centres = np.array([(lesion.x_mm, lesion.y_mm, lesion.z_mm) for lesion in lesions])
    farthest = (np.linalg.norm(centres[:i] - centres[i], axis=1).max() for i in range(1, len(centres)))
    return Burden(
        lesion_count=len(lesions),
        tmtv_ml=math.fsum(lesion.volume_ml for lesion in lesions),
        tlg_g=math.fsum(lesion.tlg_g for lesion in lesions),
        suv_max=max((lesion.suv_max for lesion in lesions), default=None),
        dmax_mm=max(map(float, farthest), default=None),
    )


def _sphere_means(pet: sitk.Image, indices: np.ndarray) -> np.ndarray:
    """The mean in a 1 mL sphere around each voxel. Past the edge of the scan, the last voxel repeats."""
    weights = _sphere(np.array(pet.GetSpacing()[::-1]))
    reach = np.array(weights.shape) // 2
    low, high = np.maximum(indices.min(axis=0) - reach, 0), indices.max(axis=0) + reach + 1
    around = np.pad(sitk.GetArrayViewFromImage(pet)[tuple(map(slice, low, high))], reach[:, None], "edge")
    corners = np.ravel_multi_index(tuple((indices - low).T), around.shape)
    offsets = np.ravel_multi_index(np.nonzero(weights), around.shape)
    values, total = around.ravel(), np.zeros(len(indices))
    for offset, weight in zip(offsets, weights[weights > 0], strict=True):
        total += weight * values[offset:][corners]
    return total


def _sphere(spacing: np.ndarray) -> np.ndarray:
    """Each voxel's share of the sphere. PET voxels are too coarse to count as wholly in or out."""
    counts = 2 * np.round(PEAK_RADIUS_MM / spacing).astype(int) + 1
    parts = np.ceil(spacing / 0.25).astype(int)
    z, y, x = np.ix_(
        *(
            (np.arange(n * k) - (n * k - 1) / 2) * step / k
            for n, k, step in zip(counts, parts, spacing, strict=True)
        )
    )
    inside = z**2 + y**2 + x**2 <= PEAK_RADIUS_MM**2
    return inside.reshape(np.column_stack([counts, parts]).ravel()).sum(axis=(1, 3, 5)) / inside.sum()
