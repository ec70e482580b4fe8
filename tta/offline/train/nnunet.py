"""A new or an existing nnU-Net, saved as a standard nnU-Net v2 folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from torch import nn

from tta.errors import InputError, ModelError
from tta.files import BUNDLED, write_text
from tta.modality import Modality
from tta.model.catalogue import locate
from tta.model.checkpoints import read_checkpoint
from tta.model.folder import V2_PLANS, open_folder
from tta.model.frozen import Recipe
from tta.model.sidecar import Sidecar
from tta.model.v2 import DATASET, Checkpoint, load_v2
from tta.offline.train.trainee import TUMOUR_PRIOR_LOG_ODDS, Trainee, save_weights

_STRIDE = 16
_WIDTHS = (0.5, 1, 3, 6, 10)
_STOCK_TRAINER, _BATCH_NORM_TRAINER = "nnUNetTrainer", "nnUNetTrainerBN"


@dataclass(kw_only=True)
class NnunetTrainee(Trainee):
    recipe: Recipe
    network: nn.Module
    identity: str
    plans: dict[str, Any]
    configuration: str
    trainer: str
    sidecar: Sidecar
    muon: bool = False

    @classmethod
    def starting_from(
        cls,
        source: str | Path,
        *,
        fold: str | None = None,
        orientation: str | None = None,
        channels: Sequence[str] | None = None,
        muon: bool = False,
    ) -> Self:
        """One fold of an existing model: by default, its first."""
        folder = open_folder(
            locate(source), folds=[fold] if fold else None, orientation=orientation, channels=channels
        )
        if folder.plans.name != V2_PLANS:
            raise ModelError(f"{folder.path} is an nnU-Net v1 model. Start from a v2 model.")
        fold, path = next(iter(folder.checkpoints.items()))
        model = load_v2(replace(folder, checkpoints={fold: path}))
        modalities = tuple(channel.modality for channel in model.recipe.channels)
        if model.recipe.classes != 2 or not set(modalities) <= {Modality.CT, Modality.PET}:
            raise ModelError(
                f"{folder.path} takes clicks or has several labels. Start from a model that takes only "
                "CT and PET, and marks only tumour."
            )
        checkpoint = read_checkpoint(path, Checkpoint)
        return cls(
            recipe=model.recipe,
            network=model.networks[0],
            identity=f"{model.digest} muon" if muon else model.digest,
            muon=muon,
            plans=json.loads(folder.plans.read_text(encoding="utf-8-sig")),
            configuration=checkpoint.init_args.configuration,
            # Stock nnU-Net must know the trainer by name, and builds the same network for all but this one.
            trainer=_BATCH_NORM_TRAINER if checkpoint.trainer_name == _BATCH_NORM_TRAINER else _STOCK_TRAINER,
            sidecar=Sidecar(
                orientation=model.recipe.orientation,
                channels=modalities,
                licence=folder.sidecar.licence,
                credit=folder.sidecar.credit,
            ),
        )

    @classmethod
    def new(
        cls, *, patch: int, width: int, spacing: Sequence[float], seed: int, early_patch: int | None = None
    ) -> Self:
        """The bundled model's design at another size, with random weights. `spacing` is (x, y, z)."""
        for side in patch, early_patch or patch:
            if side % _STRIDE or side < 2 * _STRIDE:
                raise InputError(f"The patch must be a multiple of {_STRIDE} from {2 * _STRIDE}, not {side}.")
        design = cls.starting_from(BUNDLED / "nnunet")
        recipe = replace(design.recipe, patch=(patch,) * 3, spacing=tuple(map(float, spacing[::-1])))
        configuration = design.plans["configurations"][design.configuration]
        configuration |= {"patch_size": recipe.patch, "spacing": recipe.spacing}
        architecture = configuration["architecture"]
        architecture["arch_kwargs"]["features_per_stage"] = [
            max(4, round(width * factor)) for factor in _WIDTHS
        ]
        torch.manual_seed(seed)
        network = get_network_from_plans(
            architecture["network_class_name"],
            architecture["arch_kwargs"],
            architecture["_kw_requires_import"],
            len(recipe.channels),
            recipe.classes,
            deep_supervision=True,
        )
        for layer in network.decoder.transpconvs:  # no norm follows to mend torch's idea of their fan-in
            nn.init.normal_(layer.weight, std=layer.in_channels**-0.5)
        for head in network.decoder.seg_layers:
            head.weight.data *= 0.1
            head.bias.data[recipe.tumour] = TUMOUR_PRIOR_LOG_ODDS
        sidecar = Sidecar(orientation=recipe.orientation, channels=design.sidecar.channels)
        identity = json.dumps(design.plans)
        return replace(design, recipe=recipe, network=network, identity=identity, sidecar=sidecar, muon=True)

    def save_best(self, folder: Path) -> None:
        self._save(folder, "checkpoint_best.pth")

    def save_final(self, folder: Path) -> None:
        self._save(folder, "checkpoint_final.pth")

    def _save(self, folder: Path, name: str) -> None:
        dataset = {
            "channel_names": {index: c.modality.name for index, c in enumerate(self.recipe.channels)},
            "labels": {"background": 0, "tumor": 1},
            "file_ending": ".nii.gz",
        }
        write_text(folder / DATASET, json.dumps(dataset, indent=2) + "\n")
        write_text(folder / V2_PLANS, json.dumps(self.plans, indent=2) + "\n")
        self.sidecar.write(folder)
        save_weights(
            folder / "fold_all" / name,
            self.network,
            trainer_name=self.trainer,
            init_args={"configuration": self.configuration},
            inference_allowed_mirroring_axes=self.recipe.mirror_axes,
        )
