"""The public face of the engine."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import SimpleITK as sitk
import torch
from torch import Tensor

from tta import __version__
from tta.console import Progress, no_progress
from tta.engine.components import drop_all_but_largest, drop_disputed
from tta.engine.device import choose_device
from tta.engine.ensemble import Ensemble
from tta.engine.fusion import Fusion, Prediction
from tta.engine.placement import Placement, network_frame
from tta.engine.preprocess import NO_CLICKS, prepare
from tta.engine.scores import margin_at, probability_of
from tta.engine.stopwatch import Stopwatch
from tta.engine.sweep import Sweep
from tta.errors import InputError
from tta.memory import keep_freed_memory
from tta.modality import Modality
from tta.model.frozen import DOUBT_LOG_ODDS, FrozenModel
from tta.model.loading import load_model
from tta.scan.clicks import Clicks, read_clicks
from tta.scan.dicom.records import NO_OVERRIDES, Overrides
from tta.scan.grid import voxel_ml
from tta.scan.images import clear_output, write_image
from tta.scan.pair import ImageSource, Scan, load_scan
from tta.views.coefficient_file import CoefficientSource, load_coefficients
from tta.views.mildness import is_mild

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """Images are on the PET's grid."""

    scan: Scan
    mask: sitk.Image
    """uint8, with 1 for tumour."""
    probability: sitk.Image | None
    votes: sitk.Image | None
    """The weighted share of the views that mark each voxel."""
    passes: int
    """How many tiles went through a network."""
    dropped: tuple[str, ...]
    """The views and folds that the time budget left out."""
    seconds: dict[str, float]


class Segmenter:
    """Segments scans with one model, which it loads once.

    Args:
        model: A model folder or a catalogue name. By default, the bundled model.
        coeffs: A coefficient file, "none" or "mirror". By default, the bundled file.
        exact: Run every view on every tile, at stock nnU-Net's precision.
        folds: By default, all that the model has.
        device: Such as "cpu" or "cuda:1". By default, a GPU when there is one.
        time_budget: Seconds for each scan. Views, then folds, are dropped to meet it.
        orientation: That of the model's training images, such as "LAS".
        channels: The model's input order, such as ["pet", "ct"], where its folder does not settle it.
    """

    def __init__(
        self,
        model: str | Path | FrozenModel | None = None,
        coeffs: CoefficientSource = None,
        *,
        exact: bool = False,
        folds: Sequence[str | int] | None = None,
        device: str | torch.device | None = None,
        time_budget: float | None = None,
        orientation: str | None = None,
        channels: Sequence[str] | None = None,
    ) -> None:
        if time_budget is not None and not time_budget > 0:
            raise InputError(f"The time budget must be a positive number of seconds, not {time_budget}.")
        keep_freed_memory()  # before loading starts any thread
        self.exact, self.time_budget, self.device = exact, time_budget, choose_device(device)
        if not isinstance(model, FrozenModel):
            names = None if folds is None else [str(fold) for fold in folds]
            model = load_model(model, folds=names, orientation=orientation, channels=channels)
        self.coefficients_name, chosen = load_coefficients(coeffs, model.digest)
        self.coefficients = chosen.without_flips_beyond(model.recipe.mirror_axes, network_frame(model.recipe))
        if forbidden := len(chosen.weights().keys() - self.coefficients.weights().keys()):
            logger.info("Left out %d views with flips that %s does not allow.", forbidden, model.name)
        if model.doubt_log_odds < DOUBT_LOG_ODDS and not self.coefficients.follows_plain_view:
            model = replace(model, doubt_log_odds=DOUBT_LOG_ODDS)  # such a set strays further from the scout
        strong = [view for view in self.coefficients.weights() if not is_mild(view)]
        if strong and not exact:
            logger.info("No tile is skipped, since the view '%s' is far from the plain one.", strong[0])
        self._every_tile = exact or bool(strong)
        self.model, self._ensemble = model, Ensemble(model, self.device, exact=exact)

    def __str__(self) -> str:
        return (
            f"Model {self.model.name} ({self.model.digest[:12]}; folds: {' '.join(self.model.folds)}) "
            f"with the {self.coefficients_name!r} coefficients ({len(self.coefficients.views)} views) "
            f"on {self.device}"
        )

    @property
    def settings(self) -> dict[str, object]:
        """All that decides a mask, apart from the scan."""
        return {
            "version": __version__,
            "model": {"name": self.model.name, "digest": self.model.digest, "folds": list(self.model.folds)},
            "coefficients": {
                "name": self.coefficients_name,
                **self.coefficients.model_dump(mode="json", exclude={"method", "model"}),
            },
            "exact": self.exact,
            "doubt_log_odds": self.model.doubt_log_odds,
            "time_budget": self.time_budget,
        }

    def segment(
        self,
        ct: ImageSource,
        pet: ImageSource,
        output: str | Path | None = None,
        *,
        clicks: str | Path | Clicks | None = None,
        overrides: Overrides = NO_OVERRIDES,
        maps: bool = False,
        progress: Progress = no_progress,
        started: float | None = None,
    ) -> Segmentation:
        """Segment files, DICOM folders or images, and write the mask to `output` if that is given.

        `maps` adds the probability and the votes. The time budget runs from `started`, a `time.monotonic()`.
        """
        watch = Stopwatch(self.device, started)
        if output is not None:
            clear_output(Path(output), inputs=(ct, pet))
        if isinstance(clicks, str | Path):
            clicks = read_clicks(Path(clicks))
        with ThreadPoolExecutor(1) as reader, torch.inference_mode():
            reading = reader.submit(load_scan, ct, pet, overrides=overrides)
            self._ensemble.warm_up()
            scan = reading.result()
        watch.lap("read")
        result = self.predict(scan, clicks=clicks, maps=maps, progress=progress, watch=watch)
        if output is not None:
            write_image(result.mask, output)
            watch.lap("write")
        return result

    @torch.inference_mode()
    def predict(
        self,
        scan: Scan,
        clicks: Clicks | None = None,
        *,
        maps: bool = False,
        progress: Progress = no_progress,
        watch: Stopwatch | None = None,
    ) -> Segmentation:
        """Segment a scan that is already loaded."""
        watch = watch or Stopwatch(self.device)
        recipe = self.model.recipe
        prepared = prepare(scan, recipe, self.device, self._usable(clicks, scan))
        placement = prepared.placement
        watch.lap("preprocess")

        # Bringing the mask back and writing it takes less than reading and preparing two images did.
        reserve = watch.seconds.get("read", 0) + watch.seconds["preprocess"]
        deadline = watch.started + (self.time_budget or math.inf) - reserve
        sweep = Sweep(prepared, self._ensemble, exact=self._every_tile, deadline=deadline, progress=progress)
        plain = sweep.scout(threshold=self.coefficients.threshold)
        watch.lap("scout")

        scores, votes = self._fused(
            sweep, plain, placement, voting=maps or self.coefficients.min_agreement > 0
        )
        passes, dropped = sweep.passes, tuple(sweep.dropped)
        if dropped:
            logger.warning(
                "To meet the time budget of %g s, dropped: %s.", self.time_budget, "; ".join(dropped)
            )
        del prepared, sweep, plain
        watch.lap("views")

        # On a fine grid each volume is a gigabyte, so the mask comes from the lesions' box alone.
        marked = reduce(Tensor.logical_and_, (placement.above(lead, self._cut)[0] for lead in scores))
        mask = placement.image(self._filtered(marked, votes, placement).view(torch.uint8))
        del marked
        probability = self._probability(scores, placement) if maps else None
        votes_image = placement.image(votes) if maps and votes is not None else None
        watch.lap("restore")
        return Segmentation(
            scan=scan,
            mask=mask,
            probability=probability,
            votes=votes_image,
            passes=passes,
            dropped=dropped,
            seconds=watch.seconds,
        )

    @property
    def _cut(self) -> float:
        return margin_at(self.coefficients.threshold, self.model.recipe.fusion_space)

    def _fused(
        self, sweep: Sweep, plain: Prediction, placement: Placement, *, voting: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The scores on the network's grid, and the votes on the scan's.

        Votes that were cast first and resampled after would make every lesion's edge look disputed.
        """
        fusion = Fusion(plain)
        ballot = Fusion(plain.restored_vote(placement, self._cut)) if voting else None
        jobs = [(sweep.plan(view), weight) for view, weight in self.coefficients.weights().items()]
        for job, weight in jobs:
            if sweep.admits(job):
                prediction = sweep.run(job)
                fusion.add(prediction, weight)
                if ballot is not None:
                    ballot.add(prediction.restored_vote(placement, self._cut), weight)
                del prediction  # before the next view allocates its own
        return fusion.mean(), None if ballot is None else ballot.mean()[0]

    def _probability(self, scores: Tensor, placement: Placement) -> sitk.Image:
        margin = reduce(torch.minimum, map(placement.restored, scores))
        return placement.image(probability_of(margin, self.model.recipe.fusion_space))

    def _usable(self, clicks: Clicks | None, scan: Scan) -> Clicks:
        if not clicks:
            return NO_CLICKS
        if all(channel.modality in (Modality.CT, Modality.PET) for channel in self.model.recipe.channels):
            logger.info("%s takes no clicks, so the %d given were not used.", self.model.name, len(clicks))
            return NO_CLICKS
        return clicks.within(scan.pet.GetSize())

    def _filtered(self, mask: Tensor, votes: Tensor | None, placement: Placement) -> Tensor:
        mask = mask.contiguous().cpu()
        if votes is not None and self.coefficients.min_agreement:
            drop_disputed(mask.numpy(), votes.cpu().numpy(), self.coefficients.min_agreement)
        if (millilitres := self.model.recipe.keep_largest_below_ml) is not None:
            drop_all_but_largest(mask.numpy(), below_voxels=millilitres / voxel_ml(placement.reference))
        return mask
