"""The paper's proxies, a U-Net and a Swin UNETR, as folders that the engine loads like any other model."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from torch import Tensor, nn

from tta.errors import ModelError
from tta.files import digest, read_json
from tta.modality import Modality
from tta.model.checkpoints import read_checkpoint
from tta.model.frozen import Channel, Crop, FrozenModel, Interpolation, Recipe
from tta.model.network import fill
from tta.model.normalisation import Normalisation
from tta.model.schema import Record

DESCRIPTION, WEIGHTS = "proxy.json", "weights.pth"

# -100..250 HU and 0..15 SUV, each to 0..1 and unclipped.
_CHANNELS = (
    Channel(Modality.CT, Normalisation(mean=-100, deviation=350)),
    Channel(Modality.PET, Normalisation(deviation=15)),
)
_NORM = ("instance", {"affine": True})
_Step = Annotated[float, Field(ge=0.5, le=20)]


class Proxy(Record):
    """The content of `proxy.json`."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    kind: Literal["unet", "swin"]
    width: int = Field(ge=2, le=192)
    """The number of features in the first stage."""
    window: int = Field(7, ge=2, le=16)
    """The side of Swin UNETR's attention window."""
    patch: int = Field(le=256)
    spacing: tuple[_Step, _Step, _Step]
    """Millimetres along x, y and z."""

    @model_validator(mode="after")
    def _fits_the_network(self) -> Self:
        stride = 16 if self.kind == "unet" else 32
        if self.patch % stride or self.patch < 2 * stride:
            raise ValueError(f"the patch must be a multiple of {stride} from {2 * stride}, not {self.patch}")
        if self.kind == "swin" and self.width % 12:
            raise ValueError(f"the width must be a multiple of 12, not {self.width}")
        return self

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            channels=_CHANNELS,
            orientation="LPS",
            spacing=self.spacing[::-1],
            patch=(self.patch,) * 3,
            crop=Crop.CT_FOREGROUND,
            input_interpolation=Interpolation(order=1, separate_z=False),
            output_interpolation=Interpolation(order=1, separate_z=False),
        )

    def build(self) -> nn.Module:
        from monai.networks.nets import SwinUNETR, UNet  # slow to import, and nnU-Nets do without

        if self.kind == "swin":
            return SwinUNETR(2, 2, feature_size=self.width, window_size=self.window, norm_name=_NORM)
        features = [self.width << stage for stage in range(5)]
        network = UNet(3, 2, 2, features, strides=(2, 2, 2, 2), num_res_units=2, norm=_NORM)
        # Normalising the two output channels would force something to stand out in every patch.
        del network.model[-1][0].adn.N
        return network


class _Weights(Record):
    network_weights: dict[str, Tensor]


def is_proxy(folder: Path) -> bool:
    return (folder / DESCRIPTION).exists()


def load_proxy(folder: Path) -> FrozenModel:
    proxy = read_json(folder / DESCRIPTION, Proxy, ModelError)
    weights = read_checkpoint(folder / WEIGHTS, _Weights).network_weights
    identity = proxy.model_dump_json() + digest(folder / WEIGHTS)
    return FrozenModel(
        name=folder.resolve().name,
        recipe=proxy.recipe,
        networks=(fill(proxy.build(), weights, folder / WEIGHTS),),
        folds=("all",),
        digest=hashlib.sha256(identity.encode()).hexdigest(),
    )
