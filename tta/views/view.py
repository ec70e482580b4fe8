"""A view: one augmented look at a scan."""

from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, RootModel

from tta.modality import Modality
from tta.views.frame import Axis, Frame
from tta.views.geometric import Flip, Motion, Rotate, Translate, Zoom
from tta.views.intensity import Alteration, Blur, Gain, Noise, Resize, Sharpen, Shift
from tta.views.warp import Warp

AnyStep = Annotated[
    Flip | Rotate | Zoom | Translate | Resize | Noise | Blur | Sharpen | Shift | Gain,
    Field(discriminator="kind"),
]


class View(RootModel[Annotated[tuple[AnyStep, ...], Field(max_length=16)]]):
    """Values are altered first, then the volume moves, then each tile is flipped; each kind in its order."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def of(cls, *steps: AnyStep) -> "View":
        return cls(steps)

    def __str__(self) -> str:
        return ", ".join(map(str, self.root)) or "plain"

    @property
    def only_flips(self) -> bool:
        return all(isinstance(step, Flip) for step in self.root)

    def alterations(self, modality: Modality) -> list[Alteration]:
        return [step for step in self.root if isinstance(step, Alteration) and step.alters(modality)]

    def warp(self, frame: Frame, shape: tuple[int, ...]) -> Warp | None:
        motions = [step.matrix() for step in self.root if isinstance(step, Motion)]
        return Warp.of(reduce(np.matmul, reversed(motions)), frame, shape) if motions else None

    def flipped_axes(self, frame: Frame) -> list[int]:
        flips = [axis for step in self.root if isinstance(step, Flip) for axis in step.axes]
        return sorted(frame.index(axis) for axis in Axis if flips.count(axis) % 2)


PLAIN = View.of()
