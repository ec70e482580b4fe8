import os
import pickle
from typing import Any

import numpy as np
import pytest
import torch
from bad_models import Call
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from nnunetv2.utilities import checkpoints as stock

from tta.errors import ModelError
from tta.model.checkpoints import read_checkpoint
from tta.model.pickles import read_pickle
from tta.model.schema import Record


class Holder(Record):
    value: Any


FORMATS = {
    "pickle": (lambda content, path: path.write_bytes(pickle.dumps(content)), read_pickle),
    "checkpoint": (torch.save, read_checkpoint),
    "legacy checkpoint": (
        lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
        read_checkpoint,
    ),
}


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    "payload",
    [
        lambda marker: Call(os.mkdir, marker),
        lambda marker: Call(exec, f"open({marker!r}, 'w')"),
        lambda marker: Call(np.save, marker, 1),
        lambda marker: Call(pickle.loads, pickle.dumps(Call(os.mkdir, marker))),
        lambda marker: np.array([1, None]),
    ],
    ids=["os", "exec", "numpy", "nested pickle", "array of objects"],
)
def test_nothing_runs(tmp_path, kind, payload):
    write, read = FORMATS[kind]
    write({"value": payload(str(tmp_path / "ran"))}, tmp_path / "file")
    with pytest.raises(ModelError, match="could run code"):
        read(tmp_path / "file", Holder)
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def save_safetensors(content, path):
    stock.save_checkpoint_file(content, str(path))


def test_a_pickle_named_as_safetensors_does_not_run(tmp_path):
    torch.save({"value": Call(os.mkdir, str(tmp_path / "ran"))}, path := tmp_path / "file.safetensors")
    with pytest.raises(ModelError, match=r"file\.safetensors is not a safetensors file"):
        read_checkpoint(path, Holder)
    assert list(tmp_path.iterdir()) == [path]


def test_a_newer_safetensors_format_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(stock, "FORMAT_VERSION", stock.FORMAT_VERSION + 1)
        save_safetensors({"value": 1}, path := tmp_path / "file.safetensors")
    with pytest.raises(ModelError, match="newer nnU-Net"):
        read_checkpoint(path, Holder)


@pytest.mark.parametrize("kind", [*FORMATS, "safetensors"])
def test_damage_is_named(tmp_path, kind):
    write, read = FORMATS.get(kind, (save_safetensors, read_checkpoint))
    path = tmp_path / f"file.{kind}"
    write({"value": list(range(1000))}, path)
    for content, cause in (
        (path.read_bytes()[:1000], "cut short"),
        (b"", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ):
        path.write_bytes(content)
        with pytest.raises(ModelError, match=cause):
            read(path, Holder)


@given(
    values=arrays.arrays(arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes(), 3),
    protocol=st.integers(2, 5),
)
def test_numbers_survive(tmp_path_factory, values, protocol):
    path = tmp_path_factory.mktemp("numbers") / "file"
    path.write_bytes(pickle.dumps({"value": (values, values[0])}, protocol))
    np.testing.assert_equal(read_pickle(path, Holder).value, (values.tolist(), values[0].item()))
