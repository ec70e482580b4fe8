"""Times `evaluate`, DICOM reading, the report and `batch`.

    python benchmarks/clinical.py DATA evaluate|dicom|report|batch|batch-tenfold

DATA holds `masks/`, `dicom/patients.tar.xz`, `wholebody/ACRIN-016/` and `sarcoma/`.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scans
import SimpleITK as sitk

PET_GRID = (400, 400, 326), (2.036, 2.036, 3.0)
CT_GRID = (512, 512, 326), (1.367, 1.367, 3.0)


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(label: str, work: Callable[[], object], repeats: int = 3) -> float:
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), cpu_seconds()
        work()
        runs.append((time.perf_counter() - wall, cpu_seconds() - cpu))
    wall, cpu = map(statistics.median, zip(*runs, strict=True))
    print(f"{label:<64}{wall:6.2f} s, {cpu:6.2f} s of CPU (median of {repeats})", flush=True)
    return wall


def evaluate(data: Path, scratch: Path) -> None:
    for name in "nnunet", "datacentric":
        masks = data / f"masks/{name}-baseline.nii.gz", data / "masks/reference.nii.gz"
        command = [sys.executable, "-m", "tta.cli", "evaluate", *map(str, masks)]
        timed(f"evaluate {name}-baseline, whole command", partial(subprocess.check_output, command))


def write_study(data: Path, folder: Path) -> Path:
    """ACRIN-016 on autoPET's PET grid and a 512 × 512 CT grid, under the headers of real GE files."""
    import pydicom

    with tarfile.open(data / "dicom/patients.tar.xz") as archive:
        archive.extractall(folder / "real", filter="data")
    series = (
        ("PET", "SUV", "STS_001-wholebody-PET", PET_GRID, 4000),
        ("CT", "CTres", "STS_002/CT", CT_GRID, 1),
    )
    for name, source, template, (size, spacing), per_unit in series:
        image = sitk.ReadImage(data / f"wholebody/ACRIN-016/{source}.nii.gz", sitk.sitkFloat32)
        image = scans.regridded(image, (size, spacing), -1024 if name == "CT" else 0)
        header = pydicom.dcmread(min((folder / "real" / template).iterdir()))
        header.PatientID, header.FrameOfReferenceUID = "benchmark", "1.2.3"
        header.PixelSpacing = list(spacing[:2])
        (folder / "study" / name).mkdir(parents=True)
        for index, plane in enumerate(sitk.GetArrayViewFromImage(image) * per_unit):
            header.RescaleSlope = 1 if name == "CT" else f"{max(plane.max(), 1) / 32000:.6g}"
            header.ImagePositionPatient = [
                f"{mm:.3f}" for mm in image.TransformIndexToPhysicalPoint((0, 0, index))
            ]
            header.set_pixel_data(
                (plane / float(header.RescaleSlope)).round().astype(np.int16), "MONOCHROME2", 16
            )
            header.save_as(folder / "study" / name / f"{index:04d}")
    return folder / "study"


def dicom(data: Path, scratch: Path) -> None:
    from tta.scan.dicom.reader import StudyReader
    from tta.scan.pair import load_scan

    def stock(*folders: Path) -> object:
        return [
            sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))) for folder in folders
        ]

    def ours(folder: Path, *, with_ct: bool) -> object:
        reader = StudyReader()
        return reader.pet(folder), with_ct and reader.ct(folder)

    study, real = write_study(data, scratch), scratch / "real/STS_001-wholebody-PET"
    for label, folder, series in (
        ("326 + 326 slices", study, (study / "CT", study / "PET")),
        ("STS_001's PET", real, (real,)),
    ):
        theirs = timed(f"{label}: SimpleITK lists and reads", partial(stock, *series))
        mine = timed(f"{label}: we read and convert", partial(ours, folder, with_ct=folder == study))
        print(f"{label}: ratio {mine / theirs:.2f}")
    timed("326 + 326 slices: also checked, and the CT resampled", lambda: load_scan(study, study))


def report(data: Path, scratch: Path) -> None:
    """Whole commands, so that the report pays for its imports and for the engine's maps."""
    study, acrin = write_study(data, scratch), data / "wholebody/ACRIN-016"
    for label, ct, pet in (
        ("ACRIN-016", acrin / "CTres.nii.gz", acrin / "SUV.nii.gz"),
        ("DICOM, 326 × 400 × 400", study, study),
    ):
        command = [sys.executable, "-m", "tta.cli", "segment", "--timings"]
        command += [f"--ct={ct}", f"--pet={pet}", f"--output={scratch / 'mask.nii.gz'}"]
        plain, full = (_stages([*command, *more]) for more in ([], [f"--report={scratch / 'report'}"]))
        maps = sum(full[stage] - plain[stage] for stage in ("views", "restore"))
        print(
            f"{label}: the report adds {maps + full['report']:.2f} s, of which the engine's maps {maps:.2f} s"
        )


def _stages(command: list[str]) -> dict[str, float]:
    lines = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return {words[0]: float(words[1]) for words in lines}


def batch(data: Path, scratch: Path, count: int = 100) -> None:
    from tta import Segmenter
    from tta.cohort.batch import Batch
    from tta.scan.datasets import find_cases

    sarcomas = sorted((data / "sarcoma").glob("STS_*"))
    (scratch / "cohort").mkdir()
    for index in range(count):
        (scratch / "cohort" / f"{index:04d}").symlink_to(sarcomas[index % 20].resolve())
    memory: dict[float, float] = {}

    def note_memory(done: float, total: float) -> None:
        memory[done] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10

    job = Batch(Segmenter(coeffs="none"), scratch / "out")
    cases = find_cases(scratch / "cohort")
    wall = timed(
        f"batch of {count} sarcoma crops, no TTA", lambda: job.run(cases, progress=note_memory), repeats=1
    )
    print(f"device busy: {job.predicting_seconds / wall:.1%}")
    print(
        "peak MiB after cases",
        ", ".join(f"{done}: {memory[done]:.0f}" for done in range(count // 5, count + 1, count // 5)),
    )
    timed("the same again, all finished", lambda: job.run(cases), repeats=1)


if __name__ == "__main__":
    benchmarks: dict[str, Callable[[Path, Path], None]] = {
        function.__name__: function for function in (evaluate, dicom, report, batch)
    }
    benchmarks["batch-tenfold"] = partial(batch, count=1000)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmark", choices=benchmarks)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        benchmarks[arguments.benchmark](arguments.data, Path(temporary))
