"""Finding a model folder, and the folds in it."""

import logging
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tta.errors import ModelError
from tta.model.sidecar import SIDECAR, Sidecar

logger = logging.getLogger(__name__)

V2_PLANS = "plans.json"
V1_PLANS = "plans.pkl"
_CHECKPOINTS = {
    V2_PLANS: ("checkpoint_final", "checkpoint_best"),
    V1_PLANS: ("model_final_checkpoint", "model_best"),
}
_SUFFIXES = {V2_PLANS: (".pth", ".safetensors"), V1_PLANS: (".model",)}
"""Where a fold has both, the later one counts, as in nnU-Net."""
_WEIGHTS = (".pth", ".pt", ".model", ".ckpt", ".pkl", ".safetensors", ".onnx", ".bin", ".h5")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".zst", ".7z")


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    plans: Path
    checkpoints: dict[str, Path]
    """By fold: the chosen ones, in order."""
    sidecar: Sidecar

    @property
    def sidecar_path(self) -> Path:
        return self.path / SIDECAR


def holds_model(root: Path) -> bool:
    """Whether anything under `root` is meant as a model. A broken one counts, so that it gets its refusal."""
    names = (name.lower() for _, names in _walk(root) for name in names)
    return any(name in _CHECKPOINTS or name.endswith(_WEIGHTS + _ARCHIVES) for name in names)


def find_plans(root: Path) -> list[Path]:
    """The plans of the models in or under `root`. Archives nest a model some levels deep."""
    found = []
    for folder, names in _walk(root):
        found += [folder / name for name in _CHECKPOINTS if name in names][:1]
        if found and found[0].parent == root:
            return found
    # nnU-Net also copies the plans into each folder of predictions.
    return [plans for plans in found if _trained_folds(plans)] or found


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    for folder, children, names in os.walk(root, onerror=_refuse_if_closed):
        children[:] = sorted(child for child in children if not child.startswith((".", "__MACOSX")))
        yield Path(folder), [name for name in names if not name.startswith(".")]


def _refuse_if_closed(fault: OSError) -> None:
    """Passing over such a folder would let the container run its own model in place of the uploaded one."""
    if isinstance(fault, PermissionError) and Path(fault.filename).name != "lost+found":
        raise ModelError(f"{fault.filename} may not be read by this user. Open it with `chmod -R a+rX`.")


def open_folder(
    root: Path,
    *,
    folds: Sequence[str] | None = None,
    orientation: str | None = None,
    channels: Sequence[str] | None = None,
) -> ModelFolder:
    """The one model in or under `root`, with the user's options over its sidecar."""
    found = find_plans(root)
    if not found:
        raise ModelError(
            f"{root} holds no nnU-Net model: there is no {V2_PLANS} (v2) or {V1_PLANS} (v1) in or under it. "
            "Give the unpacked folder that holds the plans and the fold_* folders."
        )
    if len(found) > 1:
        listing = ", ".join(str(plans.parent.relative_to(root)) for plans in found)
        raise ModelError(f"{root} holds {len(found)} models: {listing}. Give the folder of one.")
    plans = found[0]
    sidecar = Sidecar.read(plans.parent).overridden(orientation=orientation, channels=channels)
    return ModelFolder(plans.parent, plans, _choose_checkpoints(plans, folds), sidecar)


def require_alike(folder: ModelFolder, trainings: Sequence[Hashable]) -> None:
    """Folds share one recipe, so each must say the same of its training."""
    if len(set(trainings)) > 1:
        raise ModelError(
            f"{folder.path}: its folds were not trained alike ({'; '.join(map(str, trainings))}). "
            "Choose among them with --folds."
        )


def _choose_checkpoints(plans: Path, folds: Sequence[str] | None) -> dict[str, Path]:
    """By default the numbered folds, as in nnU-Net, or else `all`."""
    folder = plans.parent
    final, best = _CHECKPOINTS[plans.name]
    present = _trained_folds(plans)
    if not present:
        sought = " or ".join(_SUFFIXES[plans.name])
        raise ModelError(
            f"{folder} has no fold_*/{final}{sought}. Copy the trained folds beside {plans.name}."
        )
    if folds:
        chosen = {str(fold).removeprefix("fold_") for fold in folds}
    else:
        chosen = set(present) - {"all"} or {"all"}
        for other in sorted(folder.glob("fold_*/")):
            if other.name.removeprefix("fold_") not in present:
                logger.warning("%s is left out: it is not a finished fold.", other)
    if missing := chosen - set(present):
        raise ModelError(
            f"{folder} has no trained fold {', '.join(sorted(missing))}. "
            f"Choose --folds from: {' '.join(present)}."
        )
    if (first := next(iter(present.values()))).stem == best:
        logger.warning("%s has no %s: using %s.", folder, final, first.name)
    for checkpoint in (present[fold] for fold in sorted(chosen)):
        if checkpoint != (unused := checkpoint.with_suffix(_SUFFIXES[plans.name][0])) and unused.exists():
            logger.warning("%s is left out: %s counts, as in nnU-Net.", unused, checkpoint.name)
    return {fold: checkpoint for fold, checkpoint in present.items() if fold in chosen}


def _trained_folds(plans: Path) -> dict[str, Path]:
    for name in _CHECKPOINTS[plans.name]:
        checkpoints = [
            path for suffix in _SUFFIXES[plans.name] for path in plans.parent.glob(f"*/{name}{suffix}")
        ]
        # v1 keeps the fold that saw every case in `all`, and v2 in `fold_all`.
        folds = {path.parent.name.removeprefix("fold_"): path for path in checkpoints}
        if folds := {fold: folds[fold] for fold in sorted(folds) if re.fullmatch(r"\d+|all", fold)}:
            return folds
    return {}
