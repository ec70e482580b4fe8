"""A folder of simulated studies in autoPET's layout."""

from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from tta.console import Progress, no_progress
from tta.errors import InputError
from tta.files import atomic
from tta.memory import keep_freed_memory
from tta.offline.cores import on_all_cores
from tta.offline.labelled import labelled_cases, load_label
from tta.offline.simulate.body import simulate_body
from tta.offline.simulate.disease import Disease
from tta.offline.simulate.view import FieldOfView
from tta.scan.datasets import CT_FILE, LABEL_FILE, PET_FILE
from tta.scan.images import images_in, write_image


def simulate_dataset(
    output: Path,
    *,
    count: int,
    seed: int = 0,
    spacing: Sequence[float] = (4.0, 4.0, 4.0),
    field_of_view: FieldOfView | None = None,
    healthy_share: float = 0.5,
    anatomy: Path | None = None,
    tumours: Path | None = None,
    progress: Progress = no_progress,
) -> None:
    """Write `count` studies. Each depends only on the options and its own number."""
    folders = [output / f"body-{seed}-{number:04d}" for number in range(count)]
    if taken := next((folder for folder in folders if folder.exists()), None):
        raise InputError(f"{taken} exists already. Choose another --seed or another folder.")
    maps = images_in(anatomy) if anatomy else []
    if anatomy and not maps:
        raise InputError(f"{anatomy} holds no images. Give a folder of organ maps.")
    donors = (
        [c for c in labelled_cases(tumours) if sitk.GetArrayFromImage(load_label(c)).any()] if tumours else []
    )
    if tumours and not donors:
        raise InputError(f"Every mask in {tumours} is empty. Give a dataset with tumours.")

    disease = Disease(healthy_share=healthy_share, real_tumours=donors)

    def write_study(number: int) -> None:
        keep_freed_memory()
        organ_map = maps[number % len(maps)] if maps else None
        body = simulate_body(
            (seed, number), spacing=spacing, field_of_view=field_of_view, disease=disease, anatomy=organ_map
        )
        with atomic(folders[number]) as scratch:
            for image, name in ((body.ct, CT_FILE), (body.pet, PET_FILE), (body.mask, LABEL_FILE)):
                write_image(image, scratch / name)

    on_all_cores(write_study, range(count), progress)
