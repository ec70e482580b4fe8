"""What fitting maximises: the challenge's three scores as one number, and a smooth version of it."""

from collections.abc import Sequence
from itertools import compress
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from tta.engine.scores import margin_at
from tta.measure.metrics import Scores
from tta.offline.fit.evidence import Evidence
from tta.views.mildness import is_mild
from tta.views.view import View

HALF_COST_ML = 50.0
"""A missed or false volume costs one point of Dice a millilitre at first, and less as it grows."""
STRONG_VIEW_PRICE = 0.005
"""The merit that a set pays for any strong view: however light, it makes the whole set run on every tile."""
_SAMPLES = 768
_LESION_GROUPS = 30
"""Beyond this many, lesions share a slot, and one is missed only with its fellows."""
_SOFT_EDGE = 0.58
"""The smooth mask rises from 0.5 to 0.73 between probability 0.5 and this."""
_SETTLED_ODDS = 0.1
"""How rarely voxels are sampled when all views agree on them, so that no weights change them."""

Number = TypeVar("Number", float, Tensor)


def _merit(dice: Number, fp_ml: Number, fn_ml: Number) -> Number:
    """The ranking gives Dice twice the weight of each volume."""
    return dice - 0.5 * (fp_ml / (fp_ml + HALF_COST_ML) + fn_ml / (fn_ml + HALF_COST_ML))


def merit(scores: Scores) -> float:
    """A study without lesions counts through its false-positive volume alone."""
    return _merit(scores.dice or 0.0, scores.fp_volume_ml, scores.fn_volume_ml or 0.0)


def price(weights: np.ndarray, views: Sequence[View]) -> float:
    return 0 if all(map(is_mild, compress(views, weights))) else STRONG_VIEW_PRICE


def surest(merits: np.ndarray) -> int:
    """Given (options, cases), the first option unless another beats it by two standard errors.

    Among a dozen options on a few dozen cases, one will lead by a standard error through luck alone.
    """
    gains = merits - merits[0]
    return int(np.argmax(gains.mean(1) - 2 * gains.std(1, ddof=1) / np.sqrt(gains.shape[1])))


class SmoothMerit:
    """`merit` as a differentiable function of the weights, on a seeded sample of each case's voxels.

    Components stay fixed: a voxel is a false positive when no fused mask could join it to a lesion.
    """

    def __init__(self, cases: Sequence[Evidence]) -> None:
        random = np.random.default_rng(0)
        margins, volumes, lesion_ml = zip(*(_sampled(case, random) for case in cases), strict=True)
        self._margins, self._volumes, self._lesion_ml = map(torch.stack, (margins, volumes, lesion_ml))
        self._voxel_ml = torch.tensor([case.voxel_ml for case in cases])[:, None, None]

    def __call__(self, weights: Tensor, cases: np.ndarray) -> Tensor:
        """(views, sets of weights that each sum to 1) to (cases, sets)."""
        mask = (self._margins[cases] @ weights).sigmoid()
        marked, stray, by_lesion = (self._volumes[cases] @ mask).split([1, 1, _LESION_GROUPS], dim=1)
        lesion_ml = self._lesion_ml[cases, :, None]
        dice = 2 * by_lesion.sum(1) / (marked[:, 0] + lesion_ml.sum(1)).clamp(min=1e-6)
        missed = (lesion_ml * (-by_lesion / self._voxel_ml[cases]).exp()).sum(1)
        return _merit(dice, stray[:, 0], missed)


def _sampled(case: Evidence, random: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """The samples' margins, their millilitres (in all, astray, and by lesion), and each lesion's total."""
    codes = case.codes.numpy()
    odds = np.where((codes.min(axis=0) >= 0) | (codes.max(axis=0) < 0), _SETTLED_ODDS, 1)
    # Systematic sampling: even steps through the summed odds, so that every region gets its share.
    step = odds.sum() / _SAMPLES
    voxels = np.searchsorted(odds.cumsum(), (np.arange(_SAMPLES if step else 0) + random.random()) * step)
    millilitres = step / odds[voxels] * case.voxel_ml

    island = case.islands.label(np.ones(len(odds), bool))
    stray = ~np.isin(island[voxels], island[case.lesions > 0])
    in_lesion = (case.lesions[voxels] > 0) & (
        case.lesions[voxels] % _LESION_GROUPS == np.arange(_LESION_GROUPS)[:, None]
    )
    margins, volumes = torch.zeros(_SAMPLES, len(codes)), torch.zeros(2 + _LESION_GROUPS, _SAMPLES)
    margins[: len(voxels)] = case.margins(case.codes_at(voxels)).T / margin_at(_SOFT_EDGE, case.space)
    volumes[:, : len(voxels)] = torch.from_numpy(
        np.vstack([np.ones(len(voxels)), stray, in_lesion]) * millilitres
    )
    return margins, volumes, volumes[2:].sum(1)
