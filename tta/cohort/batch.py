"""Reading the next case and writing the last while the device predicts this one."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TypeVar

from tta import __version__
from tta.cohort.ledger import Ledger, Row
from tta.cohort.room import MOST_VOXELS, voxels_in
from tta.console import Progress, no_progress
from tta.engine.ranks import Ranks
from tta.engine.segmenter import Segmentation, Segmenter
from tta.errors import RefusalError
from tta.measure.lesions import Burden, measure_lesions, tumour_burden
from tta.report.tables import as_row, write_csv
from tta.report.writer import headline, write_report
from tta.scan.datasets import Case
from tta.scan.dicom.records import NO_OVERRIDES, Overrides
from tta.scan.images import write_image
from tta.scan.pair import Scan, load_scan

logger = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")

_READERS_FOR_A_GPU = 3  # it may predict a case faster than one thread reads it
_SUV_COLUMNS = ("weight_kg", "dose_mbq", "uptake_minutes")
COLUMNS = (
    *("case", "status"),
    *(field.name for field in fields(Burden)),
    *_SUV_COLUMNS,
    *("model", "coefficients", "version", "dropped", "error", "warnings"),
)


@dataclass(frozen=True)
class _Loaded:
    scan: Scan
    fingerprint: str


class Batch:
    """One run of a segmenter over a dataset. Memory does not grow with the number of cases."""

    def __init__(
        self, segmenter: Segmenter, folder: Path, *, report: bool = False, overrides: Overrides = NO_OVERRIDES
    ) -> None:
        self._segmenter, self._report, self._overrides = segmenter, report, overrides
        self.ledger = Ledger(folder, {**segmenter.settings, "report": report, "overrides": asdict(overrides)})
        self.skipped = 0
        self.predicting_seconds = 0.0

    def run(
        self, cases: Sequence[Case], *, ranks: Ranks | None = None, progress: Progress = no_progress
    ) -> list[Row]:
        """Do this process's share of the cases, and return the rows of the whole cohort's table."""
        ranks = ranks or Ranks(self._segmenter.device)
        self.ledger.refuse_to_overwrite(cases)
        share, started = ranks.share(cases), time.monotonic()
        with self.ledger.opened(cases) if ranks.leads else nullcontext():
            ranks.wait()  # nobody writes until the folder is ready
            rows: list[Row] = []
            progress(0, len(share))
            for row in self._rows(share):
                rows.append(row)
                progress(len(rows), len(share))
            logger.info(
                "%d of %d cases were already finished. The device was busy for %.0f%% of the run.",
                self.skipped,
                len(share),
                100 * self.predicting_seconds / (time.monotonic() - started),
            )
            rows = sorted(ranks.pooled(rows), key=lambda row: row["case"])
            if ranks.leads:
                write_csv(self.ledger.table, COLUMNS, rows)
        return rows

    def _rows(self, cases: Sequence[Case]) -> Iterator[Row]:
        readers = 1 if self._segmenter.device.type == "cpu" else _READERS_FOR_A_GPU
        room = MOST_VOXELS / (2 if self._report else 1)
        sizes = [voxels_in(case) for case in cases]
        ahead: deque[Future[_Loaded | Row]] = deque()
        writing: Future[Row] | None = None
        with ThreadPoolExecutor(readers) as reader, ThreadPoolExecutor(1) as writer:
            for index, case in enumerate(cases):
                if writing and sum(sizes[index - 1 : index + 1]) > room:
                    yield writing.result()
                    writing = None
                loaded = ahead.popleft().result() if ahead else self._guarded(self._read, case)
                oldest = index - 1 if writing and not writing.done() else index
                for later in range(index + 1 + len(ahead), min(index + 1 + readers, len(cases))):
                    if sum(sizes[oldest : later + 1]) <= room:
                        ahead.append(reader.submit(self._guarded, self._read, cases[later]))
                result = self._guarded(self._predict, case, loaded) if isinstance(loaded, _Loaded) else loaded
                if writing:
                    yield writing.result()
                    writing = None
                if isinstance(result, dict):
                    self.skipped += result["status"] == "ok"
                    yield result
                else:
                    writing = writer.submit(self._guarded, self._write, case, loaded, result)
                del loaded, result  # before the next case is read
            if writing:
                yield writing.result()

    def _guarded(self, step: Callable[..., Outcome], case: Case, *arguments: object) -> Outcome | Row:
        """A step's result, or the case's row of failure: whatever goes wrong, the other cases go on."""
        try:
            return step(case, *arguments)
        except Exception as failure:
            cause = str(failure) if isinstance(failure, RefusalError | OSError) else repr(failure)
        if case.pet.is_dir():  # the system's own errors quote the path, which may name the patient
            cause = cause.replace(str(case.pet), case.name)
        logger.error("%s failed: %s", case.name, cause)
        self.ledger.forget(case)
        return {"case": case.name, "status": "failed", "error": " ".join(cause.split())}

    def _read(self, case: Case) -> _Loaded | Row:
        fingerprint = self.ledger.fingerprint(case)
        if row := self.ledger.finished(case, fingerprint):
            return row
        self.ledger.forget(case)
        return _Loaded(load_scan(case.ct, case.pet, overrides=self._overrides, alias=case.name), fingerprint)

    def _predict(self, case: Case, loaded: _Loaded) -> Segmentation:
        started = time.monotonic()
        result = self._segmenter.predict(loaded.scan, maps=self._report)
        self.predicting_seconds += time.monotonic() - started
        return result

    def _write(self, case: Case, loaded: _Loaded, result: Segmentation) -> Row:
        scan, segmenter = loaded.scan, self._segmenter
        write_image(result.mask, self.ledger.mask(case))
        if self._report:
            burden = write_report(self.ledger.report(case), result, segmenter.settings)
        else:
            burden = tumour_burden(measure_lesions(scan.pet, result.mask))
        conversion = as_row(scan.dicom.conversion) if scan.dicom else {}
        row = {
            "case": case.name,
            "status": "ok",
            **as_row(burden),
            **{column: conversion.get(column) for column in _SUV_COLUMNS},
            "model": segmenter.model.name,
            "coefficients": segmenter.coefficients_name,
            "version": __version__,
            "dropped": "; ".join(result.dropped),
            "warnings": " ".join(scan.warnings),
        }
        self.ledger.finish(case, loaded.fingerprint, row)
        logger.info("%s: %s.", case.name, headline(burden))
        return row
