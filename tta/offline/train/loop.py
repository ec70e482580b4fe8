"""The training loop: mixed precision, validation, checkpoints and resuming."""

import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tta.console import Progress
from tta.engine.device import computing_in, fast_dtype, has_bfloat16
from tta.errors import InputError
from tta.model.checkpoints import read_checkpoint, write_checkpoint
from tta.model.schema import Record
from tta.offline.train.batches import Batches
from tta.offline.train.history import Milestone, write_history
from tta.offline.train.loss import deep_supervision_loss, lesion_loss, margins
from tta.offline.train.mining import Mistakes
from tta.offline.train.optimiser import Optimiser
from tta.offline.train.trainee import Trainee, ready_to_train

logger = logging.getLogger(__name__)

RUN_FOLDER, STATE = "training", "last.pth"
_FORMAT_VERSION = 1
_MAX_GRADIENT_NORM = 2.0


class _State(Record):
    identity: str
    history: list[Milestone]
    network: dict[str, Tensor]
    optimiser: dict[str, Any]
    more_optimisers: list[dict[str, Any]] = Field(default_factory=list)
    scaler: dict[str, Any]
    mistakes: list[Tensor] = Field(default_factory=list)


def _training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where it is native, as it cannot overflow."""
    return torch.bfloat16 if has_bfloat16(device) else fast_dtype(device)


class Loop:
    """Takes up the run in `output` where it stopped, if its `identity` is the same."""

    def __init__(self, trainee: Trainee, batches: Batches, output: Path, *, identity: str) -> None:
        self._trainee, self._batches, self._output = trainee, batches, output
        self._settings, self._ranks, self._device = batches.settings, batches.ranks, batches.ranks.device
        self._identity = f"{_FORMAT_VERSION} {identity}"
        self._dtype = _training_dtype(self._device) if self._settings.mixed_precision else torch.float32
        self._network = ready_to_train(trainee.network, self._device)
        self._optimiser = Optimiser(
            self._network, muon=trainee.muon, weight_decay=self._settings.weight_decay
        )
        self._scaler = torch.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._state = output / RUN_FOLDER / STATE
        self.history: list[Milestone] = []
        if self._state.exists():
            self._resume()

    @property
    def done(self) -> int:
        return self.history[-1].iteration if self.history else 0

    def run(self, progress: Progress) -> None:
        settings, network = self._settings, self._network
        if self._ranks.count > 1:
            # A static graph tolerates the coarse heads of a fine-tuned model, which get no gradient.
            network = DistributedDataParallel(network, static_graph=True)
        torch.backends.cudnn.benchmark = True
        losses = []
        for iteration, patches in self._remaining():
            losses.append(self._step(network, patches, settings.learning_rate_at(iteration)))
            progress(iteration + 1, settings.iterations)
            if (iteration + 1) % settings.validate_every == 0 or iteration + 1 == settings.iterations:
                training_loss = float(self._ranks.total(torch.stack(losses).mean())) / self._ranks.count
                self._record(Milestone(iteration + 1, training_loss, *self._validate()))
                losses.clear()
        if self._ranks.leads:
            self._trainee.save_final(self._output)

    def _remaining(self) -> Iterator[tuple[int, Tensor]]:
        """Each iteration with its patches, which follow the mistakes that were mined last."""
        settings, first = self._settings, self.done
        later = filter(settings.mines_at, range(first + 1, settings.iterations))
        for start, stop in itertools.pairwise([first, *later, settings.iterations]):
            if start < stop and settings.mines_at(start):
                self._mine()
            yield from enumerate(self._batches.stream(range(start, stop)), start)

    @torch.no_grad()
    def _mine(self) -> None:
        if self._ranks.leads:
            logger.info("Looking for mistakes in the training cases.")
        self._network.eval()
        self._batches = self._batches.mined(lambda tile: self._predict(self._network, tile[None])[0][0])
        self._network.train()

    def _predict(self, network: nn.Module, patches: Tensor) -> tuple[list[Tensor], Tensor]:
        """The margins, from the finest of the network's outputs to the coarsest, and the labels."""
        patches = patches.to(self._device, non_blocking=True)
        with computing_in(self._dtype, self._device):
            logits = network(patches[:, :-1].contiguous(memory_format=torch.channels_last_3d))
        return [margins(each) for each in (logits if isinstance(logits, list) else [logits])], patches[:, -1]

    def _step(self, network: nn.Module, patches: Tensor, learning_rate: float) -> Tensor:
        (margin, *coarser), label = self._predict(network, patches)
        loss = lesion_loss(margin, label)
        total = loss + deep_supervision_loss(coarser, label)
        self._optimiser.step(total, self._scaler, learning_rate=learning_rate, max_norm=_MAX_GRADIENT_NORM)
        return loss.detach()

    @torch.no_grad()
    def _validate(self) -> tuple[float, float]:
        self._network.eval()
        sums = torch.zeros(4, dtype=torch.float64, device=self._device)
        for patches in self._batches.for_validation():
            (margin, *_), label = self._predict(self._network, patches)
            marked, loss = (margin > 0).float(), lesion_loss(margin, label)
            sums += torch.stack([loss, torch.ones_like(loss), (marked * label).sum(), (marked + label).sum()])
        self._network.train()
        total_loss, count, overlap, volumes = self._ranks.total(sums).tolist()
        return total_loss / count, 2 * overlap / volumes if volumes else math.nan

    def _record(self, milestone: Milestone) -> None:
        if not math.isfinite(milestone.validation_loss):
            raise InputError(
                f"Training in {self._output} diverged by iteration {milestone.iteration}. "
                "Start again with a lower --learning-rate, or with --no-mixed-precision."
            )
        best = all(milestone.validation_loss < earlier.validation_loss for earlier in self.history)
        self.history.append(milestone)
        if not self._ranks.leads:
            return
        if best:
            self._trainee.save_best(self._output)
        first, *more = self._optimiser.states()
        state = {
            "identity": self._identity,
            "history": [tuple(each) for each in self.history],
            "network": self._network.state_dict(),
            "optimiser": first,
            "more_optimisers": more,
            "scaler": self._scaler.state_dict(),
            "mistakes": [torch.from_numpy(each.rows) for each in self._batches.mistakes],
        }
        write_history(self._state.parent, self.history)
        write_checkpoint(self._state, state)
        logger.info("Iteration %d: loss %.3f; validation loss %.3f and Dice %.3f.", *milestone)

    def _resume(self) -> None:
        state = read_checkpoint(self._state, _State)
        if state.identity != self._identity:
            raise InputError(
                f"{self._output} holds a run with other settings or cases. "
                "Repeat its command to resume it, or choose another folder."
            )
        self._network.load_state_dict(state.network)
        self._optimiser.load([state.optimiser, *state.more_optimisers])
        if state.scaler:
            self._scaler.load_state_dict(state.scaler)
        self._batches = replace(self._batches, mistakes=[Mistakes(rows.numpy()) for rows in state.mistakes])
        self.history = state.history
        logger.info("Resuming after iteration %d.", self.done)
