import pytest
import torch
from pointwise import pointwise_model, spotted_scan
from tiny_models import tiny_plans, write_v2

from tta.engine.ensemble import Ensemble
from tta.engine.preprocess import prepare
from tta.engine.sweep import PLAIN_SHARE, Sweep
from tta.model.loading import load_model
from tta.scan.pair import load_scan
from tta.views.coefficients import MIRROR
from tta.views.intensity import Gain
from tta.views.view import View

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Two folds without norms. No mirror leaves their random kernels' output as it was."""
    plans = tiny_plans(spacing=(4, 4, 4), schemes=["CTNormalization"] * 2)
    plans["configurations"]["3d_fullres"]["architecture"]["arch_kwargs"]["norm_op"] = None
    return load_model(write_v2(tmp_path_factory.mktemp("model"), plans=plans, folds=("0", "1")))


def views_of(model, views, shape, *, boxes):
    """The scout's margins, which voxels are in doubt, and each view's margins."""
    scan = load_scan(*spotted_scan([((4, 11, 9), 2, 20)], shape))
    ensemble, prepared = Ensemble(model, CPU, exact=True), prepare(scan, model.recipe, CPU)
    assert ensemble.takes_boxes
    ensemble.takes_boxes = boxes
    level = Sweep(prepared, ensemble, exact=True).scout().scores.quantile(0.998)
    sweep = Sweep(prepared, ensemble, exact=False)
    plain = sweep.scout(threshold=float((level.double() + model.doubt_log_odds).sigmoid())).scores[0]
    return plain, plain > level, torch.cat([sweep.run(sweep.plan(view)).scores for view in views])


@pytest.mark.parametrize("shape", [(30, 36, 21), (11, 19, 13)], ids=["many tiles", "one padded tile"])
def test_mirrors_in_boxes_agree_with_whole_tiles_wherever_there_is_doubt(model, shape):
    (plain, doubt, boxed), (_, _, whole) = (
        views_of(model, MIRROR.weights(), shape, boxes=boxes) for boxes in (True, False)
    )
    change = float((whole - plain)[:, doubt].abs().max())
    assert change > 1
    torch.testing.assert_close(boxed[:, doubt], whole[:, doubt], atol=4 * PLAIN_SHARE * change, rtol=0)
    assert (boxed != plain).sum() < 0.8 * (whole != plain).sum()


def test_a_change_of_value_runs_on_whole_tiles(model):
    view = View.of(Gain(modality="pet", factor=1.1))
    boxed, whole = (views_of(model, [view], (30, 36, 21), boxes=boxes)[2] for boxes in (True, False))
    assert boxed.equal(whole)


def test_a_strong_view_is_exact_after_a_scout_that_skipped():
    model, view = pointwise_model(), View.of(Gain(modality="pet", factor=5))
    prepared = prepare(load_scan(*spotted_scan([((8, 32, 32), 2, 9)], (24, 64, 64))), model.recipe, CPU)
    skipping, exact = (Sweep(prepared, Ensemble(model, CPU), exact=exact) for exact in (False, True))
    for sweep in skipping, exact:
        sweep.scout()
    assert skipping.passes < exact.passes
    assert skipping.run(skipping.plan(view)).scores.equal(exact.run(exact.plan(view)).scores)
