"""What the readers of both nnU-Net versions check in the same way."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from tta.errors import ModelError
from tta.files import Schema, first_fault


class Record(BaseModel):
    """The fields that we use of one of nnU-Net's files; the rest are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, populate_by_name=True)


def _permutation(axes: tuple[int, ...]) -> tuple[int, ...]:
    if sorted(axes) != [0, 1, 2]:
        raise ValueError("expected 0, 1 and 2 in some order")
    return axes


Transpose = Annotated[tuple[int, ...], AfterValidator(_permutation)]
Patch = tuple[Annotated[int, Field(ge=1, le=1024)], ...]
Spacing = tuple[Annotated[float, Field(ge=0.1)], ...]
SplineOrder = Literal[0, 1, 3]


def validate(content: object, schema: type[Schema], path: Path) -> Schema:
    """Check what was read from `path`, or refuse it with the place and cause of its first fault."""
    try:
        return schema.model_validate(content)
    except ValidationError as invalid:
        raise ModelError(
            f"{path} is damaged, or of a kind that is not supported: {first_fault(invalid)}. "
            "Use the file as nnU-Net wrote it, or another model."
        ) from None


def damaged(path: Path) -> ModelError:
    return ModelError(f"{path} is cut short or damaged. Copy or download it again.")


def unsupported(path: Path, what: str) -> ModelError:
    return ModelError(
        f"{path}: {what} is not supported. Use a single-stage 3D model with standard preprocessing, "
        "such as a 3d_fullres one."
    )
