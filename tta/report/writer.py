"""Writing a report."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from tta.files import atomic
from tta.measure.lesions import Burden, Lesion, measure_lesions, tumour_burden
from tta.report import folder as names
from tta.report.tables import as_row, write_csv
from tta.scan.grid import on_grid_of
from tta.scan.images import write_image

if TYPE_CHECKING:
    from tta.engine.segmenter import Segmentation

FORMAT = 1
NEGLIGIBLE_PROBABILITY = 1e-3
"""Below this, 0 is stored: the noise in the background would be most of the file and of the time."""


def write_report(folder: Path, segmentation: "Segmentation", settings: Mapping[str, Any]) -> Burden:
    """Replace the report in `folder`, whole or not at all. Takes a segmentation made with `maps=True`."""
    scan, mask = segmentation.scan, segmentation.mask
    probability, votes = segmentation.probability, segmentation.votes
    if probability is None or votes is None:
        raise ValueError("A report needs a segmentation made with maps=True")
    names.clear_report(folder)
    with atomic(folder / names.RECORD) as record, ThreadPoolExecutor(2) as pool:
        # Compressing releases the GIL, so it overlaps with the rest.
        volumes = [
            pool.submit(
                lambda: write_image(_without_noise(probability), record.with_name(names.PROBABILITY))
            ),
            pool.submit(lambda: write_image(disagreement(votes), record.with_name(names.DISAGREEMENT))),
        ]
        lesions = measure_lesions(scan.pet, mask, votes)
        burden = tumour_burden(lesions)
        rows, totals = [as_row(lesion) for lesion in lesions], as_row(burden)
        write_csv(record.with_name(names.LESIONS), [field.name for field in fields(Lesion)], rows)
        write_csv(record.with_name(names.TOTALS), list(totals), [totals])

        from tta.measure.picture import draw_projections  # slow imports, done while the volumes compress

        draw_projections(scan.pet, mask, record.with_name(names.PICTURE), title=headline(burden))
        if scan.dicom:
            from tta.report.dicom_seg import write_dicom_seg

            write_dicom_seg(mask, scan.dicom, record.with_name(names.DICOM_SEG))
        content = {
            "format": FORMAT,
            "totals": totals,
            "lesions": rows,
            "settings": dict(settings),
            "dropped": segmentation.dropped,
            "warnings": scan.warnings,
            "suv_conversion": scan.dicom and asdict(scan.dicom.conversion),
        }
        record.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        for volume in volumes:
            volume.result()
    return burden


def headline(burden: Burden) -> str:
    if not burden.lesion_count:
        return "No lesion found"
    lesions = f"{burden.lesion_count} lesion{'s' * (burden.lesion_count > 1)}"
    return f"{lesions}, TMTV {burden.tmtv_ml:,.1f} mL, TLG {burden.tlg_g:,.0f} g"


def disagreement(votes: sitk.Image) -> sitk.Image:
    """0 where all views agree, 1 where they split evenly."""
    shares = sitk.GetArrayViewFromImage(votes)
    voted, split = shares > 0, np.zeros(shares.shape, np.float32)
    split[voted] = (1 - np.abs(2 * shares[voted] - 1)).clip(0)
    return on_grid_of(votes, split)


def _without_noise(probability: sitk.Image) -> sitk.Image:
    return sitk.Threshold(probability, NEGLIGIBLE_PROBABILITY, 2)
