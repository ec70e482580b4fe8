"""Which views stay so near the plain one that its prediction can tell where they are needed.

At each limit, `benchmarks/straying.py` found nothing marked that the plain view rejects by over 8 log-odds.
"""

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
            return _share(step.factor, 0.87, 1.15, neutral=1)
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
        case Shift():
            return _share(step.offset, *{"ct": (-15, 30), "pet": (-0.15, 0.15)}[step.modality], neutral=0)
        case Gain():
            return _share(step.factor, *{"ct": (0.95, 1.05), "pet": (0.8, 1.1)}[step.modality], neutral=1)
        case _:
            assert_never(step)


def _share(value: float, lowest: float, highest: float, *, neutral: float) -> float:
    return (value - neutral) / ((highest if value > neutral else lowest) - neutral)
