"""A model to a folder with only what inference needs, and nothing left to settle."""

import re
import shutil
from pathlib import Path

from tta.errors import ModelError
from tta.files import atomic
from tta.model import v1, v2
from tta.model.checkpoints import read_checkpoint, write_checkpoint
from tta.model.folder import V1_PLANS, ModelFolder
from tta.model.frozen import FrozenModel
from tta.model.loading import load_folder
from tta.model.v1_plans import POSTPROCESSING

_NOTICES = r"(?i)(licen[cs]e|notice|readme|model.?card).*"


def pack_folder(folder: ModelFolder, destination: Path) -> FrozenModel:
    """Write the chosen folds without their optimisers and logs. The copy has the same digest."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise ModelError(
            f"{destination} is already there and is not an empty folder. Choose another, or delete it."
        )
    model = load_folder(folder)
    channels = tuple(channel.modality for channel in model.recipe.channels)
    settled: dict[str, object] = {
        "name": model.name,
        "orientation": model.recipe.orientation,
        "channels": channels,
    }
    if any(channel.endswith("clicks") for channel in channels):
        settled["click_sigma"] = model.recipe.click_sigma

    is_v1 = folder.plans.name == V1_PLANS
    schema = v1.Checkpoint if is_v1 else v2.Checkpoint
    kept = [folder.plans, folder.path / (POSTPROCESSING if is_v1 else v2.DATASET)]
    if is_v1:
        kept += map(v1.training_record, folder.checkpoints.values())
    # A link could lead to any file of the user's, and this folder gets uploaded.
    kept += [
        path for path in folder.path.iterdir() if re.fullmatch(_NOTICES, path.name) and not path.is_symlink()
    ]
    with atomic(destination.resolve()) as packed:
        for checkpoint in folder.checkpoints.values():
            content = read_checkpoint(checkpoint, schema).model_dump()
            write_checkpoint(packed / checkpoint.relative_to(folder.path), content)
        for path in filter(Path.is_file, kept):
            shutil.copyfile(path, packed / path.relative_to(folder.path))
        folder.sidecar.model_copy(update=settled).write(packed)
    return model
