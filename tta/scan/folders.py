"""Walking a user's folders."""

from collections.abc import Iterator
from pathlib import Path

_SYSTEM_FOLDERS = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "#recycle", "@eaDir"}
"""At the root of a disk or a share. They may not be read, or hold studies that were deleted."""


def folders_under(root: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """`root` and every visible folder below it, through symbolic links but not round their loops."""
    if (real := root.resolve()) in ancestors:
        return
    yield root
    for child in sorted(root.iterdir()):
        if not child.name.startswith(".") and child.name not in _SYSTEM_FOLDERS and child.is_dir():
            yield from folders_under(child, ancestors | {real})


def files_in(folder: Path) -> list[Path]:
    """The visible files that lie directly in `folder`."""
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def files_under(root: Path) -> list[Path]:
    """The visible files at any depth."""
    return [file for folder in folders_under(root) for file in files_in(folder)]
