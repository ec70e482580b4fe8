"""An nnU-Net v1 folder to a frozen model. Its Generic_UNet runs as v2's PlainConvUNet."""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tta.errors import ModelError
from tta.model.checkpoints import read_checkpoint
from tta.model.folder import ModelFolder, require_alike
from tta.model.freezing import freeze
from tta.model.frozen import Channel, FrozenModel, FusionSpace, Interpolation, Recipe
from tta.model.network import fill, unwrap
from tta.model.pickles import read_pickle
from tta.model.roles import settle_channels, settle_click_sigma, settle_orientation, settle_tumour
from tta.model.schema import Record, unsupported
from tta.model.v1_plans import Plans, read_postprocessing

# v1's own trainers that change the network in code. Several leave tensors that would fit all the same.
_OTHER_NETWORKS = (
    r"_(BN|GN|FRN|NoNormalization|GeLU|Mish|ReLU|LReLU_slope|lReLU_conv|ResencUNet|3Conv|allConv)|Regions"
)
_UNMIRRORED = r"_(noMirroring|noDA)"


class Checkpoint(Record):
    state_dict: dict[str, Tensor]


class _Training(Record):
    name: str
    init: tuple[Any, ...]

    @property
    def stage(self) -> int | None:
        """Trainers differ in their arguments, but in all of them the stage follows the first flag."""
        after_flags = (value for flag, value in pairwise(self.init) if isinstance(flag, bool))
        stage = next(after_flags, None)
        return stage if isinstance(stage, int) else None


def training_record(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.pkl")


def load_v1(folder: ModelFolder) -> FrozenModel:
    plans = read_pickle(folder.plans, Plans)
    training = _read_training(folder)
    stage = plans.stage(training.stage, folder.plans)
    modalities = settle_channels(folder, [name for _, name in sorted(plans.modalities.items())])
    tumour = settle_tumour(folder, {f"class {label}": label for label in range(1, plans.num_classes + 1)})
    export = plans.segmentation_export_params
    recipe = Recipe(
        channels=tuple(
            Channel(modality, plans.normalisation(index, folder.plans))
            for index, modality in enumerate(modalities)
        ),
        orientation=settle_orientation(folder),
        transpose=plans.transpose_forward,
        spacing=stage.current_spacing,
        patch=stage.patch_size,
        mirror_axes=() if re.search(_UNMIRRORED, training.name) else (0, 1, 2),
        normalise_first=False,
        output_interpolation=Interpolation(
            order=export.interpolation_order,
            order_z=export.interpolation_order_z,
            separate_z=export.force_separate_z,
        ),
        fusion_space=FusionSpace.PROBABILITIES,
        classes=plans.num_classes + 1,
        tumour=tumour,
        click_sigma=settle_click_sigma(
            folder, {name: plans.intensities(index).get("mx") for index, name in enumerate(modalities)}
        ),
        keep_largest_below_ml=read_postprocessing(folder.path, tumour),
    )

    architecture = plans.architecture(stage, folder.plans)
    networks = []
    for path in folder.checkpoints.values():
        network = architecture.build(folder.plans, recipe, classes=recipe.classes)
        _use_kernels_from_below(network, stage.conv_kernel_sizes)
        weights = unwrap(read_checkpoint(path, Checkpoint).state_dict)
        networks.append(fill(network, _translate(weights, network, plans.conv_per_stage), path))
    return freeze(folder, recipe, architecture, networks)


def _read_training(folder: ModelFolder) -> _Training:
    records = [training_record(checkpoint) for checkpoint in folder.checkpoints.values()]
    if trainings := [read_pickle(record, _Training) for record in records if record.exists()]:
        require_alike(folder, [(each.name, each.stage) for each in trainings])
        training, trainer = trainings[0], trainings[0].name
    else:
        # The folder's place, CONFIGURATION/TASK/TRAINER__PLANS, may still show that the defaults are wrong.
        training = _Training(name="nnUNetTrainerV2", init=())
        place = folder.path.resolve()
        trainer = place.name.partition("__")[0] if place.name.startswith("nnUNetTrainer") else ""
        if "3d_lowres" in place.parts[-3:] or re.search(_UNMIRRORED, trainer):
            raise ModelError(f"{records[0]} is missing, and says how to run this model. Copy it there too.")
    if "Cascade" in trainer:
        raise unsupported(folder.path, f"the cascade trainer {trainer}")
    if re.search(_OTHER_NETWORKS, trainer):
        raise unsupported(folder.path, f"the trainer {trainer}, which has a network of its own,")
    return training


def _use_kernels_from_below(network: Any, kernels: list[list[int]]) -> None:
    """Each of v1's decoder stages has the kernel of the level below it, and v2's that of its own level."""
    for stage, kernel in zip(network.decoder.stages, reversed(kernels), strict=False):
        for block in stage.convs:
            block.conv.kernel_size = tuple(kernel)
            block.conv.padding = tuple(size // 2 for size in kernel)
            block.conv.weight = nn.Parameter(
                torch.empty(*block.conv.weight.shape[:2], *kernel, device="meta")
            )


def _translate(weights: Mapping[str, Tensor], network: Any, convolutions: int) -> dict[str, Tensor]:
    """Give the tensors their names in v2. Any that are not Generic_UNet's keep theirs, and so are surplus."""
    levels = len(network.decoder.stages)
    names = {}
    for index in range(convolutions):
        # The bottleneck and each decoder stage keep their last convolution in a stack of its own.
        split = f"0.blocks.{index}" if index < convolutions - 1 else "1.blocks.0"
        blocks = {f"conv_blocks_context.{levels}.{split}": f"encoder.stages.{levels}.0"}
        for level in range(levels):
            blocks[f"conv_blocks_context.{level}.blocks.{index}"] = f"encoder.stages.{level}.0"
            blocks[f"conv_blocks_localization.{level}.{split}"] = f"decoder.stages.{level}"
        for old, new in blocks.items():
            names[f"{old}.conv"] = f"{new}.convs.{index}.conv"
            names[f"{old}.instnorm"] = f"{new}.convs.{index}.norm"

    translated = {}
    for level in range(levels):
        for old, new in (("tu", "transpconvs"), ("seg_outputs", "seg_layers")):
            names[f"{old}.{level}"] = f"decoder.{new}.{level}"
            bias = f"decoder.{new}.{level}.bias"  # v1 has none here.
            translated[bias] = torch.zeros(network.get_parameter(bias).shape)
    for name, tensor in weights.items():
        layer, dot, kind = name.rpartition(".")
        translated[names.get(layer, layer) + dot + kind] = tensor
    return translated
