"""Findings that a reader notes and does not outline: wear, mild inflammation, implants and cold masses."""

from tta.offline.simulate.anatomy import Organ
from tta.offline.simulate.canvas import SIDES, Canvas
from tta.offline.simulate.frame import Frame, leg
from tta.offline.simulate.patient import Patient, Site, beside


def paint_incidental(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    for paint, chance in (
        (_joints, 0.35),
        (_spurs, 0.4),
        (_reactive_nodes, 0.35),
        (_teeth, 0.3),
        (_skin, 0.3),
        (_implant, 0.2),
        (_cold_masses, 0.4),
        (_thymus, 0.08),
    ):
        if canvas.chance(chance):
            paint(canvas, patient, frame)


def _joints(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Inflamed capsules and tendons."""
    for side in SIDES:
        hip, knee, _ = leg(patient, side)
        for centre, radius in (patient.arms[side][0], 29), (hip, 33), (knee, 42):
            capsule = canvas.ellipsoid(centre, radius) - canvas.ellipsoid(centre, radius - 7)
            sore = canvas.patches(capsule, 25, canvas.uniform(0.2, 1.6))
            canvas.paint(sore, suv=canvas.log_uniform(1.5, 4.5))


def _spurs(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Worn facet joints and the ends of the collarbones, dense on CT."""
    for _ in range(canvas.rng.integers(1, 5)):
        side, level = canvas.one_of(SIDES), canvas.uniform(0, 1)
        place = canvas.one_of(
            (
                patient.neck(level, 12, side * 20),
                beside(level * frame.spine[2] + (1 - level) * frame.spine[3], (0, 38, 20), side),
                beside(patient.arms[side][0], (24, 0, -14), side),
                beside(patient.marks.apex, (-28, -60, 18), side),
            )
        )
        spur = canvas.ellipsoid(place, canvas.rng.uniform(4, 9, 3), roughness=0.2) & frame.body
        canvas.paint(spur, hu=canvas.uniform(200, 600), hu_spread=150, suv=canvas.log_uniform(2.2, 5.5))


def _reactive_nodes(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Small, and little brighter than blood."""
    site = canvas.one_of((Site.NECK_NODES, Site.CHEST_NODES, Site.ARMPIT_NODES, Site.GROIN_NODES))
    suv = patient.blood_suv * canvas.uniform(1, 1.7)
    for _ in range(canvas.rng.integers(2, 9) * bool(patient.sites[site])):
        node = canvas.ellipsoid(canvas.pick(patient.sites[site]), canvas.rng.uniform(3, (8, 5.5, 5.5)))
        canvas.paint(node, hu=35, suv=suv * canvas.uniform(0.8, 1.2))


def _teeth(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    for back, left in canvas.rng.permutation([(-64, 28), (-80, 25), (-92, 21), (-104, 8)])[:2]:
        root = patient.head(canvas.one_of((-16, -42)), back, canvas.one_of(SIDES) * left)
        canvas.paint(canvas.ellipsoid(root, canvas.rng.uniform(3, 7, 3)), suv=canvas.log_uniform(2.5, 9))


def _skin(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Folds, scars and sores: thin, and no mass on CT."""
    for _ in range(canvas.rng.integers(1, 5)):
        sore = canvas.ellipsoid(canvas.pick(frame.skin), canvas.log_uniform(6, 40), roughness=0.3)
        canvas.paint(sore & frame.skin, suv=canvas.log_uniform(2, 6), suv_spread=0.3)


def _implant(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """A hip, or a port or pacemaker. Correcting for its attenuation lights up its rim."""
    side, marks = canvas.one_of(SIDES), patient.marks
    if canvas.chance(0.4):
        hip = leg(patient, side)[0]
        metal = canvas.tube([hip, beside(hip, (-35, 5, 28), side), beside(hip, (-170, 5, 20), side)], 20, 6)
    else:
        chest = beside(marks.apex, (-65, -marks.chest_radii[1] - 12, 65), side)
        metal = canvas.ellipsoid(chest, (canvas.uniform(10, 22), 6, canvas.uniform(10, 22))) & frame.body
    rim = canvas.patches(canvas.grown(metal, 5), 25, 0) & frame.body
    canvas.paint(rim, suv=canvas.log_uniform(1.5, 5), suv_spread=0.25)
    canvas.paint(metal, hu=canvas.uniform(900, 3000), suv=canvas.log_uniform(0.5, 3))


def _cold_masses(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    """Cysts, scars and collapsed lung: a mass on CT alone is no lesion."""
    for _ in range(canvas.rng.integers(1, 4)):
        kind = canvas.one_of((Organ.LUNGS, Organ.LUNGS, Organ.LIVER, Organ.KIDNEYS))
        if organ := patient.organs[kind]:
            radii = canvas.log_uniform(5, 35) * canvas.rng.uniform(0.6, 1.5, 3)
            mass = canvas.ellipsoid(canvas.pick(organ), radii, roughness=0.2) & organ
            hu = canvas.one_of((-450, -150, 10, 35)) if kind is Organ.LUNGS else 8
            canvas.paint(mass, hu=hu, suv=patient.blood_suv * canvas.uniform(0.3, 1.1), suv_spread=0.15)


def _thymus(canvas: Canvas, patient: Patient, frame: Frame) -> None:
    top = beside(patient.marks.apex, (-45, -52, 0))
    suv = canvas.uniform(1.8, 3.8)
    for side in SIDES:
        lobe = canvas.tube([top, beside(top, (-50, -12, 20), side)], 7, 10) - patient.organs[Organ.LUNGS]
        canvas.paint(lobe, hu=20, suv=suv, suv_spread=0.1)
