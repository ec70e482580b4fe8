"""Predicting each case once for each model and view."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from tta.engine.ensemble import Ensemble
from tta.engine.fusion import Prediction
from tta.engine.placement import Placement
from tta.engine.preprocess import prepare
from tta.engine.scores import margin_at, probability_of
from tta.engine.sweep import Sweep
from tta.files import digest, require_file
from tta.model.frozen import FrozenModel
from tta.offline.fit.cache import Entry, Sparse
from tta.offline.fit.evidence import LOWEST_THRESHOLD, Evidence, encode
from tta.offline.labelled import label_path, load_labelled
from tta.scan.datasets import Case
from tta.scan.grid import voxel_ml
from tta.scan.pair import load_scan
from tta.views.mildness import is_mild
from tta.views.view import View

_UNNAMED_MARGIN = 4
"""The doubt margin of the stored entries whose names hold none."""


def collect(case: Case, ensembles: Sequence[Ensemble], views: Sequence[View], cache: Path) -> list[Evidence]:
    """Each model's evidence on one case. Only what the cache lacks is predicted."""
    label = label_path(case)
    for path in case.ct, case.pet, label:
        require_file(path)
    scan_digest = digest(case.ct, case.pet)
    reference = Entry.of(cache, scan_digest, digest(label))
    if not reference.exists():
        reference.write(_reference(load_labelled(case)[1]))

    evidence = []
    for ensemble in ensembles:
        model = ensemble.model
        entries = {view: view_entry(cache, scan_digest, model, view) for view in views}
        if missing := {view: entry for view, entry in entries.items() if not entry.exists()}:
            _predict(case, ensemble, missing)
        predictions = [entry.read() for entry in entries.values()]
        evidence.append(Evidence.of(case, reference.read(), predictions, model.recipe))
    return evidence


def view_entry(cache: Path, scan_digest: str, model: FrozenModel, view: View) -> Entry:
    margin = [] if model.doubt_log_odds == _UNNAMED_MARGIN else [f"{model.doubt_log_odds:g}"]
    tiles = [] if is_mild(view) else ["every tile"]
    return Entry.of(cache, scan_digest, model.digest, view.model_dump_json(), *margin, *tiles)


def _reference(label: sitk.Image) -> Sparse:
    indices = np.flatnonzero(sitk.GetArrayViewFromImage(label))
    return Sparse(label.GetSize()[::-1], voxel_ml(label), indices, np.ones(len(indices), np.int8))


@torch.inference_mode()
def _predict(case: Case, ensemble: Ensemble, entries: dict[View, Entry]) -> None:
    """Store each view where it marks anything, and wherever the scout is in doubt and so another view may."""
    prepared = prepare(load_scan(case.ct, case.pet), ensemble.model.recipe, ensemble.device)
    space, sweep = ensemble.model.recipe.fusion_space, Sweep(prepared, ensemble, exact=False)
    scouted = sweep.scout(threshold=LOWEST_THRESHOLD).restored(prepared.placement).scores[0]
    doubt = scouted > margin_at(LOWEST_THRESHOLD, space, less_log_odds=ensemble.model.doubt_log_odds)
    for view, entry in entries.items():
        entry.write(_sparse(sweep.run(sweep.plan(view)), doubt, prepared.placement))


def _sparse(prediction: Prediction, doubt: Tensor, placement: Placement) -> Sparse:
    space = placement.recipe.fusion_space
    prediction = prediction.restored(placement)
    margin = prediction.scores[0]
    stored = doubt | (margin > margin_at(LOWEST_THRESHOLD, space))
    kept = None if prediction.kept is None else prediction.kept[stored]
    shape = placement.reference.GetSize()[::-1]
    voxels = stored.nonzero().cpu().numpy() + [span.start for span in placement.box]
    values = encode(probability_of(margin[stored].double(), space), kept)
    return Sparse(shape, voxel_ml(placement.reference), np.ravel_multi_index(tuple(voxels.T), shape), values)
