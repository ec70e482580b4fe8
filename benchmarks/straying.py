"""Shows how far each view strays from the plain one, which is what the doubt margin must cover.

    python benchmarks/straying.py DATASET [--model DIR|NAME] [--views FILE]

For each view, run alone and on every tile, it counts the components marked on the model's grid, and those
that the plain view rejects throughout by over 4 and over 8 log-odds. The last line does the same for the
fused mirrors, with each mirror in turn as the plain view. The scans need no labels.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tta.engine.device import choose_device
from tta.engine.ensemble import Ensemble
from tta.engine.fusion import Fusion
from tta.engine.preprocess import prepare
from tta.engine.scores import margin_at, margin_of
from tta.engine.sweep import Sweep
from tta.memory import keep_freed_memory
from tta.model.frozen import FusionSpace
from tta.model.loading import load_model
from tta.offline.fit.candidates import CANDIDATES, candidates_for, read_views
from tta.scan.components import components
from tta.scan.datasets import find_cases
from tta.scan.pair import load_scan
from tta.views.frame import Axis
from tta.views.geometric import Rotate, Translate
from tta.views.intensity import Gain, Shift
from tta.views.mildness import is_mild
from tta.views.view import AnyStep, View

MARGINS = 4, 8
OTHER_STEPS: tuple[AnyStep, ...] = (
    # Mild limits that fitting's candidates do not reach.
    Rotate(axis=Axis.LEFT_RIGHT, degrees=15),
    Rotate(axis=Axis.ANTERIOR_POSTERIOR, degrees=-15),
    Translate(axis=Axis.ANTERIOR_POSTERIOR, mm=-12),
    *(Shift(modality="pet", offset=offset) for offset in (-0.15, 0.15)),
    *(Gain(modality="ct", factor=factor) for factor in (0.95, 1.05)),
    Gain(modality="pet", factor=1.1),
    # And past them.
    *(Shift(modality="ct", offset=offset) for offset in (-15, -30)),
    Gain(modality="ct", factor=0.8),
    Rotate(axis=Axis.SUPERIOR_INFERIOR, degrees=45),
    Gain(modality="pet", factor=2),
)


def strays(scores: Tensor, plain: Tensor, space: FusionSpace) -> dict[str, int]:
    labels, count = components((margin_of(scores) > 0).cpu().numpy())
    counts = {"components": count}
    for log_odds in MARGINS:
        doubt = (margin_of(plain) > margin_at(0.5, space, less_log_odds=log_odds)).cpu().numpy()
        counts[f"beyond {log_odds}"] = count - len(np.setdiff1d(labels[doubt], 0))
    return counts


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--views", type=Path, help="as for `fit`")
    options = parser.parse_args()

    keep_freed_memory()
    model = load_model(options.model)
    offered = read_views(options.views) if options.views else (*CANDIDATES, *map(View.of, OTHER_STEPS))
    ensemble, views = Ensemble(model, choose_device(), exact=True), candidates_for([model], offered)[1:]
    by_view = defaultdict[View, Counter[str]](Counter)
    of_fused, space = Counter[str](), model.recipe.fusion_space
    for case in find_cases(options.dataset):
        prepared = prepare(load_scan(case.ct, case.pet), model.recipe, ensemble.device)
        sweep = Sweep(prepared, ensemble, exact=True)
        plain = sweep.scout()
        mirrors = [plain.scores]
        for view in views:
            alone = Fusion(plain)
            alone.add(sweep.run(sweep.plan(view)), 1)
            scores = alone.mean()
            by_view[view].update(strays(scores, plain.scores, space))
            if view.only_flips:
                mirrors.append(scores)
        fused = torch.stack(mirrors).mean(0)
        for scout in mirrors:
            of_fused.update(strays(fused, scout, space))
    rows = {f"{view} ({'mild' if is_mild(view) else 'strong'})": counts for view, counts in by_view.items()}
    for name, counts in (rows | {"fused mirrors": of_fused}).items():
        print(f"{name}: {', '.join(f'{count} {what}' for what, count in counts.items())}")


if __name__ == "__main__":
    main()
