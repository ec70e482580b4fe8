"""Torch's and v1's pickles, read without running anything that they name.

numpy's own constructors are kept out too, since an array of objects can be made to point anywhere in memory.
The stand-ins below rebuild numbers, and nothing else.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tta.errors import ModelError
from tta.files import Schema, require_file
from tta.model.schema import damaged, validate


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code

    def decode(self, data: bytes) -> list[Any]:
        if not re.fullmatch(r"[<>|=][biufU]\d+", self.code):
            raise pickle.UnpicklingError(f"GLOBAL numpy.dtype({self.code})")
        return np.frombuffer(data, self.code).tolist() if data else []


class _Array(list[Any]):
    """An array as the flat list of its numbers."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, dtype, _, data = state
        self[:] = dtype.decode(data)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return dtype.decode(data)[0] if data else ""


def _from_buffer(data: bytes, dtype: _Dtype, *_: object) -> list[Any]:
    return dtype.decode(data)


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
} | {
    f"numpy.{core}.{name}": stand_in
    for core in ("core", "_core")  # numpy 1 and 2
    for name, stand_in in (
        ("multiarray._reconstruct", _Array),
        ("multiarray.scalar", _scalar),
        ("numeric._frombuffer", _from_buffer),
    )
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = _STAND_INS | {"collections.OrderedDict": OrderedDict, "_codecs.encode": str.encode}
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return allowed[f"{module}.{name}"]


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    require_file(path, ModelError)
    try:
        yield
    except Exception as fault:  # A damaged pickle can raise nearly anything.
        if named := re.search(r"GLOBAL (\S+)", str(fault)):
            raise ModelError(
                f"{path} asks for {named[1]}, which could run code, so it was not loaded. "
                "If you trust it, save it again with only tensors, numbers and text."
            ) from None
        raise damaged(path) from fault


def read_pickle(path: Path, schema: type[Schema]) -> Schema:
    with _refusing(path), path.open("rb") as file:
        content = _DataUnpickler(file).load()
    return validate(content, schema, path)


def load_torch_pickle(path: Path) -> object:
    """The tensors are mapped from the file, and read only when they are used."""
    stand_ins: list[Any] = [(stand_in, name) for name, stand_in in _STAND_INS.items()]
    with _refusing(path), torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
