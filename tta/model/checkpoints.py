"""Checkpoint files: torch's pickles, and the safetensors that nnU-Net writes from 2.9."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch
from nnunetv2.utilities.checkpoints import load_checkpoint_file, save_checkpoint_file

from tta.errors import ModelError
from tta.files import Schema, atomic, require_file
from tta.model.pickles import load_torch_pickle
from tta.model.schema import damaged, validate

_SAFETENSORS = ".safetensors"


def read_checkpoint(path: Path, schema: type[Schema]) -> Schema:
    """What the schema leaves out, such as an optimiser's state, is never read."""
    content = _load_safetensors(path, schema) if path.suffix == _SAFETENSORS else load_torch_pickle(path)
    return validate(content, schema, path)


def _load_safetensors(path: Path, schema: type[Schema]) -> object:
    require_file(path, ModelError)
    try:
        with warnings.catch_warnings(action="ignore"):  # its advice is about nnU-Net's own commands
            return load_checkpoint_file(str(path), keys=schema.model_fields)
    except Exception as fault:
        if str(fault).startswith(str(path)):  # nnU-Net's own account: another kind of file, or a newer format
            raise ModelError(str(fault)) from None
        raise damaged(path) from fault


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch:
        if path.suffix == _SAFETENSORS:
            save_checkpoint_file(content, str(scratch))
        else:  # through memory, since torch reports a full disk as a fault of its own and not as an OSError
            buffer = io.BytesIO()
            torch.save(content, buffer)
            scratch.write_bytes(buffer.getbuffer())
