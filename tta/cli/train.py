"""`autopet-tta train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tta.cli import options
from tta.errors import InputError
from tta.offline.train.settings import Augmentation, Settings


class Kind(StrEnum):
    UNET = "unet"
    SWIN = "swin"
    NNUNET = "nnunet"


_WIDTH = {Kind.UNET: 16, Kind.SWIN: 24, Kind.NNUNET: 16}
_PATCH = {Kind.UNET: 96, Kind.SWIN: 96, Kind.NNUNET: 64}
_AUTOPET_SPACING, _BUNDLED_SPACING = (2.04, 2.04, 3.0), (4.0, 4.0, 4.0)


def train(
    kind: Annotated[Kind, Argument(help="A proxy, or an nnU-Net v2 model.")],
    dataset: Annotated[Path, Argument(help="Labelled cases, in autoPET's or nnU-Net's raw layout.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The model folder to write.")],
    simulated: Annotated[Path | None, Option(metavar="DIR", help="Simulated bodies to mix in.")] = None,
    simulated_share: Annotated[
        float, Option(min=0, max=1, help="Their share of the patches.")
    ] = Settings.simulated_share,
    split: Annotated[
        Path | None, Option(metavar="FILE", help="The cases to hold out. [default: 78/12/10 by patient]")
    ] = None,
    start_from: Annotated[
        str | None, Option(metavar="DIR|NAME", help="An nnU-Net v2 model to fine-tune.")
    ] = None,
    fold: Annotated[str | None, Option(help="The fold to fine-tune. [default: the first]")] = None,
    muon: Annotated[
        bool,
        Option("--muon", help="Fine-tune with Muon, as a new nnunet trains, rather than with Adam alone."),
    ] = False,
    orientation: options.Orientation = None,
    channels: options.Channels = None,
    patch: Annotated[
        int | None, Option(min=32, max=256, help="The side of a patch in voxels. [default: 96; nnunet: 64]")
    ] = None,
    early_patch: Annotated[
        int | None, Option(min=32, help="For a new nnunet: a smaller side, for the first 80% of iterations.")
    ] = None,
    width: Annotated[
        int | None, Option(min=2, max=192, help="Scales the number of features. [default: 16; swin: 24]")
    ] = None,
    window: Annotated[int, Option(help="The side of swin's attention window.")] = 7,
    spacing: Annotated[
        tuple[float, float, float] | None,
        Option(
            min=0.5, max=20, metavar="X Y Z", help="In millimetres. [default: 2.04 2.04 3; nnunet: 4 4 4]"
        ),
    ] = None,
    iterations: Annotated[int, Option(min=1)] = Settings.iterations,
    batch: Annotated[
        int, Option(min=1, help="Patches in an iteration, over all processes.")
    ] = Settings.batch,
    learning_rate: Annotated[
        float | None, Option(min=0, max=1, help="[default: 1e-4; a new nnunet: 2e-3]")
    ] = None,
    decay: Annotated[
        bool | None, Option(help="Warm up, then lower the rate to 0. [default: for nnunet]")
    ] = None,
    augmentation: Annotated[Augmentation | None, Option(help="[default: paper; nnunet: wide]")] = None,
    mine_every: Annotated[
        int | None,
        Option(min=1, help="Iterations between searches for mistakes, which get half the patches."),
    ] = None,
    validate_every: Annotated[
        int, Option(min=1, help="Iterations between checkpoints.")
    ] = Settings.validate_every,
    validation_patches: Annotated[
        int, Option(min=1, help="At least one for each case.")
    ] = Settings.validation_patches,
    mixed_precision: bool = Settings.mixed_precision,
    seed: Annotated[int, Option(min=0, max=2**32)] = Settings.seed,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keep prepared cases here, for other runs.")
    ] = None,
    device: options.Device = None,
) -> None:
    """Train a model. Repeat the command to resume it; start it with torchrun to use several GPUs."""
    nnunet = kind is Kind.NNUNET
    if start_from and (not nnunet or patch or width or spacing):
        raise InputError(
            "--start-from is for nnunet, and fixes --patch, --width and --spacing. Leave one out."
        )
    if not start_from and (fold or orientation or channels or muon):
        raise InputError("--fold, --orientation, --channels and --muon need a --start-from model. Give one.")
    patch, width = patch or _PATCH[kind], width or _WIDTH[kind]
    if early_patch and (not nnunet or start_from or early_patch >= patch):
        raise InputError(f"--early-patch is for a new nnunet, and must be smaller than its patch of {patch}.")
    if learning_rate is None:
        learning_rate = 2e-3 if nnunet and not start_from else Settings.learning_rate
    settings = Settings(
        iterations=iterations,
        batch=batch,
        learning_rate=learning_rate,
        decay=nnunet if decay is None else decay,
        augmentation=augmentation or (Augmentation.WIDE if nnunet else Augmentation.PAPER),
        simulated_share=simulated_share,
        validate_every=validate_every,
        validation_patches=validation_patches,
        mixed_precision=mixed_precision,
        seed=seed,
        early_patch=early_patch,
        mine_every=mine_every,
    )

    from tta.engine.ranks import joined
    from tta.offline.train import run
    from tta.offline.train.nnunet import NnunetTrainee
    from tta.offline.train.proxy import ProxyTrainee
    from tta.offline.train.trainee import Trainee

    trainee: Trainee
    if start_from:
        trainee = NnunetTrainee.starting_from(
            start_from, fold=fold, orientation=orientation, channels=channels, muon=muon
        )
    elif nnunet:
        trainee = NnunetTrainee.new(
            patch=patch, width=width, spacing=spacing or _BUNDLED_SPACING, seed=seed, early_patch=early_patch
        )
    else:
        spacing = spacing or _AUTOPET_SPACING
        trainee = ProxyTrainee(
            kind=kind.value, patch=patch, width=width, window=window, spacing=spacing, seed=seed
        )
    with joined(device) as ranks:
        run.train(trainee, dataset, output, settings, ranks, simulated=simulated, split=split, cache=cache)
