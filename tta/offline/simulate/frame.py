"""Skin, fat, muscle, skeleton and great vessels."""

from dataclasses import dataclass

import numpy as np

from tta.offline.simulate.anatomy import Organ
from tta.offline.simulate.canvas import SIDES, Canvas
from tta.offline.simulate.patient import Patient, Site, beside
from tta.offline.simulate.region import Region, union


@dataclass(frozen=True)
class Frame:
    body: Region
    skin: Region
    muscle: Region
    cavity: Region
    """The inside of the chest, abdomen and pelvis."""
    spine: list[np.ndarray]
    """Vertebrae from the tailbone up to the apex."""


def paint_frame(canvas: Canvas, patient: Patient) -> Frame:
    marks, fat = patient.marks, patient.fat_mm
    depth = _trunk_depth(canvas, patient)
    viscera = union(
        *(patient.organs[organ] for organ in (Organ.LUNGS, Organ.LIVER, Organ.SPLEEN, Organ.HEART))
    )
    wall = canvas.grown(viscera, 10)
    lean = [canvas.inside(canvas.whole, depth), wall]
    padded = [canvas.inside(canvas.whole, depth + fat * (1 + 0.2 * canvas.noise(canvas.whole, 120)))]
    thigh, arm, neck = canvas.uniform(58, 80), canvas.uniform(36, 48), canvas.uniform(44, 58)
    limbs = [([patient.neck(0, 8), patient.neck(0.5, 8), patient.neck(0.9, 18)], neck + 6, neck, 0.35)]
    for side in SIDES:
        limbs += [(leg(patient, side), thigh, 30, 0.8), (patient.arms[side], arm, 22, 0.5)]
    for joints, radius, end_radius, fat_share in limbs:
        lean.append(canvas.tube(joints, radius, end_radius))
        padded.append(canvas.tube(joints, radius + fat * fat_share + 2, end_radius + fat * 0.3 + 2))
    muscle = union(*lean)
    body = union(muscle, *padded)

    canvas.paint(body, hu=canvas.uniform(-118, -88), suv=canvas.uniform(0.18, 0.45))
    skin = body.where(4 * (1 - body.cover))
    canvas.paint(skin, suv=canvas.uniform(0.4, 1.1))
    fascia = np.clip(abs(canvas.noise(muscle.box, 30)) / canvas.uniform(0.05, 0.4) + 0.2, 0, 1)
    tone = canvas.uniform(0.45, 1.0)
    canvas.paint(muscle.where(fascia), hu=canvas.uniform(35, 58), suv=tone, hu_spread=7, suv_spread=0.18)

    inner = canvas.between(canvas.inside(canvas.whole, depth - 17), marks.bladder[0] - 35, marks.apex[0] - 5)
    spine = [
        beside(marks.bladder, (-5, 80, 0)),
        beside(marks.bladder, (50, 88, 0)),
        beside(marks.bladder, (100, 42, 0)),
        marks.waist,
        beside(marks.chest, (0, marks.chest_radii[1] - 44, 0)),
        np.array([marks.apex[0] - 70, marks.chest[1] + marks.chest_radii[1] - 50, marks.apex[2]]),
        marks.apex,
    ]
    spine_back = canvas.along([point[0] for point in spine], [point[1] for point in spine])
    cavity = inner.where(canvas.y[inner.box] < spine_back[inner.box[0]] + 12)
    canvas.paint(cavity, hu=canvas.uniform(-105, -50), suv=canvas.uniform(0.4, 0.8), hu_spread=18)
    for side in SIDES:
        psoas = [beside(marks.waist, (0, 5, 28), side), beside(marks.bladder, (75, 15, 58), side)]
        canvas.paint(canvas.tube([*psoas, leg(patient, side)[0] - (0, 30, 0)], 15, 20), hu=48, suv=tone)

    _paint_vessels(canvas, patient, spine)
    _paint_skeleton(canvas, patient, spine, ribs=wall - canvas.grown(viscera, 3), depth=depth)
    patient.sites[Site.SOFT_TISSUE] = canvas.between(body, -np.inf, marks.apex[0] + 30) - inner - wall
    patient.sites[Site.SKIN] = canvas.between(skin, -np.inf, marks.apex[0] + 30)
    return Frame(body, skin, muscle - inner, cavity, spine)


def leg(patient: Patient, side: int) -> list[np.ndarray]:
    hip = beside(patient.marks.bladder, (-15, 15, 86), side)
    return [hip, beside(hip, (-420, 5, 0), side), beside(hip, (-820, 25, 0), side)]


def _trunk_depth(canvas: Canvas, patient: Patient) -> np.ndarray:
    """Millimetres below the trunk's outer muscle: a stack of rounded rectangles."""
    marks = patient.marks
    (_, chest_y, chest_x), (_, deep, wide) = marks.chest, marks.chest_radii + 15
    hips, top = marks.bladder, marks.apex
    belly = canvas.uniform(0.85, 1.1)
    height, middle_y, middle_x, half_depth, half_width = np.transpose([
        (hips[0] - 85, hips[1] + 30, hips[2], 50, wide * 0.7),
        (hips[0] - 35, hips[1] + 28, hips[2], deep * 0.88, wide * 1.02),
        (hips[0] + 60, hips[1] + 20, hips[2], deep * 0.9, wide * 0.98),
        (marks.waist[0] - 30, chest_y - 4, chest_x, deep * belly, wide * belly * 0.97),
        (marks.diaphragm - 30, chest_y, chest_x, deep, wide),
        (top[0] - 90, chest_y + 6, chest_x, deep * 0.96, wide * 1.04),
        (top[0] - 20, top[1] + 2, chest_x, deep * 0.7, wide * 1.12),
        (top[0] + 10, top[1] + 10, chest_x, 58, wide * 0.85),
        (top[0] + 45, top[1] + 8, chest_x, 45, 50),
    ])  # fmt: skip
    half_depth = canvas.along(height, half_depth)
    across = abs(canvas.x - canvas.along(height, middle_x)) / canvas.along(height, half_width)
    through = abs(canvas.y - canvas.along(height, middle_y)) / half_depth
    depth = (1 - (across**2.5 + through**2.5) ** 0.4) * half_depth
    heights = canvas.axes[0]
    return np.minimum(depth, np.minimum(heights - float(height[0]), float(height[-1]) - heights) * 1.5)


def _paint_vessels(canvas: Canvas, patient: Patient, spine: list[np.ndarray]) -> None:
    marks = patient.marks
    arch = beside(marks.apex, (-58, -22, 10))
    fork = beside(spine[2], (30, -32, 0))
    root = beside(marks.heart[1], (25, 0, -18))
    descent = [
        beside(spine[5], (-10, -12, 26)),
        beside(spine[4], (0, -22, 20)),
        beside(spine[3], (0, -30, 8)),
    ]
    mediastinum = canvas.tube([root + np.array([0, 20, 0]), beside(marks.apex, (-25, -32, 0))], 42, 26)
    canvas.paint(mediastinum, hu=-15, suv=patient.blood_suv * 0.7, hu_spread=45, suv_spread=0.15)
    vessels = [
        canvas.tube([root, beside(arch, (-12, -28, -18)), arch, *descent, fork], canvas.uniform(13, 18), 9),
        canvas.tube([beside(spine[3], (60, -32, -24)), beside(fork, (0, 4, -18))], 11),
    ]
    groins, armpits, necks = [], [], []
    for side in SIDES:
        groin = beside(marks.bladder, (-15, -32, 68), side)
        iliac = [fork, beside(marks.bladder, (55, 15, 50), side), groin]
        carotid = [
            patient.neck(0, -28, side * 24),
            patient.neck(0.6, -8, side * 30),
            patient.neck(0.95, 0, side * 32),
        ]
        armpit = beside(marks.apex, (-55, -18, marks.chest_radii[2] - 5), side)
        vessels += [
            canvas.tube([*iliac, beside(groin, (-300, 45, -10), side)], 8, 5),
            canvas.tube(carotid, 7, 6),
            canvas.tube([carotid[0], beside(armpit, (35, 0, 0), side), patient.arms[side][1]], 6, 3),
        ]
        groins.append(canvas.tube([*iliac[1:], beside(groin, (-50, -8, 0), side)], 16))
        armpits.append(canvas.ellipsoid(armpit, (38, 24, 18)))
        chain = [beside(point, (-6, 2, 10), side) for point in carotid]
        above_collarbone, under_jaw = beside(chain[0], (0, 14, 32), side), patient.head(-70, -58, side * 26)
        necks.append(canvas.tube([above_collarbone, *chain], 11, 19) | canvas.ellipsoid(under_jaw, 12))
        canvas.paint(armpits[-1], hu=-85, suv=0.45, hu_spread=25)
        canvas.paint(canvas.patches(necks[-1], 16, 0), hu=-70)
    canvas.paint(union(*vessels), hu=42 + 190 * patient.contrast, suv=patient.blood_suv)
    if canvas.chance(0.25):  # an old aorta has an inflamed, calcified wall
        wall = vessels[0] - canvas.grown(vessels[0], -3)
        canvas.paint(canvas.patches(wall, 30, 0), suv=patient.blood_suv * canvas.uniform(1.3, 2))
        canvas.paint(canvas.patches(wall, 10, 1.3), hu=450)
    hila = canvas.tube([beside(marks.apex, (-100, -8, 52), side) for side in SIDES], 17)
    patient.sites |= {
        Site.CHEST_NODES: (mediastinum | hila) - vessels[0] - patient.organs[Organ.HEART],
        Site.ABDOMINAL_NODES: canvas.tube([beside(spine[3], (50, -42, 0)), fork], 30) - vessels[0],
        Site.GROIN_NODES: union(*groins),
        Site.ARMPIT_NODES: union(*armpits),
        Site.NECK_NODES: union(*necks),
    }


def _paint_skeleton(
    canvas: Canvas, patient: Patient, spine: list[np.ndarray], *, ribs: Region, depth: np.ndarray
) -> None:
    marks = patient.marks
    cervical = [patient.neck(height, 0) for height in (0, 0.33, 0.66, 1)]
    column = union(
        canvas.tube(spine[:3], 8, 24), canvas.tube(spine[2:], 23, 14), canvas.tube(cervical, 13, 10)
    )
    vertebrae = column.where(np.sin(canvas.z[column.box] / canvas.uniform(3.8, 5)) > -0.8)
    canal = [beside(point, (0, 26, 0)) for point in spine[2:]] + [
        beside(point, (0, 17, 0)) for point in cervical[1:]
    ]
    arches = canvas.tube([beside(point, (0, 5, 0)) for point in canal], 18, 15)
    slope = canvas.z[ribs.box] - 0.5 * canvas.y[ribs.box]
    cage = ribs.where((np.sin(slope / 4.4) > 0.25) & (depth[ribs.box] < 34))
    sternum = [beside(marks.apex, (-35, -62, 0)), beside(marks.chest, (10, -marks.chest_radii[1] - 4, 0))]
    red = [vertebrae, canvas.patches(arches, 12, -0.3), cage, canvas.tube(sternum, 11, 8)]
    shafts = []
    for side in SIDES:
        (hip, *lower_leg), arm = leg(patient, side), patient.arms[side]
        crest = [(75, 80, 35), (100, 55, 85), (95, 15, 118), (65, -25, 115)]
        red += [canvas.tube([beside(marks.bladder, point, side), hip], 12, 11) for point in crest]
        rim = [*crest, (0, 5, 80), (-28, -38, 6), (-65, 40, 58), (-10, 30, 78)]
        red.append(canvas.tube([beside(marks.bladder, point, side) for point in rim], 10))
        red += [canvas.ellipsoid(hip, 24), canvas.ellipsoid(arm[0], 22)]
        blade = beside(marks.apex, (-110, marks.chest[1] + marks.chest_radii[1] - marks.apex[1], 90), side)
        collarbone = [beside(sternum[0], (8, 0, 18), side), beside(arm[0], (20, 0, -15), side)]
        red.append(canvas.tube([*collarbone, blade], 7))
        femur = [beside(hip, (-35, 5, 28), side), *lower_leg]
        shafts += [(femur, 15, 8), (arm, 11, 5)]
    density = canvas.uniform(0.7, 1.4)
    marrow = canvas.log_uniform(3, 7) if canvas.chance(0.1) else canvas.log_uniform(1, 2.8)
    canvas.paint(column, hu=75, suv=0.8)
    bone = union(*red)
    canvas.paint(bone, hu=330 * density, suv=marrow * 0.55, hu_spread=90, suv_spread=0.2)
    canvas.paint(vertebrae, hu=220 * density, suv=marrow, hu_spread=60, suv_spread=0.12)
    for course, cortex_mm, medulla_mm in shafts:
        canvas.paint(canvas.tube(course, cortex_mm), hu=900 * density, suv=0.5)
        canvas.paint(canvas.tube(course, medulla_mm), hu=20, suv=marrow * 0.4)
    cord = canvas.tube(canal[1:], 7)
    cord_suv = canvas.along([marks.waist[0], marks.apex[0], marks.skull_base[0]], [1, 1.3, 2.3])
    canvas.paint(cord, hu=28, suv=cord_suv[cord.box[0]] * canvas.uniform(0.8, 1.5))
    patient.sites[Site.BONE] = bone
