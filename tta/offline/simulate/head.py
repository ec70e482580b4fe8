"""The head and neck, where normal uptake is strongest, smallest and most like disease."""

import numpy as np
from numpy.typing import ArrayLike

from tta.offline.simulate.anatomy import Organ, extent
from tta.offline.simulate.canvas import AIR_HU, SIDES, Canvas
from tta.offline.simulate.patient import Patient, Site
from tta.offline.simulate.region import Region, union

# From the skull base: the centre on the left, radii, the range of usual SUV, and the chance of twice that.
_AVID = {
    "eye muscles": ((43, -72, 26), (8, 14, 8), (2, 7), 0.1),
    "pituitary": ((42, -44, 0), (4, 5, 6), (2, 5), 0.1),
    "nose": ((0, -118, 6), (8, 7, 5), (1, 2.5), 0.15),
    "lips": ((-32, -114, 10), (8, 5, 14), (1, 2.5), 0.15),
    "adenoids": ((4, -32, 5), (9, 6, 8), (1.3, 3.5), 0.1),
    "soft palate": ((-14, -54, 5), (6, 12, 9), (1.5, 4), 0.1),
    "palatine tonsils": ((-32, -37, 16), (13, 8, 7), (2, 6), 0.15),
    "lingual tonsil": ((-54, -42, 7), (9, 5, 8), (1.5, 4), 0.1),
    "floor of the mouth": ((-60, -78, 11), (7, 14, 6), (1.5, 5), 0.15),
    "tip of the tongue": ((-30, -94, 5), (8, 9, 10), (1, 3.5), 0.15),
}


def paint_head(canvas: Canvas, patient: Patient) -> Region:
    """Paint the head and the front of the neck, and return the head's outline."""
    brain = _brain(canvas, patient)
    skull = canvas.grown(brain, canvas.uniform(6, 10))
    face = _pair(canvas, patient, (-22, -62, 8), (68, 58, 56)) | _pair(
        canvas, patient, (10, -116, 0), (22, 16, 12)
    )
    throat = canvas.tube([patient.neck(0.05, -34), patient.neck(0.6, -32)], 24, 28)
    lean = union(canvas.grown(skull, 4), face, throat, _pair(canvas, patient, (-15, -5, 10), (52, 64, 52)))
    outline = canvas.grown(lean, 2 + patient.fat_mm / 7)
    unpainted = Region(outline.box, (canvas.ct[outline.box] < -130).astype(np.float32))
    canvas.paint(outline & unpainted, hu=-90, suv=0.5)
    tone = canvas.uniform(0.7, 1.4)
    canvas.paint((lean & unpainted) | face, hu=45, suv=tone, hu_spread=12, suv_spread=0.25)
    canvas.paint(canvas.patches(face, 16, 0.7), hu=-70)
    _paint_face(canvas, patient, skull)
    _paint_glands(canvas, patient)
    _paint_throat(canvas, patient)
    _paint_brain(canvas, patient, brain)
    return outline


def _paint_brain(canvas: Canvas, patient: Patient, brain: Region) -> None:
    grey, folds = canvas.log_uniform(3.5, 20), canvas.uniform(0.08, 0.25)
    canvas.paint(brain, hu=canvas.uniform(28, 45), suv=grey, suv_spread=folds, grain_mm=canvas.uniform(8, 16))
    deep = canvas.between(canvas.grown(brain, -canvas.uniform(6, 11)), patient.head(45, 0)[0], np.inf)
    white = canvas.patches(deep, canvas.uniform(12, 22), canvas.uniform(-1.2, 0))
    canvas.paint(white, hu=27, suv=grey * canvas.uniform(0.25, 0.5))
    nuclei = _pair(canvas, patient, (70, -34, 22), (11, 18, 8)) | _pair(canvas, patient, (68, -8, 10), 10)
    canvas.paint(nuclei & brain, hu=36, suv=grey * canvas.uniform(0.9, 1.2))
    canvas.paint(_pair(canvas, patient, (85, -15, 11), (9, 30, 6)) & deep, hu=8, suv=grey * 0.2)
    if canvas.chance(0.1) and brain:  # an old stroke
        canvas.paint(canvas.ellipsoid(canvas.pick(brain), 28, roughness=0.3) & brain, hu=15, suv=grey * 0.2)
    cerebellum = canvas.between(brain, -np.inf, patient.head(40, 20)[0])
    canvas.paint(cerebellum, suv=grey * canvas.uniform(0.65, 1), suv_spread=folds, grain_mm=16)
    canvas.paint(
        _pair(canvas, patient, (28, 14, 14), (9, 12, 12)) & brain, suv=grey * canvas.uniform(0.35, 0.8)
    )
    stem = canvas.tube([patient.head(45, -14), patient.head(15, -8), patient.head(-12, 0)], 13, 6)
    canvas.paint(stem, hu=30, suv=grey * canvas.uniform(0.4, 0.65))
    patient.hot_organs[Organ.BRAIN] = brain | stem


def _pair(canvas: Canvas, patient: Patient, centre: tuple[float, float, float], radii: ArrayLike) -> Region:
    up, back, left = centre
    return union(*(canvas.ellipsoid(patient.head(up, back, side * left), radii) for side in SIDES))


def _brain(canvas: Canvas, patient: Patient) -> Region:
    """The map's brain, with a typical one wherever the map ends or has none."""
    cerebrum = _pair(canvas, patient, (86, -12, 12), (54, 84, 56))
    temporal_lobes = _pair(canvas, patient, (44, -32, 42), (22, 42, 20))
    typical = union(cerebrum, temporal_lobes, _pair(canvas, patient, (24, 24, 23), (22, 28, 28)))
    if patient.anatomy.millilitres(Organ.BRAIN) <= 100:
        return typical
    top = extent(patient.anatomy.points[Organ.BRAIN])[2, 0]
    return patient.organs[Organ.BRAIN] | canvas.between(typical, top - 4, np.inf)


def _paint_face(canvas: Canvas, patient: Patient, skull: Region) -> None:
    density = canvas.uniform(600, 1200)
    base = _pair(canvas, patient, (16, -16, 30), (13, 20, 32)) | _pair(
        canvas, patient, (10, -80, 20), (30, 24, 24)
    )
    canvas.paint(base, hu=density * 0.55, suv=0.9, hu_spread=220)
    canvas.paint(skull, hu=density, suv=0.8, hu_spread=200)
    for side in SIDES:
        jaw = [(8, -25, 50), (-48, -34, 45), (-60, -78, 30), (-64, -104, 0)]
        canvas.paint(canvas.tube([patient.head(z, y, side * x) for z, y, x in jaw], 6, 9), hu=density, suv=1)
        teeth = canvas.tube([patient.head(-28, y, side * x) for y, x in ((-62, 27), (-92, 21), (-106, 0))], 7)
        canvas.paint(teeth, hu=density * 1.3, suv=1.1, hu_spread=300)
        if canvas.chance(0.35):  # fillings, and the streaks that they throw across their slices
            canvas.paint(canvas.patches(teeth, 12, 0.5), hu=3000)
            streaks = _pair(canvas, patient, (-28, -70, 10), (6, 45, 45))
            canvas.paint(streaks.where(0.5), hu=60, hu_spread=450, grain_mm=12)
    canvas.paint(_pair(canvas, patient, (42, -82, 30), (16, 24, 16)), hu=-70, suv=0.8)
    canvas.paint(_pair(canvas, patient, (42, -93, 31), 12), hu=15, suv=0.6)
    sinuses = (
        ((8, -80, 26), (15, 15, 11)),
        ((12, -80, 5), (22, 32, 5)),
        ((28, -46, 6), 10),
        ((8, -4, 52), 10),
    )
    for centre, radii in sinuses:
        canvas.paint(
            _pair(canvas, patient, centre, radii), hu=canvas.uniform(-950, -450), suv=0.6, hu_spread=120
        )


def _paint_glands(canvas: Canvas, patient: Patient) -> None:
    glands = patient.organs[Organ.SALIVARY_GLANDS]
    if patient.anatomy.millilitres(Organ.SALIVARY_GLANDS) < 15 or canvas.chance(0.3):
        parotids = _pair(canvas, patient, (-14, -14, 54), (24, 14, 11))
        glands = parotids | _pair(canvas, patient, (-66, -38, 31), (14, 12, 9))
    canvas.paint(glands, hu=canvas.uniform(-25, 45), suv=canvas.log_uniform(1.2, 5.5), suv_spread=0.12)
    canvas.paint(
        _pair(canvas, patient, (-34, -72, 4), (18, 28, 18)),
        hu=35,
        suv=canvas.log_uniform(0.9, 3),
        suv_spread=0.2,
    )
    for (up, back, left), radii, usual, chance in _AVID.values():
        suv = canvas.log_uniform(*usual) * (2 if canvas.chance(chance) else 1)
        size = np.multiply(radii, canvas.uniform(0.75, 1.2))
        for side in SIDES:
            part = canvas.ellipsoid(patient.head(up, back, side * left), size)
            canvas.paint(part, hu=45, suv=suv * canvas.uniform(0.85, 1.15))


def _paint_throat(canvas: Canvas, patient: Patient) -> None:
    level, front = canvas.uniform(0.22, 0.42), canvas.uniform(-34, -26)
    larynx = patient.neck(level, front)
    cartilage = canvas.ellipsoid(larynx, (17, 19, 21)) - canvas.ellipsoid(
        larynx + np.array([0, 5, 0]), (24, 19, 17)
    )
    canvas.paint(cartilage, hu=canvas.uniform(90, 450), suv=1, hu_spread=90)
    # Speaking after the injection lights up the cords, the muscles behind them, or both.
    cords, behind = canvas.log_uniform(1.2, 11), canvas.log_uniform(1.5, 13)
    palsied = canvas.one_of(SIDES) * canvas.chance(0.08)  # the other side then works alone
    thyroid = canvas.log_uniform(3, 13) if canvas.chance(0.25) else canvas.uniform(1.1, 2.6)
    lobe, iodine = (
        np.multiply((22, 9, 9), canvas.log_uniform(0.7, 1.7)),
        canvas.uniform(45, 110) + 70 * patient.contrast,
    )
    for side in SIDES:
        effort = 0.3 if side == palsied else canvas.uniform(0.85, 1.15)
        cord = canvas.tube(
            [patient.neck(level, front - 12, side * 2), patient.neck(level, front + 6, side * 7)], 4.5
        )
        canvas.paint(cord, hu=45, suv=max(1, cords * effort))
        muscle = canvas.ellipsoid(patient.neck(level - 0.04, front + 12, side * 6), (8, 5, 6))
        canvas.paint(muscle, hu=50, suv=max(1, behind * effort))
        gland = canvas.ellipsoid(
            patient.neck(level - 0.2, front, side * 17), lobe * canvas.uniform(0.75, 1.2), roughness=0.1
        )
        canvas.paint(gland, hu=iodine, suv=thyroid, suv_spread=canvas.uniform(0.05, 0.25))
    isthmus = canvas.ellipsoid(patient.neck(level - 0.26, front - 13), (7, 4, 14))
    canvas.paint(isthmus, hu=iodine, suv=thyroid * 0.8)

    pharynx = [patient.head(4, -44), patient.head(-35, -34), patient.neck(level + 0.15, front + 2), larynx]
    carina = patient.marks.apex - (85, 18, 0)
    airway = canvas.tube(pharynx, canvas.uniform(6, 10), 3.5) | canvas.tube(
        [patient.neck(level - 0.12, front - 2), carina], 7.5
    )
    canvas.paint(airway, hu=AIR_HU + 40, suv=0.5)
    tongue = canvas.ellipsoid(patient.head(-42, -66), (17, 30, 24))
    patient.sites[Site.THROAT] = (canvas.tube(pharynx, 21, 13) | tongue) - airway
