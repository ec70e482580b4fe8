"""`autopet-tta segment`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from tta.cli import dicom_options, options
from tta.console import progress_bar
from tta.memory import lasting_objects


def segment(
    ct: Annotated[Path, typer.Option(help="The CT: an image in Hounsfield units, or a DICOM folder.")],
    pet: Annotated[Path, typer.Option(help="The PET: an image in SUV, or a DICOM folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The mask to write, on the PET's grid.")],
    model: options.Model = None,
    coeffs: options.Coeffs = None,
    exact: options.Exact = False,
    folds: options.Folds = None,
    device: options.Device = None,
    time_budget: options.TimeBudget = None,
    orientation: options.Orientation = None,
    channels: options.Channels = None,
    clicks: Annotated[
        Path | None, typer.Option(help="A lesion-clicks.json, for models that take clicks.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write lesion tables, a picture and maps there.")
    ] = None,
    weight: dicom_options.Weight = None,
    dose: dicom_options.Dose = None,
    ct_series: dicom_options.CtSeries = None,
    pet_series: dicom_options.PetSeries = None,
    timings: Annotated[
        bool, typer.Option("--timings", help="Print the passes, and each stage's time.")
    ] = False,
) -> None:
    """Segment the tumours in one PET/CT."""
    started = time.monotonic()
    with lasting_objects():
        from tta.engine.segmenter import Segmenter
        from tta.report.folder import clear_report
        from tta.scan.dicom.records import Overrides
        from tta.scan.images import clear_output

    clear_output(output, inputs=(ct, pet))  # also when it is the model that is refused
    if report:
        clear_report(report)
    overrides = Overrides(weight_kg=weight, dose_mbq=dose, ct_series=ct_series, pet_series=pet_series)
    segmenter = Segmenter(
        model,
        coeffs,
        exact=exact,
        folds=folds,
        device=device,
        time_budget=time_budget,
        orientation=orientation,
        channels=channels,
    )
    with progress_bar("Segmenting") as progress:
        result = segmenter.segment(
            ct,
            pet,
            output,
            clicks=clicks,
            overrides=overrides,
            maps=bool(report),
            progress=progress,
            started=started,
        )
    if report:
        from tta.report.writer import write_report

        write_report(report, result, segmenter.settings)
        result.seconds["report"] = time.monotonic() - started - sum(result.seconds.values())
    if timings:
        for stage, seconds in result.seconds.items():
            typer.echo(f"{stage:<12}{seconds:7.2f} s")
        typer.echo(f"{'passes':<12}{result.passes:4}")
