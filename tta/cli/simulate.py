"""`autopet-tta simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tta.console import progress_bar
from tta.offline.simulate.view import FieldOfView


def simulate(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The dataset to write.")],
    count: Annotated[int, Option(min=1, max=10_000, help="How many studies.")] = 20,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same studies.")] = 0,
    spacing: Annotated[tuple[float, float, float], Option(metavar="X Y Z", help="In millimetres.")] = (
        4,
        4,
        4,
    ),
    field_of_view: Annotated[
        FieldOfView | None, Option(help="[default: whole bodies, with one head in five]")
    ] = None,
    healthy_share: Annotated[
        float, Option(min=0, max=1, help="The chance that a study has no lesion.")
    ] = 0.5,
    anatomy: Annotated[
        Path | None,
        Option(metavar="DIR", help="Organ maps to build the bodies around. [default: invented]"),
    ] = None,
    tumours: Annotated[
        Path | None, Option(metavar="DATASET", help="Labelled scans whose tumours are transplanted.")
    ] = None,
) -> None:
    """Simulate FDG PET/CT studies with lesion masks, in autoPET's layout."""
    from tta.offline.simulate.dataset import simulate_dataset

    with progress_bar("Simulating") as progress:
        simulate_dataset(
            output,
            count=count,
            seed=seed,
            spacing=spacing,
            field_of_view=field_of_view,
            healthy_share=healthy_share,
            anatomy=anatomy,
            tumours=tumours,
            progress=progress,
        )
