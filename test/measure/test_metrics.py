import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tta.measure.metrics import lesion_f1, score
from tta.scan.components import bounding_box, components


def mask(*boxes):
    marked = np.zeros((12, 14, 30), bool)
    for box in boxes:
        marked[box] = True
    return marked


def test_voxels_join_across_an_edge_but_not_across_a_corner():
    assert components(mask((1, 1, 1), (1, 2, 2)))[1] == 1
    assert components(mask((1, 1, 1), (2, 2, 2)))[1] == 2


def test_one_shared_voxel_clears_both_volumes_but_is_no_match():
    scores = score(mask(np.s_[0, 0, :10]), mask(np.s_[0, 0, 9:19]), 0.5)
    assert (scores.dice, scores.fp_volume_ml, scores.fn_volume_ml) == (0.1, 0, 0)
    assert (scores.tp_lesions, scores.fp_lesions, scores.fn_lesions) == (0, 1, 1)


def test_several_components_may_match_one_lesion_from_an_iou_of_a_tenth():
    scores = score(mask((0, 0, 0), (0, 0, 5)), mask(np.s_[0, 0, :10]), 1)
    assert (scores.tp_lesions, scores.fp_lesions, scores.fn_lesions) == (1, 0, 0)


def test_an_empty_reference_leaves_dice_and_missed_volume_undefined():
    scores = score(mask(np.s_[:2, :2, :2]), mask(), 0.5)
    assert (scores.dice, scores.fp_volume_ml, scores.fn_volume_ml) == (None, 4, None)
    assert lesion_f1([score(mask(), mask(), 1)]) is None


def test_f1_pools_counts_over_cases():
    three = mask((0, 0, 0), (0, 0, 5), (0, 0, 9))
    assert lesion_f1([score(three, three, 1), score(mask(), mask((0, 0, 0)), 1)]) == 6 / 7


def test_probabilities_are_not_taken_for_a_mask():
    with pytest.raises(ValueError, match="boolean"):
        score(np.full((12, 14, 30), np.nan), mask(), 1)


def test_a_box_keeps_its_margin_inside_the_array():
    assert bounding_box(mask((0, 5, 7), (3, 6, 9)), margin=1) == np.s_[0:5, 4:8, 6:11]


@given(st.integers(0, 1000), st.floats(0.02, 0.2))
def test_scores_follow_their_definitions(seed, density):
    prediction, reference = np.random.default_rng(seed).random((2, 7, 8, 9)) < density

    def parts(marked):
        labels, count = ndimage.label(marked, ndimage.generate_binary_structure(3, 2))
        return [labels == label for label in range(1, count + 1)]

    predicted, actual = parts(prediction), parts(reference)
    matches = np.array([[(p & a).sum() / (p | a).sum() >= 0.1 for a in actual] for p in predicted])
    scores = score(prediction, reference, 2)
    assert scores.dice == 2 * (prediction & reference).sum() / (prediction.sum() + reference.sum())
    assert scores.fp_volume_ml == 2 * sum(p.sum() for p in predicted if not (p & reference).any())
    assert scores.fn_volume_ml == 2 * sum(a.sum() for a in actual if not (a & prediction).any())
    assert scores.tp_lesions == matches.any(axis=0).sum()
    assert scores.fp_lesions == (~matches.any(axis=1)).sum()
    assert scores.fn_lesions == (~matches.any(axis=0)).sum()
