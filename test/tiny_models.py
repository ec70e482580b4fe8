"""Small nnU-Net v2 folders with seeded weights, and stock nnU-Net as the oracle for them."""

import contextlib
import io
import json
import warnings

import numpy as np
import SimpleITK as sitk
import torch
from nnunetv2.utilities.checkpoints import save_checkpoint_file
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

from tta.model.sidecar import Sidecar

INTENSITIES = {
    "CT": {"mean": 20.0, "std": 250.0, "percentile_00_5": -800.0, "percentile_99_5": 900.0},
    "PET": {"mean": 2.0, "std": 3.0, "percentile_00_5": 0.0, "percentile_99_5": 20.0},
}


def tiny_plans(
    *,
    channels=("CT", "PET"),
    schemes=None,
    masked=False,
    residual=False,
    patch=(16, 24, 16),
    spacing=(4.0, 3.0, 3.0),
    transpose=(0, 1, 2),
):
    """Plans as nnU-Net writes them. `patch` and `spacing` follow the network's axes."""
    schemes = schemes or ["CTNormalization" if name == "CT" else "ZScoreNormalization" for name in channels]
    kind, depth = (
        ("ResidualEncoderUNet", "n_blocks_per_stage") if residual else ("PlainConvUNet", "n_conv_per_stage")
    )
    configuration = {
        "data_identifier": "nnUNetPlans_3d_fullres",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": 2,
        "patch_size": list(patch),
        "spacing": list(spacing),
        "normalization_schemes": list(schemes),
        "use_mask_for_norm": [masked] * len(channels),
        "architecture": {
            "network_class_name": f"dynamic_network_architectures.architectures.unet.{kind}",
            "arch_kwargs": {
                "n_stages": 3,
                "features_per_stage": [4, 8, 8],
                "conv_op": "torch.nn.modules.conv.Conv3d",
                "kernel_sizes": [[3, 3, 3]] * 3,
                "strides": [[1, 1, 1], [2, 2, 2], [1, 2, 2]],
                depth: [1, 2, 1],
                "n_conv_per_stage_decoder": [1, 1],
                "conv_bias": True,
                "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
                "norm_op_kwargs": {"eps": 1e-5, "affine": True},
                "dropout_op": None,
                "dropout_op_kwargs": None,
                "nonlin": "torch.nn.LeakyReLU",
                "nonlin_kwargs": {"inplace": True},
            },
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }
    for target, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{target}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{target}_kwargs"] = {
            "is_seg": target == "seg",
            "order": order,
            "order_z": 0,
            "force_separate_z": None,
        }
    return {
        "dataset_name": "Dataset999_Tiny",
        "plans_name": "nnUNetPlans",
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": list(transpose),
        "transpose_backward": np.argsort(transpose).tolist(),
        "configurations": {"3d_fullres": configuration},
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {
            str(index): INTENSITIES.get(name, INTENSITIES["PET"]) for index, name in enumerate(channels)
        },
    }


def seed_weights(network, seed):
    """Random weights throughout, norms and biases too, so that a tensor in the wrong place shows."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim == 1:
                parameter.copy_(0.1 * noise + name.endswith("weight"))
            elif parameter.shape[2:] == (1, 1, 1):
                # Activations are mostly positive; centred weights keep any one class from winning everywhere.
                parameter.copy_(noise - noise.mean(1, keepdim=True))
            else:
                parameter.copy_(noise * (2 / parameter[0].numel()) ** 0.5)
    return network


def write_v2(
    folder,
    *,
    channels=("CT", "PET"),
    labels=None,
    regions_class_order=None,
    folds=("0",),
    mirror_axes=(0, 1, 2),
    orientation="LPS",
    seed=0,
    plans=None,
    architecture=None,
    configuration="3d_fullres",
    **options,
):
    """Write a model folder and return it. `options` go to `tiny_plans`; no orientation, no sidecar."""
    plans = plans or tiny_plans(channels=channels, **options)
    labels = labels or {"background": 0, "tumor": 1}
    dataset = {"channel_names": dict(enumerate(channels)), "labels": labels, "file_ending": ".nii.gz"}
    if regions_class_order:
        dataset["regions_class_order"] = regions_class_order
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    if orientation:
        Sidecar(orientation=orientation).write(folder)

    architecture = architecture or plans["configurations"]["3d_fullres"]["architecture"]
    network = get_network_from_plans(
        architecture["network_class_name"],
        architecture["arch_kwargs"],
        architecture["_kw_requires_import"],
        len(channels),
        len(regions_class_order or labels.keys() - {"ignore"}),
    )
    for index, fold in enumerate(folds):
        checkpoint = {
            "network_weights": seed_weights(network, seed + index).state_dict(),
            "trainer_name": "nnUNetTrainer",
            "init_args": {"configuration": configuration},
            "inference_allowed_mirroring_axes": mirror_axes,
        }
        (folder / f"fold_{fold}").mkdir(exist_ok=True)
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    return folder


def as_safetensors(folder, fold, **entries):
    """Store a fold as nnU-Net does from 2.9, with more entries."""
    old = folder / f"fold_{fold}/checkpoint_final.pth"
    save_checkpoint_file(torch.load(old) | entries, str(new := old.with_suffix(".safetensors")))
    old.unlink()
    return new


def tiny_scan(*, shape=(22, 34, 26), spacing=(4.0, 3.0, 3.0), margin=0, seed=0):
    """CT and PET of a lumpy body with hot spots, in LPS. Triples are (z, y, x); `margin` voxels are all 0."""
    random = np.random.default_rng(seed)
    position = np.stack(np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij"), -1)

    def blobs(count, width):
        centres = random.uniform(-0.6, 0.6, (count, 3))
        return sum(np.exp(-((position - centre) ** 2).sum(-1) / width**2) for centre in centres)

    body = (position[..., 1:] ** 2).sum(-1) < 0.8
    ct = np.where(body, 300 * blobs(4, 0.3) - 60, -1000) + random.normal(0, 10, shape)
    pet = body * (0.8 + 9 * blobs(3, 0.2)) + random.uniform(0.01, 0.1, shape)
    images = [sitk.GetImageFromArray(np.pad(values, margin).astype(np.float32)) for values in (ct, pet)]
    for image in images:
        image.SetSpacing(spacing[::-1])
    return images


def stock_v2(folder, images, *, mirror=True):
    """Stock nnU-Net's labels (z, y, x) and probabilities (class, z, y, x) for images in the model's order."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

        predictor = nnUNetPredictor(
            use_mirroring=mirror,
            perform_everything_on_device=False,
            device=torch.device("cpu"),
            allow_tqdm=False,
        )
        folds = [path.name.removeprefix("fold_") for path in sorted(folder.glob("fold_*"))]
        predictor.initialize_from_trained_model_folder(str(folder), folds)
        return predictor.predict_single_npy_array(
            np.stack([sitk.GetArrayFromImage(image) for image in images]).astype(np.float32),
            {"spacing": images[0].GetSpacing()[::-1]},
            save_or_return_probabilities=True,
        )


def dice(first, second):
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    return 2 * (first & second).sum() / (first.sum() + second.sum())
