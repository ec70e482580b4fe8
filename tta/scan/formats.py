"""One strict reader for each image format.

ITK alone is too forgiving: it pads a truncated NIfTI file with zeros, turns its NaNs into zeros, and ignores
the checksums of MetaImage and NRRD. Each reader checks the header before it allocates.
"""

import math
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
import SimpleITK as sitk
from isal import igzip, isal_zlib

from tta.files import require_file
from tta.scan.grid import check_direction, check_size

ASSUMED_ORIENTATION = "assumed orientation"
"""A metadata key, on an image whose file states none."""
_CHUNK_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_NIFTI_UNIT_MM = {"meter": 1000.0, "micron": 0.001}


def read_nifti(path: Path) -> sitk.Image:
    import nibabel

    with path.open("rb") as file:
        stream: Any = igzip.IGzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
        is_version_2 = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        kind = nibabel.Nifti2Header if is_version_2 else nibabel.Nifti1Header
        header = kind.from_fileobj(stream, check=False)

        unit = _NIFTI_UNIT_MM.get(header.get_xyzt_units()[0], 1.0)
        affine = _RAS_TO_LPS @ header.get_best_affine()[:3] * unit
        spacing = np.linalg.norm(affine[:, :3], axis=0)
        # `pixdim` is the same spacing without the rounding of the cosines.
        stated = header["pixdim"][1:4].astype(float) * unit
        spacing = stated if np.allclose(stated, spacing, rtol=2e-3) else spacing
        size = header.get_data_shape()
        check_size(path, size, tuple(spacing))

        dtype = header.get_data_dtype()
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        voxels = _voxels(_read_exactly(stream, math.prod(size) * dtype.itemsize), dtype, size)
        stream.read(1)  # reaching the end makes gzip verify its checksum

    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        voxels = voxels * np.float32(slope)
        voxels += intercept
    image = _image(path, voxels, tuple(spacing), affine[:, 3], affine[:, :3] / spacing)
    if not header["sform_code"] and not header["qform_code"]:
        image.SetMetaData(ASSUMED_ORIENTATION, "LAS")
    return image


def read_metaimage(path: Path) -> sitk.Image:
    with path.open("rb") as file:
        fields = _metaimage_fields(file)
        start = file.tell()
    header = _itk_header(path, "MetaImageIO")
    data_file = path
    if (name := fields["ElementDataFile"]).upper() != "LOCAL":
        data_file, start = path.parent / name, 0
        require_file(data_file)

    big_endian = "true" in (fields.get(f"{key}ByteOrderMSB", "").lower() for key in ("BinaryData", "Element"))
    dtype = sitk.GetArrayFromImage(sitk.Image(1, 1, header.GetPixelID())).dtype
    dtype = dtype.newbyteorder(">" if big_endian else "<")
    length = math.prod(header.GetSize()) * dtype.itemsize
    skipped = int(fields.get("HeaderSize", 0))
    data: bytes | memoryview = memoryview(data_file.read_bytes())[
        -length if skipped < 0 else skipped or start :
    ]
    if fields.get("CompressedData", "").lower() == "true":
        inflater = isal_zlib.decompressobj()
        data = inflater.decompress(data, length + 1)
        if not inflater.eof:
            raise EOFError
    return _image_like(path, _voxels(data, dtype, header.GetSize()), header)


def read_nrrd(path: Path) -> sitk.Image:
    header = _itk_header(path, "NrrdImageIO")
    _check_nrrd_checksum(path)
    stored = header.Execute()
    return _image_like(path, sitk.GetArrayViewFromImage(stored).reshape(header.GetSize()[2::-1]), header)


def inflated_size(file: IO[bytes]) -> int:
    """Read a gzip stream to its end, which verifies its checksum, without keeping it."""
    stream = igzip.IGzipFile(fileobj=file)
    return sum(map(len, iter(lambda: stream.read(_CHUNK_BYTES), b"")))


def _read_exactly(stream: Any, length: int) -> memoryview:
    """Into numpy's memory, whose huge pages take far fewer faults than those of one large `bytes`."""
    data = np.empty(length, np.uint8).data
    for start in range(0, length, _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        if stream.readinto(chunk) < len(chunk):
            raise EOFError
    return data


def _check_nrrd_checksum(path: Path) -> None:
    with path.open("rb") as file:
        fields = b""
        while (line := file.readline()).strip():  # a blank line ends them
            fields += line
        if re.search(rb"(?im)^encoding: *gz", fields) and file.peek().startswith(_GZIP_MAGIC):
            inflated_size(file)


def _metaimage_fields(file: IO[bytes]) -> dict[str, str]:
    fields: dict[str, str] = {}
    while "ElementDataFile" not in fields:
        line = file.readline(2**16)
        if not line or b"\0" in line:
            raise EOFError
        key, _, value = line.decode(errors="surrogateescape").partition("=")
        fields[key.strip()] = value.strip()
    return fields


def _itk_header(path: Path, image_io: str) -> sitk.ImageFileReader:
    header = sitk.ImageFileReader()
    header.SetImageIO(image_io)
    header.SetFileName(str(path))
    header.ReadImageInformation()
    channels = header.GetNumberOfComponents()
    check_size(path, header.GetSize() + (channels,) * (channels > 1), header.GetSpacing())
    return header


def _voxels(data: bytes | memoryview, dtype: np.dtype, size: tuple[int, ...]) -> np.ndarray:
    voxels = np.frombuffer(data, dtype, math.prod(size)).reshape(size[2::-1])
    return voxels.astype(dtype.newbyteorder("="), copy=False)


def _image_like(path: Path, voxels: np.ndarray, header: sitk.ImageFileReader) -> sitk.Image:
    direction = np.reshape(header.GetDirection(), (header.GetDimension(), -1))[:3, :3]
    return _image(path, voxels, header.GetSpacing()[:3], np.array(header.GetOrigin()[:3]), direction)


def _image(
    path: Path, voxels: np.ndarray, spacing: tuple[float, ...], origin: np.ndarray, direction: np.ndarray
) -> sitk.Image:
    check_direction(path, direction)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    image.SetOrigin(origin.tolist())
    image.SetDirection((direction.ravel() + 0.0).tolist())  # adding 0 clears negative zeros
    return image
