"""File handling that every reader and writer shares."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from tta.errors import InputError, RefusalError

_PACKAGE = Path(__file__).parent
# A wheel carries the weights inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"

Schema = TypeVar("Schema", bound=BaseModel)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move the file or folder written there into place.

    Files written beside it, such as the `.raw` of an `.mhd`, move first.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        yield scratch / path.name
        for written in sorted(scratch.iterdir(), key=lambda file: file.name == path.name):
            descriptor = os.open(written, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            written.replace(path.with_name(written.name))
    except OSError as failure:
        if failure.filename:
            raise
        # A failed write names no file, and numpy's names no cause either.
        cause = failure.strerror or "Could not write it all. Is the disk full?"
        raise OSError(failure.errno or errno.EIO, cause, str(path)) from failure
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def require_file(path: Path, error: type[RefusalError] = InputError) -> None:
    """Refuse a path that is missing, or that holds a Git LFS pointer in place of its content."""
    if not path.is_file():
        raise error(f"{path}: no such file. Check the path.")
    with path.open("rb") as file:
        if file.read(32).startswith(b"version https://git-lfs"):
            raise error(f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.")


def read_json(path: Path, schema: type[Schema], error: type[RefusalError] = InputError) -> Schema:
    """Read and validate a JSON file, or refuse it with the place and cause of its first fault."""
    require_file(path, error)
    try:
        return schema.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise error(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValidationError as invalid:
        raise error(f"{path}: {first_fault(invalid)}. Correct the file.") from None


def first_fault(invalid: ValidationError) -> str:
    """Its place, its cause and the value received."""
    fault = invalid.errors()[0]
    place, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    received = f" (got {fault['input']!r})" if isinstance(fault["input"], str | float | int) else ""
    return f"{place}: {cause}{received}" if place else cause


def digest(*paths: Path) -> str:
    """The SHA-256 of the files' contents, one after another."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()
