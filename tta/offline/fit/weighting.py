"""Two ways to weight the views. Weights here sum to 1."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tta.offline.fit.objective import SmoothMerit, price, surest
from tta.views.coefficients import MIRROR
from tta.views.mildness import is_mild
from tta.views.view import View

SHRINKAGES = (10.0, 0.5, 0.03)
"""The merit lost for each unit of squared distance from equal mirrors."""
DICE_POINT = 0.01
_STEPS = 60
_LEARNING_RATE = 0.2


def equal_mirrors(views: Sequence[View]) -> np.ndarray:
    is_mirror = np.array([view in MIRROR.weights() for view in views])
    return is_mirror / is_mirror.sum()


def from_gains(gains: np.ndarray, max_views: int) -> np.ndarray:
    """The paper's rule: keep the views that help most, each point of Dice multiplying a weight by e."""
    kept = np.argsort(-gains, kind="stable")[:max_views]
    weights = np.zeros(len(gains))
    weights[kept] = np.exp((gains[kept] - gains.max()) / DICE_POINT)
    return weights / weights.sum()


def jointly(
    smooth: SmoothMerit, cases: np.ndarray, folds: np.ndarray, views: Sequence[View], limits: Sequence[int]
) -> tuple[np.ndarray, int]:
    """The best weights under each limit on the number of views, and the index of the best limit.

    Cross-validation over the cases' `folds` keeps to mild views and the largest limit, unless another choice
    is surely better.
    """
    validated = partial(_validated, smooth, cases, folds, equal_mirrors(views), limits)
    mild = np.array([is_mild(view) for view in views])
    weights, merits = validated(np.ones_like(mild))
    if (prices := np.array([price(row, views) for row in weights])).any():
        merits -= prices[:, None]
        mild_weights, mild_merits = validated(mild)
        for row in np.flatnonzero(prices):
            if surest(np.stack([mild_merits[row], merits[row]])) == 0:
                weights[row], merits[row] = mild_weights[row], mild_merits[row]
    return weights, len(limits) - 1 - surest(merits[::-1])


def _validated(
    smooth: SmoothMerit,
    cases: np.ndarray,
    folds: np.ndarray,
    mirrors: np.ndarray,
    limits: Sequence[int],
    offered: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each limit, the weights of the `offered` views and each case's merit when held out.

    The strongest shrinkage stands unless another is surely better. Every combination of limit, shrinkage
    and fold is one column of a single optimisation.
    """
    held_out = torch.from_numpy(folds[:, None] == np.append(np.unique(folds), -1))  # the last trains on all
    column_limit, shrinkage, fold = torch.cartesian_prod(
        torch.tensor(limits).float(), torch.tensor(SHRINKAGES), torch.arange(held_out.shape[1]).float()
    ).T
    training = (~held_out[:, fold.long()]).float()
    # Under a limit, the target is the first mirrors, which come in opposite pairs.
    is_mirror = torch.from_numpy(mirrors > 0)[:, None]
    target = (is_mirror & (is_mirror.cumsum(0) <= column_limit)).float()
    weights = _optimised(
        smooth,
        cases,
        training / training.sum(0).clamp(min=1),
        target / target.sum(0),
        shrinkage,
        column_limit,
        torch.from_numpy(offered),
    )

    grid = len(limits), len(SHRINKAGES), -1
    validation = (smooth(weights, cases) * (1 - training)).view(len(cases), *grid).sum(3).numpy()
    on_all_cases = weights.T.reshape(*grid, len(mirrors))[:, :, -1].double().numpy()
    rows, chosen = range(len(limits)), [surest(validation[:, row].T) for row in range(len(limits))]
    return on_all_cases[rows, chosen], validation[:, rows, chosen].T


def _optimised(
    smooth: SmoothMerit,
    cases: np.ndarray,
    case_weights: Tensor,
    target: Tensor,
    shrinkage: Tensor,
    limits: Tensor,
    offered: Tensor,
) -> Tensor:
    """Gradient ascent on the simplex. In its middle third, the lightest views go, a few at a time."""
    views = len(target)
    logits = (0.7 * target + 0.3 / views).log().requires_grad_()
    allowed = offered[:, None]
    optimiser = torch.optim.Adam([logits], lr=_LEARNING_RATE, betas=(0.7, 0.95), maximize=True)
    for step in range(_STEPS):
        pruned = min(max(3 * step / _STEPS - 1, 0), 1)
        rank = (
            logits.masked_fill(~allowed, -torch.inf).argsort(dim=0, descending=True, stable=True).argsort(0)
        )
        allowed = allowed & (rank < (views ** (1 - pruned) * limits**pruned).round())
        weights = logits.masked_fill(~allowed, -torch.inf).softmax(0)
        gain = (smooth(weights, cases) * case_weights).sum() - (shrinkage * (weights - target) ** 2).sum()
        optimiser.zero_grad()
        gain.backward()
        optimiser.step()
    weights = weights.detach()
    weights[weights < 0.1 / limits] = 0  # not worth their passes
    return weights / weights.sum(0)
