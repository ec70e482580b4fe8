"""A weighted set of views, and the rule that turns their fused prediction into a mask."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tta.views.frame import Axis, Frame
from tta.views.geometric import Flip
from tta.views.view import PLAIN, View

MAX_VIEWS = 256
WEIGHT_TOLERANCE = 5e-3
"""Relative, so that weights typed to two decimals pass."""


class WeightedView(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weight: float = Field(ge=0)
    steps: View


class Coefficients(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    views: tuple[WeightedView, ...] = Field(min_length=1, max_length=MAX_VIEWS)
    threshold: float = Field(default=0.5, ge=0.01, le=0.99)
    """On the fused probability."""
    min_agreement: float = Field(default=0, ge=0, le=1)
    """Components whose voxels have a lower mean share of the views' votes are dropped."""
    model: str | None = None
    """The digest of the only model that this set suits. None for a portable set."""
    method: str = ""
    """How the set came about, for the reader."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        total = sum(view.weight for view in self.views)
        if not math.isclose(total, len(self.views), rel_tol=WEIGHT_TOLERANCE):
            raise ValueError(f"the weights must sum to the number of views, {len(self.views)}, not {total:g}")
        if self.model is None and (self.threshold != 0.5 or self.min_agreement > 0):
            raise ValueError(
                "a threshold or min_agreement suits one model only, so `model` must give its digest"
            )
        return self

    @classmethod
    def of(cls, weights: Mapping[View, float], **settings: object) -> Self:
        """Scale weights of any sum to Σω = n, leaving out views of weight 0."""
        used = {view: weight for view, weight in weights.items() if weight > 0}
        scale = len(used) / sum(used.values())
        views = [WeightedView(weight=round(weight * scale, 6), steps=view) for view, weight in used.items()]
        return cls.model_validate({"views": views, **settings})

    def weights(self) -> dict[View, float]:
        """Heaviest first, and ties in the order listed: a time budget drops from the end."""
        weights: dict[View, float] = {}
        for view in self.views:
            weights[view.steps] = weights.get(view.steps, 0) + view.weight
        return {
            view: weights[view] for view in sorted(weights, key=lambda v: -weights[v]) if weights[view] > 0
        }

    @property
    def follows_plain_view(self) -> bool:
        """Whether no view weighs over twice the plain one, which keeps the fused prediction near it."""
        weights = self.weights()
        return max(weights.values()) <= 2 * weights.get(PLAIN, 0)

    def without_flips_beyond(self, allowed: Iterable[int], frame: Frame) -> Self:
        """Drop the views that flip an axis along which a model was not trained to mirror."""
        axes = set(allowed)
        kept = {
            view: weight for view, weight in self.weights().items() if axes >= set(view.flipped_axes(frame))
        }
        if len(kept) == len(self.weights()):
            return self
        return self.of(kept or {PLAIN: 1}, **self.model_dump(exclude={"views"}))


def _mirrors() -> list[View]:
    """Each flip is followed by its opposite, so that a set cut short by the time budget stays balanced."""
    halves = [(), *itertools.combinations(Axis, 1)]
    flips = [axes for half in halves for axes in (half, tuple(axis for axis in Axis if axis not in half))]
    return [View.of(Flip(axes=axes)) if axes else PLAIN for axes in flips]


NONE = Coefficients.of({PLAIN: 1})
MIRROR = Coefficients.of(dict.fromkeys(_mirrors(), 1))
BUILT_IN = {"none": NONE, "mirror": MIRROR}
