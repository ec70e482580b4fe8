"""The quantity that is averaged: how far tumour leads each other class.

Differences commute with averaging and resampling, so a two-class model needs one volume rather than two.
The smallest lead is the *margin*, which is positive exactly where the argmax is tumour.
"""

import math

import torch
from torch import Tensor

from tta.model.frozen import FusionSpace, Recipe


def scores_of(logits: Tensor, recipe: Recipe) -> Tensor:
    """(batch, classes, ...) to (batch, classes - 1, ...)."""
    outputs = logits if recipe.fusion_space is FusionSpace.LOGITS else logits.softmax(1)
    rivals = [outputs[:, rival] for rival in range(recipe.classes) if rival != recipe.tumour]
    return outputs[:, recipe.tumour, None] - torch.stack(rivals, 1)


def margin_of(scores: Tensor) -> Tensor:
    return scores[0] if len(scores) == 1 else scores.amin(0)


def probability_of(margin: Tensor, space: FusionSpace) -> Tensor:
    """The probability of tumour against its strongest rival. It overwrites the margin."""
    return margin.sigmoid_() if space is FusionSpace.LOGITS else margin.add_(1).div_(2)


def margin_at(probability: float, space: FusionSpace, *, less_log_odds: float = 0) -> float:
    """The margin at a probability, after lowering its log-odds by `less_log_odds`."""
    log_odds = math.log(probability / (1 - probability)) - less_log_odds
    return log_odds if space is FusionSpace.LOGITS else math.tanh(log_odds / 2)
