"""Sorting a folder's files into series, and picking the wanted one from among the rest."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import uid

from tta.errors import InputError
from tta.scan.dicom.header import Header, damaged, named
from tta.scan.grid import COSINE_TOLERANCE

_MODALITY_CODES = {"CT": "CT", "PET": "PT"}
_SLICE_CLASSES = (uid.CTImageStorage, uid.PositronEmissionTomographyImageStorage)
_UNCORRECTED = re.compile(r"(?<![a-z])(nac(?![a-z])|non?[-_ ]?(ac(?![a-z])|corr|att)|uncorr)", re.IGNORECASE)
_FULL_COVERAGE = 0.9


@dataclass(frozen=True)
class Series:
    slices: tuple[Header, ...]

    @property
    def first(self) -> Header:
        return self.slices[0]

    @cached_property
    def positions(self) -> np.ndarray:
        return np.array([header.numbers("ImagePositionPatient") for header in self.slices])

    @cached_property
    def is_stack(self) -> bool:
        """Whether these are parallel slices, unlike screenshots, reports and rotating projections."""
        if len(self.slices) < 2 or "REPROJECTION" in self.first.words("SeriesType"):
            return False
        cosines = [header.numbers("ImageOrientationPatient") for header in self.slices]
        return (
            self.first.integer("SamplesPerPixel") <= 1
            and all(len(six) == 6 for six in cosines)
            and all(len(header.numbers("ImagePositionPatient")) == 3 for header in self.slices)
            and np.ptp(cosines, axis=0).max() <= COSINE_TOLERANCE
        )

    @property
    def direction(self) -> np.ndarray:
        """Columns: along a row, down a column, and across slices."""
        along, down = np.reshape(self.first.numbers("ImageOrientationPatient"), (2, 3))
        return np.column_stack([along, down, np.cross(along, down)])

    def covers(self, other: "Series") -> bool:
        heights, wanted = self.positions[:, 2], other.positions[:, 2]
        return bool(((wanted >= heights.min()) & (wanted <= heights.max())).mean() >= _FULL_COVERAGE)

    def signs_of_no_attenuation_correction(self) -> list[str]:
        """Scanners list ATTN for uncorrected images too, so other attributes count as well."""
        header = self.first
        corrections = header.words("CorrectedImage")
        signs = {
            "CorrectedImage": bool(corrections) and "ATTN" not in corrections,
            "AttenuationCorrectionMethod": header.words("AttenuationCorrectionMethod") == ["NONE"],
            "Units": header.words("Units") == ["PROPCNTS"],
            "SeriesDescription": bool(_UNCORRECTED.search(header.text("SeriesDescription"))),
        }
        return [f'{named(keyword)} is "{header.text(keyword)}"' for keyword, shown in signs.items() if shown]

    def __str__(self) -> str:
        header = self.first
        number = header.text("SeriesNumber") or "without a number"
        return f"{header.text('Modality')} series {number} {header.text('SeriesDescription')!r}"


def group_series(headers: Iterable[Header]) -> list[Series]:
    """Leaves out DICOMDIR files, scouts, and second copies of a file."""
    groups: dict[tuple[str, str], dict[tuple[str, str], Header]] = defaultdict(dict)
    for header in headers:
        if not header.element("PixelData") and _claims_to_be_a_slice(header):
            raise damaged(header.path)
        if header.text("SeriesInstanceUID") and "LOCALIZER" not in header.words("ImageType"):
            group = groups[header.text("SeriesInstanceUID"), header.text("SOPClassUID")]
            group.setdefault((header.text("SOPInstanceUID"), header.text("ImagePositionPatient")), header)
    return [Series(tuple(group.values())) for group in groups.values()]


def choose(
    found: list[Series], modality: str, folder: object, *, wanted: str | None, pet: Series | None = None
) -> Series:
    """The one CT or PET of a folder, or a refusal that lists what there is. A CT is picked to suit `pet`."""
    candidates = [s for s in found if s.first.text("Modality") == _MODALITY_CODES[modality]]
    if wanted is not None:
        candidates = [
            s for s in candidates if wanted in map(s.first.text, ("SeriesNumber", "SeriesInstanceUID"))
        ]
    stacks = [series for series in candidates if series.is_stack]
    if not stacks:
        if any((series.first.number("NumberOfFrames") or 1) > 1 for series in candidates):
            raise InputError(f"{folder} holds its {modality} as multi-frame DICOM. Export one file a slice.")
        sought = f"{modality} series" if wanted is None else f"{modality} series {wanted}"
        raise InputError(f"{folder} holds no {sought} of parallel slices. Check the path. {_listing(found)}")

    for preferred in _preferences(pet):
        stacks = [series for series in stacks if preferred(series)] or stacks
    if len(stacks) > 1:
        raise InputError(
            f"{folder} holds {len(stacks)} {modality} series that could be meant. Give the folder of one, "
            f"or its number or UID with --{modality.lower()}-series. {_listing(stacks)}"
        )
    return stacks[0]


def _preferences(pet: Series | None) -> Iterable[Callable[[Series], bool]]:
    """What tells the series for analysis from the others, the weightiest first."""
    if pet is None:
        yield lambda series: not series.signs_of_no_attenuation_correction()
    else:
        frame = pet.first.text("FrameOfReferenceUID")
        yield lambda series: series.first.text("FrameOfReferenceUID") == frame
    yield lambda series: series.first.text("SOPClassUID") in _SLICE_CLASSES
    yield lambda series: abs(series.direction[2, 2]) > 0.9  # axial, not a reformat
    if pet is not None:
        yield lambda series: series.covers(pet)
    yield lambda series: "DERIVED" not in series.first.words("ImageType")


def _claims_to_be_a_slice(header: Header) -> bool:
    """Also when the file ends before or inside its class."""
    stored_as = header.meta("MediaStorageSOPClassUID") or header.text("SOPClassUID")
    return any(known.startswith(stored_as) for known in _SLICE_CLASSES)


def _listing(found: list[Series]) -> str:
    lines = (f"\n  {s}, {len(s.slices)} files, UID {s.first.text('SeriesInstanceUID')}" for s in found)
    return "Found:" + ("".join(lines) or " no DICOM images.")
