"""What the painters of one body share."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from tta.offline.simulate.anatomy import Anatomy, Landmarks, Organ
from tta.offline.simulate.canvas import SIDES, Canvas
from tta.offline.simulate.region import Region

# The shoulder's height over the apex, then the offsets of the elbow and the hand.
_ARM_POSES = (
    (15, (270, -45, 0), (130, 10, -130)),  # raised
    (15, (215, -115, 10), (110, 70, -170)),  # folded over the head
    (-20, (-290, 15, 42), (-260, -75, -35)),  # at the sides
    (-20, (-275, -20, 25), (-150, -135, -165)),  # on the belly
)


class Site(Enum):
    """Where disease can arise."""

    LUNG = auto()
    LIVER = auto()
    SPLEEN = auto()
    BONE = auto()
    THROAT = auto()
    NECK_NODES = auto()
    CHEST_NODES = auto()
    ARMPIT_NODES = auto()
    ABDOMINAL_NODES = auto()
    GROIN_NODES = auto()
    OESOPHAGUS = auto()
    SOFT_TISSUE = auto()
    SKIN = auto()
    BESIDE_HOT_ORGAN = auto()


@dataclass
class Patient:
    anatomy: Anatomy
    marks: Landmarks
    organs: dict[Organ, Region]
    blood_suv: float
    contrast: float
    """The enhancement by contrast agent, from none (0) to arterial (1)."""
    fat_mm: float
    head_pose: np.ndarray
    """Scales and turns offsets from the skull base."""
    arms: dict[int, list[np.ndarray]]
    """The shoulder, elbow and hand on each side."""
    sites: dict[Site, Region] = field(default_factory=dict)
    hot_organs: dict[Organ, Region] = field(default_factory=dict)
    """Lesions may touch these, but never grow into them."""

    def head(self, up: float, back: float, left: float = 0.0) -> np.ndarray:
        """A point of the head, given as in an average adult from the skull base."""
        return self.marks.skull_base + self.head_pose @ (up, back, left)

    def neck(self, height: float, back: float, left: float = 0.0) -> np.ndarray:
        """A point beside the cervical spine, from its foot (`height` 0) to its top (1)."""
        curve = 6 * np.sin(np.pi * np.clip(height, 0, 1))
        spine = (1 - height) * self.marks.apex + height * self.head(-5, -14)
        return spine + np.array([0, back - curve, left])


def beside(point: np.ndarray, offset: ArrayLike, side: int = 1) -> np.ndarray:
    """The point moved by an offset, which is mirrored for the right side."""
    return point + np.asarray(offset) * (1, 1, side)


def draw_patient(canvas: Canvas, anatomy: Anatomy, marks: Landmarks) -> Patient:
    turn = Rotation.from_rotvec(canvas.rng.normal(0, (0.1, 0.06, 0.16))).as_matrix()
    pose = canvas.one_of(_ARM_POSES)
    arms = {}
    for side in SIDES:
        height, upper, lower = canvas.one_of(_ARM_POSES) if canvas.chance(0.06) else pose
        shoulder = beside(marks.apex, (height, 0, marks.chest_radii[2] + 22), side)
        elbow = beside(shoulder, canvas.rng.normal(upper, (10, 25, 16)), side)
        arms[side] = [shoulder, elbow, beside(elbow, canvas.rng.normal(lower, 22), side)]
    return Patient(
        anatomy=anatomy,
        marks=marks,
        organs={organ: anatomy.region(organ, canvas) for organ in Organ},
        blood_suv=canvas.uniform(1.2, 2.4),
        contrast=canvas.uniform(0.3, 1) * canvas.chance(0.5),
        fat_mm=canvas.log_uniform(3, 45),
        head_pose=turn * canvas.uniform(0.92, 1.06),
        arms=arms,
    )
