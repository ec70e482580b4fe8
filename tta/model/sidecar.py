"""`autopet-tta.json`: what nnU-Net's own files leave unsaid about a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tta.errors import ModelError
from tta.files import read_json, write_text
from tta.modality import Modality

SIDECAR = "autopet-tta.json"


def _parse_orientation(text: str) -> str:
    letters = text.strip().upper()
    if len(letters) != 3 or not all(set(axis) & set(letters) for axis in ("LR", "AP", "SI")):
        raise ValueError(f"expected one letter from each of LR, AP and SI, such as LAS, not {text!r}")
    return letters


def _parse_channels(names: object) -> tuple[Modality, ...] | None:
    if names is None:
        return None
    listed = names if isinstance(names, list | tuple) else str(names).split(",")
    words = [str(name).strip().lower().replace("tumor", "tumour") for name in listed]
    if not words or not set(words) <= set(Modality) or len(set(words)) < len(words):
        raise ValueError(f"expected distinct names from {', '.join(Modality)}, not {','.join(words)!r}")
    return tuple(map(Modality, words))


class Sidecar(BaseModel):
    """Any field may be left out: it is then read from the model's other files, where they settle it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format_version: Literal[1] = 1
    name: str | None = None
    orientation: Annotated[str, AfterValidator(_parse_orientation)] | None = None
    channels: Annotated[tuple[Modality, ...] | None, BeforeValidator(_parse_channels)] = None
    tumour_label: int | None = Field(default=None, ge=1)
    click_sigma: float | None = Field(default=None, ge=0, le=20)
    doubt_log_odds: float | None = Field(default=None, ge=2, le=16)
    licence: str | None = None
    credit: str | None = None

    @property
    def terms(self) -> str:
        return f"Licence: {self.licence or 'not recorded'}. Credit: {self.credit or 'not recorded'}"

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_json(folder / SIDECAR, cls, ModelError) if (folder / SIDECAR).exists() else cls()

    def write(self, folder: Path) -> None:
        write_text(folder / SIDECAR, self.model_dump_json(indent=2, exclude_none=True) + "\n")

    def overridden(self, *, orientation: str | None, channels: Sequence[str] | None) -> Self:
        """Apply the user's options, where given."""
        options = {"orientation": orientation, "channels": channels}
        given = {option: value for option, value in options.items() if value is not None}
        try:
            return self.model_validate(self.model_dump() | given)
        except ValidationError as invalid:
            fault = invalid.errors()[0]
            raise ModelError(f"--{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}.") from None
