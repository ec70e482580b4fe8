"""Tumour segmentation in whole-body PET/CT with a frozen nnU-Net and learned test-time augmentation."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tta.engine.segmenter import Segmenter

__version__ = "0.10.0"
__all__ = ["Segmenter"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help` and `evaluate` should not pay.
    if name == "Segmenter":
        from tta.engine.segmenter import Segmenter

        return Segmenter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
