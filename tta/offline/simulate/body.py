"""One simulated study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from tta.errors import InputError
from tta.offline.simulate.anatomy import Landmarks, find_landmarks, invent_anatomy, read_anatomy
from tta.offline.simulate.canvas import Canvas
from tta.offline.simulate.disease import Disease, paint_disease
from tta.offline.simulate.frame import paint_frame
from tta.offline.simulate.head import paint_head
from tta.offline.simulate.incidental import paint_incidental
from tta.offline.simulate.organs import paint_organs
from tta.offline.simulate.patient import draw_patient
from tta.offline.simulate.pitfalls import paint_pitfalls
from tta.offline.simulate.scanner import Scanner
from tta.offline.simulate.view import FieldOfView

_SPACING_MM = (1.0, 12.0)
_WIDTH_MM = {FieldOfView.WHOLE_BODY: 512.0, FieldOfView.CHEST: 384.0, FieldOfView.HEAD: 384.0}
_HEAD_ONLY_SHARE, _LEGS_SHARE = 0.2, 0.1


@dataclass(frozen=True)
class Body:
    """CT in HU (int16), PET in SUV (float32) and the lesion mask (uint8), on one LPS grid."""

    ct: sitk.Image
    pet: sitk.Image
    mask: sitk.Image


def simulate_body(
    seed: int | Sequence[int],
    *,
    spacing: Sequence[float] = (4.0, 4.0, 4.0),
    field_of_view: FieldOfView | None = None,
    disease: Disease | None = None,
    anatomy: Path | None = None,
) -> Body:
    """Simulate a study. The same arguments give the same body.

    `spacing` is (x, y, z) in millimetres. Without a `field_of_view`, one study in five covers only the head
    and neck. `anatomy` is an organ map labelled as `Organ`; without one, the organs are invented too.
    """
    if not all(_SPACING_MM[0] <= step <= _SPACING_MM[1] for step in spacing):
        raise InputError(
            f"The spacing must lie between {_SPACING_MM[0]:g} and {_SPACING_MM[1]:g} mm, not {spacing}."
        )
    rng = np.random.default_rng(seed)
    organ_map = read_anatomy(anatomy) if anatomy else invent_anatomy(rng)
    marks = find_landmarks(organ_map, rng)
    view = field_of_view or (FieldOfView.HEAD if rng.random() < _HEAD_ONLY_SHARE else FieldOfView.WHOLE_BODY)
    canvas = Canvas(*_corners(view, marks, rng), spacing[::-1], rng)

    patient = draw_patient(canvas, organ_map, marks)
    frame = paint_frame(canvas, patient)
    paint_organs(canvas, patient, frame)
    outline = frame.body | paint_head(canvas, patient)
    paint_pitfalls(canvas, patient, frame)
    paint_incidental(canvas, patient, frame)
    scanner = Scanner.draw(canvas)
    mask = paint_disease(
        canvas,
        patient,
        outline,
        disease or Disease(),
        sigma_mm=scanner.sigma_mm,
        head_only=view is FieldOfView.HEAD,
    )

    pet = np.round(scanner.pet(canvas) * 256) / 256  # far finer than the noise, and compresses well
    ct = scanner.ct(canvas, marks, outline).round().astype(np.int16)
    images = [sitk.GetImageFromArray(volume) for volume in (ct, pet, mask.astype(np.uint8))]
    for image in images:
        image.SetSpacing([float(step) for step in spacing])
    return Body(*images)


def _corners(view: FieldOfView, marks: Landmarks, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    # Many scans stop in the cerebellum, and leave a sliver of bright brain that looks like a mass.
    top = marks.skull_base[0] + (rng.uniform(5, 70) if rng.random() < 0.55 else rng.uniform(70, 175))
    bottom = marks.bladder[0] - rng.uniform(90, 700 if rng.random() < _LEGS_SHARE else 260)
    if view is FieldOfView.HEAD:
        bottom = marks.apex[0] - rng.uniform(30, 150)
    elif view is FieldOfView.CHEST:
        bottom, top = marks.apex[0] - 300, marks.apex[0] + 20
    middle = marks.skull_base if view is FieldOfView.HEAD else marks.chest
    corner = middle[1:] + rng.normal(0, 6, 2) - _WIDTH_MM[view] / 2
    return np.array([bottom, *corner]), np.array([top, *corner + _WIDTH_MM[view]])
