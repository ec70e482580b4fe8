"""Reading and writing image files."""

import errno
import gzip
from collections.abc import Iterable
from pathlib import Path

import SimpleITK as sitk

from tta.errors import InputError
from tta.files import atomic, require_file
from tta.scan import formats
from tta.scan.grid import check_direction, check_size, direction_matrix

_READERS = {
    ".mha": formats.read_metaimage,
    ".mhd": formats.read_metaimage,
    ".nii": formats.read_nifti,
    ".nii.gz": formats.read_nifti,
    ".nrrd": formats.read_nrrd,
}
IMAGE_SUFFIXES = tuple(_READERS)


def image_suffix(path: Path) -> str:
    """The format's suffix in lower case."""
    for suffix in IMAGE_SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path} is not named as an image. Use one of {', '.join(IMAGE_SUFFIXES)}.")


def image_stem(path: Path) -> str:
    return path.name[: -len(image_suffix(path))]


def images_in(folder: Path) -> list[Path]:
    """The image files of a folder, without hidden ones such as macOS's `._` twins."""
    return sorted(path for path in folder.glob("[!.]*") if path.name.lower().endswith(IMAGE_SUFFIXES))


def read_image(path: str | Path) -> sitk.Image:
    """Read one 3D scalar volume in its stored pixel type, or refuse it with the cause."""
    path = Path(path)
    require_file(path)
    suffix = image_suffix(path)
    try:
        return _READERS[suffix](path)
    except (InputError, MemoryError):
        raise
    except Exception as damage:  # each decoder has its own exceptions
        raise InputError(
            f"{path} is truncated, damaged or not a {suffix} image. Copy or export it again."
        ) from damage


def checked_volume(image: sitk.Image, name: str) -> sitk.Image:
    """Hold an image from memory to the same rules as one from a file."""
    channels = image.GetNumberOfComponentsPerPixel()
    check_size(name, image.GetSize() + (channels,) * (channels > 1), image.GetSpacing())
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    check_direction(name, direction_matrix(image))
    return image


def clear_output(path: Path, *, inputs: Iterable[object]) -> None:
    """Check where a result will go, and remove an older one, which could pass for a failed run's."""
    image_suffix(path)
    files = [Path(source) for source in inputs if isinstance(source, str | Path)]
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise InputError(f"{path} is also an input. Write the result elsewhere.")
    path.unlink(missing_ok=True)


def write_image(image: sitk.Image, path: str | Path) -> None:
    """Write a compressed image, whole or not at all."""
    path = Path(path)
    with atomic(path) as scratch:
        lower_case = scratch.with_name(image_stem(path) + image_suffix(path))
        try:
            sitk.WriteImage(image, str(lower_case), useCompression=True, compressionLevel=1)
            _require_whole(lower_case, image)
        except (RuntimeError, InputError, EOFError, gzip.BadGzipFile) as failure:
            raise OSError(errno.EIO, "Could not write the image. Is the disk full?", str(path)) from failure
        lower_case.rename(scratch)


def _require_whole(path: Path, image: sitk.Image) -> None:
    """ITK does not always notice a full disk."""
    if image_suffix(path) != ".nii.gz":
        read_image(path)
        return
    with path.open("rb") as file:  # the report's volumes are too large to hold twice
        if formats.inflated_size(file) < sitk.GetArrayViewFromImage(image).nbytes:
            raise EOFError
