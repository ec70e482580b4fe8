"""All views' predictions on one labelled case, from which any coefficients can be scored exactly.

A weighted mean never exceeds its largest term, so only voxels that some view marks can be in a fused mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tta.engine.components import agreed
from tta.engine.fusion import Fusion, Prediction
from tta.engine.scores import margin_at
from tta.measure.metrics import Scores, score_components
from tta.model.frozen import FusionSpace, Recipe
from tta.offline.fit.cache import Sparse
from tta.offline.fit.islands import Islands
from tta.scan.datasets import Case

LOWEST_THRESHOLD = 0.2
_STEPS_PER_LOG_ODDS = 8
_NOT_KEPT = -128
_FAR_BELOW = -8 * _STEPS_PER_LOG_ODDS
"""Stands for a voxel that a view did not store: neither it nor the scout came near marking it."""


def encode(probability: Tensor, kept: Tensor | None) -> np.ndarray:
    """Log-odds in one byte. Rounding down, and decoding to the middle of the step, keeps the sign."""
    codes = (probability.logit(1e-12) * _STEPS_PER_LOG_ODDS).floor().clamp(_NOT_KEPT + 1, 127)
    return (codes if kept is None else codes.masked_fill(~kept, _NOT_KEPT)).to(torch.int8).cpu().numpy()


@dataclass(frozen=True)
class Evidence:
    """Arrays run over the voxels that the reference or any view marks."""

    case: Case
    codes: Tensor
    """(views, voxels), with the plain view first."""
    lesions: np.ndarray
    """Each voxel's component in the reference, or 0."""
    indices: np.ndarray
    """Flat, in the scan."""
    islands: Islands
    voxel_ml: float
    space: FusionSpace

    @classmethod
    def of(cls, case: Case, reference: Sparse, views: Sequence[Sparse], recipe: Recipe) -> "Evidence":
        lowest = np.floor(margin_at(LOWEST_THRESHOLD, FusionSpace.LOGITS) * _STEPS_PER_LOG_ODDS)
        indices = np.concatenate(
            [reference.indices, *(view.indices[view.values >= lowest] for view in views)]
        )
        indices.sort(kind="stable")  # a merge of sorted runs
        indices = indices[np.diff(indices, prepend=-1) > 0]
        codes = torch.from_numpy(np.stack([_values_at(view, indices, _FAR_BELOW) for view in views]))
        islands = Islands.of(indices, reference.shape)
        lesions = islands.label(_values_at(reference, indices, 0) > 0)
        return cls(case, codes, lesions, indices, islands, reference.voxel_ml, recipe.fusion_space)

    def margins(self, codes: Tensor) -> Tensor:
        log_odds = (codes + 0.5) / _STEPS_PER_LOG_ODDS
        return log_odds if self.space is FusionSpace.LOGITS else (log_odds / 2).tanh()

    def codes_at(self, voxels: np.ndarray | slice) -> Tensor:
        """With the plain view standing in where another moved a voxel out of its box."""
        codes = self.codes[:, voxels]
        return torch.where(codes == _NOT_KEPT, codes[0], codes)

    def components(
        self, weights: np.ndarray, threshold: float = 0.5, min_agreements: Sequence[float] = (0,)
    ) -> list[np.ndarray]:
        """The fused mask under each agreement: every voxel's component, or 0."""
        cut = margin_at(threshold, self.space)
        plain = self._prediction(0)
        fusion, ballot = Fusion(plain), Fusion(plain.vote(cut))
        for view in np.flatnonzero(weights).tolist():
            prediction = self._prediction(view)
            fusion.add(prediction, weights[view])
            if any(min_agreements):
                ballot.add(prediction.vote(cut), weights[view])
        labels = self.islands.label((fusion.mean()[0] > cut).numpy())
        if not any(min_agreements):
            return [labels for _ in min_agreements]
        votes = ballot.mean()[0].numpy()
        return [labels * agreed(labels, votes, least) if least else labels for least in min_agreements]

    def _prediction(self, view: int) -> Prediction:
        kept = self.codes[view] != _NOT_KEPT
        return Prediction(self.margins(self.codes[view, None]), None if kept.all() else kept)

    def score(self, labels: np.ndarray) -> Scores:
        return score_components(labels, self.lesions, self.voxel_ml)

    def dice_of_each_view(self) -> np.ndarray:
        """Dice needs no components, so all views are scored at once. 0 without lesions."""
        marked, lesion = self.codes_at(slice(None)).numpy() >= 0, self.lesions > 0
        return 2 * marked[:, lesion].sum(1) / np.maximum(marked.sum(1) + lesion.sum(), 1)


def _values_at(sparse: Sparse, indices: np.ndarray, default: int) -> np.ndarray:
    found = np.searchsorted(sparse.indices, indices)
    stored = np.append(sparse.indices, -1)[found] == indices
    return np.where(stored, np.append(sparse.values, np.int8(0))[found], np.int8(default))
