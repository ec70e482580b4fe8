"""What a scanner makes of a body: blur, noise, calibration, motion and the edges of its view."""

from dataclasses import dataclass

import numpy as np

from tta.offline.simulate.anatomy import Landmarks
from tta.offline.simulate.canvas import AIR_HU, Canvas
from tta.offline.simulate.region import Region

_FWHM_IN_SIGMAS = 2.355


@dataclass(frozen=True)
class Scanner:
    sigma_mm: float
    """The width of the PET's point spread."""

    @classmethod
    def draw(cls, canvas: Canvas) -> "Scanner":
        return cls(canvas.uniform(4.5, 10) / _FWHM_IN_SIGMAS)

    def pet(self, canvas: Canvas) -> np.ndarray:
        pet = canvas.blur(canvas.pet, self.sigma_mm) * canvas.log_uniform(0.7, 1.35)
        # Noise follows the counts, which fall away in the first and last slices.
        bottom, top = float(canvas.axes[0].min()), float(canvas.axes[0].max())
        ends = canvas.along([bottom, bottom + 25, top - 25, top], [1.8, 1, 1, 1.8])
        grain = canvas.noise(canvas.whole, canvas.uniform(3, 8))
        pet += np.sqrt(pet) * grain * (ends * canvas.log_uniform(0.04, 0.28))
        return pet.clip(min=0)

    def ct(self, canvas: Canvas, marks: Landmarks, body: Region) -> np.ndarray:
        _paint_couch(canvas, body)
        heights, y, x = canvas.axes
        # The CT catches one moment of the breath that the PET averages, and the patient shifts between them.
        breath = canvas.rng.normal(0, 8) * np.exp(-(((heights.ravel() - marks.diaphragm) / 90) ** 2))
        ct = canvas.ct
        drift = canvas.rng.normal(0, 5 if canvas.chance(0.2) else 1.5, 3)
        for axis, shift_mm in enumerate(drift):
            ct = _shifted(ct, axis, (shift_mm + (breath if axis == 0 else 0)) / canvas.spacing[axis])
        ct = ct + canvas.noise(canvas.whole, 1) * canvas.log_uniform(3, 24) * (ct > AIR_HU + 10)
        if canvas.chance(0.5):  # a reconstruction circle narrower than the PET's cuts off arms and flanks
            outside = np.hypot(y - y.mean(), x - x.mean())[0] > canvas.uniform(205, 255)
            ct[:, outside] = AIR_HU
        if canvas.chance(0.1):
            missing = int(canvas.uniform(0.02, 0.12) * len(ct))
            (ct if canvas.chance(0.5) else ct[::-1])[:missing] = AIR_HU
        return ct.clip(-1024, 3071)


def _shifted(volume: np.ndarray, axis: int, voxels: float | np.ndarray) -> np.ndarray:
    """Move along one axis, by one distance or by one for each position."""
    last = volume.shape[axis] - 1
    position = np.clip(np.arange(last + 1) + voxels, 0, last)
    below = np.minimum(position.astype(int), last - 1)
    share = np.expand_dims(
        (position - below).astype(np.float32), [other for other in range(3) if other != axis]
    )
    return volume.take(below, axis) * (1 - share) + volume.take(below + 1, axis) * share


def _paint_couch(canvas: Canvas, body: Region) -> None:
    _, y, x = canvas.axes
    back = y.ravel()[body.on(canvas.whole).any(axis=(0, 2))].max(initial=y.min())
    across = x - x.mean()
    for below in (4, canvas.uniform(25, 50)):
        sheet = (abs(y - back - below + (across / 38) ** 2) < 3) & (abs(across) < 210)
        couch = canvas.ct[:, sheet[0]]
        canvas.ct[:, sheet[0]] = np.where(couch == AIR_HU, canvas.uniform(-600, 200), couch)
