"""One DICOM file's attributes, decoded only when asked for: decoding costs more than reading."""

import logging
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.tag import Tag

from tta.errors import InputError

# These libraries warn of every irregular value, and quote it: names and birth dates among them.
warnings.filterwarnings("ignore", category=UserWarning, module="pydicom|highdicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

_PRIVATE = {
    "GEScanDateTime": 0x0009100D,
    "SiemensDecayCorrectionDateTime": 0x00711022,
    "PhilipsSUVScaleFactor": 0x70531000,
    "PhilipsActivityScaleFactor": 0x70531009,
}
_KEYWORDS = """
    SOPClassUID SOPInstanceUID StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID Modality ImageType
    Manufacturer SeriesNumber SeriesDescription SeriesType StudyDate PatientName PatientID PatientBirthDate
    ImagePositionPatient ImageOrientationPatient PixelSpacing Rows Columns NumberOfFrames SamplesPerPixel
    BitsAllocated BitsStored PixelRepresentation RescaleSlope RescaleIntercept PixelData
    Units SUVType CorrectedImage AttenuationCorrectionMethod PatientWeight PatientSize PatientSex
    DecayCorrection SeriesDate SeriesTime AcquisitionDate AcquisitionTime FrameReferenceTime
    ActualFrameDuration RadiopharmaceuticalInformationSequence RadionuclideTotalDose RadionuclideHalfLife
    RadiopharmaceuticalStartTime RadiopharmaceuticalStartDateTime
"""
_TAGS = {
    name: Tag(_PRIVATE.get(name) or tag_for_keyword(name) or 0) for name in (*_KEYWORDS.split(), *_PRIVATE)
}
_WANTED: list[Any] = list(_TAGS.values())
_LEAVE_ON_DISK_BYTES = 1024


def named(keyword: str) -> str:
    """An attribute as messages name it, such as "Units (0054,1001)"."""
    return f"{keyword} {_TAGS[keyword]}"


@dataclass(frozen=True)
class Header:
    path: Path
    dataset: pydicom.Dataset

    def element(self, keyword: str) -> Any:
        """The undecoded element, or None."""
        return self.dataset.get_item(_TAGS[keyword], keep_deferred=True)

    def text(self, keyword: str) -> str:
        """The value of a textual attribute, with `\\` between its items; empty when it is absent."""
        value = getattr(self.element(keyword), "value", None) or b""
        return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip(" \0")

    def words(self, keyword: str) -> list[str]:
        return [word.strip() for word in self.text(keyword).upper().split("\\") if word]

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """The items of a decimal string. Some exports write a decimal comma."""
        text = self.text(keyword)
        try:
            values = tuple(map(float, text.replace(",", ".").split("\\"))) if text else ()
        except ValueError:
            values = (math.nan,)
        if not all(map(math.isfinite, values)):
            raise InputError(f"{self.path}: {named(keyword)} is {text!r}, not a number. Export it again.")
        return values

    def number(self, keyword: str) -> float | None:
        return next(iter(self.numbers(keyword)), None)

    def integer(self, keyword: str) -> int:
        """The value of a binary attribute; 0 when it is absent."""
        element = self.element(keyword)
        value = getattr(element, "value", None) or 0
        if isinstance(value, bytes):
            return int.from_bytes(value, "little" if element.is_little_endian else "big")
        return int(value)

    def tracer(self) -> "Header":
        """The attributes of the injection."""
        try:
            items = self.dataset.get("RadiopharmaceuticalInformationSequence")
            return Header(self.path, pydicom.Dataset(items[0] if items else {}))
        except Exception:  # pydicom has no one exception for damage
            raise damaged(self.path) from None

    def meta(self, keyword: str) -> str:
        """An attribute of the file itself, such as its transfer syntax; empty when it is absent."""
        try:
            return str(self.dataset.file_meta.get(keyword) or "")
        except Exception:
            raise damaged(self.path) from None

    def made_by(self, *makers: str) -> bool:
        """Private attributes and timing conventions mean something only for their own maker."""
        return f"{self.text('Manufacturer').upper()} ".startswith(makers)


def read_header(path: Path) -> Header | None:
    """None for a file that is not DICOM, whatever its name."""
    with path.open("rb") as file:
        start = file.read(132)
        marked = start[128:] == b"DICM"
        # Old exports have no preamble, and begin with an attribute of group 2 or 8.
        if not marked and not start.startswith((b"\x02\x00", b"\x08\x00")):
            return None
        file.seek(0)
        try:
            dataset = pydicom.dcmread(
                file, force=True, specific_tags=_WANTED, defer_size=_LEAVE_ON_DISK_BYTES
            )
        except Exception:  # pydicom has no one exception for damage
            if marked:
                raise damaged(path) from None
            return None
    return Header(path, dataset) if marked or "SOPClassUID" in dataset else None


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is a truncated or damaged DICOM file. Copy or export it again.")
