"""Naming a loaded model by what it computes."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from enum import Enum
from typing import Any

from torch import nn

from tta.errors import ModelError
from tta.model.folder import ModelFolder
from tta.model.frozen import DOUBT_LOG_ODDS, FrozenModel, Recipe
from tta.model.network import Architecture


def freeze(
    folder: ModelFolder, recipe: Recipe, architecture: Architecture, networks: Sequence[nn.Module]
) -> FrozenModel:
    for path, network in zip(folder.checkpoints.values(), networks, strict=True):
        if not all(tensor.sum().isfinite() for tensor in network.parameters()):
            raise ModelError(
                f"{path} holds NaN or infinite weights. Use an earlier checkpoint, or train again."
            )
    with ThreadPoolExecutor() as pool:
        weights = list(pool.map(_digest_weights, networks))
    identity = json.dumps(
        [recipe, architecture.model_dump(exclude_defaults=True), weights], default=_describe, sort_keys=True
    )
    return FrozenModel(
        name=folder.sidecar.name or folder.path.resolve().name,
        recipe=recipe,
        networks=tuple(networks),
        folds=tuple(folder.checkpoints),
        digest=hashlib.sha256(identity.encode()).hexdigest(),
        doubt_log_odds=folder.sidecar.doubt_log_odds or DOUBT_LOG_ODDS,
    )


def _digest_weights(network: nn.Module) -> str:
    """Of the tensors and not the file, which packing strips of its optimiser."""
    total = hashlib.sha256()
    for tensor in (*network.parameters(), *network.buffers()):
        total.update(tensor.numpy().data)
    return total.hexdigest()


def _describe(value: Any) -> Any:
    """Defaults are left out, so that a new field in `Recipe` orphans no coefficient file."""
    if isinstance(value, Enum):
        return value.name
    settings = {field: getattr(value, field.name) for field in fields(value)}
    return {field.name: setting for field, setting in settings.items() if setting != field.default}
