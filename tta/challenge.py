"""The autoPET challenge's interface, for every edition."""

import argparse
import json
import logging
import os
import sys
import time
from pathlib import Path

import torch

from tta.console import reporting
from tta.engine.segmenter import Segmenter
from tta.errors import InputError, abridged
from tta.files import write_text
from tta.model.folder import holds_model
from tta.scan.images import IMAGE_SUFFIXES, image_stem, images_in

logger = logging.getLogger(__name__)

AUTOMATED_FOLDER = "images/automated-petct-lesion-segmentation"
"""Editions I to III."""
INTERACTIVE_FOLDER = "images/tumor-lesion-segmentation"
"""Editions IV and V."""
DEFAULT_TIME_BUDGET = 240.0
"""The shortest limit is 5 minutes, and the container's own start counts towards it."""
MAX_THREADS = 16
"""The platform allows 256 threads, and each library would start one for every core."""


def main(started: float) -> None:
    """`started` is the `time.monotonic()` from which the time budget runs."""
    parser = argparse.ArgumentParser(description="Segment one autoPET case.")
    parser.add_argument("--input", type=Path, default="/input", metavar="DIR")
    parser.add_argument("--output", type=Path, default="/output", metavar="DIR")
    parser.add_argument(
        "--uploaded", type=Path, default="/opt/ml/model", metavar="DIR", help="a model, coeffs.json or both"
    )
    budget = os.environ.get("AUTOPET_TTA_TIME_BUDGET") or DEFAULT_TIME_BUDGET
    parser.add_argument("--time-budget", type=float, default=budget, metavar="SECONDS")
    parser.add_argument("--describe", action="store_true", help="name the model and coefficients, and stop")
    options = parser.parse_args()
    # The platform shows anything on standard error as a warning.
    with reporting(log=sys.stdout):
        if options.describe:
            _segmenter(options.uploaded, options.time_budget)
            return
        _clear_results(options.output)
        _run(_segmenter(options.uploaded, options.time_budget), options.input, options.output, started)


def _segmenter(uploaded: Path, time_budget: float) -> Segmenter:
    torch.set_num_threads(min(MAX_THREADS, torch.get_num_threads()))
    segmenter = Segmenter(
        uploaded if holds_model(uploaded) else None,
        min(uploaded.rglob("coeffs.json"), key=lambda path: len(path.parts), default=None),
        time_budget=time_budget,
    )
    logger.info("%s, within %g s.", segmenter, time_budget)
    return segmenter


def _run(segmenter: Segmenter, source: Path, output: Path, started: float) -> None:
    ct, pet = (_only_image(source / "images" / modality) for modality in ("ct", "pet"))
    clicks = source / "lesion-clicks.json"
    interactive = clicks.exists()
    mask = output / (INTERACTIVE_FOLDER if interactive else AUTOMATED_FOLDER) / f"{image_stem(ct)}.mha"
    result = segmenter.segment(ct, pet, mask, clicks=clicks if interactive else None, started=started)

    if not interactive:
        write_text(output / "data-centric-model.json", "false")
    record = {"inputs": [_item(ct), _item(pet)], "outputs": [_item(mask)], "error_messages": []}
    write_text(output / "results.json", json.dumps([record]))
    logger.info("Wrote %s after %d passes in %.1f s.", mask, result.passes, time.monotonic() - started)


def _clear_results(output: Path) -> None:
    """The mask must be alone in its folder, and an earlier one must not pass for a failed run's."""
    masks = [*images_in(output / AUTOMATED_FOLDER), *images_in(output / INTERACTIVE_FOLDER)]
    for stale in [*masks, output / "data-centric-model.json", output / "results.json"]:
        stale.unlink(missing_ok=True)


def _only_image(folder: Path) -> Path:
    images = images_in(folder)
    if len(images) != 1:
        found = abridged(sorted(path.name for path in folder.glob("[!.]*"))) or "nothing"
        raise InputError(
            f"{folder} must hold exactly one image ({', '.join(IMAGE_SUFFIXES)}), but it holds {found}. "
            "Give one case a run. For DICOM, use `autopet-tta segment`."
        )
    return images[0]


def _item(path: Path) -> dict[str, str]:
    return {"type": "metaio_image", "filename": path.name}
