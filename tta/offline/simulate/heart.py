"""The heart, whose uptake runs from none to the brightest in the chest."""

import numpy as np

from tta.offline.simulate.anatomy import Organ
from tta.offline.simulate.canvas import Canvas
from tta.offline.simulate.patient import Patient


def paint_heart(canvas: Canvas, patient: Patient) -> None:
    heart = patient.hot_organs[Organ.HEART] = patient.organs[Organ.HEART]
    canvas.paint(heart, hu=40 + 140 * patient.contrast, suv=patient.blood_suv, hu_spread=8, suv_spread=0.08)
    if canvas.chance(0.25):
        return
    low, middle, high = patient.marks.heart
    tip = canvas.rng.normal([low[0] + 30, low[1] + 32, high[2] - 30], 4)
    base = canvas.rng.normal([low[0] + 48, middle[1] + 12, middle[2] + 5], 4)
    radius, suv = canvas.uniform(25, 39), canvas.log_uniform(2.5, 24)
    ventricle = canvas.tube([base, tip], radius, radius - 6)
    if canvas.chance(0.3):  # the thin walls of the other chambers
        others = heart - canvas.grown(heart, -5) - ventricle
        canvas.paint(canvas.patches(others, 50, canvas.uniform(0, 1)), suv=suv * canvas.uniform(0.3, 0.6))

    # The beat smears the wall, and can all but fill the chamber of a small heart.
    chamber = canvas.tube([base + 0.5 * (base - tip), tip], radius - canvas.uniform(8, 20), radius - 21)
    wall = (ventricle - chamber) & canvas.grown(heart, 4)
    for offset in canvas.rng.normal(0, 10, (canvas.rng.integers(3), 3)):  # papillary muscles
        wall |= canvas.ellipsoid((base + tip) / 2 + offset, canvas.rng.uniform(5, 11, 3)) & ventricle
    if canvas.chance(0.35):  # a partly fasted heart takes up glucose in patches, or only at its base
        at_base = canvas.ellipsoid(canvas.rng.normal(base, 10), np.full(3, radius + 10))
        wall = wall & at_base if canvas.chance(0.3) else canvas.patches(wall, 45, canvas.uniform(-0.5, 0.8))
    spread = canvas.uniform(0.1, 0.35)
    canvas.paint(wall, hu=48 + 50 * patient.contrast, suv=suv, suv_spread=spread, grain_mm=40)
