"""The autoPET challenge's scores of a predicted mask against a reference."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tta.scan.components import bounding_box, components

MATCHING_IOU = 0.1


@dataclass(frozen=True, kw_only=True)
class Scores:
    """With an empty reference, Dice and false-negative volume are undefined: None."""

    dice: float | None
    fp_volume_ml: float
    """The volume of the predicted components that share no voxel with the reference."""
    fn_volume_ml: float | None
    """The volume of the reference's components that share no voxel with the prediction."""
    tp_lesions: int
    """Reference components that some predicted component matches."""
    fp_lesions: int
    fn_lesions: int

    @property
    def f1_fraction(self) -> tuple[int, int]:
        """The numerator and denominator that this case adds to a pooled F1."""
        return 2 * self.tp_lesions, 2 * self.tp_lesions + self.fp_lesions + self.fn_lesions


def score(prediction: np.ndarray, reference: np.ndarray, voxel_ml: float) -> Scores:
    """Score two boolean masks of one shape."""
    if prediction.shape != reference.shape or prediction.dtype != bool or reference.dtype != bool:
        raise ValueError(
            f"Expected boolean masks of one shape, got {prediction.dtype} {prediction.shape} "
            f"and {reference.dtype} {reference.shape}"
        )
    either = prediction | reference
    box = bounding_box(either)
    # Each marked voxel's component in either mask; 0 where that mask leaves it out.
    predicted, actual = (
        components(mask[box])[0][either[box]].astype(int) for mask in (prediction, reference)
    )
    return score_components(predicted, actual, voxel_ml)


def score_components(predicted: np.ndarray, actual: np.ndarray, voxel_ml: float) -> Scores:
    """Score a list of voxels, given each one's component in either mask, or 0."""
    predicted_sizes, actual_sizes = np.bincount(predicted, minlength=1), np.bincount(actual, minlength=1)

    both = (predicted > 0) & (actual > 0)
    pairs, shared = np.unique(predicted[both] * len(actual_sizes) + actual[both], return_counts=True)
    pair_predicted, pair_actual = np.divmod(pairs, len(actual_sizes))
    matches = shared / (predicted_sizes[pair_predicted] + actual_sizes[pair_actual] - shared) >= MATCHING_IOU
    found = len(np.unique(pair_actual[matches]))

    def untouched_ml(sizes: np.ndarray, touched: np.ndarray) -> float:
        return float(np.delete(sizes, np.union1d(touched, [0])).sum() * voxel_ml)

    has_lesions = len(actual_sizes) > 1
    marked = predicted_sizes[1:].sum() + actual_sizes[1:].sum()
    return Scores(
        dice=float(2 * shared.sum() / marked) if has_lesions else None,
        fp_volume_ml=untouched_ml(predicted_sizes, pair_predicted),
        fn_volume_ml=untouched_ml(actual_sizes, pair_actual) if has_lesions else None,
        tp_lesions=found,
        fp_lesions=int(np.count_nonzero(predicted_sizes[1:])) - len(np.unique(pair_predicted[matches])),
        fn_lesions=len(actual_sizes) - 1 - found,
    )


def lesion_f1(cases: Iterable[Scores]) -> float | None:
    """F1 of the lesion counts pooled over cases; None when no mask marks anything."""
    matched, total = np.sum([(0, 0), *(case.f1_fraction for case in cases)], axis=0)
    return float(matched / total) if total else None
