"""The ways in which scanners and anonymisers store one SUV."""

import math

import numpy as np
from dicom_files import ABSENT, BQ_PER_SUV, HALF_LIFE

GE, SIEMENS, PHILIPS = ({"Manufacturer": name} for name in ("GE MEDICAL SYSTEMS", "SIEMENS", "Philips"))
REWRITTEN = {"SeriesTime": "153000"}
TWO_BEDS = {"AcquisitionTime": lambda i: ("110000", "111000")[i // 3], "ActualFrameDuration": 600_000}
BED_STARTS = np.repeat([0, 600], 3)[:, None, None]
# The mean of the decay over a ten-minute frame, by numerical integration.
FRAME_MEAN = np.mean(2 ** (-np.linspace(0, 600, 10_001) / HALF_LIFE))
TO_MEAN_MS = round(-1000 * HALF_LIFE * math.log2(FRAME_MEAN))
ZIRCONIUM = {"RadionuclideHalfLife": 282_276, "RadiopharmaceuticalStartDateTime": "20240227110000"}
AT_MIDNIGHT = {"RadiopharmaceuticalStartDateTime": "20240301000000", "RadiopharmaceuticalStartTime": "000000"}


def scanned_at(time):
    return {"SeriesTime": time, "AcquisitionTime": time}


# For each kind of export: its attributes, and what it stores for an SUV of 1.
EXPORTS = {
    "plain": ({}, BQ_PER_SUV),
    "dose in MBq, weight in grams": ({"RadionuclideTotalDose": 350, "PatientWeight": 70_000}, BQ_PER_SUV),
    "injection time alone": ({"RadiopharmaceuticalStartDateTime": ABSENT}, BQ_PER_SUV),
    "injection date-time alone": ({"RadiopharmaceuticalStartTime": ABSENT}, BQ_PER_SUV),
    "injection date shifted": ({"RadiopharmaceuticalStartDateTime": "19991224100000.00+0100"}, BQ_PER_SUV),
    "injection date-time cut to a date": ({"RadiopharmaceuticalStartDateTime": "20240301"}, BQ_PER_SUV),
    "injection date-time blanked": ({"RadiopharmaceuticalStartDateTime": "19000101000000"}, BQ_PER_SUV),
    "no dates": ({"SeriesDate": "", "AcquisitionDate": ABSENT}, BQ_PER_SUV),
    "injection before midnight": (
        {"RadiopharmaceuticalStartDateTime": ABSENT, "RadiopharmaceuticalStartTime": "2330"}
        | {"SeriesTime": "003000", "AcquisitionTime": "003000"},
        BQ_PER_SUV,
    ),
    "beds either side of midnight": (
        {"RadiopharmaceuticalStartDateTime": "20240301225500", "SeriesTime": "235500"}
        | {"AcquisitionTime": lambda i: ("235500", "000500")[i // 3]},
        BQ_PER_SUV,
    ),
    "corrected to the injection": ({"DecayCorrection": "ADMIN"}, 5000),
    "not decay-corrected": (
        {"DecayCorrection": "NONE"} | TWO_BEDS,
        BQ_PER_SUV * FRAME_MEAN * 2 ** (-BED_STARTS / HALF_LIFE),
    ),
    "series time rewritten": (
        REWRITTEN | TWO_BEDS | {"FrameReferenceTime": lambda i: TO_MEAN_MS + 600_000 * (i // 3)},
        BQ_PER_SUV,
    ),
    "series time rewritten to earlier": (
        {"SeriesTime": "103000", "ActualFrameDuration": 600_000, "FrameReferenceTime": TO_MEAN_MS},
        BQ_PER_SUV,
    ),
    "series time rewritten, GE": (
        GE | REWRITTEN | TWO_BEDS | {"FrameReferenceTime": lambda i: 600_000 * (i // 3)},
        BQ_PER_SUV,
    ),
    "series time rewritten, one time for all beds": (
        GE | REWRITTEN | {"FrameReferenceTime": lambda i: 240_000 * i},
        BQ_PER_SUV,
    ),
    "GE's own time": (
        GE | REWRITTEN | {"AcquisitionTime": "153000", 0x0009100D: "19591201110000.00"},
        BQ_PER_SUV,
    ),
    "Siemens' own time": (SIEMENS | REWRITTEN | {0x00711022: "20240301110000"}, BQ_PER_SUV),
    "another maker's private attribute": ({0x0009100D: "20240301120000"}, BQ_PER_SUV),
    "three days of zirconium": (ZIRCONIUM, 5000 * 2 ** (-3 * 86_400 / 282_276)),
    "zirconium, its date-time blanked": (
        ZIRCONIUM | {"RadiopharmaceuticalStartDateTime": "20240227000000"},
        5000 * 2 ** (-73 * 3600 / 282_276),
    ),
    "injection at midnight": (AT_MIDNIGHT | scanned_at("010000"), BQ_PER_SUV),
    "Philips counts to SUV": (PHILIPS | {"Units": "CNTS", 0x70531000: "0.0005", "PatientWeight": 0}, 2000),
    "Philips counts to activity": (
        PHILIPS | {"Units": "CNTS", 0x70531000: "0", 0x70531009: "0.5"},
        2 * BQ_PER_SUV,
    ),
    "SUV": ({"Units": "GML", "PatientWeight": ABSENT}, 1),
    "lean mass": ({"Units": "GML", "SUVType": "LBM"}, 57.8 / 70),
    "lean mass, James": ({"Units": "GML", "SUVType": "LBMJAMES128", "PatientSize": 175}, 56.52 / 70),
    "lean mass, Janmahasatian": ({"Units": "GML", "SUVType": "LBMJANMA", "PatientSex": "F"}, 45.197 / 70),
    "ideal weight": ({"Units": "GML", "SUVType": "IBW", "PatientSex": "O"}, 69.405 / 70),
    "surface": ({"Units": "CM2ML", "SUVType": "BSA", "PatientSex": ""}, 18.481 / 70),
}
