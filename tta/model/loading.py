"""The way in: a folder or a catalogue name to a frozen model."""

from collections.abc import Sequence
from pathlib import Path

from tta.errors import ModelError
from tta.model.catalogue import locate
from tta.model.folder import V1_PLANS, ModelFolder, open_folder
from tta.model.frozen import FrozenModel
from tta.model.proxy import is_proxy, load_proxy
from tta.model.v1 import load_v1
from tta.model.v2 import load_v2


def load_model(
    source: str | Path | None = None,
    *,
    folds: Sequence[str] | None = None,
    orientation: str | None = None,
    channels: Sequence[str] | None = None,
) -> FrozenModel:
    """Load the model in or under a folder, an installed one by name, or by default the bundled one."""
    root = locate(source)
    if is_proxy(root):
        if orientation or channels or set(folds or ()) - {"all"}:
            raise ModelError(f"{root} is a proxy, so leave out --folds, --orientation and --channels.")
        return load_proxy(root)
    return load_folder(open_folder(root, folds=folds, orientation=orientation, channels=channels))


def load_folder(folder: ModelFolder) -> FrozenModel:
    return load_v1(folder) if folder.plans.name == V1_PLANS else load_v2(folder)
