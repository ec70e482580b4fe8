"""Normal uptake in the chest, abdomen and pelvis."""

import numpy as np

from tta.offline.simulate.anatomy import Organ
from tta.offline.simulate.canvas import SIDES, Canvas
from tta.offline.simulate.frame import Frame
from tta.offline.simulate.heart import paint_heart
from tta.offline.simulate.patient import Patient, Site, beside
from tta.offline.simulate.region import union


def paint_organs(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    organs, contrast, blood = patient.organs, patient.contrast, patient.blood_suv
    _paint_bowel(canvas, patient, frame)
    lungs = organs[Organ.LUNGS]
    gravity = (canvas.y[lungs.box] - float(patient.marks.chest[1])) / 100
    aeration, lung_suv = canvas.uniform(-870, -660), canvas.uniform(0.3, 0.75)
    canvas.paint(
        lungs, hu=aeration + 55 * gravity, suv=lung_suv * np.exp(0.35 * gravity), hu_spread=45, grain_mm=14
    )
    for side in SIDES:
        hilum = beside(patient.marks.apex, (-100, -10, 42), side)
        for reach in canvas.rng.normal((-12, 10, 25), (30, 20, 8), (4, 3)):
            branch = canvas.tube([hilum, beside(hilum, reach, side)], 8, 2)
            canvas.paint(branch, hu=30 + 150 * contrast, suv=blood * 0.9)
    liver_suv = blood * canvas.uniform(1.15, 1.6)
    canvas.paint(
        organs[Organ.LIVER], hu=canvas.uniform(35, 65) + 50 * contrast, suv=liver_suv, suv_spread=0.05
    )
    canvas.paint(organs[Organ.SPLEEN], hu=45 + 70 * contrast, suv=liver_suv * canvas.log_uniform(0.7, 1.4))
    canvas.paint(organs[Organ.PROSTATE], hu=40, suv=canvas.uniform(1.3, 2.8), suv_spread=0.2)
    _paint_stomach(canvas, patient)
    paint_heart(canvas, patient)
    _paint_urinary_tract(canvas, patient)
    _paint_sex_organs(canvas, patient, frame)
    patient.sites |= {Site.LUNG: lungs, Site.LIVER: organs[Organ.LIVER], Site.SPLEEN: organs[Organ.SPLEEN]}


def _paint_bowel(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    marks = patient.marks
    belly = (
        canvas.between(frame.cavity, marks.bladder[0] - 35, marks.diaphragm - 40) - patient.sites[Site.BONE]
    )
    above_floor = canvas.z[belly.box] - float(marks.bladder[0] - 35)
    belly = belly.where(abs(canvas.x[belly.box] - float(marks.bladder[2])) < 20 + 0.9 * above_floor)
    loops = canvas.patches(belly - patient.sites[Site.ABDOMINAL_NODES], 22, canvas.uniform(-0.4, 0.6))
    filling = 25 + canvas.uniform(60, 250) * canvas.chance(0.3)
    spread, usual = (
        canvas.uniform(0.2, 0.5),
        canvas.uniform(2, 4) if canvas.chance(0.12) else canvas.uniform(1, 2),
    )
    canvas.paint(loops, hu=filling, suv=usual, hu_spread=22, suv_spread=spread, grain_mm=35)
    canvas.paint(canvas.patches(loops, 22, canvas.uniform(1, 2)), hu=-800, suv=0.5)

    wide, middle = marks.chest_radii[2] * 0.7, np.array([marks.waist[0], marks.chest[1], marks.chest[2]])
    course = [
        beside(marks.bladder, (75, -5, -wide * 0.8)),
        beside(middle, (-25, 0, -wide)),
        beside(middle, (-20, -50, -wide * 0.6)),
        beside(middle, (-55, -62, 0)),
        beside(middle, (25, -35, wide * 0.8)),
        beside(middle, (-20, 15, wide)),
        beside(marks.bladder, (85, 0, wide * 0.85)),
        beside(marks.bladder, (50, 10, 10)),
        beside(marks.bladder, (20, 58, 0)),
    ]
    anus = beside(marks.bladder, (-62, 52, 0))
    colon = canvas.tube([*canvas.rng.normal(course, 9), anus], canvas.uniform(14, 22), 12) & frame.body
    # Metformin lights up the whole colon; otherwise only stretches of it take up much.
    avid = canvas.chance(0.15)
    suv = canvas.log_uniform(3.5, 13) if avid else canvas.log_uniform(1, 2.8)
    canvas.paint(colon, hu=15, suv=suv, hu_spread=45, suv_spread=0.45, grain_mm=50)
    canvas.paint(canvas.patches(colon, 24, 0.8), hu=-700, suv=0.7)
    for _ in range(canvas.rng.integers(5)):
        if loops:
            stretch = canvas.pick(loops) + np.cumsum(canvas.rng.normal(0, 17, (5, 3)), axis=0)
            loop = canvas.tube(list(stretch), canvas.uniform(6, 13)) & belly
            canvas.paint(loop, hu=filling, suv=canvas.log_uniform(2.2, 9), suv_spread=0.3)
    canvas.paint(canvas.ellipsoid(anus, (17, 11, 10)), hu=40, suv=canvas.log_uniform(1.5, 6))


def _paint_stomach(canvas: Canvas, patient: Patient) -> None:
    stomach, marks = patient.organs[Organ.STOMACH], patient.marks
    canvas.paint(stomach, hu=30, suv=canvas.log_uniform(1.3, 6.5), suv_spread=0.3, grain_mm=40)
    lumen = canvas.grown(stomach, -canvas.uniform(5, 9))
    canvas.paint(lumen, hu=10, suv=0.7, hu_spread=20)
    canvas.paint(canvas.patches(lumen, 60, 0.2), hu=-850, suv=0.3)
    junction = np.array([marks.diaphragm - 25, marks.chest[1] + 12, marks.chest[2] + 14])
    course = [patient.neck(0.15, -16), beside(marks.apex, (-90, -2, 2)), junction]
    patient.sites[Site.OESOPHAGUS] = canvas.tube(course, canvas.uniform(10, 17))
    canvas.paint(
        canvas.tube(course, 6), hu=30, suv=canvas.log_uniform(1.2, 3.2), suv_spread=0.25, grain_mm=50
    )
    canvas.paint(canvas.ellipsoid(junction, 9), hu=35, suv=canvas.log_uniform(1.5, 4))


def _paint_urinary_tract(canvas: Canvas, patient: Patient) -> None:
    marks, kidneys = patient.marks, patient.organs[Organ.KIDNEYS]
    urine = canvas.log_uniform(5, 100)
    canvas.paint(kidneys, hu=32 + 150 * patient.contrast, suv=canvas.uniform(2, 4.5), suv_spread=0.15)
    calyces = canvas.patches(canvas.grown(kidneys, -5), 13, canvas.uniform(0, 1.2))
    canvas.paint(calyces, hu=15, suv=canvas.log_uniform(4, 35))
    for side, kidney in marks.kidneys.items():
        adrenal = canvas.ellipsoid(beside(kidney, (58, -18, -26), side), (13, 11, 5), roughness=0.2)
        canvas.paint(adrenal, hu=25, suv=patient.blood_suv * canvas.uniform(0.9, 1.9))
        pelvis = beside(kidney, (-5, -12, -17), side)
        blocked = canvas.chance(0.06)
        if canvas.chance(0.7):
            canvas.paint(
                canvas.ellipsoid(pelvis, canvas.rng.uniform(5, 14, 3) * (1 + 0.7 * blocked)),
                hu=12,
                suv=urine * canvas.uniform(0.2, 0.9),
            )
        course = [(125, 5, 40), (65, 12, 46), (25, 35, 42)]
        bends = [beside(marks.bladder, canvas.rng.normal(point, 5), side) for point in course]
        ureter = canvas.tube(
            [pelvis, *bends, beside(marks.bladder, (0, 20, 22), side)], canvas.uniform(2.5, 4.5) + 2 * blocked
        )
        # Urine moves in boluses, which look like nodes.
        canvas.paint(
            canvas.patches(ureter, 35, canvas.uniform(-0.6, 1.6)),
            hu=20,
            suv=min(urine, 40) * canvas.uniform(0.4, 1),
        )
    bladder = canvas.grown(
        patient.organs[Organ.BLADDER] | canvas.ellipsoid(marks.bladder, 14), canvas.uniform(2, 5)
    )
    if canvas.chance(0.4):  # fuller than in the map, or with pouches
        bladder |= canvas.ellipsoid(
            canvas.rng.normal(marks.bladder, 10), canvas.rng.uniform(15, 45, 3), roughness=0.15
        )
    canvas.paint(
        bladder, hu=canvas.uniform(0, 25), suv=urine, suv_spread=canvas.uniform(0.05, 0.3), grain_mm=60
    )
    if canvas.chance(0.2):
        urethra = canvas.tube([marks.bladder, beside(marks.bladder, (-canvas.uniform(40, 70), 10, 0))], 4)
        canvas.paint(urethra, suv=urine * 0.4)
    patient.hot_organs |= {Organ.KIDNEYS: kidneys, Organ.BLADDER: bladder}


def _paint_sex_organs(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    marks = patient.marks
    if patient.anatomy.millilitres(Organ.PROSTATE) > 5:
        scrotum = beside(marks.bladder, canvas.rng.normal((-115, -38, 0), (10, 10, 2)))
        testes = union(*(canvas.ellipsoid(beside(scrotum, (0, 0, 15), side), (22, 15, 13)) for side in SIDES))
        canvas.paint(canvas.tube([beside(scrotum, (55, 5, 0)), scrotum], 24, 32), hu=5, suv=0.9)
        canvas.paint(testes, hu=32, suv=canvas.uniform(1.8, 4.2))
        return
    womb = beside(marks.bladder, (28, 38, 0))
    canvas.paint(
        canvas.ellipsoid(womb, (28, 22, 24)) - patient.hot_organs[Organ.BLADDER],
        hu=45,
        suv=canvas.log_uniform(1.3, 3.2),
    )
    if canvas.chance(0.2):  # with the cycle, the womb's lining or an ovary
        offset = canvas.one_of(((0, 4, 0), (8, 0, 42), (8, 0, -42)))
        gland = (
            canvas.ellipsoid(womb + offset, canvas.rng.uniform(5, 11, 3)) - patient.hot_organs[Organ.BLADDER]
        )
        canvas.paint(gland, hu=35, suv=canvas.uniform(3, 6))
    size, gland_suv = canvas.uniform(35, 65), canvas.uniform(0.6, 2)
    for side in SIDES:
        centre = beside(
            marks.chest,
            (
                marks.heart[1, 0] - marks.chest[0],
                -marks.chest_radii[1] * 0.85 - patient.fat_mm,
                marks.chest_radii[2] * 0.68,
            ),
            side,
        )
        breast = (
            canvas.ellipsoid(centre, (size, size * 0.8, size))
            - frame.muscle
            - patient.organs[Organ.LUNGS]
            - frame.cavity
        )
        canvas.paint(breast, hu=-100, suv=0.3)
        canvas.paint(
            canvas.patches(breast & canvas.ellipsoid(centre, size * 0.6), 14, 0), hu=15, suv=gland_suv
        )
