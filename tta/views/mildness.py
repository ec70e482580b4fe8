"""Which views stay so near the plain one that its prediction can tell where they are needed.

At each limit, a view strays from the plain one no further than a mirror does: see `benchmarks/straying.py`.
"""

import math
from typing import assert_never

from tta.views.geometric import Flip, Rotate, Translate, Zoom
from tta.views.intensity import Blur, Gain, Noise, Resize, Sharpen, Shift
from tta.views.view import AnyStep, View


def is_mild(view: View) -> bool:
    """The steps share one limit, so two halves of a strong change do not pass for a mild one."""
    return sum(map(_share_of_limit, view.root)) <= 1


def _share_of_limit(step: AnyStep) -> float:
    match step:
        case Flip():
            return 0
        case Rotate():
            return abs(step.degrees) / 15
        case Zoom():
            return _share(step.factor, 0.87, 1.15)
        case Translate():
            return abs(step.mm) / 12
        case Resize():
            return step.spacing_mm / 6
        case Noise():
            return step.deviation / {"ct": 20, "pet": 0.15}[step.modality]
        case Blur():
            return step.sigma_mm / 3
        case Sharpen():
            return step.amount / 0.7 * max(1, step.sigma_mm / 4)
        case Shift(modality="ct") if step.offset < 0:
            return math.inf  # even 15 HU strays
        case Shift():
            return abs(step.offset) / {"ct": 30, "pet": 0.15}[step.modality]
        case Gain():
            return _share(step.factor, *{"ct": (0.95, 1.05), "pet": (0.8, 1.1)}[step.modality])
        case _:
            assert_never(step)


def _share(factor: float, lowest: float, highest: float) -> float:
    return (factor - 1) / ((highest if factor > 1 else lowest) - 1)
