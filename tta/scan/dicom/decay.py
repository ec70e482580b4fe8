"""How long the tracer had decayed at the time that a PET's values stand for."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from tta.errors import InputError
from tta.scan.dicom.header import Header, named
from tta.scan.dicom.series import Series

HOUR, DAY = 3600, 86_400
EARLIEST_S = -HOUR
"""A dynamic scan may start before the injection."""
LONG_HALF_LIFE_S = 41_400
"""From here on, uptake may take days, so dates matter."""
MOST_HALF_LIVES = 6
USUAL_UPTAKE_S = 3 * HOUR
"""Anonymisers blank a time to midnight, so such a time is believed only if the uptake is then below this."""

_TIME = re.compile(r"(\d\d):?(\d\d)?:?(\d\d(?:\.\d*)?)?([+-]\d{4})?")


@dataclass(frozen=True)
class Decay:
    seconds: np.ndarray
    """For each slice, since the injection."""
    injection_time_from: str
    scan_time_from: str


def decay_time(series: Series, half_life: float, name: str) -> Decay:
    """For a series whose DecayCorrection is START or NONE."""
    tracer = series.first.tracer()
    date, time = _split(tracer.text("RadiopharmaceuticalStartDateTime"))
    full = _moment(date, time)
    # Anonymisers cut a date-time to its date, or blank it to midnight, and leave the plain time alone.
    is_whole = full % DAY > 0
    injections = {
        "RadiopharmaceuticalStartDateTime": full,
        "RadiopharmaceuticalStartTime": _moment(
            "" if is_whole else date, tracer.text("RadiopharmaceuticalStartTime")
        ),
    }
    if full % DAY == 0:
        injections = dict(reversed(injections.items()))
    scan_at_midnight = all(_moment("", header.text("AcquisitionTime")) == 0 for header in series.slices)
    fault = f"has no usable time of injection in {' or '.join(map(named, injections))}"
    for keyword, injection in injections.items():
        if math.isnan(injection) or (half_life >= LONG_HALF_LIFE_S and injection < DAY):
            continue
        seconds, source = _reference_times(series, _clock(injection, half_life), half_life, name)
        between = f"between {named(keyword)} and the scan ({source})"
        if seconds.min() < EARLIEST_S or seconds.max() >= MOST_HALF_LIVES * half_life:
            fault = f"has an impossible time {between}"
        elif (injection % DAY == 0 or scan_at_midnight) and not 0 < seconds.min() < USUAL_UPTAKE_S:
            fault = f"has a time blanked to midnight, which leaves {seconds.min() / HOUR:.1f} h {between}"
        else:
            return Decay(seconds, keyword, source)
    raise InputError(f"{name} {fault}, so SUV cannot be computed. Export it with its dates and times kept.")


def _split(date_time: str) -> tuple[str, str]:
    return date_time[:8], date_time[8:]


def _moment(date: str, time: str) -> float:
    """Seconds on the wall clock, from day 0 when there is no valid date. NaN when there is no time."""
    if not (match := _TIME.fullmatch(time)):
        return math.nan
    try:
        day = datetime.strptime(date, "%Y%m%d").toordinal()
    except ValueError:
        day = 0
    return day * DAY + int(match[1]) * HOUR + int(match[2] or 0) * 60 + float(match[3] or 0)


def _clock(injection: float, half_life: float) -> Callable[[str, str], float]:
    """Turns a date and a time into seconds since the injection.

    Anonymisers shift some dates and not others, so for a short-lived tracer only the time of day counts.
    """

    def since_injection(date: str, time: str) -> float:
        if half_life < LONG_HALF_LIFE_S:
            return (_moment(date, time) - injection - EARLIEST_S) % DAY + EARLIEST_S
        return _moment(date, time) - injection

    return since_injection


def _reference_times(
    series: Series, clock: Callable[[str, str], float], half_life: float, name: str
) -> tuple[np.ndarray, str]:
    """Each slice's time, and where it came from. The most trustworthy source that is present wins."""

    def each(read: Callable[[Header], float | None]) -> np.ndarray:
        return np.array([read(header) for header in series.slices], dtype=float)

    def known(*values: np.ndarray) -> bool:
        return not np.isnan(np.stack(values)).any()

    first = series.first
    acquired = each(lambda h: clock(h.text("AcquisitionDate"), h.text("AcquisitionTime")))
    # A frame's counts are those of the moment when the activity passed through its mean.
    decays = each(lambda h: h.number("ActualFrameDuration") or None) / 1000 * math.log(2) / half_life
    to_mean = np.log(decays / -np.expm1(-decays)) * half_life / math.log(2)

    if first.words("DecayCorrection") == ["NONE"]:
        if known(acquired, to_mean):
            return acquired + to_mean, "AcquisitionTime and ActualFrameDuration"
        raise _undated(name, "AcquisitionTime", "ActualFrameDuration")

    by_ge = first.made_by("GE ", "GEMS", "GENERAL ELECTRIC")
    if by_ge or first.made_by("SIEMENS", "CPS"):
        private = "GEScanDateTime" if by_ge else "SiemensDecayCorrectionDateTime"
        if known(stated := each(lambda h: clock(*_split(h.text(private))))):
            return stated, private

    # Post-processing and anonymising rewrite SeriesTime, so the acquisition must bear it out.
    started = np.full_like(acquired, clock(first.text("SeriesDate"), first.text("SeriesTime")))
    if abs(acquired.min() - started[0]) < 1:
        return started, "SeriesTime"
    offsets = each(lambda h: h.number("FrameReferenceTime")) / 1000
    if known(acquired, offsets):
        if acquired.min() == acquired.max() and offsets.min() < offsets.max():
            return acquired, "AcquisitionTime"  # every bed position carries the start of the whole scan
        if by_ge:  # GE's offset runs to the start of the frame, the others' to its mean
            return acquired - offsets, "AcquisitionTime and FrameReferenceTime"
        if known(to_mean):
            return acquired + to_mean - offsets, "AcquisitionTime, FrameReferenceTime and ActualFrameDuration"
    if 0 <= acquired.min() - started[0] < HOUR:
        return started, "SeriesTime"
    raise _undated(name, "AcquisitionTime", "FrameReferenceTime", "ActualFrameDuration")


def _undated(name: str, *keywords: str) -> InputError:
    return InputError(
        f"{name} does not say when it was scanned: that takes {', '.join(map(named, keywords))}. "
        "Export it with its times kept."
    )
