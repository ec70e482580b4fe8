"""Benign uptake that only some patients show: brown fat, working muscle and the injection itself."""

from functools import partial

import numpy as np

from tta.offline.simulate.anatomy import Organ
from tta.offline.simulate.canvas import SIDES, Canvas
from tta.offline.simulate.frame import Frame, leg
from tta.offline.simulate.patient import Patient, Site, beside
from tta.offline.simulate.region import union


def paint_pitfalls(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    for paint, chance in (
        (_brown_fat, 0.12),
        (_muscles, 0.5),
        (_injection, 0.7),
        (_spill, 0.1),
    ):
        if canvas.chance(chance):
            paint(canvas, patient, frame)


def _brown_fat(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Symmetric, and told from nodes by its fat density."""
    suv, apex = canvas.log_uniform(3, 13), patient.marks.apex
    for side in SIDES:
        course = [
            patient.neck(0.65, 15, side * 34),
            patient.neck(0.15, 0, side * 48),
            beside(apex, (-5, -5, 105), side),
        ]
        beads = [
            canvas.ellipsoid(beside(frame.spine[-2], (up, 22, 26), side), 5) for up in range(-75, 60, 26)
        ]
        depots = union(canvas.tube(course, 9, 13), *beads) - patient.organs[Organ.LUNGS]
        canvas.paint(depots, hu=-85)
        canvas.paint(canvas.patches(depots, 15, -0.2), suv=suv, suv_spread=0.3)


def _muscles(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Long bands of uptake in muscle that looks normal on CT."""
    courses = {side: _muscle_courses(patient, side) for side in SIDES}
    for _ in range(canvas.rng.integers(1, 5)):
        name, suv = canvas.one_of(list(courses[1])), canvas.log_uniform(2, 7.5)
        for side in SIDES if canvas.chance(0.65) else (canvas.one_of(SIDES),):
            start, end, radius = courses[side][name]
            band = canvas.tube(list(canvas.rng.normal([start, end], 3)), radius * canvas.uniform(0.7, 1.2))
            band = (band & frame.body) - patient.organs[Organ.LUNGS] - patient.sites[Site.BONE]
            canvas.paint(band, hu=50, suv=suv, suv_spread=0.2, grain_mm=40)


def _muscle_courses(patient: Patient, side: int) -> dict[str, tuple[np.ndarray, np.ndarray, float]]:
    """Both ends and the radius."""
    head, neck, marks = patient.head, patient.neck, patient.marks
    (shoulder, elbow, hand), (hip, knee, ankle) = patient.arms[side], leg(patient, side)
    at = partial(beside, side=side)
    return {
        "sternocleidomastoid": (head(-15, 2, side * 52), neck(0, -48, side * 18), 8),
        "scalenes": (neck(0.7, -10, side * 14), neck(0.1, -6, side * 30), 6),
        "longus colli": (neck(1, -13, side * 9), neck(0.35, -13, side * 9), 5),
        "masseter": (head(2, -55, side * 52), head(-45, -48, side * 50), 9),
        "pterygoid": (head(8, -55, side * 26), head(2, -30, side * 42), 7),
        "under the occiput": (head(-12, 38, side * 12), head(-28, 22, side * 32), 8),
        "rotator cuff": (at(shoulder, (-15, 25, 0)), at(marks.apex, (-70, 60, 95)), 13),
        "forearm": (at(elbow, (0, -14, 0)), at(hand, (0, -10, 0)), 12),
        "thumb": (at(hand, (0, -8, 0)), at(hand, (15, -8, -15)), 9),
        "crus of the diaphragm": (at(marks.waist, (75, -16, 17)), at(marks.waist, (5, -22, 10)), 5),
        "back": (at(marks.waist, (90, 52, 28)), at(marks.waist, (-90, 45, 28)), 14),
        "buttock": (at(hip, (70, 20, 35)), at(hip, (-10, 20, 50)), 13),
        "calf": (at(knee, (-40, 22, 0)), at(ankle, (120, 12, 0)), 16),
    }


def _injection(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Tracer left under the skin of the elbow or hand, sometimes with a trail up the vein."""
    shoulder, elbow, hand = patient.arms[canvas.one_of(SIDES)]
    share = canvas.uniform(-0.1, 1) * canvas.chance(0.55)
    outwards = canvas.rng.normal((0, -1, 0), (0.1, 0.6, 0.7))
    outwards *= (33 - 11 * share) / float(outwards @ outwards) ** 0.5
    site = elbow + share * (hand - elbow) + outwards
    suv = canvas.log_uniform(4, 300)
    radii = canvas.log_uniform(4, 17) * canvas.rng.uniform((1, 0.6, 0.6), (2.2, 1.1, 1.1))
    canvas.paint(canvas.ellipsoid(site, radii, roughness=canvas.uniform(0.05, 0.3)), suv=suv)
    if canvas.chance(0.35):
        vein = canvas.tube([site, elbow + outwards, shoulder + outwards * 0.8], 3)
        canvas.paint(canvas.patches(vein, 60, -0.3), suv=min(suv * 0.4, 20))
    if canvas.chance(0.25):  # what stays in the line, outside the body
        line = site + 1.3 * outwards + canvas.rng.normal(0, (30, 6, 6), (2, 3))
        canvas.paint(canvas.tube([site, *line], 2.5), suv=suv * 0.6)


def _spill(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """A drop of urine on the skin between the legs."""
    drop = beside(patient.marks.bladder, canvas.rng.normal((-100, -15, 0), (10, 20, 6)))
    canvas.paint(canvas.ellipsoid(drop, canvas.rng.uniform(3, 9, 3)), suv=canvas.log_uniform(5, 40))
