"""Reading the CT and the PET from series folders, or from a study folder that holds both."""

import logging
from pathlib import Path

import SimpleITK as sitk

from tta.errors import InputError
from tta.scan.dicom.header import Header, read_header
from tta.scan.dicom.privacy import discreetly, redacted
from tta.scan.dicom.records import NO_OVERRIDES, Conversion, DicomSource, Overrides
from tta.scan.dicom.series import Series, choose, group_series
from tta.scan.dicom.suv import suv_factors
from tta.scan.dicom.volume import in_order, read_volume
from tta.scan.folders import files_under
from tta.scan.grid import voxel_ml

logger = logging.getLogger(__name__)

_MOST_DOSES = 2
"""An image cannot hold more than one. The rest allows for calibration and scatter."""


class StudyReader:
    """Reads one study, each header once. Read the PET first: the CT is picked to suit it."""

    def __init__(self, overrides: Overrides = NO_OVERRIDES, *, alias: str | None = None) -> None:
        self._overrides, self._alias = overrides, alias
        self._headers: list[Header] = []
        self._series: dict[Path, list[Series]] = {}
        self._pet: Series | None = None

    def pet(self, folder: Path) -> tuple[sitk.Image, DicomSource]:
        """The PET in body-weight SUV."""
        with discreetly(self._headers, folder, self._alias):
            chosen = choose(self._series_in(folder), "PET", folder, wanted=self._overrides.pet_series)
            name = f"{folder}: {chosen}"
            self._pet = series = in_order(chosen, name)
            factors, conversion = suv_factors(series, name, self._overrides)
            image = read_volume(series, name, factors)
            _check_activity(image, conversion, name)
        logger.info("Read %s; SUV from %s.", redacted(str(series), [series.first]), conversion)
        return image, DicomSource(tuple(header.path for header in series.slices), conversion)

    def ct(self, folder: Path) -> sitk.Image:
        """The CT in HU."""
        with discreetly(self._headers, folder, self._alias):
            series = choose(
                self._series_in(folder), "CT", folder, wanted=self._overrides.ct_series, pet=self._pet
            )
            name = f"{folder}: {series}"
            if self._pet is not None:
                _check_same_visit(series.first, self._pet.first, name)
            image = read_volume(in_order(series, name), name)
        logger.info("Read %s.", redacted(str(series), [series.first]))
        return image

    def _series_in(self, folder: Path) -> list[Series]:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the folder that holds the DICOM files.")
        if folder not in self._series:
            start = len(self._headers)
            self._headers.extend(filter(None, map(read_header, files_under(folder))))
            self._series[folder] = group_series(self._headers[start:])
        return self._series[folder]


def _check_activity(suv: sitk.Image, conversion: Conversion, name: str) -> None:
    """SUV summed over the image is the weight times the share of the dose that the image holds."""
    if conversion.weight_kg and conversion.dose_mbq:
        grams = sitk.GetArrayViewFromImage(suv).sum(dtype=float) * voxel_ml(suv)
        if (doses := grams / (1000 * conversion.weight_kg)) > _MOST_DOSES:
            raise InputError(
                f"{name} holds {doses:.1f} times the activity that was injected ({conversion}). "
                "Give the right dose, in MBq and not mCi, with --dose; or correct the injection time."
            )


def _check_same_visit(ct: Header, pet: Header, name: str) -> None:
    """Anonymisers may give each series a frame of reference of its own, so that alone proves nothing."""

    def differs(keyword: str) -> bool:
        return bool(ct.text(keyword) and pet.text(keyword)) and ct.text(keyword) != pet.text(keyword)

    if differs("FrameOfReferenceUID") and (differs("PatientID") or differs("StudyDate")):
        other = "patient" if differs("PatientID") else "day"
        raise InputError(f"{name} is from another {other} than the PET. Give the CT of the same study.")
