"""Scoring sets of predictions against references, and comparing two sets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from grand_challenge_metrics.stats import percentile_hausdorff_distance

from tta.console import Progress, no_progress
from tta.errors import InputError
from tta.measure.bootstrap import Estimate, mean_interval, paired_difference, pooled_interval
from tta.measure.masks import MaskFile, pair_masks, read_mask
from tta.measure.metrics import Scores, score
from tta.scan.components import bounding_box
from tta.scan.grid import orientation_of, same_grid, voxel_ml

AVERAGED = ("dice", "fp_volume_ml", "fn_volume_ml", "hd95_mm")
_THREADS = 4

Summary = dict[str, Estimate | None]


@dataclass(frozen=True, kw_only=True)
class CaseScores(Scores):
    hd95_mm: float | None
    """Undefined when either mask is empty."""
    case: str
    patient: str


def score_masks(prediction: Path, reference: Path, progress: Progress = no_progress) -> list[CaseScores]:
    """Score two files, or every case of two folders."""
    pairs = pair_masks(prediction, reference)
    cases: list[CaseScores] = []
    with ThreadPoolExecutor(_THREADS) as pool:
        for case in pool.map(lambda pair: _score_case(*pair), pairs):
            cases.append(case)
            progress(len(cases), len(pairs))
    return cases


def summarise(cases: list[CaseScores], *, minus: list[CaseScores] | None = None) -> Summary:
    """Means and pooled lesion F1; or, with the same cases as `minus`, their paired differences."""
    patients = [case.patient for case in cases]
    summary: Summary = {}
    for key in AVERAGED:
        values = [getattr(case, key) for case in cases]
        if minus is None:
            summary[key] = mean_interval(values, patients=patients)
        else:
            summary[key] = paired_difference(
                values, [getattr(case, key) for case in minus], patients=patients
            )
    others = None if minus is None else _f1_fractions(minus)
    summary["lesion_f1"] = pooled_interval(_f1_fractions(cases), minus=others, patients=patients)
    return summary


def _f1_fractions(cases: list[CaseScores]) -> np.ndarray:
    return np.array([case.f1_fraction for case in cases])


def _score_case(prediction: MaskFile, reference: MaskFile) -> CaseScores:
    (predicted_image, predicted), (image, actual) = read_mask(prediction.path), read_mask(reference.path)
    if not same_grid(predicted_image, image):
        raise InputError(
            f"{prediction.path} ({_grid(predicted_image)}) and {reference.path} ({_grid(image)}) are on "
            "different grids. Resample the prediction to the reference's grid."
        )
    box = bounding_box(predicted | actual)
    predicted, actual = predicted[box], actual[box]
    distance = None
    if predicted.any() and actual.any():
        distance = float(percentile_hausdorff_distance(predicted, actual, 0.95, image.GetSpacing()[::-1]))
    scores = asdict(score(predicted, actual, voxel_ml(image)))
    return CaseScores(case=reference.case, patient=reference.patient, hd95_mm=distance, **scores)


def _grid(image: sitk.Image) -> str:
    size, spacing = (
        " × ".join(f"{n:.4g}" for n in triple) for triple in (image.GetSize(), image.GetSpacing())
    )
    origin = ", ".join(f"{mm:.1f}" for mm in image.GetOrigin())
    return f"{size} voxels of {spacing} mm, {orientation_of(image)}, from {origin}"
