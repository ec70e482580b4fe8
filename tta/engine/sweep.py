"""The network's passes over one scan: a scout of the body, then each view where it can change the mask."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice

import torch
from torch import Tensor

from tta.console import Progress, no_progress
from tta.engine.cores import side_by_side
from tta.engine.device import wait_for
from tta.engine.ensemble import Ensemble
from tta.engine.fusion import Prediction
from tta.engine.placement import box_around
from tta.engine.preprocess import Prepared
from tta.engine.scores import margin_at, margin_of
from tta.engine.tiles import Tile, Tiling
from tta.modality import Modality
from tta.scan.components import Box, flipped_box
from tta.views.mildness import is_mild
from tta.views.view import PLAIN, View
from tta.views.warp import Warp

BODY_SUV = 0.5
"""The scout looks wherever uptake is above this, which resting muscle is."""
PLAIN_SHARE = 0.002
"""Tiles with over this share of a voxel in doubt run plainly: two tiles can differ by tens of logits."""
VIEW_SHARE = 0.03
"""Tiles with over this share run in every view: two views of one tile differ far less."""
_FAINT_SCAN_SHARE = 0.1
_UNSEEN_PROBABILITY = 1e-9
_HALF_MAX = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Job:
    """A view, and the tiles that it runs on."""

    view: View
    warp: Warp | None
    tiles: Sequence[Tile]
    whole: bool
    """Whether it owes nothing to the scout."""


class Sweep:
    """Call `scout` first. After it, `plan` and `run` give any view's prediction."""

    def __init__(
        self,
        prepared: Prepared,
        ensemble: Ensemble,
        *,
        exact: bool,
        deadline: float = math.inf,
        progress: Progress = no_progress,
    ) -> None:
        self._prepared, self._ensemble, self._exact, self._progress = prepared, ensemble, exact, progress
        self._recipe, self._deadline = prepared.placement.recipe, deadline
        self._tiling = Tiling(prepared.data.shape[1:], self._recipe.patch, ensemble.device)
        self.passes = self._planned_passes = self._folds = 0
        self.dropped: list[str] = []
        """What there was no time for. Nothing runs after the first, so work is dropped in one order."""
        self._seconds_per_pass = 0.0

    def scout(self, *, threshold: float = 0.5) -> Prediction:
        """Predict the plain view over the body, and find the voxels in doubt."""
        total, by_tile, clicked = self._zeros(), dict[Tile, Tensor](), self._clicked()

        def look(tiles: Sequence[Tile], folds: Sequence[int]) -> None:
            self._planned_passes += len(tiles) * len(folds)
            for tile, scores in self._predicted(self._prepared.data, tiles, folds):
                self._tiling.add(total, tile, scores)
                if not self._exact:
                    by_tile[tile] = (scores + by_tile.get(tile, 0)).clamp_(-_HALF_MAX, _HALF_MAX).half()

        model = self._ensemble.model
        doubt_above = margin_at(threshold, self._recipe.fusion_space, less_log_odds=model.doubt_log_odds)
        tiles = self._tiling.all if self._exact else self._tiling.leading(self._body() | clicked)
        for fold, name in enumerate(model.folds):
            if fold and not self._affords(f"fold {name}", len(tiles)):
                continue
            look(tiles, [fold])
            self._folds += 1
            while True:  # a doubt calls in the tiles around it, which may raise doubts of their own
                self._plain = self._mean(total, tiles)
                self._doubt = (margin_of(self._plain) > doubt_above) | clicked
                around = sorted(set(self._tiles_for(self._doubt, PLAIN_SHARE)) - set(tiles))
                if not around or not self._affords("the tiles around lesions", len(around) * self._folds):
                    break
                look(around, range(self._folds))
                tiles = [*tiles, *around]

        self._doubt_tiles = self._tiles_for(self._doubt, VIEW_SHARE)
        self._scouted = {tile: by_tile[tile] for tile in self._doubt_tiles if tile in by_tile}
        return Prediction(self._plain)

    def plan(self, view: View) -> Job:
        """A strong view takes every tile, since the scout cannot tell where it marks."""
        warp = view.warp(self._prepared.placement.frame, self._prepared.placement.shape)
        whole = self._exact or not is_mild(view)
        tiles = [] if view == PLAIN else self._tiling.all if whole else self._doubt_tiles
        if warp is not None and tiles and not whole:
            tiles = self._tiles_for(warp.apply(self._doubt[None].float())[0] > 0, VIEW_SHARE)
        self._planned_passes += len(tiles) * self._folds
        return Job(view, warp, tiles, whole)

    def admits(self, job: Job) -> bool:
        """Whether there is time for a job. If not, it joins `dropped`."""
        return not job.tiles or self._affords(f"view {job.view}", len(job.tiles) * self._folds)

    def run(self, job: Job) -> Prediction:
        """The view's scores on the unmoved grid. The scout's stand in for the tiles that it skips."""
        kept = None if job.warp is None else job.warp.kept(self._plain)
        if not job.tiles:
            return Prediction(self._plain, kept)
        data = self._prepared.altered(job.view)
        data = data if job.warp is None else job.warp.apply(data)
        revises = job.warp is None and not job.whole
        scores = self._plain.clone() if revises else self._zeros()
        flips = job.view.flipped_axes(self._prepared.placement.frame)
        boxes = self._doubt_boxes if job.view.only_flips else {}
        for tile, patch in self._predicted(data, job.tiles, range(self._folds), flips, boxes):
            if revises:
                scouted, box = self._scouted[tile], boxes.get(tile, ())
                change = torch.zeros_like(scouted, dtype=torch.float32)
                change[:, *box] = patch - scouted[:, *box]
                patch = change
            self._tiling.add(scores, tile, patch / self._folds)
        del data
        if job.warp is None:
            return Prediction(scores)
        scores = job.warp.undo(scores)
        if skipped := set(self._tiling.all) - set(job.tiles):
            scores.addcmul_(self._plain, job.warp.undo(self._tiling.share_of(skipped)[None]))
        return Prediction(scores, kept)

    @cached_property
    def _doubt_boxes(self) -> dict[Tile, Box]:
        """The part of each tile that a mirror needs, if the network can leave out the rest."""
        if self._exact or not self._ensemble.takes_boxes:
            return {}
        return {
            tile: box_around(self._tiling.within(tile, self._doubt, PLAIN_SHARE))
            for tile in self._doubt_tiles
        }

    def _predicted(
        self,
        data: Tensor,
        tiles: Sequence[Tile],
        folds: Sequence[int],
        flips: Sequence[int] = (),
        boxes: Mapping[Tile, Box] | None = None,
    ) -> Iterator[tuple[Tile, Tensor]]:
        """The scores of each tile, or of its box, summed over the folds."""
        axes = [axis + 2 for axis in flips]

        def predict(batch: Sequence[Tile]) -> tuple[Sequence[Tile], Tensor]:
            patches = torch.stack([self._tiling.cut(data, tile) for tile in batch]).flip(axes)
            # Only a CPU takes boxes, and its batches hold one tile.
            box = flipped_box(boxes[batch[0]], self._recipe.patch, flips) if boxes else ()
            scores = reduce(Tensor.add_, (self._ensemble(fold, patches, box) for fold in folds))
            return batch, scores.flip(axes)

        started, waiting = time.monotonic(), iter(tiles)
        batches = iter(lambda: list(islice(waiting, self._ensemble.batch_size)), [])  # the size may fall
        workers = min(self._ensemble.most_callers, len(tiles))
        for batch, scores in side_by_side(predict, batches, at_most=workers):
            yield from zip(batch, scores, strict=True)
            self.passes += len(batch) * len(folds)
            self._progress(self.passes, self._planned_passes)
        wait_for(self._ensemble.device)
        if not boxes:  # the next view may need whole tiles
            self._seconds_per_pass = (time.monotonic() - started) / (len(tiles) * len(folds))

    def _affords(self, work: str, passes: int) -> bool:
        if self.dropped or time.monotonic() + passes * self._seconds_per_pass > self._deadline:
            self.dropped.append(work)
        return not self.dropped

    def _mean(self, total: Tensor, tiles: Sequence[Tile]) -> Tensor:
        share = self._tiling.share_of(tiles).mul_(self._folds)
        return (total / share).masked_fill_(
            share == 0, margin_at(_UNSEEN_PROBABILITY, self._recipe.fusion_space)
        )

    def _tiles_for(self, doubt: Tensor, share: float) -> list[Tile]:
        return self._tiling.all if self._exact else self._tiling.weighing_on(doubt, share)

    def _zeros(self) -> Tensor:
        return self._prepared.data.new_zeros(self._recipe.classes - 1, *self._prepared.data.shape[1:])

    def _body(self) -> Tensor:
        """Never empty: in a scan with little uptake, the limit is a share of its maximum."""
        suv = self._prepared.to_model_grid(self._prepared.images[Modality.PET])
        peak = float(suv.max())
        return suv >= min(BODY_SUV, _FAINT_SCAN_SHARE * peak, peak)

    def _clicked(self) -> Tensor:
        """The voxels under tumour clicks."""
        placement, device = self._prepared.placement, self._ensemble.device
        clicked = torch.zeros(placement.shape, dtype=torch.bool, device=device)
        for point in self._prepared.clicks.tumour:
            clicked[placement.voxel_at(point)] = True
        return clicked
