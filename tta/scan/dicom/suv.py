"""What turns a PET series' values into body-weight SUV, by the IBSI's and QIBA's rules."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tta.errors import InputError
from tta.scan.dicom.body_size import SUV_TYPES, body_size
from tta.scan.dicom.decay import decay_time
from tta.scan.dicom.header import Header, named
from tta.scan.dicom.records import DOSE_MBQ, WEIGHT_KG, Conversion, Overrides
from tta.scan.dicom.series import Series

logger = logging.getLogger(__name__)

# From these values on, the attribute can only be in the smaller unit.
_GRAMS_FROM, _BECQUERELS_FROM, _CENTIMETRES_FROM = 1000, 10_000, 3


def suv_factors(series: Series, name: str, overrides: Overrides) -> tuple[np.ndarray, Conversion]:
    """For each slice, what multiplies its rescaled values; and the record of how that was found."""
    if signs := series.signs_of_no_attenuation_correction():
        raise InputError(
            f"{name} is not attenuation-corrected: {'; '.join(signs)}. Give the corrected series."
        )
    if any(header.number("RescaleSlope") is None for header in series.slices):
        raise InputError(
            f"{name} lacks {named('RescaleSlope')}, so its values have no scale. Export it again."
        )
    converter = _Converter(series, name, overrides)
    factors = np.broadcast_to(converter.factors(), len(series.slices))
    return factors, Conversion(
        units=series.first.text("Units"),
        factor_range=(float(factors.min()), float(factors.max())),
        overridden=tuple(
            key for key in ("weight_kg", "dose_mbq") if getattr(overrides, key) and key in converter.used
        ),
        **converter.used,
    )


@dataclass
class _Converter:
    series: Series
    name: str
    overrides: Overrides
    used: dict[str, Any] = field(default_factory=dict)
    """Fields of the `Conversion`, noted as they are read."""

    def factors(self) -> np.ndarray | float:
        header = self.series.first
        units, suv_type = header.text("Units").upper(), header.text("SUVType").upper()
        if units == "BQML":
            return self._from_activity("activity in Bq/mL")
        if units == "GML":
            return self._from_suv(suv_type or "BW", "stored SUV")
        if units == "CM2ML":
            return self._from_suv("BSA", "stored SUV")
        if units != "CNTS":
            raise self._unusable("Units", header, "Export it in Bq/mL.")

        to_activity, to_suv = map(
            self._philips_factors, ("PhilipsActivityScaleFactor", "PhilipsSUVScaleFactor")
        )
        has_weight_and_dose = _stored_weight(header) and _stored_dose(header)
        if to_activity is not None and (to_suv is None or has_weight_and_dose):
            return to_activity * self._from_activity("Philips' activity scale factor")
        if to_suv is not None:
            return to_suv * self._from_suv(suv_type or "BW", "Philips' SUV scale factor")
        raise InputError(
            f"{self.name} is in counts, as {named('Units')} says, without {named('PhilipsSUVScaleFactor')} "
            f"or {named('PhilipsActivityScaleFactor')}. Export it in Bq/mL, or with its private attributes."
        )

    def _from_activity(self, method: str) -> np.ndarray | float:
        header = self.series.first
        correction = header.text("DecayCorrection").upper()
        if correction not in ("START", "ADMIN", "NONE"):
            raise self._unusable(
                "DecayCorrection", header, "It must be START, ADMIN or NONE; export it again."
            )
        self.used.update(method=method, decay_correction=correction)
        grams_per_becquerel = self._weight() * 1e3 / (self._dose() * 1e6)
        if correction == "ADMIN":
            return grams_per_becquerel

        half_life = header.tracer().number("RadionuclideHalfLife")
        if half_life is None or half_life <= 0:
            raise self._unusable(
                "RadionuclideHalfLife", header.tracer(), "Export it with that attribute kept."
            )
        decay = decay_time(self.series, half_life, self.name)
        self.used.update(
            half_life_s=half_life,
            uptake_minutes=float(np.median(decay.seconds)) / 60,
            injection_time_from=decay.injection_time_from,
            scan_time_from=decay.scan_time_from,
        )
        return grams_per_becquerel * 2 ** (decay.seconds / half_life)

    def _from_suv(self, suv_type: str, method: str) -> float:
        """Take out the body size and the dose that the scanner used, where ours differ."""
        header = self.series.first
        self.used.update(method=f"{method} ({suv_type})")
        factor = 1.0 if suv_type == "BW" else self._weight() / self._body_size(suv_type)
        if suv_type == "BW" and self.overrides.weight_kg and (weight := _stored_weight(header)):
            factor *= self._weight() / weight
        if self.overrides.dose_mbq and (dose := _stored_dose(header)):
            factor *= dose / self._dose()
        for option, key in (("--weight", "weight_kg"), ("--dose", "dose_mbq")):
            if getattr(self.overrides, key) and key not in self.used:
                logger.warning(
                    "%s was not used: the PET is in SUV, and does not say what it replaces.", option
                )
        return factor

    def _body_size(self, suv_type: str) -> float:
        header, remedy = self.series.first, f"It is needed to undo SUV type {suv_type}; export it in Bq/mL."
        if suv_type not in SUV_TYPES:
            raise self._unusable("SUVType", header, "Export it in Bq/mL.")
        height = header.number("PatientSize") or 0
        metres = height / 100 if height >= _CENTIMETRES_FROM else height
        if metres <= 0:
            raise self._unusable("PatientSize", header, remedy)
        self.used.update(height_m=metres)
        weight = _stored_weight(header) or self._weight()
        size = body_size(suv_type, kg=weight, cm=100 * metres, sex=header.text("PatientSex").upper())
        if size is None or size <= 0:
            raise self._unusable("PatientSex" if size is None else "PatientSize", header, remedy)
        return size

    def _weight(self) -> float:
        if not (weight := self.overrides.weight_kg or _stored_weight(self.series.first)):
            remedy = "Give the weight in kg with --weight, to `segment` or `suv`."
            raise self._unusable("PatientWeight", self.series.first, remedy)
        self.used.update(weight_kg=weight)
        return weight

    def _dose(self) -> float:
        if not (dose := self.overrides.dose_mbq or _stored_dose(self.series.first)):
            remedy = "Give the injected dose in MBq with --dose, to `segment` or `suv`."
            raise self._unusable("RadionuclideTotalDose", self.series.first.tracer(), remedy)
        self.used.update(dose_mbq=dose)
        return dose

    def _philips_factors(self, keyword: str) -> np.ndarray | None:
        if not self.series.first.made_by("PHILIPS"):
            return None
        factors = np.array([header.number(keyword) or 0 for header in self.series.slices])
        return factors if (factors > 0).all() else None

    def _unusable(self, keyword: str, header: Header, remedy: str) -> InputError:
        state = f"is {header.text(keyword)!r}" if header.text(keyword) else "is missing"
        return InputError(f"{self.name} cannot be converted to SUV: {named(keyword)} {state}. {remedy}")


def _stored_weight(header: Header) -> float | None:
    """In kg; None when it is missing or a placeholder."""
    value = header.number("PatientWeight") or 0
    return _within(WEIGHT_KG, value / 1e3 if value >= _GRAMS_FROM else value)


def _stored_dose(header: Header) -> float | None:
    """In MBq; None when it is missing or a placeholder."""
    value = header.tracer().number("RadionuclideTotalDose") or 0
    return _within(DOSE_MBQ, value / 1e6 if value >= _BECQUERELS_FROM else value)


def _within(limits: tuple[int, int], value: float) -> float | None:
    return value if limits[0] <= value <= limits[1] else None
