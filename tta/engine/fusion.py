"""The weighted mean of the views' predictions. Segmenting and fitting both call it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tta.engine.placement import Placement
from tta.engine.scores import margin_of
from tta.scan.components import Box


@dataclass(frozen=True)
class Prediction:
    scores: Tensor
    """(classes - 1, *voxels)."""
    kept: Tensor | None = None
    """The voxels that the view saw, when it moved some out of its box. The others get no weight."""
    support: Box = ()
    """The scores are 0 outside this box."""

    def restored(self, placement: Placement) -> "Prediction":
        """The margin alone, on the scan's grid."""
        return Prediction(placement.restored(margin_of(self.scores))[None], self._restored_kept(placement))

    def vote(self, cut: float) -> "Prediction":
        """This view's own mask. Fusing these gives the weighted share of views that mark each voxel."""
        return Prediction((margin_of(self.scores) > cut)[None], self.kept)

    def restored_vote(self, placement: Placement, cut: float) -> "Prediction":
        """`restored(placement).vote(cut)`, at a cost that follows the lesions' extent."""
        marked, box = placement.above(margin_of(self.scores), cut)
        return Prediction(marked[None], self._restored_kept(placement), box)

    def _restored_kept(self, placement: Placement) -> Tensor | None:
        return None if self.kept is None else placement.restored(self.kept.float()) > 0.5


class Fusion:
    """A running (1/n) Σ ωᵢ·Aᵢ. Dividing by the weight at hand renormalises for views that are left out."""

    def __init__(self, plain: Prediction) -> None:
        """`plain` fills the voxels that no view saw."""
        self._plain = plain.scores
        self._total = torch.zeros_like(plain.scores, dtype=torch.float32)
        self._weight = self._total.new_zeros(())

    def add(self, prediction: Prediction, weight: float) -> None:
        weights = self._total.new_tensor(weight) if prediction.kept is None else weight * prediction.kept
        box = prediction.support
        self._total[:, *box].addcmul_(prediction.scores[:, *box], weights[box] if weights.ndim else weights)
        self._weight = self._weight + weights

    def mean(self) -> Tensor:
        """It overwrites the total, so any later call fails."""
        mean = self._total.div_(self._weight)
        del self._total
        return mean if self._weight.all() else torch.where(self._weight > 0, mean, self._plain)
