"""A series' slices to one volume."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from tta.errors import InputError
from tta.scan.dicom.header import Header, damaged, named
from tta.scan.dicom.series import Series
from tta.scan.grid import check_direction, check_size

# As shares of the usual gap between slices. Bed positions of real scans join a few per cent off.
_SAME_PLACE, _MISSING_SLICE, _OFF_GRID = 0.1, 1.5, 0.3
_PLAIN_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, "")


def in_order(series: Series, name: str) -> Series:
    """Sort the slices by position, or refuse them unless they fill one regular grid."""
    check_direction(name, series.direction)
    places = series.positions @ series.direction
    order = np.argsort(places[:, 2], kind="stable")
    heights = places[order, 2]
    gaps = np.diff(heights)
    usual = float(np.median(gaps))

    if (doubled := np.flatnonzero(gaps <= _SAME_PLACE * usual + 1e-3)).size:
        raise InputError(
            f"{name} has doubled slices: {doubled.size} lie where another does, the first at "
            f"{heights[doubled[0]]:.1f} mm. Export one static volume, not a dynamic or gated series."
        )
    # With many slices lost, the median gap is itself a hole.
    if (holes := np.flatnonzero(gaps > _MISSING_SLICE * gaps.min())).size:
        raise InputError(
            f"{name} has a gap between {heights[holes[0]]:.1f} and {heights[holes[0] + 1]:.1f} mm, "
            f"where other slices are {gaps.min():.2f} mm apart (gaps in all: {holes.size}). "
            "Export it again with the missing slices."
        )
    if np.abs(heights - np.linspace(heights[0], heights[-1], len(heights))).max() > _OFF_GRID * usual:
        raise InputError(
            f"{name} has uneven slices, {gaps.min():.2f} to {gaps.max():.2f} mm apart. "
            "Reconstruct it at one spacing."
        )
    if np.ptp(places[:, :2], axis=0).max() > _OFF_GRID * usual:
        raise InputError(
            f"{name} has a sheared grid, as from gantry tilt. Resample it to a rectangular grid."
        )
    return Series(tuple(series.slices[index] for index in order))


def read_volume(series: Series, name: str, factors: np.ndarray | None = None) -> sitk.Image:
    """The rescaled values of ordered slices in float32, each times its factor."""
    pixel = series.first.numbers("PixelSpacing")
    if len(pixel) != 2 or len(set(map(_plane_grid, series.slices))) > 1:
        raise InputError(
            f"{name} has no one size and {named('PixelSpacing')} for all slices. Export it again."
        )
    size = (series.first.integer("Columns"), series.first.integer("Rows"), len(series.slices))
    length = (series.positions[-1] - series.positions[0]) @ series.direction[:, 2]
    spacing = (pixel[1], pixel[0], float(length) / (len(series.slices) - 1))
    check_size(name, size, spacing)

    voxels = np.empty(size[::-1], np.float32)
    for header, plane in zip(series.slices, voxels, strict=True):
        _read_plane(header, plane)
    if factors is not None:
        voxels *= factors.astype(np.float32)[:, None, None]
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    image.SetOrigin(series.positions[0].tolist())
    image.SetDirection(series.direction.ravel().tolist())
    return image


def _plane_grid(header: Header) -> tuple[float, ...]:
    pixel = (round(step, 4) for step in header.numbers("PixelSpacing"))
    return header.integer("Columns"), header.integer("Rows"), *pixel


def _read_plane(header: Header, plane: np.ndarray) -> None:
    syntax = header.meta("TransferSyntaxUID")
    slope, intercept = header.number("RescaleSlope"), header.number("RescaleIntercept")
    try:
        if syntax in uid.JPEGTransferSyntaxes:  # pydicom has no decoder for lossless JPEG; ITK also rescales
            plane[:] = sitk.GetArrayFromImage(sitk.ReadImage(header.path, imageIO="GDCMImageIO"))[0]
            return
        if syntax in _PLAIN_SYNTAXES and header.integer("BitsAllocated") == 16:
            stored = _plain_pixels(header, plane.size)
        else:
            stored = pydicom.dcmread(header.path, force=True).pixel_array
        np.multiply(stored.reshape(plane.shape), np.float32(1 if slope is None else slope), out=plane)
    except (OSError, MemoryError):
        raise
    except Exception:  # each decoder has its own exceptions
        raise damaged(header.path) from None
    if intercept:
        plane += intercept


def _plain_pixels(header: Header, count: int) -> np.ndarray:
    """Straight from their place in the file, which spares parsing it again."""
    pixels = header.element("PixelData")
    if pixels is None or pixels.length < 2 * count:
        raise damaged(header.path)
    kind = "<i2" if header.integer("PixelRepresentation") else "<u2"
    stored = np.fromfile(header.path, kind, count, offset=pixels.value_tell)
    unused = 16 - (header.integer("BitsStored") or 16)
    return (stored << unused) >> unused if unused else stored
