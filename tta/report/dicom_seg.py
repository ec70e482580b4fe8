"""A mask as a DICOM segmentation of its source PET."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import highdicom as hd
import pydicom
import SimpleITK as sitk
from pydicom.datadict import dictionary_VR
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from tta import __version__
from tta.errors import InputError
from tta.scan.dicom.records import DicomSource

_NAME = "autopet-tta"
# Spelt out, because pydicom's dictionary of codes is slow to search.
_ALTERED_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_NEOPLASM = Code("108369006", "SCT", "Neoplasm")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
# A segmentation copies these from its source, and each must pass its check or be empty.
_COPIED: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(
        ["PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName"], str
    ),
    **dict.fromkeys(["PatientBirthDate", "StudyDate"], DA),
    "StudyTime": TM,
    "PatientSex": hd.PatientSexValues,
    "SliceThickness": float,
}


def write_dicom_seg(mask: sitk.Image, source: DicomSource, path: Path) -> None:
    """Write one binary segment. Like any DICOM object of the study, it carries the patient's identity."""
    try:
        segmentation = _segmentation(mask, _source_slices(source, mask.GetSpacing()[2]))
    except (OSError, MemoryError):
        raise
    except Exception as fault:  # its text is left out, since it may quote who the patient is
        raise InputError(
            f"{path.name} cannot be made, since the PET's headers break DICOM's rules. Export it again, "
            "leave out --report, or give the image that `autopet-tta suv` writes as --pet."
        ) from fault
    segmentation.save_as(path)


def _source_slices(source: DicomSource, thickness: float) -> list[pydicom.FileDataset]:
    """Mended where the reader is more forgiving than highdicom: anonymisers delete and garble attributes."""
    slices = [pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in source.files]
    first = slices[0]
    for keyword, check in _COPIED.items():
        try:
            check(first[keyword].value)
        except (KeyError, TypeError, ValueError):
            first.add_new(keyword, dictionary_VR(keyword), None)
    first.SliceThickness = first.SliceThickness or f"{thickness:.6g}"
    study, frame = (first.get(keyword) or hd.UID() for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"))
    for each in slices:
        each.StudyInstanceUID, each.FrameOfReferenceUID = study, frame
        each.ImageOrientationPatient = first.ImageOrientationPatient  # they may differ by rounding
    return slices


def _segmentation(mask: sitk.Image, slices: list[pydicom.FileDataset]) -> hd.seg.Segmentation:
    voxels = sitk.GetArrayViewFromImage(mask)
    segment = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label="Tumour",
        segmented_property_category=_ALTERED_STRUCTURE,
        segmented_property_type=_NEOPLASM,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            _NAME, _ARTIFICIAL_INTELLIGENCE, __version__
        ),
    )
    return hd.seg.Segmentation(
        source_images=slices,
        pixel_array=voxels,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[segment],
        series_instance_uid=hd.UID(),
        series_number=900,
        series_description="Tumour segmentation, for research",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=_NAME,
        manufacturer_model_name=_NAME,
        software_versions=__version__,
        device_serial_number="0",
        omit_empty_frames=bool(voxels.any()),
    )
