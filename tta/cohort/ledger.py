"""A batch's output folder, and its record of which cases are finished."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from tta.errors import InputError
from tta.files import atomic, digest, read_json, write_text
from tta.report.folder import FILES, clear_report
from tta.scan.datasets import Case
from tta.scan.folders import files_under

Row = dict[str, Any]


class _Record(BaseModel):
    format: Literal[1] = 1
    fingerprint: str
    outputs: dict[str, str]
    """Each file's digest, by its path in the output folder."""
    row: Row


@dataclass(frozen=True)
class Ledger:
    folder: Path
    settings: Mapping[str, Any]
    """All that decides a case's outputs, apart from its files."""

    @property
    def table(self) -> Path:
        return self.folder / "cohort.csv"

    @property
    def identities(self) -> Path:
        return self.folder / "identities.txt"

    def mask(self, case: Case) -> Path:
        return self.folder / f"{case.name}.nii.gz"

    def report(self, case: Case) -> Path:
        return self.folder / "reports" / case.name

    def fingerprint(self, case: Case) -> str:
        """By content, so that it survives a move or a copy, and no edit escapes it."""
        inputs = [sorted(map(digest, _files_of(source))) for source in dict.fromkeys((case.ct, case.pet))]
        return hashlib.sha256(json.dumps([self.settings, inputs], sort_keys=True).encode()).hexdigest()

    def finished(self, case: Case, fingerprint: str) -> Row | None:
        """The case's row, if it was done from the same files and settings and its outputs are intact."""
        try:
            record = read_json(self._record(case), _Record)
        except InputError:  # none, or one of another format
            return None
        return (
            record.row if (record.fingerprint, record.outputs) == (fingerprint, self._outputs(case)) else None
        )

    def finish(self, case: Case, fingerprint: str, row: Row) -> None:
        record = _Record(fingerprint=fingerprint, outputs=self._outputs(case), row=row)
        write_text(self._record(case), record.model_dump_json())

    def forget(self, case: Case) -> None:
        """Remove the case's outputs, which would otherwise pass for this run's."""
        self._record(case).unlink(missing_ok=True)
        self.mask(case).unlink(missing_ok=True)
        clear_report(self.report(case))
        with suppress(OSError):  # absent, or the user keeps files there
            self.report(case).rmdir()

    def refuse_to_overwrite(self, cases: Sequence[Case]) -> None:
        """Masks are named as nnU-Net's labels are."""
        inputs = {path.resolve() for case in cases for path in (case.ct, case.pet, case.label) if path}
        for case in cases:
            if self.mask(case).resolve() in inputs:
                raise InputError(f"{self.mask(case)} belongs to the dataset. Write the results elsewhere.")

    @contextmanager
    def opened(self, cases: Sequence[Case]) -> Iterator[None]:
        """Claim the folder for one run, and clear away what a killed one left. One process does this."""
        lock = FileLock(self.folder / ".batch" / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another batch is writing to {self.folder}. Wait, or choose another folder."
            ) from None
        try:
            self.table.unlink(missing_ok=True)
            for place in (".", ".batch", "reports/*"):
                for partial in self.folder.glob(f"{place}/.partial-*"):
                    shutil.rmtree(partial)
            if studies := [case for case in cases if case.pet.is_dir()]:
                with atomic(self.identities) as scratch:
                    scratch.touch(mode=0o600)
                    scratch.write_bytes(
                        b"".join(os.fsencode(f"{c.name}\t{c.pet.absolute()}\n") for c in studies)
                    )
            yield
        finally:
            lock.release()

    def _record(self, case: Case) -> Path:
        return self.folder / ".batch" / f"{case.name}.json"

    def _outputs(self, case: Case) -> dict[str, str]:
        files = [self.mask(case), *(self.report(case) / name for name in FILES)]
        return {file.relative_to(self.folder).as_posix(): digest(file) for file in files if file.is_file()}


def _files_of(source: Path) -> list[Path]:
    if source.is_dir():
        return files_under(source)
    detached = [source.with_suffix(suffix) for suffix in (".raw", ".zraw") if source.suffix.lower() == ".mhd"]
    return [file for file in (source, *detached) if file.is_file()]
