"""From a labelled dataset to `coeffs.json`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from tta.engine.ensemble import Ensemble
from tta.engine.ranks import Ranks
from tta.engine.segmenter import Segmenter
from tta.memory import keep_freed_memory
from tta.model.frozen import FrozenModel
from tta.offline.fit.candidates import CANDIDATES, candidates_for
from tta.offline.fit.collect import collect
from tta.offline.fit.figure import draw_study
from tta.offline.fit.record import coefficient_file
from tta.offline.fit.study import Study, require_patients, run_study
from tta.scan.datasets import Case
from tta.views.coefficient_file import CoefficientFile
from tta.views.view import View

logger = logging.getLogger(__name__)

MIN_CONFIRMING_DICE = 0.97


def study_cases(
    cases: Sequence[Case],
    frozen: FrozenModel,
    proxies: Mapping[str, FrozenModel],
    *,
    cache: Path,
    ranks: Ranks,
    views: tuple[View, ...] = CANDIDATES,
    max_views: int = 8,
) -> Study | None:
    """The ranks share the predicting. The first fits, and the others return None."""
    require_patients(len({case.patient for case in cases}))
    models = [frozen, *proxies.values()]
    candidates = candidates_for(models, views)
    keep_freed_memory()
    ensembles = [Ensemble(model, ranks.device) for model in models]
    mine, collected = ranks.share(cases), []
    with ranks.progress_bar("Predicting") as progress:
        for case in mine:
            collected.append(collect(case, ensembles, candidates, cache))
            progress(len(collected), len(mine))
    by_case = sorted(ranks.pooled(collected), key=lambda evidence: evidence[0].case.name)
    if not ranks.leads:
        return None
    on_frozen, *on_proxies = zip(*by_case, strict=True)
    return run_study(candidates, on_frozen, dict(zip(proxies, on_proxies, strict=True)), max_views=max_views)


def write_study(
    study: Study,
    frozen: FrozenModel,
    proxies: Mapping[str, FrozenModel],
    output: Path,
    *,
    data: str,
    device: torch.device,
    confirm: int,
) -> CoefficientFile:
    """Write the coefficient file, and its figure beside it."""
    file = coefficient_file(study, frozen, proxies, data)
    if file.default == "mirror":
        logger.info("Nothing beat equal mirrors out of fold by two standard errors, so they are the default.")
    elif confirm:
        dice = _agreement(
            Segmenter(frozen, file.sets[file.default], device=device), study, file.default, confirm
        )
        file = file.model_copy(update={"record": file.record | {"dice_of_engine_to_cache": round(dice, 4)}})
        if dice < MIN_CONFIRMING_DICE:
            logger.warning(
                "The engine gave other masks than the cache (Dice %.3f), so equal mirrors are the default.",
                dice,
            )
            file = file.model_copy(update={"default": "mirror", "fallback": "mirror"})
    file.write(output)
    draw_study(study, output.with_suffix(".png"))
    return file


def _agreement(segmenter: Segmenter, study: Study, route: str, count: int) -> float:
    """The Dice between the masks that were scored and the engine's, pooled over a few cases."""
    ill = [evidence for evidence in study.cases if evidence.lesions.any()]
    shared = total = 0
    for evidence in ill[:: -(-len(ill) // count)]:
        mask = segmenter.segment(evidence.case.ct, evidence.case.pet).mask
        made = np.flatnonzero(sitk.GetArrayViewFromImage(mask))
        scored = evidence.indices[study.rules[route].components(evidence) > 0]
        shared, total = shared + len(np.intersect1d(made, scored)), total + len(made) + len(scored)
    return 2 * shared / total if total else 1.0
