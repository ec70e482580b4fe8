"""An nnU-Net v2 folder to a frozen model."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from tta.errors import ModelError
from tta.files import read_json
from tta.model.checkpoints import read_checkpoint
from tta.model.folder import ModelFolder, require_alike
from tta.model.freezing import freeze
from tta.model.frozen import Channel, FrozenModel, Recipe
from tta.model.network import fill, unwrap
from tta.model.roles import settle_channels, settle_click_sigma, settle_orientation, settle_tumour
from tta.model.schema import Record, unsupported
from tta.model.v2_plans import Dataset, Plans

DATASET = "dataset.json"


class _Arguments(Record):
    configuration: str
    dataset_json: Dataset | None = None


class Checkpoint(Record):
    network_weights: dict[str, Tensor]
    trainer_name: str = "nnUNetTrainer"
    init_args: _Arguments
    inference_allowed_mirroring_axes: tuple[Literal[0, 1, 2], ...] | None = None


def load_v2(folder: ModelFolder) -> FrozenModel:
    plans = read_json(folder.plans, Plans, ModelError)
    checkpoints = {path: read_checkpoint(path, Checkpoint) for path in folder.checkpoints.values()}
    require_alike(
        folder,
        [
            (each.init_args.configuration, each.inference_allowed_mirroring_axes)
            for each in checkpoints.values()
        ],
    )
    first = next(iter(checkpoints.values()))
    configuration = plans.configuration(first.init_args.configuration, folder.plans)
    dataset = first.init_args.dataset_json
    if dataset is None or (folder.path / DATASET).exists():
        dataset = read_json(folder.path / DATASET, Dataset, ModelError)

    modalities = settle_channels(folder, [name for _, name in sorted(dataset.channel_names.items())])
    schemes, masks = configuration.normalization_schemes, configuration.use_mask_for_norm
    if not len(modalities) == len(schemes) == len(masks):
        raise ModelError(
            f"{folder.path}: {DATASET} has {len(modalities)} channels and {folder.plans.name} has "
            f"{len(schemes)}. Use the files that it was trained with."
        )
    outputs, tumour, regions = _read_labels(folder, dataset)
    recipe = Recipe(
        channels=tuple(
            Channel(
                modality, plans.normalisation(index, schemes[index], masked=masks[index], path=folder.plans)
            )
            for index, modality in enumerate(modalities)
        ),
        orientation=settle_orientation(folder, plans.orientation),
        transpose=plans.transpose_forward,
        spacing=configuration.spacing,
        patch=configuration.patch_size,
        mirror_axes=tuple(sorted(set(first.inference_allowed_mirroring_axes or ()))),
        input_interpolation=configuration.resampling_fn_data_kwargs.interpolation(),
        output_interpolation=configuration.resampling_fn_probabilities_kwargs.interpolation(),
        classes=2 if regions else outputs,
        tumour=1 if regions else tumour,
        click_sigma=settle_click_sigma(
            folder,
            {name: plans.intensities.get(index, {}).get("max") for index, name in enumerate(modalities)},
        ),
    )

    architecture = configuration.architecture
    if first.trainer_name == "nnUNetTrainerBN":  # nnU-Net's own variant, which its plans do not mention
        architecture.arch_kwargs.norm_op = "torch.nn.BatchNorm3d"
    networks = []
    for path, checkpoint in checkpoints.items():
        network = architecture.build(folder.plans, recipe, classes=outputs)
        networks.append(fill(network, unwrap(checkpoint.network_weights), path))
        if regions:
            _keep_last_region(network)
    return freeze(folder, recipe, architecture, networks)


def _read_labels(folder: ModelFolder, dataset: Dataset) -> tuple[int, int, bool]:
    """The number of outputs, the tumour's label, and whether the outputs are regions that may overlap."""
    members = {
        name: values
        for name, value in dataset.labels.items()
        if name != "ignore" and any(values := value if isinstance(value, list) else [value])
    }
    if all(len(values) == 1 for values in members.values()):
        labels = {name: values[0] for name, values in members.items()}
        if set(labels.values()) != set(range(1, len(labels) + 1)):
            raise unsupported(folder.path / DATASET, "a set of labels that does not count up from 0")
        return len(labels) + 1, settle_tumour(folder, labels), False

    order = dataset.regions_class_order or []
    if len(order) != len(members):
        raise ModelError(
            f"{folder.path / DATASET}: regions_class_order needs one label a region. Correct it."
        )
    tumour = settle_tumour(folder, dict(zip(members, order, strict=True)))
    if order.index(tumour) != len(order) - 1:
        raise unsupported(
            folder.path / DATASET, "region-based training in which a region overwrites the tumour"
        )
    return len(order), tumour, True


def _keep_last_region(network: Any) -> None:
    """Score the last region against a constant 0, since a softmax over those two is the region's sigmoid."""
    head = network.decoder.seg_layers[-1]
    head.out_channels = 2
    for name, values in list(head.named_parameters()):
        pair = torch.stack([torch.zeros_like(values[-1]), values[-1]])
        setattr(head, name, nn.Parameter(pair, requires_grad=False))
